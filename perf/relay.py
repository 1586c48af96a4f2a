"""Relays the product's requests to a model that has no API here, through files in a folder.

    python -m perf.relay serve FOLDER PORT    an OpenAI-compatible server on loopback
    python -m perf.relay take FOLDER MODEL    waits for requests to MODEL, and prints them
    python -m perf.relay give FOLDER MODEL    reads the replies, a JSON object by request number
    python -m perf.relay count FOLDER         prints each model's calls and tokens

Tokens are counted with cl100k_base, over the messages, the JSON of `response_format` and the reply.
The schema is counted but neither shown nor enforced. A file FOLDER/closed ends the wait of `take`.
"""

import asyncio
import json
import os
import sys
import time
from itertools import count
from pathlib import Path

_WAIT_S = 240
_GATHER_S = 2


def serve(folder: Path, port: str) -> None:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from aiohttp import web
    from litellm import encode

    numbers = count(len(list(folder.glob("*/*.request"))) + 1)

    async def complete(request: web.Request) -> web.Response:
        body = await request.json()
        stem = folder / Path(body["model"]).name / str(next(numbers))
        stem.parent.mkdir(parents=True, exist_ok=True)
        prompt = "\n\n".join(message["content"] for message in body["messages"])
        stem.with_suffix(".request").write_text(prompt)
        while not stem.with_suffix(".reply").exists():
            await asyncio.sleep(0.2)
        reply = stem.with_suffix(".reply").read_text()
        form = body.get("response_format")
        schema = json.dumps(form, separators=(",", ":")) if form else ""
        sizes = [len(encode(model="gpt-4", text=text)) for text in (prompt, schema, reply)]
        stem.with_suffix(".tokens").write_text(json.dumps(sizes))
        choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        usage = {"prompt_tokens": sizes[0] + sizes[1], "completion_tokens": sizes[2]}
        return web.json_response({"model": body["model"], "choices": [choice], "usage": usage})

    application = web.Application()
    application.router.add_post("/v1/chat/completions", complete)
    web.run_app(application, host="127.0.0.1", port=int(port))


def take(folder: Path, model: str) -> None:
    def waiting() -> list[Path]:
        requests = sorted((folder / model).glob("*.request"), key=lambda path: int(path.stem))
        return [path for path in requests if not path.with_suffix(".reply").exists()]

    deadline = time.monotonic() + _WAIT_S
    while not waiting():
        if (folder / "closed").exists() or time.monotonic() > deadline:
            sys.exit("The relay is closed." if (folder / "closed").exists() else "No request yet.")
        time.sleep(0.5)
    time.sleep(_GATHER_S)
    for path in waiting():
        print(f"===== Request {path.stem} =====\n{path.read_text()}\n")


def give(folder: Path, model: str) -> None:
    for number, reply in json.load(sys.stdin).items():
        draft = folder / model / f"{int(number)}.draft"
        draft.write_text(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False))
        draft.rename(draft.with_suffix(".reply"))


def count_tokens(folder: Path) -> None:
    print("| Model | Calls | Prompt | Schema | Reply |\n|---|---|---|---|---|")
    for model in sorted(path for path in folder.iterdir() if path.is_dir()):
        calls = [json.loads(path.read_text()) for path in model.glob("*.tokens")]
        sums = " | ".join(f"{sum(column):,}" for column in zip(*calls, strict=True))
        print(f"| {model.name} | {len(calls)} | {sums} |")


if __name__ == "__main__":
    commands = {"serve": serve, "take": take, "give": give, "count": count_tokens}
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
