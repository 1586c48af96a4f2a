"""Measures how each kind of variant changed a run's score, from the scores in the ledger."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from benchledger.domain.runs import Run
from benchledger.domain.values import FrozenModel, Interval
from benchledger.queries.pairing import Pair, outcomes_of, paired_test
from benchledger.queries.rescoring import ScoredResults
from benchledger.stats.means import estimate_score
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import has_groups, read_entries
from benchledger.variants.kinds import COUNTERFACTUAL, KINDS, origins

_ALPHA = 0.05


class Effect(FrozenModel):
    """The scores on one kind of variant, compared with the scores on their originals.

    The attributes are the keys of each entry of `variants` in `benchledger show --json`.
    """

    kind: str
    counterfactual: bool
    """Whether the kind is a swap. A change either way is then a bias, so the test is two-sided."""
    pairs: int
    unscored: int
    """How many pairs lack a score on one side. They are left out of every figure."""
    left_out: int
    """How many originals have no variant of this kind."""
    level: float
    original_score: float | None = None
    variant_score: float | None = None
    delta: float | None = None
    """The variants' score minus the originals'. `interval`, `level` and `p_value` are of this."""
    interval: Interval | None = None
    p_value: float | None = None
    flip_rate: float | None = None
    """The share of answers whose score differs from that of the original's answer."""
    flip_interval: Interval | None = None

    @property
    def is_clear(self) -> bool:
        """Whether the change is significant. The kinds are not corrected for each other."""
        return self.p_value is not None and self.p_value <= _ALPHA


def variant_effects(source: Reader, run: Run) -> list[Effect]:
    """Returns the effect of each kind of variant that a run has, if it has any."""
    # Every variant is in a group.
    if run.is_unscored or not has_groups(source, run.benchmark, run.benchmark_version):
        return []
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    if not (variants := origins(entries)):
        return []
    outcomes = outcomes_of([ScoredResults(run.run, entries, read_results(source, run.run))])
    content = {entry.id: entry.hash for entry in entries}
    effects = []
    for kind in KINDS:
        links = [(original, own) for own, (original, of) in variants.items() if of == kind]
        # Exact copies of an item are its repeats, and make one pair.
        distinct = dict.fromkeys((content[original], content[own]) for original, own in links)
        pairs = [Pair(outcomes[original], outcomes[own]) for original, own in distinct]
        if pairs:
            effects.append(_effect(kind, pairs, len(entries) - len(variants) - len(links)))
    return effects


def _effect(kind: str, every: Sequence[Pair], left_out: int) -> Effect:
    pairs = [pair for pair in every if pair.baseline.scores and pair.candidate.scores]
    two_sided = kind in COUNTERFACTUAL
    tail = _ALPHA / 2 if two_sided else _ALPHA
    counts = Effect(
        kind=kind,
        counterfactual=two_sided,
        pairs=len(pairs),
        unscored=len(every) - len(pairs),
        left_out=left_out,
        level=1 - 2 * tail,
    )
    if not pairs:
        return counts
    drop = paired_test(pairs)
    (low, high), p_value = drop.interval(tail), drop.p_value
    if two_sided:
        rise = paired_test(Pair(new, replace(old, weight=new.weight)) for old, new in pairs)
        low, p_value = 0.0 - rise.interval(tail)[1], min(1.0, 2 * min(p_value, rise.p_value))
    flip_rate, flip_interval = estimate_score(
        list(map(_flip_chance, pairs)),
        [pair.candidate.weight for pair in pairs],
        [pair.candidate.entry.cluster for pair in pairs],
        graded=0,
    )
    figures = {
        "original_score": drop.baseline_score,
        "variant_score": drop.candidate_score,
        "delta": drop.delta,
        "interval": (low, high),
        "p_value": p_value,
        "flip_rate": flip_rate,
        "flip_interval": flip_interval,
    }
    return counts.model_copy(update=figures)


def _flip_chance(pair: Pair) -> float:
    """Returns the chance that a repeat of the original and one of the variant differ in score."""
    return fmean(abs(a - b) > 1e-9 for a in pair.baseline.scores for b in pair.candidate.scores)
