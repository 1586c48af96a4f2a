"""Which of lm-eval's files belong together: a results file, and a samples file for each task."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.errors import InputError
from benchledger.formats.files import read_bytes, split_name
from benchledger.formats.json_files import json_text, plain_json, plain_rows
from benchledger.formats.lm_eval_samples import Json, Rows
from benchledger.formats.tool_runs import reading_at

_STAMP = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_NAME = re.compile(rf"(?:results|samples_(?P<task>.+))_(?P<stamp>{_STAMP})")


class TaskFile(NamedTuple):
    task: str
    path: Path
    rows: Rows


class Evaluation(NamedTuple):
    """One invocation of lm-eval."""

    path: Path
    summary: Json
    """The results file. Empty if there is none."""
    tasks: list[TaskFile]


def is_lm_eval_results(document: Json) -> bool:
    return isinstance(document.get("results"), dict) and {"versions", "config"} <= document.keys()


def evaluations(results: list[Path], samples: list[Path]) -> Iterator[Evaluation]:
    """A file that was named brings along what it needs from its folder."""
    samples = _distinct([*samples, *(s for path in results for s in _beside(path, "samples_*"))])
    needed = _distinct([*results, *(r for path in samples for r in _beside(path, "results"))])
    found = [Evaluation(p, plain_json(p, json_text(p, read_bytes(p))), []) for p in needed]
    for path in samples:
        rows = plain_rows(path)
        with reading_at(path):
            owner, task = _owner(path, rows, found)
        if owner:
            owner.tasks.append(TaskFile(task, path, rows))
        else:
            yield Evaluation(path, {}, [TaskFile(task, path, rows)])
    for evaluation in found:
        if not evaluation.tasks:
            raise InputError(
                f"{evaluation.path} has only lm-eval's totals, and no samples file was found for "
                "it. Name that too, or run lm-eval with --log_samples."
            )
        yield evaluation


def time_in_name(path: Path) -> datetime | None:
    if not (stamp := _named(path).get("stamp")):
        return None
    return datetime.strptime(stamp[:19], "%Y-%m-%dT%H-%M-%S").replace(tzinfo=UTC)


def _named(path: Path) -> dict[str, Any]:
    match = _NAME.fullmatch(split_name(path.name)[0])
    return match.groupdict() if match else {}


def _beside(path: Path, kind: str) -> list[Path]:
    stamp = _named(path).get("stamp")
    beside = path.parent.glob(f"{kind}_{stamp}.json*") if stamp else ()
    return sorted(filter(_named, beside))


def _distinct(paths: list[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths}.values())


def _owner(path: Path, rows: Rows, found: list[Evaluation]) -> tuple[Evaluation | None, str]:
    """By the stamp in the names. For renamed files, by the hash of the task or by exclusion."""
    named = _named(path)
    task = named.get("task") or split_name(path.name)[0]
    near = [each for each in found if each.path.resolve().parent == path.resolve().parent]
    for each in (*near, *found) if named else ():
        if _named(each.path).get("stamp") == named["stamp"]:
            return each, task
    possible = [
        (each, name)
        for each in found
        if not (named and _named(each.path))
        for name in each.summary.get("configs") or each.summary["results"]
        if not named or name == task
    ]
    hashes = (
        row.get(f"{part}_hash", "") for _, row in rows for part in ("doc", "prompt", "target")
    )
    digest = sha256("".join(hashes).encode()).hexdigest()
    same = [
        (e, name) for e, name in possible if e.summary.get("task_hashes", {}).get(name) == digest
    ]
    # Early releases named a samples file MODEL_ARGUMENTS_TASK.
    suffixed = [(each, name) for each, name in possible if task.endswith(f"_{name}")]
    for candidates in (same, suffixed, possible):
        if nearest := [pair for pair in candidates if pair[0] in near] or candidates:
            if len(nearest) > 1:
                raise ValueError(
                    "these samples could belong to several tasks or results files. Give the files "
                    "the names that lm-eval gave them, or import one pair at a time"
                )
            return nearest[0]
    return None, task
