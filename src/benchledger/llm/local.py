"""`local/HF_REPO[:QUANT]` and `local/FOLDER[:QUANT]`: runs a model in process, on mistralrs."""

import asyncio
import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchledger._environment import silence_telemetry
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Message
from benchledger.domain.models import ModelSpec, Price
from benchledger.domain.responses import Request, Response
from benchledger.llm.base import CallError
from benchledger.llm.chat import call_arguments, chat_fields
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.keys import sanitize_message
from benchledger.llm.notices import warn
from benchledger.llm.replies import parse_completion
from benchledger.llm.sources import digest
from benchledger.llm.usage import read_usage

# What decides the answers. Repositories also hold the same weights in other formats.
_NEEDED = [
    "*.safetensors",
    "*.safetensors.index.json",
    "added_tokens.json",
    "chat_template.*",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tekken.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
]
_NOT_NEEDED = ["*/*", "consolidated*"]


def locate(name: str, base: Path, revision: str | None) -> Path:
    """The folder that holds the model. A folder wins over a repository of the same name."""
    folder = base / Path(name).expanduser()
    if not folder.is_dir():
        if name.count("/") != 1 or name.startswith((".", "/", "~")):
            raise InputError(
                f"There is no folder {folder.resolve()}. Write local/FOLDER, "
                "or local/OWNER/NAME for a repository on Hugging Face."
            )
        folder = _download(name, revision)
    for needed in ("config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise InputError(
                f"{name} has no {needed}. local/ needs a model in the Transformers layout, "
                "with safetensors weights."
            )
    return folder.resolve()


def hashes(folder: Path) -> dict[str, str]:
    files = [file for file in sorted(folder.iterdir()) if _is_needed(file.name)]
    try:
        return {file.name: _sha256(file) for file in files}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _download(repository: str, revision: str | None) -> Path:
    """Fetch a model from the Hub, or from its cache if the Hub cannot be reached."""
    silence_telemetry("huggingface")
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        first_time = try_to_load_from_cache(repository, "config.json", revision=revision) is None
        with nullcontext() if first_time else disable_progress_bars():
            folder = snapshot_download(
                repository, revision=revision, allow_patterns=_NEEDED, ignore_patterns=_NOT_NEEDED
            )
    except Exception as error:  # The client raises its own errors, httpx's and the system's.
        raise InputError(
            f"{repository} is not a folder here, and cannot be fetched from Hugging Face "
            f"({sanitize_message(str(error))}). Check the name and the network. "
            "A gated model needs HF_TOKEN."
        ) from None
    return Path(folder)


def _is_needed(name: str) -> bool:
    wanted = any(fnmatch(name, pattern) for pattern in _NEEDED)
    return wanted and not any(fnmatch(name, pattern) for pattern in _NOT_NEEDED)


def _sha256(file: Path) -> str:
    # The Hub's cache names each large file by its SHA-256, which saves reading gigabytes.
    blob = file.resolve()
    return blob.name if blob.parent.name == "blobs" and len(blob.name) == 64 else digest(file)


