"""How right and how cheap a bisection is: python -m perf.bisect_accuracy --data FOLDER

A version is a table of real scores, with a row for each item. The runs at the ends take some of its
repeats, and a call draws from the others, so that no answer of an end's run is ever seen again.
A model without repeats is deterministic. All calls count, those of the good end too.
By default it prints the rows that have targets. `--only` chooses others.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from benchledger.config.project import Project
from benchledger.services.bisecting import bisect
from benchledger.stats.bisection import (
    DEFAULT_CONFIDENCE,
    DEFAULT_MAX_CALLS,
    CannotRunError,
    ScoresAtEnds,
    SearchResult,
    find_step,
)
from tests.support.server import ChatServer

COOL, WARM = "cruxeval_output_t0.2_repeats", "cruxeval_output_t0.8_repeats"
Random = np.random.Generator


@dataclass
class History:
    good: np.ndarray
    bad: np.ndarray
    """The stored runs at the ends."""
    versions: list[np.ndarray]
    outcome: str
    steps: Sequence[int] = ()
    skipped: Sequence[int] = ()
    failing: float = 0


class Trial(NamedTuple):
    outcome: str
    confidence: float
    calls: int
    right: bool
    """Whether the outcome, and any culprit, is the true one."""
    covered: bool
    """Whether the steps or the suspects hold each true step."""


@dataclass(frozen=True)
class Source:
    """Draws a better and a worse model, which are `gap` apart on the items drawn."""

    folder: Path
    name: str
    items: int | None = None
    versions: int = 16
    stored: int = 1
    gap: tuple[float, float] = (0.05, 0.10)
    reuses: bool = False
    """Whether every call, those of the ends' runs too, draws from all repeats with replacement."""

    def pair(self, random: Random) -> tuple[np.ndarray, np.ndarray]:
        scores = _scores(self.folder / "results" / f"{self.name}.csv.gz")
        while True:
            rows = random.permutation(scores.shape[1])[: self.items]
            better, worse = scores[random.choice(len(scores), 2)][:, rows]
            if len(scores) == 1:
                worse[random.random(len(rows)) < 0.4] = 0
            if self.gap[0] <= better.mean() - worse.mean() <= self.gap[1]:
                break
        pair = random.permuted([better, worse], axis=2)
        if self.reuses:
            drawn = random.integers(pair.shape[2], size=(*pair.shape[:2], 2 * self.stored))
            pair = np.concatenate([np.take_along_axis(pair, drawn, 2), pair], axis=2)
        return pair[0], pair[1]

    def history(self, models: Sequence[np.ndarray], outcome: str, *steps: int) -> History:
        """The ends take different repeats, since they may be of one model."""
        if models[0].shape[1] == 1:
            return History(models[0], models[-1], list(models), outcome, steps)
        n = self.stored
        fresh = [model[:, 2 * n :] for model in models]
        return History(models[0][:, :n], models[-1][:, n : 2 * n], fresh, outcome, steps)

    def places(self, random: Random, count: int) -> list[int]:
        return sorted(map(int, 1 + random.choice(self.versions - 1, count, replace=False)))


@cache
def _scores(path: Path) -> np.ndarray:
    """Model by item by repeat, of the models that have all repeats of all items."""
    table = pd.read_csv(path)
    table["repeat"] = table.get("repeat", 0)
    wide = table.pivot(index="model", columns=["item_id", "repeat"], values="score").dropna()
    return wide.sort_index(axis=1).to_numpy().reshape(len(wide), table["item_id"].nunique(), -1)


def one_step(source: Source, random: Random) -> History:
    return in_steps(source, random, shares=[1])


def in_steps(source: Source, random: Random, shares: Sequence[float]) -> History:
    """Each step hands its share of the items to the worse model."""
    better, worse = source.pair(random)
    steps = source.places(random, len(shares))
    lost_at = random.choice(steps, (len(better), 1), p=random.permutation(shares))
    models = [np.where(lost_at <= v, worse, better) for v in range(source.versions)]
    return source.history(models, "culprit" if len(steps) == 1 else "several_steps", *steps)


