"""Runs the user's code as it was at a commit, in a process of its own.

Only there can it have the commit's modules and current folder, while scorers and the other side
keep the working tree's. The process calls one function. If that returns a model, it then answers
requests until its input ends. Each message is a pickle.
"""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec, ModelVersion, Price
from benchledger.domain.responses import Request, Response
from benchledger.git import Checkout
from benchledger.llm.base import CallError, Model
from benchledger.llm.isolation import TreeGuard, environment_at, search_path
from benchledger.llm.registry import build_model
from benchledger.processes.lifetime import GRACE_S, limit_exit, on_parent_exit

_Result = TypeVar("_Result")

_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import benchledger; sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import _serve; _serve()"
)
_ENDED = "Its process ended. Look for os._exit or a crash in native code"


class NewModelError(InputError):
    """The commit does not have this model."""


class _Loaded(NamedTuple):
    """What the parent needs to know of a model that the child has loaded."""

    version: ModelVersion
    price: Price | None
    concurrency: int


class _Failure(NamedTuple):
    """An error as it is sent, since pickle cannot rebuild one with arguments of its own."""

    kind: type[Exception]
    args: tuple[Any, ...]
    attributes: dict[str, Any]

    @classmethod
    def of(cls, error: Exception) -> "_Failure":
        attributes = vars(error).items()
        nested = {k: cls.of(v) if isinstance(v, Exception) else v for k, v in attributes}
        return cls(type(error), error.args, nested)

    def error(self) -> Exception:
        error = self.kind.__new__(self.kind, *self.args)
        for name, value in self.attributes.items():
            setattr(error, name, value.error() if isinstance(value, _Failure) else value)
        return error


class CommitPlace(NamedTuple):
    """Where a commit's code runs."""

    checkout: Checkout
    start: Path
    """The folder of the working tree whose counterpart is its current folder."""
    ledger: str


class _Child:
    def __init__(self, place: CommitPlace) -> None:
        self._place, checkout = place, place.checkout
        (folder := checkout.path(place.start)).mkdir(parents=True, exist_ok=True)
        own = str(Path(__file__).parents[2])
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, own, *search_path(checkout)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=environment_at(checkout),
            start_new_session=True,  # Ctrl-C lets a run store the answers that it has paid for.
        )
        self.files_read: list[str] = []
        self._numbers, self._lock = count(), threading.Lock()
        self._waiting: dict[int, Future[Any]] | None = {}
        threading.Thread(target=self._read_replies, daemon=True).start()

    def send(self, message: object) -> Future[Any]:
        """Send a message, and return its future reply, which is an `EOFError` if the child ends."""
        assert self._process.stdin
        reply, number = Future[Any](), next(self._numbers)
        reply.set_running_or_notify_cancel()
        with self._lock:
            if self._waiting is None:
                raise EOFError
            self._waiting[number] = reply
        with suppress(BrokenPipeError):
            _write(self._process.stdin, (number, message))
        return reply

    def call(
        self, function: Callable[..., Any], *arguments: object, seconds: float | None = None
    ) -> Any:
        try:
            return self.send((self._place, function, arguments)).result(seconds)
        except EOFError:
            raise InputError(f"{_ENDED}.") from None
        except KeyboardInterrupt:
            self._process.kill()  # It may hang, and would then use up its time to end.
            raise
        except TimeoutError:
            self._process.kill()
            raise InputError(
                f"It had not loaded after {seconds:.3g} s. If it is only slow, set a longer "
                "`timeout`."
            ) from None

    def end(self) -> None:
        assert self._process.stdin
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._process.stdin.close()
                self._process.wait(GRACE_S)
        finally:
            self._process.kill()
            self._process.wait()

    def _read_replies(self) -> None:
        assert self._process.stdout
        assert self._waiting is not None
        try:
            with suppress(EOFError, pickle.UnpicklingError), self._process.stdout as replies:
                while True:
                    number, value, files = pickle.load(replies)
                    self.files_read += files
                    reply = self._waiting.pop(number)
                    if isinstance(value, _Failure):
                        reply.set_exception(value.error())
                    else:
                        reply.set_result(value)
        finally:
            with self._lock:
                unanswered, self._waiting = self._waiting, None
            for reply in unanswered.values():
                reply.set_exception(EOFError())


