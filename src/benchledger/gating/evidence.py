"""Reads what lies behind a verdict: the settings that differ, and the answers that changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Comparison, Decision, GateCheck
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.preferences import JudgedItem
from benchledger.domain.responses import scorer_errors
from benchledger.domain.runs import Result
from benchledger.gating.compare import setting_changes
from benchledger.gating.figures import AnswerFigure
from benchledger.gating.inputs import GateInput
from benchledger.gating.preferences import judged_items
from benchledger.gating.reading import read_gate_input
from benchledger.gating.report import checks_worst_first
from benchledger.gating.rules.drops import collapsed_categories
from benchledger.gating.rules.outcome import check_name
from benchledger.queries.answers import Answer, with_texts
from benchledger.queries.versions import Change
from benchledger.storage.results import read_results, with_metric_errors
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries, read_items, read_model

EXAMPLES = 5
"""How many items are read as examples for each check."""
JUDGES_REASON = "Judge's reason (A is the baseline)"
ItemKind = Literal[
    "lost",
    "outvoted",
    "error",
    "metric",
    "required",
    "gained",
    "preferred",
    "uncompared",
    "reworded",
]


class ItemAnswers(NamedTuple):
    """An item with its answers on both sides: every repeat, from every run of a pooled baseline."""

    entry: ItemEntry
    given: Mapping[str, str]
    """What the model was given beside the question, by label: the context and any variables."""
    changes: Sequence[str]
    """The change in its score, and in each metric that is of interest."""
    baseline: Sequence[Answer]
    candidate: Sequence[Answer]
    reason: str | None
    """Why the policy's judge preferred one side, if it did."""


class Examples(NamedTuple):
    """The first items behind a check. Each side's answers start with the most telling one."""

    title: str
    subject: str | None
    """The user's name for the metric or the categories, which ends the title."""
    total: int
    items: Sequence[ItemAnswers]


class ErrorExample(NamedTuple):
    cause: str
    """The kind of error, or the secondary scorer that failed."""
    results: int
    item: str
    text: str | None


@dataclass(frozen=True)
class Evidence:
    """What the reports show of one candidate beyond the decision itself."""

    settings: Sequence[Change]
    """What differs from the newest baseline run, apart from `files`."""
    files: Sequence[str]
    """The model's source files that were edited, added or removed."""
    is_same_model: bool
    errors: Sequence[ErrorExample]
    examples: Sequence[Examples]
    changed: Mapping[ItemKind, Sequence[ItemAnswers]] = field(default_factory=dict)
    """Every item that changed, if they were asked for."""


def read_evidence(
    source: Reader, project: Project, decision: Decision, comparison: Comparison, *, whole: bool
) -> Evidence:
    """Read the evidence on a candidate, paired as the gate paired it. `whole` adds `changed`."""
    c = comparison
    run, pool = find_run(source, c.candidate), [find_run(source, each) for each in c.baselines]
    case = read_gate_input(source, run, pool, c.rules or decision.policy, resample=False)
    items = _ItemReader(source, case, c, _read_choices(source, project, case, c))
    settings = setting_changes(source, pool[-1], run) if pool else []
    files = {n for r in (run, *pool[-1:]) for n in read_model(source, r.model_version).content}
    return Evidence(
        settings=[change for change in settings if change.field not in files],
        files=[change.field for change in settings if change.field in files],
        is_same_model=bool(pool) and pool[-1].model_version == run.model_version,
        errors=items.errors(),
        examples=list(items.examples()),
        changed=items.changed() if whole else {},
    )


def _read_choices(
    source: Reader, project: Project, case: GateInput, c: Comparison
) -> dict[str, JudgedItem]:
    """Read the judge's choice on each item, by its hash. Of an item's repeats, a loss counts."""
    choices = judged_items(source, project, case, c.preference)
    choices.sort(key=lambda each: each.winner == "baseline")
    return {case.hashes[each.item]: each for each in choices}


