"""Releases of every shape, each broken in one way. None of them passes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from json import dumps
from random import Random

import pytest

from benchledger.domain.decisions import Policy
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run, RunHeader
from benchledger.gating.decision import combine_verdicts, evaluate_candidate, share_of_alpha
from benchledger.gating.inputs import GateInput
from benchledger.queries.pairing import outcomes_of
from benchledger.queries.rescoring import ScoredResults
from benchledger.storage.summaries import summarize

SIZES = (1, 2, 3, 4, 5, 7, 9, 12, 20, 20, 33, 60, 100, 200, 400, 1000)
SEEDS = 2
RIGHT, WRONG = {"score": 1.0, "metric": 1.0}, {"score": 0.0, "metric": 1.0}
ERROR, UNASKED = {"error": "rejected"}, None


@dataclass
class Side:
    """What each item's repeats come to in each of the runs."""

    entries: list
    states: list
    runs: int = 1
    repeats: int = 1

    def scored(self, name):
        results = [
            Result(
                entry.id,
                repeat,
                state.get("score"),
                metrics=dumps({"m": state["metric"]}) if "metric" in state else None,
                error_kind=state.get("error"),
            )
            for entry, state in zip(self.entries, self.states, strict=True)
            for repeat in range(self.repeats)
            if state is not UNASKED
        ]
        return [ScoredResults(f"{name}{n}", self.entries, results) for n in range(self.runs)]

    def run(self, scored):
        header = RunHeader(
            run=scored.run,
            benchmark="b",
            benchmark_version="1",
            model="m",
            model_version="1",
            time=datetime.now(UTC),
            repeats=self.repeats,
        )
        summary = summarize(self.entries, scored.results, len(self.entries) * self.repeats)
        return Run(**vars(header), **vars(summary), status="complete")


@dataclass
class Release:
    random: Random
    old: Side
    new: Side
    policy: dict = field(default_factory=dict)

    def case(self):
        old, [new] = self.old.scored("old"), self.new.scored("new")
        return GateInput(
            candidate=self.new.run(new),
            baseline=[self.old.run(each) for each in old],
            before=outcomes_of(old),
            after=outcomes_of([new], fresh=True),
            rules=Policy(**self.policy),
            hashes={entry.id: entry.hash for entry in new.entries},
        )

    def some(self, share):
        """Random items with at least this share of the weight."""
        weights = [entry.weight for entry in self.new.entries]
        chosen = []
        for place in self.random.sample(range(len(weights)), len(weights)):
            chosen.append(place)
            if sum(weights[n] for n in chosen) >= share * sum(weights):
                break
        return chosen

    def set(self, places, old, new):
        for place in places:
            self.old.states[place], self.new.states[place] = old, new

    def edit(self, places, sides, **fields):
        for side in sides:
            for place in places:
                own = {
                    key: value.format(place) if isinstance(value, str) else value
                    for key, value in fields.items()
                }
                side.entries[place] = side.entries[place].model_copy(update=own)


