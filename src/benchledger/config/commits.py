"""Reads a project as it was at a commit: its settings, its models and its benchmarks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchledger.config.benchmarks import configured_name, resolve_benchmark
from benchledger.config.models import resolve_model
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.settings import BenchmarkSettings, Settings
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import short
from benchledger.domain.models import ModelSpec
from benchledger.formats.hub import is_hub_address
from benchledger.git import Checkout, Repository
from benchledger.llm.commit_process import CommitPlace, NewModelError, call_at_commit
from benchledger.llm.notices import collecting_warnings
from benchledger.llm.settings import FromFile
from benchledger.scoring.registry import load_scorer, users_code


@dataclass(frozen=True)
class CommitProject:
    """The project that a command typed in `start` would have found at a commit."""

    today: Project
    checkout: Checkout
    ref: str
    """The commit as the user named it. A hash is shortened."""
    start: Path
    folder: Path
    """Where in the working tree its folder was."""
    settings: Settings
    has_file: bool

    @property
    def place(self) -> CommitPlace:
        return CommitPlace(self.checkout, self.start, self.today.ledger)

    @property
    def title(self) -> str:
        commit = short(self.checkout.commit)
        return self.ref if self.ref == commit else f"{self.ref} ({commit})"

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Make an `InputError` say that it is about the commit, and name no temporary folder."""
        try:
            yield
        except InputError as error:
            folder = str(self.checkout.folder)
            message = str(error).replace(f"{folder}{os.sep}", "").replace(folder, "the repository")
            error.args = (f"At {self.ref}: {message}",)
            raise

    @property
    def project(self) -> Project:
        """The commit's settings and files, with today's ledger."""
        return Project(self.checkout.path(self.folder), self.settings, self.today.ledger)

    def model(self, reference: str, overrides: Mapping[str, Any]) -> tuple[ModelSpec, list[Path]]:
        """Return a model's spec, and the working tree's paths of the prompt files that it names.

        Raises `NewModelError` if the commit lacks the model or the file that a flag names.
        """
        configured, now = (
            each.models.get(reference) for each in (self.settings, self.today.settings)
        )
        if now and now.id != reference and not configured:
            lacking = f"model {reference} in {PROJECT_FILE}" if self.has_file else PROJECT_FILE
            raise NewModelError(f"it has no {lacking}")
        files: list[Path] = []
        given = {key: self._moved(overrides[key], files) for key in overrides.keys() & {"system"}}
        for file in files:
            if not self.checkout.path(file).exists():
                raise NewModelError(f"it has no {self.checkout.name(file)}")
        project = self.project
        if configured:
            fields = configured.model_dump(exclude_unset=True)
            for key in fields.keys() & {"system", "prompt"} - given.keys():
                fields[key] = self._moved(fields[key], files)
            fields["sources"] = [self._path(each) for each in configured.sources]
            models = {reference: type(configured).model_validate(fields)}
            project = replace(project, settings=self.settings.model_copy(update={"models": models}))
        return resolve_model(project, reference, **{**overrides, **given}), files

    def text(self, prompt: str | FromFile | None) -> str | None:
        """Return the text of a prompt in the commit's project file."""
        moved = FromFile(file=self._path(prompt.file)) if isinstance(prompt, FromFile) else prompt
        return self.project.text(moved)

    def benchmark_names(self, reference: str, name: str) -> list[str]:
        """List the commit's benchmarks that today's may be: its namesake, or those that are gone.

        A benchmark thus keeps its policy when it is renamed.
        """
        if name in self.settings.benchmarks:
            return [name]
        gone = [
            each for each in self.settings.benchmarks if each not in self.today.settings.benchmarks
        ]
        now = self.today.settings.benchmarks.get(name)
        source = _source(self.today.folder, now) if now else Path(reference).resolve()
        same = [n for n in gone if _source(self.folder, self.settings.benchmarks[n]) == source]
        is_old_file = not now and self.checkout.path(reference).is_file()
        return same if same or is_old_file else gone

    def benchmark(
        self, reference: str, name: str | None, overrides: Mapping[str, Any]
    ) -> tuple[Benchmark | None, list[str]]:
        """Build the commit's benchmark `name`, or else the file that `reference` is the path of.

        It is None if the commit has no such file. The list has the modules that its scorer loaded.
        """
        project, fields = self.project, {}
        is_by_path = not configured_name(self.today, reference) and Path(reference).is_file()
        if name and not (is_by_path and name in self.today.settings.benchmarks):
            fields = self.settings.benchmarks[name].model_dump(exclude_unset=True)
            if (dataset := fields.get("dataset")) and not is_hub_address(dataset):
                fields["dataset"] = self._path(dataset)
            fields["prompt"] = self._moved(fields.get("prompt"), [])
            benchmarks = {name: BenchmarkSettings.model_validate(fields)}
            settings = self.settings.model_copy(update={"benchmarks": benchmarks})
            project, reference = replace(project, settings=settings), name
        elif not self.checkout.path(reference).is_file():
            return None, []
        else:
            reference = str(self.checkout.path(reference))
        arguments = project, reference, dict(overrides)
        # Building a scorer or an environment of the user's own imports its modules, and a stored
        # version may have one.
        if fields.get("stored") or "python:" in str([fields, overrides]):
            return call_at_commit(self.place, _build_benchmark, *arguments)
        return _build_benchmark(*arguments), []

    def _path(self, written: str) -> str:
        """Return a path of the project file as one that leads to the commit's file."""
        is_inside = not (Path(written).is_absolute() or ".." in Path(written).parts)
        place = os.path.normpath(self.folder / written)
        return written if is_inside else str(self.checkout.path(place))

    def _moved(self, prompt: Any, files: list[Path]) -> Any:
        """Lead each `{file: PATH}` of a prompt to the commit's file, and add it to `files`."""
        if isinstance(prompt, list):
            return [each | {"content": self._moved(each["content"], files)} for each in prompt]
        if not isinstance(prompt, Mapping):
            return prompt
        files.append(self.folder / prompt["file"])
        return {"file": self._path(prompt["file"])}


