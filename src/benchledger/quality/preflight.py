"""The free scorer controls, which a run applies before it spends."""

from collections.abc import Mapping
from functools import partial

from benchledger.domain.audits import Check
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.thresholds import Limits, decide, thresholds
from benchledger.quality.controls import Controls
from benchledger.quality.subject import sample
from benchledger.scoring.base import Scorer
from benchledger.scoring.item_rules import ItemRules, deciding
from benchledger.sessions.model_session import score_freely

_SAMPLE = 50
_EPISODES = 12
"""Each answer of a control starts an environment, which may be slow. `audit` tries them all."""


def preflight(benchmark: Benchmark, scorer: Scorer, limits: Mapping[str, Limits]) -> list[Check]:
    """The checks that warn or fail, by the audit's thresholds. A judge's controls are not free."""
    scorer = ItemRules(deciding(scorer))
    if scorer.judges:
        return []
    items = sample(benchmark.items, _EPISODES) if scorer.spec.environment else benchmark.items
    controls = Controls(scorer, partial(score_freely, scorer), items)
    measured = [
        controls.blank_answer(items),
        controls.reference_answer(items),
        controls.wrong_answer(sample(items, _SAMPLE)),
    ]
    checks = decide(measured, thresholds(limits, judged=False))
    return [check for check in checks if check.status in ("warn", "fail")]