def call_at_commit(
    place: CommitPlace, function: Callable[..., _Result], *arguments: object
) -> tuple[_Result, list[str]]:
    """Call one of benchledger's functions where the user's modules are those of the commit.

    Returns its result, and the names of the commit's Python files that it loaded.
    """
    child = _Child(place)
    try:
        result: tuple[_Result, list[str]] = child.call(function, *arguments)
        return result
    finally:
        child.end()


class CommitModel:
    """A Python function as it was at a commit. Its process lasts until `end` is called."""

    server: str | None = None
    exclusive: frozenset[str] = frozenset()

    def __init__(self, spec: ModelSpec, place: CommitPlace, load_s: float | None = None) -> None:
        """Raises `InputError` if the function does not load, or not within `load_s` seconds."""
        self.spec, self._child = spec, _Child(place)
        self.files_read = self._child.files_read
        """The names in the repository of the files that it has read so far. The list grows."""
        try:
            loaded: _Loaded = self._child.call(_load, spec, seconds=load_s)
        except BaseException:
            self.end()
            raise
        self.version, self.price, self.concurrency = loaded

    async def open(self) -> None:
        """Do nothing, since the child has opened the model."""

    async def complete(self, request: Request) -> Response:
        try:
            response: Response = await asyncio.wrap_future(self._child.send(request))
        except EOFError:
            raise CallError("exception", f"{_ENDED} of {self.spec.id}.", fatal=True) from None
        return response

    async def close(self) -> None:
        """Do nothing, so that it can be opened for another run."""

    def end(self) -> None:
        self._child.end()


def _load(spec: ModelSpec) -> Model:
    try:
        return build_model(spec)
    except InputError as error:
        cause = error.__context__
        module, _, function = spec.id.removeprefix("python:").partition(":")
        if (isinstance(cause, ImportError) and f"{module}.".startswith(f"{cause.name}.")) or (
            isinstance(cause, AttributeError) and cause.name in function.split(".")
        ):
            raise NewModelError(f"it has no {module}.{function}") from None
        raise


def _write(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _serve() -> None:
    """Be the child. What the user's code prints goes to standard error, and it has no input."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Code that hangs as it is imported would never notice that the input has ended.
    on_parent_exit(partial(os._exit, 1), partial(_outlive, os.getppid()))
    with suppress(EOFError, BrokenPipeError):
        number, (place, function, arguments) = pickle.load(requests)
        guard = TreeGuard(place.checkout, place.ledger)
        try:
            result = function(*arguments)
            if guard.breach:
                raise InputError(guard.breach)
            if function is _load:
                asyncio.run(_answer_all(number, result, guard, requests, replies))
            else:
                _write(replies, (number, (result, guard.loaded_code()), []))
        except InputError as error:
            _write(replies, (number, _Failure.of(error), []))
    limit_exit()


def _outlive(parent: int) -> None:
    """Wait until the parent has ended, and this process has had time to end by itself."""
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(GRACE_S)


async def _answer_all(
    number: int, model: Model, guard: TreeGuard, requests: IO[bytes], replies: IO[bytes]
) -> None:
    async def answer(number: int, request: Request) -> None:
        reply: object
        try:
            reply = await model.complete(request)
        except CallError as error:
            reply = _Failure.of(error)
        except Exception as error:  # Without a reply, the parent would wait for ever.
            reply = _Failure.of(RuntimeError(f"{type(error).__name__}: {error}"))
        if guard.breach:
            message = f"{model.spec.id} did not run as it was at that commit. {guard.breach}"
            reply = _Failure.of(CallError("exception", message, fatal=True))
        _write(replies, (number, reply, guard.newly_read()))

    await model.open()
    loaded = _Loaded(model.version, model.price, model.concurrency)
    _write(replies, (number, loaded, guard.newly_read()))
    tasks = set()
    while True:
        task = asyncio.create_task(answer(*await asyncio.to_thread(pickle.load, requests)))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