def half_way(source: Source, random: Random) -> History:
    """Between two steps, either model may answer any call."""
    better, worse = source.pair(random)
    first, second = source.places(random, 2)
    between = np.where(np.arange(better.shape[1]) % 2, better, worse)
    models = [better] * first + [between] * (second - first) + [worse] * (source.versions - second)
    return source.history(models, "several_steps", first, second)


def nothing_changed(source: Source, random: Random, least_z: float = 0) -> History:
    """One model throughout, whose run at the bad end was worse by `least_z` standard errors."""
    while True:
        history = source.history([source.pair(random)[0]] * source.versions, "no_drop")
        drops = history.good.mean(axis=1) - history.bad.mean(axis=1)
        if drops.sum() > least_z * np.sqrt((drops**2).sum()):
            return history


def provider_changed(source: Source, random: Random) -> History:
    history = one_step(source, random)
    return replace(
        history, versions=history.versions[-1:] * source.versions, outcome="outside", steps=()
    )


def outage(source: Source, random: Random) -> History:
    history = one_step(source, random)
    return replace(
        history, versions=history.versions[:1] * source.versions, outcome="no_drop", steps=()
    )


def provider_and_commit(source: Source, random: Random) -> History:
    history = one_step(source, random)
    taken = random.random((len(history.good), 1)) < 0.5
    versions = [np.where(taken, history.versions[-1], each) for each in history.versions]
    return replace(history, versions=versions, outcome="several_steps")


def with_skips(source: Source, random: Random) -> History:
    history = one_step(source, random)
    skipped = 1 + random.choice(source.versions - 2, 3, replace=False)
    hidden = {history.steps[0] - 1, history.steps[0]} & set(skipped)
    return replace(history, skipped=list(skipped), outcome="undecided" if hidden else "culprit")


def with_failures(source: Source, random: Random) -> History:
    return replace(one_step(source, random), failing=0.2)


def with_churn(source: Source, random: Random, harmful: bool = True) -> History:
    """Each commit flips about 0.5% of the items for good, and 1% for itself, as many up as down."""
    better, worse = source.pair(random)
    [step] = source.places(random, 1)
    models, count = [], len(better)
    lasting = np.arange(count)

    def swapped(rows: np.ndarray, share: float) -> np.ndarray:
        some, rows = np.flatnonzero(random.random(count) < 2 * share), rows.copy()
        rows[some] = rows[random.permutation(some)]
        return rows

    for version in range(source.versions):
        lasting = swapped(lasting, 0.005)
        models.append((worse if harmful and version >= step else better)[swapped(lasting, 0.01)])
    if harmful:
        return source.history(models, "culprit", step)
    return source.history(models, "several_steps")


def by_wording(source: Source, random: Random) -> History:
    """A deterministic model, whose unsteady items fall differently with each version."""
    history = one_step(source, random)
    rows = np.arange(len(history.good))
    between = [
        each[rows, random.integers(each.shape[1], size=len(rows)), None]
        for each in history.versions[1:-1]
    ]
    return replace(history, versions=[history.good, *between, history.bad])


def came_back(source: Source, random: Random) -> History:
    better, worse = source.pair(random)
    first, mended, again = source.places(random, 3)
    bad = [first <= v < mended or v >= again for v in range(source.versions)]
    return source.history([worse if each else better for each in bad], "culprit", again)


