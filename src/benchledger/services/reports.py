"""Writes reports to the files that the user named."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from pydantic import BaseModel

from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import InputError
from benchledger.formats.files import split_name
from benchledger.formats.writing import write_atomically
from benchledger.llm.settings import FromFile
from benchledger.storage.store import Reader

_START_OF_A_REPORT = re.compile(
    rb"## \S+ benchledger: (pass|regression|inconclusive)"
    rb'|<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="benchledger gate"'
    rb'|<!doctype html>.*<meta name="generator" content="benchledger">',
    re.DOTALL,
)


def decision_html(decision: Decision) -> str:
    """Render a decision's verdicts and checks as an HTML fragment, in which all text is escaped."""
    from benchledger.gating.page import fragment

    return fragment(decision)


def check_report_path(path: Path | None) -> None:
    try:
        if path and (path.is_dir() or not _real(path).parent.is_dir()):
            raise InputError(
                f"Cannot write a report to {path}. Name a file in a folder that exists."
            )
    except OSError as error:
        raise InputError(f"Cannot write a report to {path}: {error.strerror}.") from error


def write_report(path: Path, text: str) -> None:
    """Write a file whole or not at all, unless it is of a kind that cannot be replaced."""
    content = text.encode(errors="backslashreplace")
    if _is_stream(path) or path.is_mount() or not os.access(_real(path).parent, os.W_OK):
        try:
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write the report {path}: {error.strerror}.") from error
    else:
        with write_atomically(path) as file:
            file.write(content)


def _real(path: Path) -> Path:
    return path.absolute() if _is_stream(path) else Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open descriptor, as /dev/stdout is."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", path.as_posix())
    return bool(is_descriptor) or (path.exists() and not path.is_file())


class ReportFiles:
    """The JUnit, Markdown and HTML files that a gate's decision is written to.

    The paths are checked at once, so that a mistake in one costs no run. An earlier report at one
    of them is removed at once too, so that a command that fails leaves no verdict behind.
    `prompt_path` is a prompt that the command line names, which no report may replace.
    """

    def __init__(
        self,
        junit_path: Path | None,
        markdown_path: Path | None,
        html_path: Path | None,
        prompt_path: Path | None = None,
    ) -> None:
        given = {"--junit": junit_path, "--markdown": markdown_path, "--html": html_path}
        self._paths = {flag: path for flag, path in given.items() if path}
        for path in self._paths.values():
            _remove_earlier_report(path)
        for path in self._paths.values():
            check_report_path(path)
        if files := {flag: path for flag, path in self._paths.items() if not _is_stream(path)}:
            inputs = [
                *_inputs(Project.find()),
                *([("a prompt", prompt_path)] if prompt_path else []),
            ]
            _refuse_overwriting(files, inputs)

    def write(self, project: Project, source: Reader, decision: Decision) -> None:
        paths, dashboard = self._paths, project.settings.dashboard.url
        if path := paths.get("--junit"):
            from benchledger.gating.report import junit

            write_report(path, junit(decision, dashboard))
        if not paths.keys() - {"--junit"}:
            return
        from benchledger.gating.evidence import read_evidence

        evidence = {
            c.candidate: read_evidence(source, project, decision, c, whole="--html" in paths)
            for c in decision.comparisons
        }
        if path := paths.get("--markdown"):
            from benchledger.gating.comment import markdown

            write_report(path, markdown(decision, evidence, dashboard))
        if path := paths.get("--html"):
            from benchledger.gating.page import page

            write_report(path, page(decision, evidence, dashboard))


def _remove_earlier_report(path: Path) -> None:
    """Remove the file only if a gate wrote it. Any other stays until there is a report to write."""
    with suppress(OSError):
        if not _is_stream(path):
            with path.open("rb") as file:
                is_report = _START_OF_A_REPORT.match(file.read(200))
            if is_report:
                _real(path).unlink()


def _refuse_overwriting(files: Mapping[str, Path], inputs: Sequence[tuple[str, Path]]) -> None:
    """Raise `InputError` if a report would replace another, or something that the command reads."""
    for (flag, path), (other_flag, other) in combinations(files.items(), 2):
        if _is_same(path, other):
            raise InputError(f"{flag} and {other_flag} both name {path}. Give each its own file.")
    for flag, path in files.items():
        what = next((what for what, other in inputs if _is_same(path, other)), None)
        # A dataset can be run by its file's name alone, and is then in no setting.
        if not what and split_name(_real(path).name)[1] and path.exists() and path.stat().st_size:
            what = "a data file"
        if what:
            raise InputError(f"{flag} would overwrite {path}, which is {what}. Name another file.")


def _is_same(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def _inputs(project: Project) -> Iterator[tuple[str, Path]]:
    yield "the project file", project.folder / PROJECT_FILE
    for ending in ("", "-wal", "-shm"):
        yield "the ledger", Path(project.ledger.removeprefix("sqlite:///") + ending)
    for name, benchmark in project.settings.benchmarks.items():
        if benchmark.dataset:
            yield f"the dataset of {name}", project.folder / benchmark.dataset
    for file in _prompt_files(project.settings):
        yield "a prompt", project.folder / file


def _prompt_files(setting: object) -> Iterator[str]:
    if isinstance(setting, FromFile):
        yield setting.file
    elif isinstance(setting, BaseModel | dict | list):
        for part in setting if isinstance(setting, list) else dict(setting).values():
            yield from _prompt_files(part)
