"""Verifies an analyst's typed claims against the scores, and writes the sentence of each.

A claim has a kind and names, but no figure and no prose, so nothing in it has to be interpreted.
The analyst picks its claims after it has seen the scores. A difference must therefore stay
significant after a Bonferroni correction for every difference that it could have claimed.
docs/measurements.md gives the simulated error rates.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from benchledger.analysis.findings import ALPHA
from benchledger.analysis.report import (
    Claim,
    Fact,
    FindingKind,
    Removal,
    format_names,
    quote_name,
)
from benchledger.analysis.tables import FAILING, AnalysisTable
from benchledger.domain.errors import format_count
from benchledger.domain.values import FrozenModel, Text
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.stats.paired import PairedTest
from benchledger.stats.unpaired import FEWEST_UNITS, ScoreSample, UnpairedScoreTest

_MOST_MISSING = 0.02
"""The share of the items in question that a model may lack a score for, as in the gate."""


class TypedClaim(FrozenModel):
    # As the analyst sends it. A docstring would be sent with the schema, in every request.
    kind: FindingKind
    benchmark: Text | None = None
    model: Text | None = None
    other_model: Text | None = None
    category: Text | None = None
    cause: Text | None = None
    items: tuple[Text, ...] = Field(default=(), max_length=30)


_NEEDS: dict[FindingKind, tuple[str, ...]] = {
    "better": ("model", "other_model"),
    "no_difference": ("model", "other_model"),
    "weaker": ("category",),
    "stronger": ("category",),
    "most_failures": (),
    "failed": ("items",),
}


class _RefusalError(Exception):
    """A claim is false, is not shown by the scores, or names what the runs do not have."""


class _CannotTellError(Exception):
    """The runs hold too little to confirm or refute a claim."""


def verify(
    claim: TypedClaim, tables: Sequence[AnalysisTable], facts: Sequence[Fact] = ()
) -> Claim | Removal:
    """Returns the claim as a checked finding that cites `facts`, or else why it is not kept.

    The text of a finding and the reason of a removal hold only our words, and the ledger's names.
    """
    sent, where = claim.model_dump_json(exclude_defaults=True), ""
    try:
        table = _table_of(claim, tables)
        where = f"{quote_name(table.benchmark)}: " * (len(tables) > 1)
        claim = _with_known_names(claim, table)
        text = _Verifier(table, claim, ALPHA / len(tables)).sentence()
    except _RefusalError as error:
        return Removal(text=sent, reason=f"{where}{error}", status="refused")
    except _CannotTellError as error:
        return Removal(text=sent, reason=f"{where}{error}", status="not_checked")
    return Claim(
        text=where + text,
        facts=tuple(f.id for f in facts if f.benchmark == table.benchmark and _bears_on(f, claim)),
        checked=True,
        kind=claim.kind,
        items=claim.items,
    )


def known_name(given: str, names: Collection[str]) -> str | None:
    """Returns the one of `names` that `given` spells, plainly or as a prompt quotes it.

    Its case may differ, unless that leaves two names that it could be.
    """
    if given in names:
        return given
    for fold in (str, str.casefold):
        spellings = {name: map(fold, (quote_name(name), " ".join(name.split()))) for name in names}
        if alike := [name for name, own in spellings.items() if fold(given.strip()) in own]:
            return alike[0] if len(alike) == 1 else None
    return None


def _table_of(claim: TypedClaim, tables: Sequence[AnalysisTable]) -> AnalysisTable:
    by_name = {table.benchmark: table for table in tables}
    if not claim.benchmark and len(tables) == 1:
        return tables[0]
    if name := known_name(claim.benchmark or "", by_name):
        return by_name[name]
    raise _RefusalError(f"A claim of the kind `{claim.kind}` names none of these benchmarks.")


def _with_known_names(claim: TypedClaim, table: AnalysisTable) -> TypedClaim:
    """Returns the claim with the ledger's own spelling of each name. Refuses a malformed one."""
    which = f"A claim of the kind `{claim.kind}`"
    if lacking := [key for key in _NEEDS[claim.kind] if not getattr(claim, key)]:
        raise _RefusalError(f"{which} has no `{lacking[0]}`.")
    # To ignore one of these would be to confirm another claim than the one that was meant.
    if claim.other_model and "other_model" not in _NEEDS[claim.kind]:
        raise _RefusalError(f"{which} cannot have an `other_model`.")
    if claim.cause and claim.kind != "most_failures":
        raise _RefusalError(f"{which} cannot have a `cause`.")
    if claim.kind == "most_failures" and not (claim.cause or claim.category):
        raise _RefusalError(f"{which} has neither a `cause` nor a `category`.")

    def known(given: str | None, names: Collection[str], what: str) -> str | None:
        if given and not (given := known_name(given, names)):
            raise _RefusalError(f"{which} names {what} that these runs do not have.")
        return given or None

    models, entries = {*table.models, *table.unscored}, [*table.entries, *table.absent]
    ids = {entry.id for entry in entries}
    items = (known(each or " ", ids, "an item") for each in claim.items if claim.kind == "failed")
    claim = TypedClaim(
        kind=claim.kind,
        model=known(claim.model, models, "a model"),
        other_model=known(claim.other_model, models, "a model"),
        category=known(claim.category, {e.category for e in entries if e.category}, "a category"),
        cause=known(claim.cause, table.causes, "a cause of failure"),
        items=tuple(dict.fromkeys(filter(None, items))),
    )
    if claim.model and claim.model == claim.other_model:
        raise _RefusalError(f"{which} compares a model with itself.")
    return claim


