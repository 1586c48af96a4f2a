"""Records a file of labels: a sheet that `label` drew, or rows that a team chose by itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from benchledger.domain.corrections import RandomDraw
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import text_hash
from benchledger.domain.markup import spreadsheet_safe
from benchledger.domain.runs import Run
from benchledger.formats.cells import quoted
from benchledger.formats.labels import LabelledRow, is_sheet, read_label_table, read_rows
from benchledger.formats.tables import Table
from benchledger.quality.grades import GradeSource
from benchledger.quality.label_order import latest_with_answers, population_hash, random_order
from benchledger.quality.labels import (
    RecordedLabels,
    StoredAnswer,
    answer_id,
    find_labelled,
    labelled_grades,
    labeller,
    nothing_to_grade,
    record_labels,
    save_labels,
)
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, Store
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_items


def record_file(
    store: Store,
    reference: str,
    path: Path,
    by: str | None = None,
    *,
    metric: str | None = None,
    is_random: bool = False,
) -> RecordedLabels:
    """Record all of a file's labels, or none.

    A team's own rows are matched to the run that `reference` names, or else to each model's latest.
    With `is_random`, the person states that every answer of a run had one chance of being a row.
    """
    table = read_label_table(path)
    if is_sheet(table) and not is_random:
        return record_labels(store, reference, table, by, metric=metric)
    (version, run), person = find_labelled(store, reference), labeller(by)
    every = [r for r in list_runs(store, version.benchmark) if not r.trial]
    current = [each for each in every if each.benchmark_version == version.version]
    if not (runs := [run] if run else latest_with_answers(store, current)):
        raise nothing_to_grade(version, None)
    graded = labelled_grades(version, metric)[0]
    draws: list[tuple[StoredAnswer, RandomDraw]] = []
    given: dict[str, list[tuple[StoredAnswer, float]]] = defaultdict(list)
    for each, rows in _by_run(table, _with_labels(table, is_random), runs, every):
        answers = _RunAnswers(store, each, graded)
        labelled = answers.match(table, rows)
        for answer, value in labelled.items():
            given[_key(answer)].append((answer, value))
        draws += answers.as_draws(list(labelled)) if is_random else []
    # Two models or repeats may have given one answer, which has one label in the ledger.
    grades = {same[0][0]: fmean(value for _, value in same) for same in given.values()}
    return save_labels(store, version.benchmark, grades, person, draws)


def _with_labels(table: Table, is_random: bool) -> list[LabelledRow]:
    rows = read_rows(table)
    if is_random and (blank := [row.place for row in rows if row.label is None]):
        raise table.error(
            f"a random sample needs every label, and this one lacks {len(blank):,}. Skipped "
            "answers may be unlike the rest, so label them. Remove only rows that nobody looked at",
            blank[0],
        )
    return [row for row in rows if row.label is not None]


def _by_run(
    table: Table, rows: Sequence[LabelledRow], runs: Sequence[Run], every: Sequence[Run]
) -> Iterator[tuple[Run, list[LabelledRow]]]:
    """Sort rows by their run. A row's model may have been imported `--as` another."""
    by_model, known = {run.model: run for run in runs}, {run.model for run in every}
    found = defaultdict(list)
    for row in rows:
        model = row.names.get("model", "")
        is_renamed = model not in known and "answer" in row.names
        if len(runs) == 1 and (not model or is_renamed):
            model = runs[0].model
        if model not in by_model:
            problem = f"is of the model {quoted(model)}" if model else "names no model"
            raise table.error(
                f"the row {problem}, and the labels are for {format_list(by_model)}. Name one run, "
                f"as in {runs[0].benchmark}:MODEL, or else the benchmark with a column 'model'",
                row.place,
            )
        found[model].append(row)
    return ((by_model[model], own) for model, own in found.items())


class _RunAnswers:
    """A run's answers, to be found by what a row says of them."""

    def __init__(self, source: Reader, run: Run, graded: GradeSource) -> None:
        self._run, order = run, random_order(source, run)
        self._population = population_hash(run, order, graded)
        answers = [
            StoredAnswer(entry, graded.answer_hash(result), result, frozenset([run.model_version]))
            for _, entry, result in order
            if result.answer is not None
        ]
        items = read_items(source, {each.entry for each in answers})
        texts = read_texts(source, (each.result.answer for each in answers))
        self._index: dict[tuple[str, str], set[StoredAnswer]] = defaultdict(set)
        for each in answers:
            item = items.get(each.entry.id)
            names = {
                "answer id": _key(each),
                "id": each.entry.id,
                "question": item.question if item else "",
                "repeat": str(each.result.repeat),
                "answer": texts.get(each.result.answer, ""),
            }
            for field, name in names.items():
                for spelling in (name, spreadsheet_safe(name)):
                    self._index[field, _plain(spelling)].add(each)

    def match(self, table: Table, rows: Sequence[LabelledRow]) -> dict[StoredAnswer, float]:
        """Return the label of each result that a row describes."""
        # Ids of which the run has none are the file's own, such as row numbers.
        has_ids = any(("id", _plain(row.names.get("id", ""))) in self._index for row in rows)
        taken: dict[StoredAnswer, LabelledRow] = {}
        for row in rows:
            unused = {"model"} | ({"id"} if "question" in row.names and not has_ids else set())
            alike = self._find(table, row, [name for name in row.names if name not in unused])
            if "answer id" not in row.names:  # It is one result, of several that may be alike.
                alike = [next((each for each in alike if each not in taken), alike[0])]
            for each in alike:
                if (first := taken.setdefault(each, row)).label != row.label:
                    raise table.error(
                        "one answer has two labels. Keep one, or record each person's with --by",
                        first.place,
                        row.place,
                    )
        return {each: row.label or 0 for each, row in taken.items()}

    def _find(self, table: Table, row: LabelledRow, fields: Sequence[str]) -> list[StoredAnswer]:
        """Find the results that agree with a row in all of `fields`. They must be one answer."""
        found: set[StoredAnswer] = set()
        where = f"run {self._run.run} of {self._run.model}"
        for place, field in enumerate(fields):
            having = self._index.get((field, _plain(row.names[field])), set())
            if not (found := found & having if place else having):
                also = f" with the row's {' and '.join(fields[:place])}" * bool(place)
                raise table.error(
                    f"no answer in {where}{also} has the {field} {quoted(row.names[field])}. Name "
                    "the run that was labelled, or remove a column that means something else",
                    row.place,
                )
        if (count := len(set(map(_key, found)))) > 1:
            raise table.error(
                f"the row fits {format_count(count, 'answer')} in {where}. Say which, in a column "
                "'id', 'answer' or 'repeat'",
                row.place,
            )
        return sorted(found, key=_place)

    def as_draws(self, sample: Sequence[StoredAnswer]) -> list[tuple[StoredAnswer, RandomDraw]]:
        which = {"population": self._population}
        which["sample"] = text_hash(repr(sorted(map(_place, sample))))[:16]
        return [(a, RandomDraw(item=a.entry.id, repeat=a.result.repeat, **which)) for a in sample]


def _key(answer: StoredAnswer) -> str:
    return answer_id(answer.entry.hash, answer.hash)


def _place(answer: StoredAnswer) -> tuple[str, int]:
    return answer.entry.id, answer.result.repeat


def _plain(text: str) -> str:
    return " ".join(text.split())
