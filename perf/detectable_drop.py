"""Checks the drop that an audit says the gate detects, by making it and asking the real gate.

Each trial imports two runs of an unchanged bot, promotes the first and audits it. It then gives
the gate results that have lost that much, and counts its regressions. The claim is 80%.
"""

import argparse
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import benchledger
from benchledger.config.project import Project
from benchledger.domain.runs import Result
from benchledger.domain.spending import BudgetLimit
from benchledger.gating.decision import evaluate_candidate
from benchledger.gating.inputs import GateInput
from benchledger.gating.policy import configured_policy
from benchledger.quality.audit import build_contexts
from benchledger.quality.checks.power import detectable_drop
from benchledger.queries.pairing import outcomes_of
from benchledger.queries.rescoring import ScoredResults
from benchledger.queries.versions import find_version
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.results import read_results


class Setting(NamedTuple):
    name: str
    items: int
    score: float = 0.9
    flaky: float = 0.0
    """The share of items that the bot gets right half of the time."""
    group: int = 1
    categories: int = 0
    repeats: int = 1
    gate: dict[str, Any] | None = None


SETTINGS = (
    Setting("50 items", 50),
    Setting("200 items", 200),
    Setting("200 items in 5 categories", 200, categories=5),
    Setting("200 items, 10% flaky", 200, flaky=0.1),
    Setting("100 items, 40% flaky, 3 repeats", 100, 0.7, flaky=0.4, repeats=3),
    Setting("200 items in groups of 4", 200, group=4),
    Setting("200 items at 30%", 200, 0.3),
    Setting("200 items, alpha 0.01", 200, gate={"alpha": 0.01}),
)


def rows(setting: Setting, chances: Any, day: int, random: np.random.Generator) -> list[Any]:
    return [
        {"model": "bot", "date": str(np.datetime64("2025-01-01") + day), "item_id": n, "repeat": r}
        | {"score": int(random.random() < chance)}
        | ({"group": f"g{n // setting.group}"} if setting.group > 1 else {})
        | ({"category": f"c{n % setting.categories}"} if setting.categories else {})
        for n, chance in enumerate(chances)
        for r in range(setting.repeats)
    ]


def trial(setting: Setting, drops: int, random: np.random.Generator) -> tuple[float, int]:
    """Return the drop that is claimed, and how many such drops the gate calls regressions."""
    shares = [setting.score - setting.flaky / 2, setting.flaky]
    chances = random.choice([1, 0.5, 0], setting.items, p=[*shares, 1 - sum(shares)])
    Path("benchledger.yaml").write_text(json.dumps({"gate": setting.gate or {}}))
    with benchledger.open() as ledger:

        def make_run(own: Any, day: int) -> Any:
            lines = map(json.dumps, rows(setting, own, day, random))
            Path("support.jsonl").write_text("\n".join(lines))
            return ledger.import_results("support.jsonl")[0]

        baseline = make_run(chances, 0)
        ledger.promote(baseline)
        candidate = make_run(chances, 1)
    project, caught = Project.find(), 0
    with project.open() as store:  # The check alone, without the audit's slow report.
        session = ModelSession(store, "perf", BudgetLimit(), "audit", None)
        context = next(build_contexts(store, project, find_version(store, "support"), session))
        claimed = detectable_drop(context, project, 1).value or 0.0
        entries, policy = context.entries, configured_policy(project, "support")
        before = outcomes_of(
            [ScoredResults(baseline.run, entries, read_results(store, baseline.run))]
        )
    for _ in range(drops):
        lost = random.random(setting.items // setting.group) < claimed / chances.mean()
        drawn = rows(setting, chances * ~lost.repeat(setting.group), 2, random)
        results = [Result(str(r["item_id"]), r["repeat"], score=r["score"]) for r in drawn]
        after = outcomes_of([ScoredResults(candidate.run, entries, results)])
        case = GateInput(candidate, [baseline], before, after, policy)
        caught += evaluate_candidate(case, policy, 1).comparison.verdict == "regression"
    return claimed, caught


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=int, default=10)
    parser.add_argument("--drops", type=int, default=40, help="for each baseline")
    given = parser.parse_args()
    print("| Benchmark | Claimed drop, in points | Regressions |\n|---|---|---|")
    for seed, setting in enumerate(SETTINGS):
        random, found = np.random.default_rng(seed), []
        for _ in range(given.baselines):
            with TemporaryDirectory() as folder:
                os.chdir(folder)
                found.append(trial(setting, given.drops, random))
                os.chdir(Path(folder).parent)
        claimed, caught = np.mean(found, axis=0)
        print(f"| {setting.name} | {100 * claimed:.1f} | {caught / given.drops:.0%} |", flush=True)
