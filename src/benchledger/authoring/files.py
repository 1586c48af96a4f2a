"""The dataset file and the card. A file that someone else wrote or edited is never written over."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from benchledger.authoring.card import card
from benchledger.authoring.result import Authored
from benchledger.authoring.spec import Spec
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.benchmarks import Benchmark, benchmark_hash
from benchledger.domain.errors import InputError
from benchledger.domain.events import AuthoringEnded, AuthoringStarted
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.items import Item
from benchledger.formats.datasets import read_dataset
from benchledger.scoring.registry import build_scorer, default_scorer
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_benchmark, read_entries, read_items


def check_folder(folder: Path) -> None:
    """Before anything is paid for."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write files in {folder}. Name another folder with --out.")


def write_files(
    project: Project, source: Reader, spec: Spec, result: Authored, folder: Path
) -> Authored:
    """In `folder`, or else in a folder within it. Returns `result` with the paths."""
    name, version = result.benchmark, result.benchmark_version
    stem = re.sub(r"[^\w.-]+", "_", name)[:80].lstrip(".") or "benchmark"
    frozen = read_benchmark(source, get_version(source, name, version)) if version else None
    contents = {"card": (f"{stem}.card.md", card(spec, result))}
    if frozen:
        contents["dataset"] = f"{stem}.jsonl", _rows(frozen.items)
    ours, notes = set(_written_before(source, name)), list(result.notes)
    spare = f"{stem}-{short(version) if version else result.work[-8:]}"
    place = folder
    for number in range(1, 1000):
        # A card without a version must not take the place of the card of a dataset beside it.
        is_other = not frozen and (place / f"{stem}.jsonl").exists()
        if not is_other and all(_is_free(place / file, ours) for file, _ in contents.values()):
            break
        place = folder / (spare if number == 1 else f"{spare}-{number}")
    if place != folder:
        notes.append(f"Other files of {name} are in the way, so these are in {place}.")
    paths = {kind: str(_write(place / file, text)) for kind, (file, text) in contents.items()}
    if frozen:
        notes += _how_to_read(project, frozen, Path(paths["dataset"]))
    return result.model_copy(update=paths | {"notes": tuple(notes)})


def _rows(items: Iterable[Item]) -> str:
    rows = (item.model_dump(mode="json", exclude_defaults=True) for item in items)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _written_before(source: Reader, name: str) -> Iterator[str]:
    """The hashes of the cards and datasets of every authoring of this name."""
    for work in {
        filing.event.work for filing in read_indexed_events(source, AuthoringStarted, name)
    }:
        endings = [filing.event for filing in read_indexed_events(source, AuthoringEnded, work)]
        yield from (ending.card for ending in endings)
        for version in {ending.version for ending in endings if ending.version}:
            yield text_hash(_rows(read_items(source, read_entries(source, name, version)).values()))


def _is_free(path: Path, ours: Collection[str]) -> bool:
    if not path.exists():
        return True
    readable = path.is_file() and os.access(path, os.R_OK)
    return readable and text_hash(path.read_bytes().decode(errors="replace")) in ours


def _write(path: Path, content: str) -> Path:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            unfinished.write_bytes(content.encode())
            return unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. The work is in the ledger; once that is "
            "mended, the same command writes the files without paying again."
        ) from error


def _how_to_read(project: Project, frozen: Benchmark, path: Path) -> Iterator[str]:
    """What it takes for the file to give the frozen version."""
    items = read_dataset(path)
    entries = [item.entry() for item in items]
    if benchmark_hash(entries, frozen.prompt, frozen.scorer) != frozen.version:
        yield f"Read from {path}, some kept items change, which makes another version."
    if settings := project.settings.benchmarks.get(frozen.name):
        if (project.folder / (settings.dataset or "")).resolve() != path.resolve():
            yield f"To use it, make {path} the dataset of {frozen.name} in {PROJECT_FILE}."
    elif frozen.prompt or frozen.scorer != build_scorer(default_scorer(items)).spec:
        needs = "scorer and prompt" if frozen.prompt else "scorer"
        yield f"The file holds only items. To run an edited copy, give it the same {needs}."