def unchanged(random, size):
    group, categories = random.choice((1, 1, 4, 100)), random.choice((0, 1, 3, 20))
    weights = random.choice(((1,), (1,), (1, 2, 5), (0.1, 1, 1, 1, 30)))
    entries = [
        ItemEntry(
            id=str(n),
            hash=str(n),
            weight=random.choice(weights),
            group=str(n // group) if group > 1 else None,
            category=f"c{n % categories}" if categories else None,
        )
        for n in range(size)
    ]
    accuracy = random.choice((0.3, 0.7, 1))
    states = [RIGHT if random.random() < accuracy else WRONG for _ in entries]
    repeats = (1, 1, 3) if size <= 200 else (1,)
    old = Side(list(entries), list(states), random.choice(repeats), random.choice(repeats))
    policy = {
        "metrics": random.choice(((), ("m",))),
        "tolerance": random.choice((None, None, 0.02, 0.1)),
        "max_error_rate": random.choice((0.02, 0.02, 0.1)),
    }
    return Release(random, old, Side(entries, states, 1, random.choice(repeats)), policy)


def large_drop(release):
    release.set(release.some(release.random.uniform(0.2, 1)), RIGHT, WRONG)


def large_drop_by_errors(release):
    release.policy["max_error_rate"] = 1
    places = release.some(0.2)
    release.set(places[::2], RIGHT, ERROR)
    release.set(places[1::2], RIGHT, WRONG)


def collapse_behind_gains(release):
    count = len(release.new.entries)
    places = release.random.sample(range(count), min(count, release.random.choice((3, 5, 8))))
    others = [n for n in range(count) if n not in places]
    release.edit(places, (release.old, release.new), category="fallen")
    release.set(places, RIGHT, WRONG)
    release.set(others[: len(places)] * (len(places) >= 3), WRONG, RIGHT)


def errors_in_a_category(release):
    places = release.some(0.01)
    release.edit(places, (release.old, release.new), category="refunds")
    release.set(places, RIGHT, ERROR)


def errors_in_heavy_items(release):
    places, whole = release.some(0.01), sum(entry.weight for entry in release.new.entries)
    release.edit(places, (release.old, release.new), weight=0.15 * whole / len(places))
    release.set(places, RIGHT, ERROR)


def failing_where_the_baseline_erred(release):
    release.set(release.some(release.random.uniform(0.15, 0.6)), ERROR, WRONG)


def failing_when_reworded(release):
    places = release.some(release.random.uniform(0.15, 0.6))
    release.edit(places, (release.new,), hash="reworded {}")
    release.set(places, RIGHT, WRONG)


def failing_beyond_a_smoke_baseline(release):
    count = len(release.new.entries)
    kept = min(5, count // 3) or 1
    release.set(range(count), RIGHT, WRONG)
    release.set(range(kept * (count > 1)), RIGHT, RIGHT)
    release.edit(range(kept), (release.old, release.new), weight=0.1)
    del release.old.entries[kept:], release.old.states[kept:]


def items_not_asked(release):
    release.set(release.some(release.random.uniform(0, 0.5)), RIGHT, UNASKED)


def metric_errors(release):
    release.policy["metrics"] = ("m",)
    failed = {"score": 1.0, "metric": None}
    release.set(release.some(0.15), release.random.choice((RIGHT, failed)), failed)


def metric_without_values(release):
    release.policy["metrics"] = ("absent",)


def metric_drop(release):
    release.policy["metrics"] = ("m",)
    release.set(release.some(0.2), RIGHT, {"score": 1.0, "metric": 0.0})


BREAKS = [
    large_drop,
    large_drop_by_errors,
    collapse_behind_gains,
    errors_in_a_category,
    errors_in_heavy_items,
    failing_where_the_baseline_erred,
    failing_when_reworded,
    failing_beyond_a_smoke_baseline,
    items_not_asked,
    metric_errors,
    metric_without_values,
    metric_drop,
]


def decided(release):
    """The release's own comparison, in a decision with up to 29 other pairs."""
    count = 29 if len(release.new.entries) == 9 else release.random.choice((0, 0, 1, 2))
    others = [unchanged(release.random, 1).case()] * count
    cases, policy = [release.case(), *others], Policy()
    share = share_of_alpha(cases)
    decision = combine_verdicts([evaluate_candidate(c, policy, share) for c in cases], policy, "")
    for each in decision.comparisons:
        found = {check.status for check in each.checks}
        assert (each.verdict == "pass") == (found == {"held"})
        assert (each.verdict == "regression") == ("failed" in found)
        assert all(check.message for check in each.checks)
    return decision.comparisons[0]


@pytest.mark.slow
@pytest.mark.parametrize("damage", BREAKS, ids=lambda damage: damage.__name__)
def test_no_broken_release_passes(damage):
    for seed, size in enumerate(SIZES * SEEDS):
        release = unchanged(Random(f"{damage.__name__} {seed}"), size)
        damage(release)
        assert decided(release).verdict != "pass", (seed, size)


def test_the_same_releases_pass_unbroken_once_they_are_large_enough():
    verdicts = []
    for seed, size in enumerate(SIZES * SEEDS):
        release = unchanged(Random(seed), size)
        release.policy["tolerance"] = None
        verdict = decided(release).verdict
        assert verdict != "regression"
        if len({entry.cluster for entry in release.new.entries}) >= 15:
            verdicts.append(verdict)
    assert set(verdicts) == {"pass"}
