"""What a small judge's verdicts cost and how good they are, with ratings and without.

python -m perf.judge_ratings FILE --data FOLDER --model ID --api-base URL --server PID
python -m perf.judge_ratings FILE

The first grades 100 EVOUNA answers, half of them wrong, under each prompt. It adds each verdict to
FILE, and goes on where it was. The second only prints the table.
"""

import argparse
import asyncio
import json
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pandas as pd
import psutil

from benchledger.domain.models import CallLimits, ModelAccess, ModelSpec
from benchledger.domain.responses import Response
from benchledger.scoring.base import ScoringError
from benchledger.scoring.judge.member import PanelMember
from benchledger.scoring.judge.scorer import Judge
from benchledger.stats.agreement import kappa
from perf.scorer_accuracy import evouna

ANSWERS = 100
PROMPTS = ("ratings", "short")


def sample(data):
    """Answers to different questions, wrong and right in turn, so that any part is balanced.

    Questions with over two accepted answers are left out. Some list so many aliases that the
    prompt would overflow a small model's context.
    """
    questions = [(item, answers) for item, answers in evouna(data) if len(item.target) <= 2]
    random, drawn = Random(0), []
    random.shuffle(questions)
    for item, answers in questions:
        answer, label = random.choice(answers)
        if label is not None and bool(label) == bool(len(drawn) % 2) and len(drawn) < ANSWERS:
            drawn.append((item, answer, bool(label)))
    return drawn


def cpu_seconds(server):
    """On shared cores this says more than the clock. The model runs in a child of the server."""
    return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children(recursive=True)))


async def verdict(judge, server, item, answer):
    replies = []

    async def ask(model, request):
        replies.append(await model.complete(request))
        return replies[-1]

    cpu, started = cpu_seconds(server), time.perf_counter()
    try:
        value = (await judge.grade(item, Response(text=answer), ask)).value
    except ScoringError as error:
        if "no valid verdict" not in str(error):
            raise  # The server failed, which says nothing of the judge.
        value = None
    return {
        "value": value,
        "cpu": cpu_seconds(server) - cpu,
        "seconds": time.perf_counter() - started,
        "input": sum(reply.input_tokens for reply in replies),
        "output": sum(reply.output_tokens for reply in replies),
        "replies": [reply.text for reply in replies],
    }


async def grade(given):
    parameters = {"temperature": 0, "max_tokens": 300}
    access = ModelAccess(api_base=given.api_base, timeout=3600)
    spec = ModelSpec(name="judge", id=given.model, parameters=parameters, access=access)
    member = PanelMember(spec, CallLimits(), structured=True)
    server, answers = psutil.Process(given.server), sample(given.data)
    await member.model.open()
    for prompt in given.prompts:
        judge = Judge([member]) if prompt == "ratings" else replace(Judge([member]), ratings=False)
        for item, answer, label in answers:
            if (prompt, item.id) not in {(r["prompt"], r["item"]) for r in recorded(given.file)}:
                row = {"prompt": prompt, "item": item.id, "label": label}
                row |= await verdict(judge, server, item, answer)
                with given.file.open("a") as file:
                    print(json.dumps(row), file=file)
    await member.model.close()


def recorded(file):
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []


def print_table(rows):
    """Only `correct` passes. An answer without a verdict counts against the agreement."""
    print(
        "| Prompt | Answers | Agreement | Kappa | False passes | False fails | Partial | "
        "Unreadable | Input tokens | Output tokens | CPU seconds |\n|---|" + "---:|" * 10
    )
    for prompt, every in pd.DataFrame(rows).drop_duplicates(["prompt", "item"]).groupby("prompt"):
        read = every.dropna(subset="value")
        passed = read.value == 1
        pairs = pd.DataFrame({"judge": passed, "people": read.label}).astype(float)
        found = kappa(pairs, list(read.item)) if len(read) > 1 else None
        cells = [
            prompt,
            len(every),
            f"{(passed == read.label).sum() / len(every):.0%}",
            "{:.2f} ({:.2f} to {:.2f})".format(found.value, *found.interval) if found else "none",
            f"{(passed & ~read.label).sum()} of {(~every.label).sum()}",
            f"{(~passed & read.label).sum()} of {every.label.sum()}",
            (read.value == 0.5).sum(),
            len(every) - len(read),
            *(f"{every[column].mean():.0f}" for column in ("input", "output")),
            f"{every.cpu.mean():.1f}",
        ]
        print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--model", help="the judge's id, such as ollama_chat/smollm2")
    parser.add_argument("--api-base", metavar="URL")
    parser.add_argument("--server", type=int, metavar="PID")
    parser.add_argument("--prompts", nargs="+", choices=PROMPTS, default=PROMPTS)
    given = parser.parse_args()
    if given.model:
        asyncio.run(grade(given))
    if not (rows := recorded(given.file)):
        parser.error(f"{given.file} has no verdicts yet")
    print_table(rows)


if __name__ == "__main__":
    main()