class _ItemReader:
    """Chooses items by their results, and reads texts only for those. Items go by their hashes."""

    def __init__(
        self,
        source: Reader,
        case: GateInput,
        comparison: Comparison,
        choices: Mapping[str, JudgedItem],
    ) -> None:
        self._source, self._case, self._comparison = source, case, comparison
        self._choices = choices
        self._score = AnswerFigure(case, None)
        self._is_paired = bool(case.pairs)
        self._after: dict[str, list[Result]] = {content: [] for content in case.after}
        for result in read_results(source, case.candidate.run):
            self._after[case.hashes[result.item]].append(result)
        self._before: dict[str, list[Result]] = defaultdict(list)
        if not case.unpaired:
            self._before |= {content: list(old.results) for content, old in case.before.items()}
            for content, result in self._baseline_errors():
                self._before[content].append(result)

    def _baseline_errors(self) -> Iterator[tuple[str, Result]]:
        """Find them by what was asked, since an item's references may have changed."""
        now = {new.entry.request or content: content for content, new in self._case.after.items()}
        for run in (each for each in self._case.baseline if each.errors):
            entries = read_entries(self._source, run.benchmark, run.benchmark_version)
            contents = {entry.id: now.get(entry.request or entry.hash) for entry in entries}
            for result in read_results(self._source, run.run):
                if result.error_kind and (content := contents[result.item]):
                    yield content, result

    def _moved(self, name: str | None) -> dict[str, float]:
        """Return the change of each item that has one, the largest first. A loss is negative."""
        pairs = self._case.moved_pairs(name) if self._is_paired else []
        return {pair.candidate.entry.hash: pair.delta for pair in pairs}

    def _lost(self, name: str | None) -> list[str]:
        return [content for content, delta in self._moved(name).items() if delta < 0]

    def _won_by(self, side: str) -> list[str]:
        return [content for content, each in self._choices.items() if each.winner == side]

    def _worst(self, figure: AnswerFigure) -> list[str]:
        short = (content for content, new in self._after.items() if figure.falls_short(new))
        return sorted(short, key=lambda content: figure.merit(*self._after[content]))

    def _unmet_requirements(self) -> list[str]:
        required = (self._case.hashes.get(item, "") for item in self._case.rules.must_pass)
        return [
            content
            for content in dict.fromkeys(required)
            if any(result.score != 1 for result in self._after.get(content, ()))
        ]

    def examples(self) -> Iterator[Examples]:
        """Yield the items behind each check that did not hold, and then those lost on the score."""
        checks = [each for each in checks_worst_first(self._comparison) if each.status != "held"]
        shown: set[tuple[str | None, str]] = set()
        for check in (*checks, None):
            title, subject, figure, contents = self._behind(check)
            if all((figure.name, content) in shown for content in contents[:EXAMPLES]):
                continue
            first = list(islice((c for c in contents if (figure.name, c) not in shown), EXAMPLES))
            shown |= {(figure.name, content) for content in first}
            items = self._read(dict.fromkeys(first, (figure,)))
            yield Examples(title, subject, len(contents), items)

    def _behind(self, check: GateCheck | None) -> tuple[str, str | None, AnswerFigure, list[str]]:
        """Return a title and its subject, the figure that a check is about, and its items."""
        case, rules, name = self._case, self._case.rules, check.name if check else "score"
        if name == "must_pass":
            return "Items that must pass and did not", None, self._score, self._unmet_requirements()
        if name == "categories":
            fallen = [each.category for each in self._comparison.categories if each.regressed]
            fallen = fallen or collapsed_categories(case)
            lost = self._lost(None) if self._is_paired else self._worst(self._score)
            inside = [content for content in lost if case.after[content].entry.category in fallen]
            title = "Items lost in" if self._is_paired else "The worst answers in"
            return title, ", ".join(fallen), self._score, inside
        if name == "preference":
            return "The judge prefers the baseline", None, self._score, self._won_by("baseline")
        if name == "drift":
            ids = self._comparison.drift.examples if self._comparison.drift else ()
            contents = [case.hashes[each] for each in ids if each in case.hashes]
            return "Answers that drifted", None, self._score, contents
        if name == "coverage":
            return "", None, self._score, []
        metrics = {check_name(each, rules): each for each in rules.metrics}
        metric = metrics.get(name) or (name if name in rules.max_growth else None)
        figure = AnswerFigure(case, metric)
        if lost := self._lost(metric):
            return "Items lost on" if metric else "Items lost", metric, figure, lost
        has_failed = check is not None and check.status == "failed"
        worst = self._worst(figure) if has_failed or not (self._is_paired or metric) else []
        return "The worst answers on" if metric else "The worst answers", metric, figure, worst

    def changed(self) -> dict[ItemKind, list[ItemAnswers]]:
        """Return every item whose answers changed or have nothing to be compared with, by kind."""
        case, moved = self._case, self._moved(None)
        figures: dict[str, list[AnswerFigure]] = defaultdict(lambda: [self._score])
        worse: dict[str, None] = {}
        # Latency and cost move on every item, so they count only where they kept a pass away.
        names = [f.name for f in self._comparison.figures if f.unit == "share"]
        failing = {check.name for check in self._comparison.checks if check.status != "held"}
        names += (name for name in case.gated_measures if check_name(name, case.rules) in failing)
        names += (name for name in case.rules.max_growth if name in failing)
        for name, figure in {(each := AnswerFigure(case, n)).name: each for n in names}.items():
            for content, delta in self._moved(name).items() if name else ():
                figures[content].append(figure)
                worse |= {content: None} if delta < 0 else {}
        paired = {pair.candidate.entry.hash for pair in case.pairs}
        asked = [content for content, new in self._after.items() if new]
        differing = [c for c in asked if _texts(self._before[c]) != _texts(self._after[c])]
        by_kind: dict[ItemKind, Iterable[str]] = {
            "lost": (content for content, delta in moved.items() if delta < 0),
            "outvoted": self._won_by("baseline"),
            "error": sorted(
                (content for content in asked if _has_errors(self._after[content])),
                key=lambda content: _has_errors(self._before[content]),
            ),
            "metric": worse,
            "required": self._unmet_requirements(),
            "gained": moved,
            "preferred": self._won_by("candidate"),
            "uncompared": sorted(
                (content for content in differing if content not in paired),
                key=lambda content: self._score.merit(*self._after[content]),
            ),
            "reworded": [*differing, *figures],
        }
        found, listed = {}, set[str]()
        for kind, contents in by_kind.items():
            if own := {c: figures[c] for c in contents if c not in listed}:
                found[kind] = self._read(own)
                listed |= own.keys()
        return found

    def errors(self) -> list[ErrorExample]:
        """Count the candidate's errors by kind and its secondary scorers' failures by scorer."""
        results = [result for each in self._after.values() for result in each]
        if self._case.candidate.metric_errors:
            marked = zip(results, with_metric_errors(self._source, results), strict=True)
            results = [result for result, new in marked if result.error_kind or new != result]
        else:
            results = [result for result in results if result.error_kind]
        entries = (self._case.after[self._case.hashes[r.item]].entry for r in results)
        own = (
            entry.model_copy(update={"id": r.item})
            for entry, r in zip(entries, results, strict=True)
        )
        causes: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
        for answer in with_texts(self._source, own, results):
            if answer.error_kind:
                causes[answer.error_kind].append((answer.item, answer.error))
            for name, text in scorer_errors(answer.details).items():
                causes[f"scorer {name}"].append((answer.item, text))
        found = (ErrorExample(cause, len(each), *each[0]) for cause, each in causes.items())
        return sorted(found, key=lambda each: -each.results)

    def _read(self, items: Mapping[str, Sequence[AnswerFigure]]) -> list[ItemAnswers]:
        """Read items' texts, with the baseline's best answer first and the candidate's worst."""
        rows = []
        for content, figures in items.items():
            merit = figures[0].merit
            before = sorted(self._before[content], key=lambda r: (r.score is None, -merit(r)))
            after = sorted(self._after[content], key=merit)
            shown = (f for f in figures if f.name or not self._case.candidate.is_unscored)
            changes = [figure.describe(before, after) for figure in shown]
            rows.append((self._case.after[content].entry, changes, before, after))
        # The baseline's ids may be those of another version.
        results = [r._replace(item=e.id) for e, _, before, after in rows for r in before + after]
        results = self._case.candidate.as_shown(results)
        answers = iter(with_texts(self._source, (row[0] for row in rows), results))
        stored = read_items(self._source, (row[0] for row in rows))
        return [
            ItemAnswers(
                entry,
                _given(stored.get(entry.id)),
                changes,
                list(islice(answers, len(before))),
                list(islice(answers, len(after))),
                choice.reason if (choice := self._choices.get(entry.hash)) else None,
            )
            for entry, changes, before, after in rows
        ]


def _given(item: Item | None) -> dict[str, str]:
    if item is None:
        return {}
    variables = "\n".join(f"{name}: {text}" for name, text in item.all_variables.items())
    texts = {"context": item.context, "variables": variables}
    return {label: text for label, text in texts.items() if text}


def _has_errors(results: Iterable[Result]) -> bool:
    return any(result.error_kind for result in results)


def _texts(results: Iterable[Result]) -> set[tuple[str | None, ...]]:
    return {(r.answer, r.tool_calls, r.trace, r.passages, r.error_kind) for r in results}
