"""Renders the benchmark card, a Markdown report, and writes it and the dataset to files.

A file that someone else wrote or edited is never overwritten.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchledger.analysis.report import sections
from benchledger.authoring.coverage import SectionCoverage
from benchledger.authoring.result import OUTCOME_MEANINGS, AuthoringResult, PilotScore
from benchledger.authoring.spec import Spec
from benchledger.authoring.usage import project_snippet, usage_notes
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.events import AuthoringEnded, AuthoringStarted
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.items import Item
from benchledger.domain.markup import code_span, code_span_cell
from benchledger.domain.measures import dollars
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_benchmark, read_entries, read_items

_STATUS_ORDER = ("fail", "warn", "pass", "skipped")
_DOCUMENTS_LISTED, _SECTIONS_LISTED = 12, 8


def render_card(spec: Spec, result: AuthoringResult) -> str:
    """Renders the card as Markdown. Text from a model or a user is escaped."""
    parts = (_coverage, _samples, _usage, _funnel, partial(_pilots, spec), _audit, _analysis, _cost)
    blocks = [*_overview(spec, result), *(block for part in parts for block in part(result))]
    return "\n\n".join(blocks) + "\n"


def pilot_rows(result: AuthoringResult) -> Iterator[list[str]]:
    """Yields a table row for each pilot run and for the held-out run.

    The columns are round, items, model, score, interval, repeatable share and prediction.
    """
    for each in result.rounds:
        frozen = " (frozen)" * (each.benchmark_version == result.benchmark_version)
        yield from (
            [f"{each.round}{frozen}", str(each.items), *_score_cells(p)] for p in each.pilots
        )
    if result.held_out:
        yield ["held out", str(result.items), *_score_cells(result.held_out)]


def _score_cells(pilot: PilotScore) -> list[str]:
    prediction, (low, high) = pilot.prediction, pilot.interval or (0, 1)
    return [
        pilot.model,
        f"{pilot.score:.1%}",
        f"{100 * low:.1f} to {100 * high:.1f}",
        "-" if pilot.repeatable is None else f"{pilot.repeatable:.0%}",
        f"{prediction.low:.0%} to {prediction.high:.0%}: {prediction.status}"
        if prediction
        else "-",
    ]


def _overview(spec: Spec, result: AuthoringResult) -> Iterator[str]:
    yield f"# Benchmark card: {code_span(result.benchmark)}"
    yield f"**{result.outcome.replace('_', ' ').upper()}.** {OUTCOME_MEANINGS[result.outcome]}"
    if result.notes:
        yield _list(map(code_span, result.notes))
    yield "## What it measures"
    described = {"Capability": spec.capability, "Success": spec.success, "Failure": spec.failure}
    lines = [*described.items(), *(("Edge case", case) for case in spec.edge_cases)]
    yield _list(f"{name}: {code_span(text)}" for name, text in lines)
    if result.benchmark_version:
        yield "## Items"
        yield (
            f"Version `{result.benchmark_version}` has {result.items} of the {result.size} items "
            f"asked for, scored by {code_span(result.scorer or '')}. The "
            f"{result.items - result.kept} new ones are model-written and model-validated: the "
            "validator solved each single item, and up to three instances of each template. "
            f"A tool computed {result.computed} of the answers."
        )
        if result.revises:
            yield f"{result.kept} items are kept from `{result.revises[:8]}`, to link the trend."
        counts = ([code_span_cell(name), str(n)] for name, n in result.categories.items())
        yield _table(["Category", "Items"], counts)


def _coverage(result: AuthoringResult) -> Iterator[str]:
    if not result.coverage:
        return
    yield "## Coverage"
    yield _list(result.coverage.describe(code_span))
    sections = result.coverage.sections
    unused = [each for each in sections if not (each.items or each.nothing_to_ask)]
    if unused:
        yield "Sections without an item, which a larger `size` may reach:"
        yield _list(_section_lines(unused, sections))
    if declined := [each for each in sections if each.nothing_to_ask]:
        yield "Sections in which the generator found nothing to ask, and was not asked again:"
        yield _list(_section_lines(declined, sections))


def _section_lines(
    listed: Sequence[SectionCoverage], every: Sequence[SectionCoverage]
) -> Iterator[str]:
    """Yields a line for each of the documents that have the most `listed` sections."""
    documents: dict[str, list[str]] = {}
    for each in listed:
        name = each.section.removeprefix(f"{each.document} > ")
        documents.setdefault(each.document, []).append(name)
    totals = Counter(each.document for each in every)
    ranked = sorted(documents, key=lambda document: -len(documents[document]))
    for document in ranked[:_DOCUMENTS_LISTED]:
        names = documents[document]
        shown, more = map(code_span, names[:_SECTIONS_LISTED]), len(names) - _SECTIONS_LISTED
        line = f"{code_span(document)}, {len(names):,} of {totals[document]:,}: {', '.join(shown)}"
        yield line + f" and {more:,} more" * (more > 0)
    if rest := ranked[_DOCUMENTS_LISTED:]:
        count = format_count(sum(len(documents[document]) for document in rest), "section")
        yield f"And {count} of {format_count(len(rest), 'more document')}. `--json` lists all."


def _samples(result: AuthoringResult) -> Iterator[str]:
    if result.samples:
        yield "## Sample items"
    for sample in result.samples:
        yield f"{code_span(sample.id)}, in {code_span(sample.category or '-')}:"
        yield _list(f"{label}: {code_span(text)}" for label, text in sample.lines())


def _usage(result: AuthoringResult) -> Iterator[str]:
    if result.settings is not None:
        dataset = f"{_file_stem(result.benchmark)}.jsonl"
        yield "## Use"
        yield f"These settings in `{PROJECT_FILE}` give this version, if the dataset is beside it:"
        lines = project_snippet(result.benchmark, dataset, result.settings)
        yield "\n".join(f"    {line}" for line in lines)


def _funnel(result: AuthoringResult) -> Iterator[str]:
    funnel = result.funnel
    yield "## Funnel"
    yield funnel.describe_rejected_share()
    yield _table(["Stage", "Candidates"], ([stage, str(n)] for stage, n in funnel.stages()))
    yield (
        f"Sent back to be strengthened: {funnel.returned}. Replaced after a pilot: "
        f"{funnel.retired}. Undecided: {funnel.undecided}."
    )
    yield result.describe_shortcuts()
    if funnel.reasons:
        rows = ([*key.replace("_", " ").split("/"), str(n)] for key, n in funnel.reasons.items())
        yield _table(["Role", "Fault", "Candidates"], rows)


def _pilots(spec: Spec, result: AuthoringResult) -> Iterator[str]:
    if result.rounds:
        yield "## Pilots"
        yield (
            f"{result.describe_target()} The held-out model answered each item twice, and "
            "Repeatable is the share that scored the same both times. A pilot keeps its answer to "
            "an item from round to round, so believe the held-out score. A prediction is late if "
            "the model had met some of the items before."
        )
        if spec.closed_book:
            yield (
                "**These models were shown each item's passage.** Their scores are those of a "
                "service whose search never misses, and are in no trend. The benchmark itself asks "
                "the question alone."
            )
        headings = ["Round", "Items", "Model", "Score", "95% interval", "Repeatable", "Predicted"]
        rows = ([*row[:2], code_span_cell(row[2]), *row[3:]] for row in pilot_rows(result))
        yield _table(headings, rows)


def _audit(result: AuthoringResult) -> Iterator[str]:
    yield "## Audit"
    if not (audit := result.audit):
        yield "There is no version to audit."
        return
    skipped = sum(check.status == "skipped" for check in audit.checks)
    yield ("Passed." if audit.passed else "**Failed.**") + (
        f" {skipped} of its {len(audit.checks)} checks were skipped, and say nothing."
        if skipped
        else ""
    )
    checks = sorted(audit.checks, key=lambda check: _STATUS_ORDER.index(check.status))
    rows = ([check.name, check.status, code_span_cell(check.detail)] for check in checks)
    yield _table(["Check", "Status", "Finding"], rows)


def _analysis(result: AuthoringResult) -> Iterator[str]:
    if result.analysis:
        yield "## Analysis"
        for heading, lines in sections(result.analysis, code_span):
            yield f"### {heading}\n\n{_list(lines)}"


def _cost(result: AuthoringResult) -> Iterator[str]:
    yield "## Cost"
    parts = [[each.part, f"{each.tokens:,}", dollars(each.cost_usd)] for each in result.spending]
    total = ["**total**", f"{result.tokens:,}", dollars(result.cost_usd)]
    yield _table(["Part", "Tokens", "Cost"], [*parts, total])
    yield f"It took {result.minutes:.1f} minutes. {result.describe_cost_per_item()}".strip()
    roles = (
        [role, code_span_cell(model), str(result.unusable_replies.get(role, 0))]
        for role, model in result.roles.items()
    )
    yield _table(["Role", "Model", "Unusable replies"], roles)


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def check_folder(folder: Path) -> None:
    """Raises `InputError` if `folder` is not writable. Call it before anything is paid for."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write files in {folder}. Name another folder with --out.")


