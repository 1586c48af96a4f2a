"""Writes the `bisect` command that names a stored run's benchmark and model as its own did."""

import os
import shlex
from collections.abc import Iterator, Mapping
from json import dumps, loads
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchledger.config.project import Project
from benchledger.domain.hashing import short
from benchledger.domain.models import CALLABLE
from benchledger.domain.runs import Run
from benchledger.storage.runs import latest_run_arguments
from benchledger.storage.store import Reader

_MODEL_FLAGS = {"name", "api_base", "system", "parameters", "price", "timeout"}
_BENCHMARK_FLAGS = {"scorer", "columns", "reason"}


class GivenArguments(NamedTuple):
    """What the user gave for a run, beyond the project file."""

    model: str
    model_settings: Mapping[str, Any]
    benchmark: str | None
    benchmark_settings: Mapping[str, Any]

    @classmethod
    def read(cls, source: Reader, run: Run) -> Self | None:
        """Return None if no command could ask the model, as for an import or a callable."""
        stored = {} if run.imported else loads(latest_run_arguments(source, run.original) or "{}")
        model, settings = stored.get("model", CALLABLE), stored.get("model_settings", {})
        if model.startswith(CALLABLE) or settings.keys() - _MODEL_FLAGS:
            return None
        if run.derived_from:
            return cls(model, settings, _stored_version(run), {})
        return cls(model, settings, stored.get("benchmark"), stored.get("benchmark_settings", {}))

    @property
    def has_typed_prompt(self) -> bool:
        """Whether the system prompt was typed after --system, and so is in no commit."""
        return isinstance(self.model_settings.get("system"), str)

    @property
    def identity(self) -> tuple[object, ...]:
        """What the flags say of the model's answers. A checkout may have moved its files."""
        system = self.model_settings.get("system")
        file_or_text = Path(system["file"]).name if isinstance(system, Mapping) else system
        return self.model, self.model_settings.get("parameters") or {}, file_or_text


def bisect_command(project: Project, run: Run, given: GivenArguments, *search: str) -> str:
    """Write the command for a shell, with the flags of `search`.

    A typed system prompt is left out, since a decision cannot be redacted.
    """
    benchmark, *flags = _benchmark_words(project, run, given)
    words = [benchmark, "--model", given.model, *search, *flags, *_model_words(project, given)]
    return shlex.join(["benchledger", "bisect", *words])


def _benchmark_words(project: Project, run: Run, given: GivenArguments) -> list[str]:
    settings = given.benchmark_settings
    if given.benchmark is None and run.benchmark in project.settings.benchmarks:
        return [run.benchmark]
    scorer = settings.get("scorer", {})
    arguments = {"name": scorer} if isinstance(scorer, str) else scorer
    is_one_scorer = isinstance(arguments, dict) and ("name" in arguments or not arguments)
    if given.benchmark is None or settings.keys() - _BENCHMARK_FLAGS or not is_one_scorer:
        return [_stored_version(run)]
    words = [_relative(project, given.benchmark)]
    for name, value in sorted(arguments.items(), key=lambda each: each[0] != "name"):
        words += ["--scorer", value] if name == "name" else ["--scorer-arg", _pair(name, value)]
    for field, column in settings.get("columns", {}).items():
        words += ["--column", f"{field}={column}"]
    return words if "".join(words).isprintable() else [_stored_version(run)]


def _model_words(project: Project, given: GivenArguments) -> Iterator[str]:
    settings = given.model_settings
    for name, flag in (("name", "--as"), ("api_base", "--api-base")):
        if name in settings:
            yield from (flag, settings[name])
    if isinstance(system := settings.get("system"), Mapping):
        yield from ("--system-file", _relative(project, str(project.folder / system["file"])))
    for name, value in settings.get("parameters", {}).items():
        yield from ("--param", _pair(name, value))
    if price := settings.get("price"):
        yield from ("--price", f"{price['input']},{price['output']}")


def _pair(name: str, value: object) -> str:
    return f"{name}={dumps(value)}"


def _stored_version(run: Run) -> str:
    return f"{run.benchmark}@{short(run.benchmark_version)}"


def _relative(project: Project, reference: str) -> str:
    """Name a file from the current folder if it is near, so that the name holds in any clone."""
    path, here = Path(reference), Path.cwd()
    clone = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    if not any(map(path.is_relative_to, (clone, project.folder))):
        return reference
    name = os.path.relpath(path)
    return f"./{name}" if name.startswith("-") or name in project.settings.benchmarks else name
