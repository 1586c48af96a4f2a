"""Reads what the project file says of scorers beyond their hashes: `paid` marks, and paths.

A version keeps these as they were when it was stored, which may be before they were edited.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError


def paid_marks(folder: Path) -> dict[str, list[bool]]:
    """Maps each scorer's name to whether each of its uses in the project file says `paid`."""
    marks: dict[str, list[bool]] = defaultdict(list)
    for scorer in written_scorers(folder):
        marks[str(scorer.get("name"))].append(_is_true(scorer.get("paid", False)))
    return dict(marks)


def written_scorers(folder: Path) -> list[dict[str, Any]]:
    """Lists the scorers of all benchmarks as the project file has them, without checking them."""
    from benchledger.formats.files import read_bytes

    path = folder / "benchledger.yaml"
    return _parse_scorers(path, read_bytes(path)) if path.is_file() else []


@lru_cache(maxsize=8)
def _parse_scorers(path: Path, content: bytes) -> list[dict[str, Any]]:
    """`content` is the cache's key, since an edit may leave a file's size and time as they were."""
    from benchledger.formats.yaml_files import load_yaml

    return list(_scorers(load_yaml(path)))


def _scorers(settings: Any) -> Iterator[dict[str, Any]]:
    benchmarks = settings.get("benchmarks") if isinstance(settings, dict) else None
    for benchmark in benchmarks.values() if isinstance(benchmarks, dict) else ():
        for key in ("scorer", "scorers") if isinstance(benchmark, dict) else ():
            given = benchmark.get(key) or []
            for each in given if isinstance(given, list) else [given]:
                yield each if isinstance(each, dict) else {"name": each}


def _is_true(mark: Any) -> bool:
    try:
        return mark if isinstance(mark, bool) else TypeAdapter(bool).validate_python(mark)
    except ValidationError:
        return True  # A mistyped mark must not cost money.
