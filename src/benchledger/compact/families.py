"""Groups the versions of one model into a family, which counts as one model wherever models count.

Versions of one model fail the same items. A selection that has seen one of them would place the
others too well, and its figures would promise more than it does for a new model.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from benchledger.domain.errors import format_count, format_list
from benchledger.domain.models import CALLABLE, HTTP
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

_MONTH, _DAY = "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = rf"20\d\d-?{_MONTH}-?{_DAY}|{_MONTH}{_DAY}|2\d{_MONTH}"
_TEMPERATURE = r"t[-_=]?[012]\.\d+|temp(?:erature)?[-_= ]?[012](?:\.\d+)?"
_SETTINGS = {
    title: re.compile(rf"[\W_]*(?<![^\W_])(?<!\d\.)(?:{words})(?![^\W_])[)\]]?", re.IGNORECASE)
    for title, words in {"a date": _DATE, "a temperature": f"{_DATE}|{_TEMPERATURE}"}.items()
}
"""Words of a name such as 2024-05-13, 20240513, 0613, 2407 or t0.8, with their punctuation."""
_NUMBERED = re.compile(r"\D*1\d{3}\D*")
"""The number in model-1001 or ctx-1024 is no date, unlike the second one in gpt-4-1106."""

_NEAR_COPY, _ALIKE = 0.25, 0.6
"""Limits on how much two models' results differ, as a share of what unrelated models' do."""
_LEAST_EVIDENCE = 20
"""With fewer items than this, two unrelated models can agree by chance."""
_LEAST_OF_EACH_OUTCOME = 5
_FAMILIES_NAMED = 30


class ModelIdentity(NamedTuple):
    """What the ledger knows of the model that a model version belongs to."""

    names: tuple[str, ...]
    """Its name in each source's run."""
    id: str

    @property
    def ids(self) -> tuple[str, ...]:
        """Its id, unless that is an application's, which may call any model."""
        return () if self.id == HTTP or self.id.startswith(("python:", CALLABLE)) else (self.id,)


@dataclass(frozen=True)
class ModelFamilies:
    labels: Integers
    """Each version's family. Families are numbered in the order of their first versions."""
    identities: Sequence[ModelIdentity]
    reasons: dict[int, list[str]]
    """Why the versions of a family were grouped, for each family that has several."""
    distances: Floats

    @classmethod
    def of(cls, identities: Sequence[ModelIdentity], scores: Floats) -> Self:
        """Group versions by their names, their ids, and `scores`, which has a row for each."""
        linked = np.eye(len(identities), dtype=bool)
        labels: Integers = np.arange(len(identities))
        used, distances = [], _distances(scores)
        for reason, links in _evidence(identities, distances):
            joining = links & (labels[:, None] != labels)
            used += [(row, reason) for row in np.flatnonzero(joining.any(axis=1))]
            linked |= links
            labels = connected_components(linked, directed=False)[1].astype(np.int64)
        reasons: dict[int, list[str]] = defaultdict(list)
        for label, reason in dict.fromkeys((int(labels[row]), reason) for row, reason in used):
            reasons[label].append(reason)
        return cls(labels, identities, dict(reasons), distances)

    def notes(self, *, ungrouped: bool = False) -> Iterator[str]:
        """Yield notes on what was grouped, or would have been, and on what may have been missed."""
        groups = format_list(sorted(map(self._describe, self.reasons)), _FAMILIES_NAMED)
        if groups and ungrouped:
            yield (
                f"With --ungrouped, these count apart, though they look like versions of one "
                f"model: {groups}. If they are, the figures hold only for further versions of "
                "these models, and are too high for new ones."
            )
        elif groups:
            yield (
                f"The {len(self.labels)} model versions count as "
                f"{format_count(count_families(self.labels), 'model')}, since versions of one "
                f"model are not independent. Grouped: {groups}. If these are different models, or "
                "if it is such versions that you want to rank, give --ungrouped."
            )
        if not ungrouped and (alike := sorted(set(self._alike_pairs()))):
            yield (
                "Counted as different models, though their names or results are alike: "
                f"{format_list(alike)}. If two are versions of one model, the figures are too "
                "high. Run or import them under one name, with --as."
            )

    def _alike_pairs(self) -> Iterator[str]:
        for one, other in combinations(range(len(self.labels)), 2):
            if self.labels[one] != self.labels[other]:
                first, second = sorted(self.identities[row].names[0] for row in (one, other))
                is_extended = re.match(rf"{re.escape(first)}[\W_]", second)
                if is_extended or self.distances[one, other] <= _ALIKE:
                    yield f"{first} and {second}"

    def _describe(self, family: int) -> str:
        rows = np.flatnonzero(self.labels == family).tolist()
        names = sorted({self.identities[row].names[0] for row in rows})
        versions = f"{len(rows)} versions: " * (len(names) < len(rows))
        return f"{' = '.join(names)} ({versions}{'; '.join(self.reasons[family])})"