_THREAD_COUNTS = ("RAYON_NUM_THREADS", "CANDLE_NUM_THREADS")
_DEFAULTS = {"temperature": 0, "max_tokens": 512}
_PARAMETERS = {
    *_DEFAULTS,
    *("top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("stop", "seed", "enable_thinking", "reasoning_effort"),
}
_FIXED_SEED = (
    "mistral.rs samples every run from one fixed seed, which `seed` cannot change. So a second run "
    "repeats the first and confirms nothing, and an edit of the items can look like drift. Use "
    "temperature 0, or serve the model with Ollama or another server."
)


class LocalModel:
    # One sequence at a time: mistralrs 0.9 fails on batches of quantised prompts on a CPU.
    concurrency = 1
    server: str | None = None
    exclusive = frozenset({"the cores and the memory"})

    def __init__(self, spec: ModelSpec) -> None:
        if not all(map(find_spec, ("mistralrs", "huggingface_hub", "psutil"))):
            raise InputError(
                f"{spec.id} needs the extra named local. In a clone of benchledger, run: "
                'pip install ".[local]"'
            )
        self._name, _, self._quantisation = spec.id.removeprefix("local/").partition(":")
        self._sampling = _sampling(spec)
        self._folder = locate(self._name, Path(spec.access.folder), spec.revision)
        self.spec = spec
        self.version = spec.version(hashes(self._folder))
        self.price: Price | None = spec.access.price or Price(input=0, output=0)
        self._engine: Any = None

    async def open(self) -> None:
        os.environ.setdefault("RUST_LOG", "off")
        if self._sampling["temperature"]:
            warn(f"{self.spec.id}: {_FIXED_SEED}")
        _keep_to_idle_cores()
        try:
            self._engine = await asyncio.to_thread(self._load)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"Cannot load {self.spec.id}: {_gist(error)}") from None
        self._turn = asyncio.Lock()
        # Not a daemon thread: Python aborts if one returns from Rust while it shuts down.
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def complete(self, request: Request) -> Response:
        abandoned = threading.Event()
        try:
            async with self._turn, asyncio.timeout(self.spec.access.timeout):
                work = self._thread.submit(self._generate, request, abandoned)
                completion = await asyncio.wrap_future(work)
                return parse_completion(completion, read_usage(completion, self.price))
        except TimeoutError:
            raise CallErrorFactory(self.spec).timed_out() from None
        except ValueError as error:
            raise CallError("rejected", f"{self.spec.id} cannot answer: {_gist(error)}") from None
        finally:
            abandoned.set()

    async def close(self) -> None:
        if self._engine is not None:
            await asyncio.to_thread(self._thread.shutdown)
            self._engine = None

    def _load(self) -> Any:
        import mistralrs

        # Wrong types in the parameters fail here, rather than on every item.
        mistralrs.ChatCompletionRequest(messages="", model="default", **self._sampling)
        which: Any = mistralrs.Which.Plain(str(self._folder), dtype=mistralrs.ModelDType.F32)
        return mistralrs.Runner(
            which, in_situ_quant=self._quantisation or None, max_seqs=1, token_source="none"
        )

    def _generate(self, request: Request, abandoned: threading.Event) -> dict[str, Any]:
        """Streamed, so that a time-out or Ctrl-C can stop it at the next token."""
        chunks = []
        for chunk in self._engine.send_chat_completion_request(self._chat_request(request)):
            if abandoned.is_set():
                return {}
            chunks.append(chunk)
        return _joined(chunks, self.spec.id.removeprefix("local/"))

    def _chat_request(self, request: Request) -> Any:
        import mistralrs

        fields = chat_fields(request)
        fields["messages"] = list(map(_in_words, request.messages))
        if tools := fields.pop("tools", None):
            fields["tool_schemas"] = [json.dumps(tool) for tool in tools]
            fields["tool_choice"] = mistralrs.ToolChoice.Auto
        if fields.pop("response_format", None):
            fields |= {"grammar_type": "json_schema", "grammar": json.dumps(request.reply_schema)}
        return mistralrs.ChatCompletionRequest(
            model="default", stream=True, **fields, **self._sampling
        )


def _in_words(turn: Message) -> dict[str, str]:
    """mistralrs 0.9 passes only a message's role and content on to the chat template."""
    calls = (
        json.dumps({"name": call.name, "arguments": call_arguments(call) or {}}, ensure_ascii=False)
        for call in turn.tool_calls
    )
    return {"role": turn.role, "content": "\n".join(filter(None, [turn.content, *calls]))}


@cache
def _keep_to_idle_cores() -> None:
    """The engine's threads spin for each other: one that waits for a core slows all severalfold.

    It reads their number once in a process. The number does not change the answers.
    """
    import psutil

    busy = round(sum(psutil.cpu_percent(interval=0.25, percpu=True)) / 100)
    if busy and not any(name in os.environ for name in _THREAD_COUNTS):
        idle = max(1, (psutil.cpu_count(logical=False) or 1) - busy)
        os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(idle)))


def _sampling(spec: ModelSpec) -> dict[str, Any]:
    for name in sorted(spec.parameters.keys() - _PARAMETERS):
        raise InputError(f"{spec.id} has no parameter {name}. {suggestion(name, _PARAMETERS)}")
    sampling: dict[str, Any] = {**_DEFAULTS, **spec.parameters}
    sampling.pop("seed", None)  # The engine has a fixed one, and refuses any other on a CPU.
    if stop := sampling.pop("stop", None):
        sampling["stop_seqs"] = [stop] if isinstance(stop, str) else stop
    return sampling


def _joined(chunks: list[Any], name: str) -> dict[str, Any]:
    """A stream as one chat completion."""
    if not chunks or chunks[-1].usage is None:
        raise CallError("server", f"{name} stopped in the middle of its answer.")
    deltas = [chunk.choices[0].delta for chunk in chunks]
    calls = [call.function for delta in deltas for call in delta.tool_calls or ()]
    message = {
        "content": "".join(delta.content or "" for delta in deltas),
        "reasoning_content": "".join(delta.reasoning_content or "" for delta in deltas),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
    }
    usage = chunks[-1].usage
    return {
        "model": name,
        "choices": [{"message": message, "finish_reason": chunks[-1].choices[0].finish_reason}],
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
        },
    }


def _gist(error: Exception) -> str:
    """The lines after the first are a Rust backtrace."""
    return sanitize_message(str(error).partition("\n")[0])
