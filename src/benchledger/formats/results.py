"""Results that were measured elsewhere. A file's content tells which tool wrote it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedRun
from benchledger.formats.files import MEGABYTE, read_bytes, split_name
from benchledger.formats.inspect_logs import is_inspect_log, read_inspect_log
from benchledger.formats.json_files import json_text, plain_json, plain_rows
from benchledger.formats.lm_eval_files import evaluations, is_lm_eval_results
from benchledger.formats.lm_eval_logs import read_evaluation
from benchledger.formats.lm_eval_samples import is_lm_eval_sample
from benchledger.formats.metrics import Reading
from benchledger.formats.promptfoo_logs import (
    is_promptfoo_log,
    is_promptfoo_result,
    read_promptfoo_log,
    read_promptfoo_rows,
)
from benchledger.formats.result_tables import read_result_table

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*(?P<list>\[\s*)?\{\s*"')
_LOG_NAME = re.compile(r"[^.].*\.(eval|jsonl?)(\.gz)?", re.IGNORECASE)


def read_results(*paths: Path, reading: Reading | None = None) -> list[ImportedRun]:
    """The runs in these files. Of a folder, only the logs of known tools are read."""
    reading = reading or Reading()
    runs: list[ImportedRun] = []
    totals: list[Path] = []
    samples: list[Path] = []
    for given in paths:
        before = len(runs) + len(totals) + len(samples)
        for path in _files(given):
            document = _first_object(path)
            if is_inspect_log(document):
                runs.append(read_inspect_log(path, document, reading))
            elif is_promptfoo_log(document):
                runs += read_promptfoo_log(path, document, reading)
            elif is_promptfoo_result(document):
                runs += read_promptfoo_rows(path, plain_rows(path), {}, reading)
            elif is_lm_eval_results(document):
                totals.append(path)
            elif is_lm_eval_sample(document):
                samples.append(path)
            elif path == given:
                runs += read_result_table(path, reading)
        if len(runs) + len(totals) + len(samples) == before:
            raise InputError(
                f"{given} is a folder with no log of Inspect, lm-eval or promptfoo. Name a file."
            )
    for evaluation in evaluations(totals, samples):
        runs += read_evaluation(evaluation, reading)
    return runs


def _files(path: Path) -> Iterator[Path]:
    try:
        found = sorted(path.rglob("*")) if path.is_dir() else None
    except OSError:
        found = None  # Reading it as a file names the cause.
    if found is None:
        return iter([path])
    return (each for each in found if _LOG_NAME.fullmatch(each.name) and each.is_file())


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