def count_families(labels: Integers) -> int:
    return len(np.unique(labels))


def family_means(values: Floats, labels: Integers) -> Floats:
    """Average the rows of each family, in the order of the labels. NaN is left out of a mean."""
    members = (np.unique(labels)[:, None] == labels).astype(float)
    counts = members @ np.isfinite(values)
    means: Floats = members @ np.nan_to_num(values) / np.where(counts, counts, np.nan)
    return means


def _evidence(
    identities: Sequence[ModelIdentity], distances: Floats
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Yield each reason to group versions, the surest first, with the pairs that it holds for."""

    def sharing(keys: Sequence[set[str]]) -> NDArray[np.bool_]:
        return np.array([[bool(one & other) for other in keys] for one in keys])

    names = _model_names(identities)
    yield "same name", sharing(names)
    yield "same id", sharing([set(each.ids) for each in identities])
    for title, setting in _SETTINGS.items():
        stems = [
            {_stem(word, setting) for word in (*own, *each.ids)}
            for own, each in zip(names, identities, strict=True)
        ]
        yield f"same name or id but for {title}", sharing(stems)
    yield "same results", distances == 0
    yield "nearly the same results", distances <= _NEAR_COPY


def _model_names(identities: Sequence[ModelIdentity]) -> list[set[str]]:
    """Each version's names, unless its id is run under another name too, and so groups it.

    A name such as `production` may have moved from one model to another, and must not join them.
    """
    names_of: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for each in identities:
        names_of[each.id].add(each.names)
    return [
        set() if each.ids and len(names_of[each.id]) > 1 else set(each.names) for each in identities
    ]


def _stem(word: str, setting: re.Pattern[str]) -> str:
    return word if _NUMBERED.fullmatch(word) else setting.sub("", word).strip("-_@ :")


def _distances(scores: Floats) -> Floats:
    """How much each pair's results differ, as a share of what unrelated models' do by chance.

    It is infinite where the results are too few to tell.
    """
    shared, differences, leads = np.empty((3, len(scores), len(scores)))
    for row, own in enumerate(scores):
        gaps = own - scores
        shared[row] = np.isfinite(gaps).sum(axis=1)
        differences[row], leads[row] = np.nansum(np.abs(gaps), axis=1), np.nansum(gaps, axis=1)
    # Models that fail or pass nearly everything have the same results without being related.
    above = scores > np.nanmean(scores, axis=1, keepdims=True)
    rarer = np.minimum(above.sum(axis=1), (np.isfinite(scores) & ~above).sum(axis=1))
    telling = (shared >= _LEAST_EVIDENCE) & (
        np.minimum.outer(rarer, rarer) >= _LEAST_OF_EACH_OUTCOME
    )
    # What a gap in skill does not explain is chance. The upper quartile holds among many copies.
    by_chance = np.quantile(differences - np.abs(leads), 0.75, axis=1)
    usual = np.minimum.outer(by_chance, by_chance)
    shares = np.where(usual >= _LEAST_EVIDENCE, differences / np.maximum(usual, 1), np.inf)
    return np.where(telling, np.where(np.isclose(differences, 0), 0, shares), np.inf)
