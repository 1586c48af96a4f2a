"""Groups a line of commits into the versions of a model, without checking any out."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchledger.bisecting.dependencies import CodeDependencies
from benchledger.bisecting.history import CommitLine
from benchledger.bisecting.task import BisectionTask
from benchledger.config.benchmarks import configured_name
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.settings import BenchmarkSettings, Settings
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import content_hash
from benchledger.domain.models import CallLimits
from benchledger.domain.values import make_storable
from benchledger.llm.registry import is_function
from benchledger.llm.settings import Sampling

_BESIDE_THE_ANSWER = {*CallLimits.model_fields, "timeout", "price", "baseline"}


@dataclass
class VersionGroup:
    """Commits that give the model the same behaviour. The first one brought it."""

    version: str
    commits: list[str]


class _Definition(NamedTuple):
    """What one project file says of the model and of the benchmark's prompt."""

    folder: Path
    model_id: str
    settings: dict[str, Any]
    prompts: list[Any]
    """Texts, messages and `{file: PATH}`s."""


class Candidates:
    """The versions of a model along a line of commits, from the good end's to the bad end's.

    When a version comes back, the commits since it was last there are undone, and cannot have
    caused the drop at the bad end. They are left out.
    """

    def __init__(
        self, task: BisectionTask, line: CommitLine, also_read: Collection[str] = ()
    ) -> None:
        """`also_read` are files that the model was seen to read, though its code names none."""
        self.line, self._task, self.also_read = line, task, tuple(sorted(also_read))
        self._names: dict[str | Path, str] = {}
        self.groups: list[VersionGroup] = []
        self.undone: list[str] = []
        definitions = self._read_definitions()
        distinct = list({id(each): each for each in definitions.values()}.values())
        self._prompt_files = {name for each in distinct for name in self._files_of(each)}
        # Today's `sources` hold for every commit, so that adding one there mends a search.
        today = self._define(task.project.folder, task.project.settings)
        self._patterns = {name for each in (*distinct, today) for name in self._patterns_of(each)}
        self._code = self._read_code(distinct)
        positions: dict[str, int] = {}
        for commit, version in self._versions(definitions):
            if version not in positions:
                positions[version] = len(self.groups)
                self.groups.append(VersionGroup(version, []))
            while len(self.groups) > positions[version] + 1:
                undone = self.groups.pop()
                del positions[undone.version]
                self.undone.append(undone.commits[0])
            self.groups[-1].commits.append(commit)

    @property
    def is_code(self) -> bool:
        """Whether the model is a function, whose version may leave out files that it reads."""
        return self._code is not None

    def may_read(self, name: str) -> bool:
        """Whether the model itself may read a file, given by its name in the repository."""
        return (
            name in self.also_read
            or (self._code is not None and name in self._code)
            or any(_matches(name, pattern) for pattern in self._patterns)
            # A submodule or a link to a folder is one entry, and stands for all that is in it.
            or any(each.startswith(f"{name}/") for each in (*self._prompt_files, *self._patterns))
        )

    def overlooked(self, read: Collection[str]) -> set[str]:
        """Return those of the files that were read whose edits were taken to change nothing."""
        return {name for name in self.line.changed.intersection(read) if not self.may_read(name)}

    def bears_on_model(self, name: str) -> bool:
        is_project_file = PurePosixPath(name).name == PROJECT_FILE
        return is_project_file or name in self._prompt_files or self.may_read(name)

    def is_surely_read(self, name: str) -> bool:
        """Whether the settings or the code name a file, which is more than not ruling it out."""
        named = self._code.named if self._code else ()
        return name in named or (self.bears_on_model(name) and name not in (self._code or ()))

    def name(self, path: str | Path) -> str:
        """Return a path's name in the repository, or "" if it lies outside."""
        if path not in self._names:
            name = self.line.repository.name(path)
            self._names[path] = name.as_posix() if name else ""
        return self._names[path]

    @property
    def dataset(self) -> str:
        """The name in the repository of today's dataset, if it is a file."""
        project, reference = self._task.project, self._task.reference
        settings = project.settings.benchmarks.get(configured_name(project, reference) or "")
        return self.name(project.folder / (settings.dataset or "") if settings else reference)

    def _versions(self, definitions: dict[str, _Definition]) -> Iterator[tuple[str, str]]:
        """Yield each commit with a hash of all that the model's answers may depend on there."""
        line = self.line
        files = {commit: list(self._files_of(each)) for commit, each in definitions.items()}
        contents = line.read((commit, name) for commit, names in files.items() for name in names)
        read = set(filter(self.may_read, line.changed))
        first: dict[str, str] = {}
        edited: dict[str, str] = {}
        for commit, definition in definitions.items():
            for name in line.changes.get(commit, {}).keys() & read:
                before, edited[name] = line.changes[commit][name]
                if first.setdefault(name, before) == edited[name]:
                    del edited[name]
            texts = {name: contents.get((commit, name)) for name in files[commit]}
            prompts = self._filled_in(definition.prompts, definition.folder, texts)
            state = [line.commits[0], list(self.also_read), edited]
            state += [definition.model_id, definition.settings, prompts]
            yield commit, content_hash("commit", {"state": make_storable(state)})

    def _read_definitions(self) -> dict[str, _Definition]:
        """Read each commit's project file. Commits with the same one share the result."""
        line, start, today = self.line, self._task.start, self._task.project
        names = {folder: self.name(folder / PROJECT_FILE) for folder in (start, *start.parents)}
        names = {folder: name for folder, name in names.items() if name}
        contents = line.read((commit, name) for commit in line.commits for name in names.values())
        # Without one, the model is named by its id, or the file is one that git does not track.
        untracked = self._define(today.folder, today.settings)
        if self._reference in today.settings.models:
            untracked.settings["untracked"] = True
        parsed: dict[tuple[Path, bytes], _Definition] = {}
        found = dict.fromkeys(line.commits, untracked)
        with TemporaryDirectory(prefix="benchledger-") as temporary:
            for commit in line.commits:
                if folder := next((f for f in names if (commit, names[f]) in contents), None):
                    key = folder, contents[commit, names[folder]]
                    if key not in parsed:
                        parsed[key] = self._parse(*key, Path(temporary))
                    found[commit] = parsed[key]
        return found

    @property
    def _reference(self) -> str:
        return self._task.job.recipe.model

    def _parse(self, folder: Path, content: bytes, temporary: Path) -> _Definition:
        (temporary / PROJECT_FILE).write_bytes(content)
        try:
            return self._define(folder, Project.find(temporary).settings)
        except InputError:  # It is a version of its own, which will be found not to run.
            return _Definition(folder, "", {"unreadable": content.hex()}, [])

    def _define(self, folder: Path, settings: Settings) -> _Definition:
        flags: dict[str, Any] = dict(self._task.job.recipe.model_settings)
        fields: dict[str, Any] = {}
        if model := settings.models.get(self._reference):
            fields = model.model_dump(mode="json", exclude=set(Sampling.model_fields))
            fields["parameters"] = model.request_parameters()
        fields["parameters"] = fields.get("parameters", {}) | flags.pop("parameters", {})
        fields = {k: v for k, v in (fields | flags).items() if k not in _BESIDE_THE_ANSWER}
        prompts = [fields.pop("system", None), fields.pop("prompt", None)]
        if benchmark := benchmark_at(self._task, settings):
            fields["answer_format"] = benchmark.answer_format
            prompts.append(benchmark.model_dump()["prompt"])
        return _Definition(folder, fields.pop("id", self._reference), fields, prompts)

    def _files_of(self, definition: _Definition) -> Iterator[str]:
        for prompt in definition.prompts:
            for each in [m["content"] for m in prompt] if isinstance(prompt, list) else [prompt]:
                if isinstance(each, dict) and (name := self.name(definition.folder / each["file"])):
                    yield name

    def _filled_in(self, prompt: Any, folder: Path, texts: dict[str, bytes | None]) -> Any:
        """Put in each file's text as a version has it, without an editor's marks and line ends."""
        if isinstance(prompt, list):
            return [self._filled_in(each, folder, texts) for each in prompt]
        if not isinstance(prompt, dict):
            return prompt and prompt.rstrip("\n")
        if "role" in prompt:
            return [prompt["role"], self._filled_in(prompt["content"], folder, texts)]
        if (content := texts.get(self.name(folder / prompt["file"]))) is None:
            return prompt
        return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").rstrip("\n")

    def _patterns_of(self, definition: _Definition) -> list[str]:
        """List the model's `sources`, and the folder of its weights if it may be one's own."""
        patterns = list(definition.settings.get("sources", ()))
        if definition.model_id.startswith("local/"):
            patterns.append(definition.model_id.removeprefix("local/").partition(":")[0])
        return [name for each in patterns if (name := self.name(definition.folder / each))]

    def _read_code(self, definitions: list[_Definition]) -> CodeDependencies | None:
        functions = [each for each in definitions if is_function(each.model_id)]
        if not functions:
            return None
        given = [each.model_id.rpartition(":")[0].removeprefix("python:") for each in functions]
        given += [_values(each.settings["parameters"]) for each in functions]
        given += [_values(item.model_variables) for item in self._task.job.benchmark.items]
        own = {self.name(each.folder / PROJECT_FILE) for each in definitions}
        home = self.name(self._task.project.folder)
        return CodeDependencies(self.line, home, " ".join(given), {*own, self.dataset})


def benchmark_at(task: BisectionTask, then: Settings) -> BenchmarkSettings | None:
    """Return the benchmark's entry in an earlier project file, under its name or its dataset.

    If that file lacks it, today's entry stands. It is None for a benchmark that has no entry.
    """
    name = configured_name(task.project, task.reference) or ""
    if (now := task.project.settings.benchmarks.get(name)) is None:
        return None
    source = now.dataset, now.suite, now.stored
    alike = [e for e in then.benchmarks.values() if (e.dataset, e.suite, e.stored) == source]
    return then.benchmarks.get(name) or (alike[0] if len(alike) == 1 else now)


def _matches(name: str, pattern: str) -> bool:
    """Whether a file is one that a path or a glob pattern may mean. A folder means all within."""
    loose = pattern.replace("**/", "*")
    return pattern in (".", name) or fnmatchcase(name, loose) or fnmatchcase(name, f"{loose}/*")


def _values(settings: dict[str, Any]) -> str:
    return " ".join(map(str, settings.values()))