def _bears_on(fact: Fact, claim: TypedClaim) -> bool:
    match fact.kind:
        case "score":
            return fact.models[0] in (claim.model, claim.other_model)
        case "category" | "uneven":
            return fact.categories == (claim.category,)
        case "bias":
            is_of_model = fact.models[0] in (claim.model, claim.other_model)
            return is_of_model and fact.categories == (claim.category,)
        case "failure_mode":
            return bool(claim.cause) and fact.text.startswith(f"{quote_name(claim.cause or '')} ")
        case "impossible" | "failed_together":
            return bool(claim.items) and set(claim.items) <= set(fact.items)
    return False


class _Gap(NamedTuple):
    """How far the side that is claimed to be higher lies above the other."""

    size: float
    p_value: float
    """Two-sided, and not yet corrected."""


class _Verifier:
    """Verifies one claim, whose names are known, against one benchmark's scores.

    Each kind's method returns the finding's sentence, or raises the reason why there is none.
    """

    def __init__(self, table: AnalysisTable, claim: TypedClaim, alpha: float) -> None:
        self._table, self._claim, self._alpha = table, claim, alpha
        named = [name for name in (claim.model, claim.other_model) if name]
        if claim.kind == "no_difference":  # Either order is the same finding.
            named.sort()
        self._models = named or list(dict.fromkeys([*table.models, *table.unscored]))
        self._who = format_names(named)
        self._category = quote_name(claim.category or "")
        self._where = f" in {self._category}" if claim.category else ""

    def sentence(self) -> str:
        return {
            "better": self._better,
            "no_difference": self._no_difference,
            "weaker": self._category_differs,
            "stronger": self._category_differs,
            "most_failures": self._most_failures,
            "failed": self._failed,
        }[self._claim.kind]()

    def _better(self) -> str:
        first, second = map(quote_name, self._models)
        statement = f"better than {second}{self._where}"
        gap, figures = self._compare_models(f"Whether {first} is {statement}")
        if doubt := self._doubt(gap, "pairs in a category" if self._claim.category else "pairs"):
            raise _RefusalError(f"{first} was not shown to be {statement}: {figures}. {doubt}")
        return f"{first} is {statement}: {figures}."

    def _no_difference(self) -> str:
        pair = " and ".join(map(quote_name, self._models)) + self._where
        gap, figures = self._compare_models(f"Whether there is a difference between {pair}")
        # No correction is made here, since it would only make this claim easier to keep.
        if gap.p_value <= ALPHA:
            raise _RefusalError(f"Taken alone, the test does tell apart {pair}: {figures}.")
        return f"No difference was shown between {pair}: {figures}. They may still differ."

    def _compare_models(self, question: str) -> tuple[_Gap, str]:
        """Tests the first model against the second on their shared items, and words the figures."""
        self._require_scores(question, self._claim.category)
        first, second = self._scores()
        shared = self._members(self._claim.category)
        shared = shared[~np.isnan(first[shared] + second[shared])]
        self._require_units(question, shared)
        entries = [self._table.entries[index] for index in shared]
        weights, clusters = [e.weight for e in entries], [e.cluster for e in entries]
        sides = [row[shared, None].tolist() for row in (first, second)]
        # A paired test asks whether its second side is the lower one.
        test = PairedTest(sides[1], sides[0], weights, clusters)
        if test.delta < 0:
            p_value, (low, high) = test.p_value, test.interval(ALPHA / 2)
        else:
            turned = PairedTest(sides[0], sides[1], weights, clusters)
            p_value, (high, low) = turned.p_value, (-end for end in turned.interval(ALPHA / 2))
        gap = _Gap(test.delta, min(1.0, 2 * p_value))
        return gap, (
            f"{test.candidate_score:.1%} against {test.baseline_score:.1%} on "
            f"{format_count(len(shared), 'shared item')} {_format_gap(gap.size, low, high)}"
        )

    def _category_differs(self) -> str:
        claim = self._claim
        subject = self._who or "the average model"
        statement = f"{claim.kind} in {self._category} than on the other items"
        question = f"Whether {subject} is {statement}"
        self._require_scores(question, claim.category)
        self._require_scores(question, None)
        scores = self._scores()
        scored = np.flatnonzero(~np.isnan(scores).all(axis=0))
        is_inside = np.isin(scored, self._members(claim.category))
        sides = scored[is_inside], scored[~is_inside]
        for side in sides:
            self._require_units(question, side)
        inside, outside = (self._sample(scores, side) for side in sides)
        test = UnpairedScoreTest(outside, inside)
        in_its_direction = test if test.delta < 0 else UnpairedScoreTest(inside, outside)
        size = test.delta if claim.kind == "stronger" else -test.delta
        gap = _Gap(size, min(1.0, 2 * in_its_direction.p_value))
        figures = (
            f"{test.candidate_score:.1%} on {format_count(len(sides[0]), 'item')} against "
            f"{test.baseline_score:.1%} on {len(sides[1]):,} "
            f"{_format_gap(test.delta, *test.approximate_interval(ALPHA / 2))}"
        )
        subject = subject[0].upper() + subject[1:]
        is_of_one = claim.model and len(self._table.models) > 1
        if doubt := self._doubt(gap, "a model's categories" if is_of_one else "categories"):
            raise _RefusalError(f"{subject} was not shown to be {statement}: {figures}. {doubt}")
        return f"{subject} is {statement}: {figures}."

    def _most_failures(self) -> str:
        """Counts the answers without full marks. It describes these runs, and so needs no test."""
        claim, table = self._claim, self._table
        part = quote_name(claim.cause) if claim.cause else self._category
        scope = claim.category if claim.cause else None
        whose = f" of {self._who}" * bool(self._who) + self._where * bool(scope)
        question = f"Whether {part} accounts for most of the failures{whose}"
        self._require_scores(question, scope)

        def count(answers: Iterable[tuple[str, str]], category: str | None) -> int:
            ids = set(table.ids(self._members(category)))
            return sum(model in self._models and item in ids for model, item in answers)

        if not (whole := count(table.failures, scope)):
            raise _RefusalError(f"There are no failures{whose} for {part} to account for.")
        own = count(table.causes[claim.cause] if claim.cause else table.failures, claim.category)
        figures = f"{own:,} of {whole:,} ({own / whole:.1%})"
        if not claim.cause:
            share = len(self._members(claim.category)) / len(table.entries)
            figures += f", with {share:.1%} of the items"
        if 2 * own > whole:
            return f"{part} accounts for most of the failures{whose}: {figures}."
        unknown = whole - sum(count(answers, scope) for answers in table.causes.values())
        if claim.cause and 2 * (own + unknown) > whole:
            raise _CannotTellError(f"{question}: {unknown:,} of {whole:,} have no recorded cause.")
        raise _RefusalError(f"{part} does not account for most of the failures{whose}: {figures}.")

    def _failed(self) -> str:
        claim, table = self._claim, self._table
        items = format_names(claim.items, len(claim.items))
        who = self._who or "every model"
        models = self._models
        columns = {entry.id: index for index, entry in enumerate(table.entries)}
        scores = np.full((len(models), len(claim.items)), np.nan)
        for row, model in enumerate(models):
            for place, item in enumerate(claim.items):
                if model in table.models and item in columns:
                    scores[row, place] = table.scores[table.models.index(model), columns[item]]
        if passed := [claim.items[n] for n in np.flatnonzero((scores >= FAILING).any(axis=0))]:
            raise _RefusalError(f"It is not so that {who} fails {format_names(passed)}.")
        if np.isnan(scores).any():
            raise _CannotTellError(f"Whether {who} fails {items}: some of the scores are missing.")
        if claim.category and not {*claim.items} <= {*table.ids(self._members(claim.category))}:
            raise _RefusalError(f"Not all of {items} are in {self._category}.")
        who = self._who or f"Every model ({len(models):,} in all)"
        return f"{who} fails {items}{self._where}, with a mean score of {scores.mean():.1%}."

    def _doubt(self, gap: _Gap, family: str) -> str | None:
        """Returns why a gap shows no difference in the claimed direction, or None if it does."""
        if gap.size <= 0:
            return "The scores do not point that way."
        if gap.p_value > ALPHA:
            return "Chance can explain that gap."
        families = _count_comparisons(self._table)
        if gap.p_value * len(families) * families[family] > self._alpha:
            return "Chance can explain that gap, since it was picked from many comparisons."
        return None

    def _members(self, category: str | None) -> Integers:
        """Returns the indices of a category's items, or of all items."""
        if category is None:
            return np.arange(len(self._table.entries))
        return self._table.categories.get(category, np.arange(0))

    def _scores(self) -> Floats:
        return self._table.scores[[self._table.models.index(name) for name in self._models]]

    def _sample(self, scores: Floats, indices: Integers) -> ScoreSample:
        entries = [self._table.entries[index] for index in indices]
        return ScoreSample(
            [column[~np.isnan(column)].tolist() for column in scores.T[indices]],
            [entry.weight for entry in entries],
            [entry.cluster for entry in entries],
        )

    def _require_scores(self, question: str, category: str | None) -> None:
        """Raises unless each model in question has a score for nearly all of the items."""
        table, members = self._table, self._members(category)
        size = len(members) + sum(category in (None, entry.category) for entry in table.absent)
        for model in self._models:
            name = quote_name(model)
            if (runs := table.runs.get(model)) and all(run.partial for run in runs):
                raise _CannotTellError(f"{question}: {name} ran only a part of the benchmark.")
            row = table.scores[table.models.index(model), members] if model in table.models else []
            if (scored := np.count_nonzero(~np.isnan(row))) < (1 - _MOST_MISSING) * size:
                raise _CannotTellError(
                    f"{question}: {name} has a score for only {scored:,} of {size:,} items."
                )

    def _require_units(self, question: str, indices: Integers) -> None:
        if (units := _count_units(self._table, indices)) < FEWEST_UNITS:
            raise _CannotTellError(
                f"{question}: a test needs {FEWEST_UNITS} independent items on each side, and "
                f"has {units}."
            )


def _format_gap(size: float, low: float, high: float) -> str:
    return f"({100 * size:+z.1f} points, 95% interval {100 * low:+z.1f} to {100 * high:+z.1f})"


def _count_units(table: AnalysisTable, indices: Integers) -> int:
    return len({table.entries[index].cluster for index in indices})


def _count_comparisons(table: AnalysisTable) -> Counter[str]:
    """Counts the differences that could be claimed, by family. The families share alpha equally.

    Otherwise the many comparisons within categories would drown the few of whole benchmarks.
    """
    models = len(table.models)
    pairs = models * (models - 1) // 2
    categories = sum(_count_units(table, m) >= FEWEST_UNITS for m in table.categories.values())
    return +Counter(
        {
            "pairs": pairs,
            "pairs in a category": pairs * categories,
            "categories": categories,
            "a model's categories": categories * models * (models > 1),
        }
    )