def few_flips(random: Random, causes: Sequence[str]) -> History:
    """A deterministic model with 2 to 6 versions, of whose 50 items 1 to 10 flipped.

    Each cause, a "commit" or the "provider", takes at least a quarter of them.
    """
    commits = causes.count("commit")
    versions = random.integers(max(commits, 1) + 1, 7)
    steps = sorted(map(int, 1 + random.choice(versions - 1, commits, replace=False)))
    flips = random.integers(len(causes), 11)
    least = -(-flips // 4)
    first = flips if len(causes) == 1 else random.integers(least, flips - least + 1)
    places = [0] * causes.count("provider") + steps
    lost_at = np.repeat([places[0], places[-1], versions], [first, flips - first, 50 - flips])
    lost_at = random.permutation(lost_at)[:, None]
    models = [(lost_at > version) * 1.0 for version in range(versions)]
    outcome = "several_steps" if len(causes) > 1 else "culprit" if commits else "outside"
    return History(np.ones((50, 1)), models[-1], models, outcome, steps)


def graded(source: Source, random: Random, shift: float | None = None) -> History:
    """Scores are the real pass rates with normal noise. A `shift` lowers all items alike."""
    better, worse = (model.mean(axis=1, keepdims=True) for model in source.pair(random))
    before, after = (
        np.clip(0.2 + 0.6 * rates + random.normal(0, 0.1, (len(rates), 30)), 0, 1)
        for rates in (better, worse if shift is None else better - shift / 0.6)
    )
    [step] = source.places(random, 1)
    models = [before] * step + [after] * (source.versions - step)
    return source.history(models, *(["no_drop"] if shift == 0 else ["culprit", step]))


def search(history: History, random: Random, confidence: float, max_calls: int) -> Trial:
    calls = 0

    def ask(version: int, items: Sequence[int]) -> list[float | None]:
        nonlocal calls
        if version in history.skipped:
            raise CannotRunError
        calls += len(items)
        scores = history.versions[version]
        drawn = scores[items, random.integers(scores.shape[1], size=len(items))]
        return [None if random.random() < history.failing else score for score in drawn]

    items = list(map(ScoresAtEnds, history.good.tolist(), history.bad.tolist()))
    found = find_step(len(history.versions), items, ask, confidence=confidence, max_calls=max_calls)
    right = found.outcome == history.outcome
    if found.outcome == "culprit":
        # A commit that shares the blame with the provider may be named, if that is said too.
        is_whole = history.outcome != "several_steps" or bool(found.lost_outside)
        right = is_whole and [found.steps[0].first] == list(history.steps)
    return Trial(found.outcome, found.confidence, calls, right, _covers(found, history.steps))


def _covers(found: SearchResult[int], steps: Sequence[int]) -> bool:
    listed = {v for step in found.steps for v in range(step.first, step.last + 1)}
    return set(steps) <= (listed or {version for version, _ in found.suspects})


class Case(NamedTuple):
    title: str
    draw: Callable[[Random], History]
    least_right: float = 0
    most_calls: float = np.inf
    most_blamed: float = 1


def cases(folder: Path) -> dict[str, list[Case]]:
    cool, warm = Source(folder, COOL), Source(folder, WARM)
    swebench, bfcl = Source(folder, "swebench_verified"), Source(folder, "bfcl_v1")
    # With only four repeats, those left for the calls would often hold no pass at all.
    taubench = Source(folder, "taubench_airline_repeats", gap=(0.1, 0.3), reuses=True)

    def both(title: str, draw: Callable[..., History], blamed: float = 1, **source: object):
        return [
            Case(f"{title}, at {heat}", partial(draw, replace(each, **source)), most_blamed=blamed)
            for heat, each in ((0.2, cool), (0.8, warm))
        ]

    return {
        "culprit": [
            Case("One step, at 0.2", partial(one_step, cool), 0.98, 40),
            Case("One step, at 0.8", partial(one_step, warm), 0.95, 80),
        ],
        "blameless": [
            *both("Nothing changed", nothing_changed, 0.02),
            *both(
                "The same, but the drop looks real", partial(nothing_changed, least_z=1.645), 0.02
            ),
            *both("The provider changed", provider_changed, 0.02),
            *both("A passing outage", outage, 0.02),
        ],
        "steps": [
            *both("Two even steps", partial(in_steps, shares=[0.5, 0.5])),
            *both("Steps of 70% and 30%", partial(in_steps, shares=[0.7, 0.3])),
            *both("Three even steps", partial(in_steps, shares=[1 / 3] * 3)),
            *both("Two steps of each item's rate", half_way),
            *both("The provider and a commit", provider_and_commit),
        ],
        "histories": [
            *both("3 versions cannot run", with_skips),
            *both("A fifth of the calls fail", with_failures),
            *both("Harmless commits flip items", with_churn),
            *both("Only harmless commits", partial(with_churn, harmful=False), 0.02),
            *both("Deterministic, with noise by version", by_wording),
            *both("Mended, and lost again", came_back),
        ],
        "sizes": [
            *both("200 items", one_step, items=200),
            *both("30 items, 10 to 20 points", one_step, items=30, gap=(0.1, 0.2)),
            *both("30 items, nothing changed", nothing_changed, 0.02, items=30),
            *both("3 runs at each end", one_step, stored=3),
            *both("2 versions", one_step, versions=2),
            *both("1,000 versions", one_step, versions=1000),
        ],
        "protocols": [
            *both("One step, with replacement", one_step, reuses=True),
            *both("Nothing changed, with replacement", nothing_changed, 0.02, reuses=True),
            *(
                Case(
                    f"1 to 10 fixed flips: {', '.join(causes)}",
                    partial(few_flips, causes=causes),
                    1,
                )
                for causes in (["commit"], ["provider"], ["commit"] * 2, ["provider", "commit"])
            ),
        ],
        "data": [
            Case("SWE-bench Verified", partial(one_step, swebench)),
            Case("The same, two even steps", partial(in_steps, swebench, shares=[0.5, 0.5])),
            Case("BFCL", partial(one_step, bfcl)),
            Case("tau-bench, 40% of tasks broken", partial(one_step, taubench)),
            Case(
                "tau-bench, nothing changed", partial(nothing_changed, taubench), most_blamed=0.02
            ),
            Case("Graded scores", partial(graded, cool)),
            Case("Graded, all 10 points lower", partial(graded, cool, shift=0.1)),
            Case("Graded, nothing changed", partial(graded, cool, shift=0), most_blamed=0.02),
        ],
    }


def through_git(history: History, random: Random, confidence: float, max_calls: int) -> Trial:
    """The whole product: a commit for each version's prompt, and a model served on loopback."""
    ends = {0: history.good, len(history.versions) - 1: history.bad}
    asked = set()

    def answer(body: dict) -> str:
        version, item = (int(body["messages"][n]["content"].split()[1]) for n in (0, -1))
        is_end_run = version in ends and (version, item) not in asked
        asked.add((version, item))
        score = random.choice((ends if is_end_run else history.versions)[version][item])
        return f"ANSWER: {score:.0f}"

    with TemporaryDirectory() as folder, chdir(folder), ChatServer() as server:
        server.script = answer
        model = {"id": "endpoint/m", "api_base": server.url, "system": {"file": "prompt.txt"}}
        project = {"models": {"m": model}, "benchmarks": {"b": {"dataset": "items.csv"}}}
        Path("benchledger.yaml").write_text(json.dumps(project))
        rows = (f"{n},Item {n},1\n" for n in range(len(history.good)))
        Path("items.csv").write_text("id,input,target\n" + "".join(rows))
        _git("init")
        commits = []
        for version in range(len(history.versions)):
            Path("prompt.txt").write_text(f"Version {version}")
            _git("add", "--all")
            _git("commit", "--message", "Edit the prompt")
            commits.append(_git("rev-parse", "HEAD"))
        found = bisect(
            Project.find(), "b", "m", good=commits[0], confidence=confidence, max_calls=max_calls
        )
    right = found.outcome == history.outcome
    if found.culprit:
        right &= [commits.index(found.culprit)] == list(history.steps)
    return Trial(found.outcome, found.confidence, found.calls, right, right)


def _git(*arguments: str) -> str:
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(command, env=plain, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def run(
    draw: Callable[[Random], History],
    options: argparse.Namespace,
    confidence: float,
) -> list[Trial]:
    method = through_git if options.git else search
    randoms = (np.random.default_rng([options.seed, trial]) for trial in range(options.trials))
    return [method(draw(random), random, confidence, DEFAULT_MAX_CALLS) for random in randoms]


def report(case: Case, options: argparse.Namespace) -> bool:
    """Print the case's row, and return whether it met its targets."""
    started = time.process_time()
    trials = run(case.draw, options, options.confidence)
    right = np.mean([trial.right for trial in trials])
    blamed = np.mean([trial.outcome == "culprit" and not trial.right for trial in trials])
    others = Counter(t.outcome for t in trials if not t.right and t.outcome != "culprit")
    median, high = np.percentile([trial.calls for trial in trials], [50, 90])
    met = right >= case.least_right and median <= case.most_calls and blamed <= case.most_blamed
    _print_row(
        case.title + ("" if met else " (**target missed**)"),
        f"{right:.1%}",
        f"{blamed:.1%}",
        ", ".join(f"{name} {count / len(trials):.1%}" for name, count in others.most_common()),
        f"{np.mean([trial.covered for trial in trials]):.1%}",
        f"{median:.0f} / {high:.0f}",
        f"{(time.process_time() - started) / len(trials):.2f} s",
    )
    return bool(met)


def any_history(folder: Path, random: Random) -> History:
    """A mixture in which 6 histories of 10 have a culprit, at either temperature."""
    two_steps = partial(in_steps, shares=[[0.5, 0.5], [0.7, 0.3]][random.integers(2)])
    kinds = [*[one_step] * 5, with_churn, two_steps, two_steps, nothing_changed, provider_changed]
    return kinds[random.integers(10)](Source(folder, [COOL, WARM][random.integers(2)]), random)


def calibrate(options: argparse.Namespace) -> bool:
    """Print how often findings are right, by the confidence asked for and by the one stated."""
    groups, pooled = {}, []
    for confidence in (0.8, 0.9, 0.95, 0.99):
        trials = run(partial(any_history, options.data), options, confidence)
        groups[f"Asked for {confidence}"] = [t for t in trials if t.outcome != "undecided"]
        pooled += groups[f"Asked for {confidence}"]
    for low, high in pairwise((0.8, 0.9, 0.95, 0.98, 0.99, 1)):
        groups[f"Stated {low} to {high}"] = [t for t in pooled if low <= t.confidence < high]
    _print_header("Confidence", "Findings", "Mean stated", "Right", "Median calls")
    met = True
    for title, trials in groups.items():
        if trials:
            stated, right = np.mean([(trial.confidence, trial.right) for trial in trials], axis=0)
            holds = binom.cdf(round(right * len(trials)), len(trials), stated) > 0.005
            calls = np.median([trial.calls for trial in trials])
            title += "" if holds else " (**target missed**)"
            _print_row(title, str(len(trials)), f"{stated:.1%}", f"{right:.1%}", f"{calls:.0f}")
            met &= holds
    return met


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def _print_header(*titles: str) -> None:
    print()
    _print_row(*titles)
    _print_row(*["---"] * len(titles))


def main() -> None:
    groups = [*cases(Path()), "calibration"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--confidence", type=float, default=DEFAULT_CONFIDENCE)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups[:2])
    parser.add_argument(
        "--git", action="store_true", help="run a few rows end to end; give about --trials 10"
    )
    options = parser.parse_args()
    table = cases(options.data)
    if options.git:
        chosen = [*table["culprit"], table["blameless"][4], table["steps"][0]]
    else:
        chosen = [case for group in options.only for case in table.get(group, [])]
    if chosen:
        _print_header(
            "History",
            "Right",
            "Wrong culprit",
            "Else",
            "Steps listed",
            "Calls: median / 90%",
            "CPU",
        )
    met = [report(case, options) for case in chosen]
    if "calibration" in options.only and not options.git:
        met.append(calibrate(options))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
