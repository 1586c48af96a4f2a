"""Results that were measured elsewhere. A file's content tells which tool wrote it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchledger import plugins
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.imports import ImportedRun
from benchledger.formats.files import MEGABYTE, read_bytes, require_file, split_name
from benchledger.formats.importers import Importer, PluginImporter
from benchledger.formats.json_files import json_text, plain_json
from benchledger.formats.metrics import Reading

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*(?P<list>\[\s*)?\{\s*"')
_LOG_NAME = re.compile(r"[^.].*\.(eval|jsonl?)(\.gz)?", re.IGNORECASE)


def read_results(*paths: Path, reading: Reading | None = None) -> list[ImportedRun]:
    """The runs in these files. Of a folder, only what an importer knows as its own is read."""
    reading = reading or Reading()
    entries = plugins.built_in("importers")
    ours: dict[str, Importer] = {name: plugins.load(e)(reading) for name, e in entries.items()}
    others = [PluginImporter(entry, reading) for entry in plugins.installed("importers")]
    runs: list[ImportedRun] = []
    for given in paths:
        files = _files_in(given)
        if files is None:
            require_file(given)
            found = _read_file(given, ours, others, is_log=True)
            runs += ours["table"].read(given, {}) if found is None else found
            continue
        read = [
            _read_file(path, ours, () if _is_hidden(path, given) else others, is_log=_is_log(path))
            for path in files
        ]
        if all(found is None for found in read):
            tools = ["Inspect", "lm-eval", "promptfoo", *(other.name for other in others)]
            raise InputError(
                f"{given} is a folder with no log of {', '.join(tools[:-1])} or {tools[-1]}. "
                "Name a file."
            )
        runs += [run for found in read for run in found or ()]
    return [*runs, *(run for importer in ours.values() for run in importer.finish())]


def _read_file(
    path: Path, ours: dict[str, Importer], others: Sequence[PluginImporter], *, is_log: bool
) -> list[ImportedRun] | None:
    """Have the one importer that claims the file read it. None if none does.

    Every importer is asked, so that the outcome never depends on their order.
    """
    claims = [(other, rows) for other in others if (rows := other.rows(path)) is not None]
    try:
        document = _first_object(path) if is_log else {}
    except InputError:
        if not claims:
            raise
        document = {}  # A plugin's format may look like JSON without being it.
    own = [name for name, importer in ours.items() if importer.recognises(document)]
    if len(own) + len(claims) > 1:
        titles = [*(f"the built-in {name}" for name in own), *(each.title for each, _ in claims)]
        raise InputError(
            f"Several importers claim {path}: {format_list(titles)}. Uninstall the package whose file "
            "it is not, or have its importer return None for it."
        )
    if claims:
        [(other, rows)] = claims
        return other.read(path, rows)
    return ours[own[0]].read(path, document) if own else None


def _files_in(path: Path) -> list[Path] | None:
    """A folder's files, at any depth. None for anything else."""
    try:
        return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else None
    except OSError:
        return None  # Reading it as a file names the cause.


def _is_log(path: Path) -> bool:
    return bool(_LOG_NAME.fullmatch(path.name))


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _first_object(path: Path) -> dict[str, Any]:
    """Alone, or at the head of a list. Empty for a file that starts with anything else."""
    content, ending = read_bytes(path), split_name(path.name)[1]
    if content.startswith(b"PK") and ending != ".xlsx" and content[2:3] == b"\x03":
        from benchledger.formats.inspect_archives import read_archive

        return read_archive(path, content) or {}
    if not (start := _JSON_OBJECT.match(content[:MEGABYTE])):
        return {}
    if start["list"]:
        content = content.replace(b"[", b" ", 1)
    try:
        return dict(plain_json(path, json_text(path, content)))
    except InputError:
        if ending in (".yaml", ".yml") or start["list"]:
            return {}
        raise