@contextmanager
def project_at(today: Project, ref: str, start: Path) -> Iterator[CommitProject]:
    """Check out `ref` for the length of the block. `start` is the command's current folder."""
    repository = Repository.find(start)
    commit = repository.commit(ref)
    with repository.checkout(commit) as checkout:
        name = short(commit) if len(ref) >= 7 and commit.startswith(ref) else ref
        past = CommitProject(today, checkout, name, start, today.folder, Settings(), False)
        places = (start, *start.parents)
        if folder := next((f for f in places if checkout.path(f / PROJECT_FILE).is_file()), None):
            try:
                with past.errors():
                    settings = Project.find(checkout.path(folder), today.ledger).settings
            except InputError as error:
                advice = f"The model and the policy come from there. Mend it at {name} first."
                raise InputError(f"{error}\n{advice}") from error
            past = replace(past, folder=folder, settings=settings, has_file=True)
        yield past


def _source(folder: Path, settings: BenchmarkSettings) -> Path | str | None:
    return (folder / settings.dataset).resolve() if settings.dataset else _other_source(settings)


def _other_source(settings: BenchmarkSettings) -> str | None:
    return f"stored {settings.stored.partition('@')[0]}" if settings.stored else settings.suite


def _build_benchmark(project: Project, reference: str, overrides: dict[str, Any]) -> Benchmark:
    with collecting_warnings(lambda _: None):  # They would be taken to be about today's.
        benchmark = resolve_benchmark(project, reference, **overrides)
        if benchmark.from_ledger and users_code(benchmark.scorer):
            load_scorer(benchmark.scorer, project.folder)  # That shows which modules it needs.
        return benchmark