def write_files(
    project: Project, source: Reader, spec: Spec, result: AuthoringResult, folder: Path
) -> AuthoringResult:
    """Writes the card and the dataset, and returns `result` with their paths and any notes.

    They go in `folder`, or in a subfolder if other files of the same names are in the way.
    """
    name, version = result.benchmark, result.benchmark_version
    stem = _file_stem(name)
    frozen = read_benchmark(source, get_version(source, name, version)) if version else None
    contents = {"card": (f"{stem}.card.md", render_card(spec, result))}
    if frozen:
        contents["dataset"] = f"{stem}.jsonl", _jsonl(frozen.items)
    ours, notes = set(_hashes_of_own_files(source, name)), list(result.notes)
    spare = f"{stem}-{short(version) if version else result.work[-8:]}"
    place = folder
    for number in range(1, 1000):
        # A card without a version must not take the place of the card of a dataset beside it.
        is_other = not frozen and (place / f"{stem}.jsonl").exists()
        if not is_other and all(_may_write(place / file, ours) for file, _ in contents.values()):
            break
        place = folder / (spare if number == 1 else f"{spare}-{number}")
    if place != folder:
        notes.append(f"Other files of {name} are in the way, so these are in {place}.")
    paths = {kind: str(_write(place / file, text)) for kind, (file, text) in contents.items()}
    if frozen:
        notes += usage_notes(project, frozen, Path(paths["dataset"]), result.settings or {})
    return result.model_copy(update=paths | {"notes": tuple(notes)})


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[:80].lstrip(".") or "benchmark"


def _jsonl(items: Iterable[Item]) -> str:
    rows = (item.model_dump(mode="json", exclude_defaults=True) for item in items)
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _hashes_of_own_files(source: Reader, name: str) -> Iterator[str]:
    """Yields the hashes of the cards and datasets that any authoring of this name produced."""
    for work in {
        stored.event.work for stored in read_indexed_events(source, AuthoringStarted, name)
    }:
        endings = [stored.event for stored in read_indexed_events(source, AuthoringEnded, work)]
        yield from (ending.card for ending in endings)
        for version in {ending.version for ending in endings if ending.version}:
            yield text_hash(
                _jsonl(read_items(source, read_entries(source, name, version)).values())
            )


def _may_write(path: Path, ours: Collection[str]) -> bool:
    """Whether `path` may be written: it is absent, or its content has one of the hashes `ours`."""
    if not path.exists():
        return True
    readable = path.is_file() and os.access(path, os.R_OK)
    return readable and text_hash(path.read_bytes().decode(errors="replace")) in ours


def _write(path: Path, content: str) -> Path:
    """Writes a file atomically, by way of a temporary file beside it."""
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
