"""Checks that the items need their context and tools, and applies the controls before a run."""

from collections.abc import Mapping, Sequence
from functools import partial
from shlex import quote

from benchledger.domain.audits import NO_CONTEXT, Check, Measurement
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import format_list
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Score
from benchledger.domain.thresholds import Limits, apply_thresholds, thresholds
from benchledger.llm.base import Model
from benchledger.llm.prompts import PromptBuilder
from benchledger.quality.context import (
    ITEMS_NAMED,
    AuditContext,
    sample,
    skipped,
    with_item_column,
)
from benchledger.quality.controls import Controls as Controls
from benchledger.scoring.base import Scorer
from benchledger.scoring.item_rules import ItemRules, environment_of, primary_scorer
from benchledger.scoring.profile import profile_of, secondary_scorers
from benchledger.scoring.registry import traits_of
from benchledger.sessions.model_session import (
    ModelSession,
    score_without_judges,
)

_MISSING_REFERENCE = "missing_reference"
_ABLATION_SAMPLE = 40

_PREFLIGHT_SAMPLE, _FUNCTION_WRONG_SAMPLE = 50, 20
_SLOW_PREFLIGHT_SAMPLE = 12
"""Where each answer of a control starts an environment or a sandbox. `audit` tries them all."""
_SECONDARY_SAMPLE, _SPOT_CHECK_SAMPLE = 12, 3


def missing_reference(
    context: AuditContext, session: ModelSession, model: tuple[Model, CallLimits] | None
) -> Measurement:
    """Measure the share of its score that a model keeps without the items' context and tools."""
    episodes = context.scorer is not None and context.scorer.spec.environment is not None
    with_context = [i for i in context.items.values() if i.context or (i.tools and not episodes)]
    items = sample(with_context, _ABLATION_SAMPLE)
    if not items:
        return skipped(_MISSING_REFERENCE, NO_CONTEXT)
    if model is None:
        return skipped(
            _MISSING_REFERENCE,
            f"It takes a model: benchledger audit {quote(context.name)} -m MODEL",
        )
    if context.scorer:
        session.require_consent(context.scorer)  # Before the model's answers are paid for.
    bare = [item.model_copy(update={"context": None, "tools": ()}) for item in items]
    full, without = (
        _ask_and_score(context, session, model, items, shown) for shown in (items, bare)
    )
    both = sorted(full.keys() & without.keys())
    name, points = model[0].spec.name, sum(full[item] for item in both)
    if 2 * len(both) < len(items):
        return skipped(
            _MISSING_REFERENCE,
            f"Calls or scoring failed, so {name} has both scores for only {len(both)} of "
            f"{len(items)} items. Check the model, and audit again.",
        )
    if not points:
        return skipped(
            _MISSING_REFERENCE, f"{name} got nothing right even with them. Name a better --model."
        )
    kept = sum(without[item] for item in both)
    needless = tuple(item for item in both if without[item] == 1)
    removed = "context" if episodes else "context and tools"
    finding = (
        f"On {len(both)} items, {name} scores {points / len(both):.1%} with their {removed}, "
        f"and {kept / len(both):.1%} without."
    )
    if needless:
        finding += f" Right without: {format_list(needless, ITEMS_NAMED)}."
    measured = Measurement(
        name=_MISSING_REFERENCE, value=kept / points, finding=finding, items=needless
    )
    scores, kind = {item: without[item] for item in both}, "expect_column_values_to_be_between"
    return with_item_column(measured, "score_without", scores, kind, max_value=1, strict_max=True)


def _ask_and_score(
    context: AuditContext,
    session: ModelSession,
    model: tuple[Model, CallLimits],
    items: Sequence[Item],
    shown: Sequence[Item],
) -> dict[str, float]:
    """Ask the model the `shown` form of each item, and score its replies against `items`."""
    prompts = PromptBuilder(context.prompt, model[0].spec)
    requests = [prompts.request(item) for item in shown]
    if context.scorer and (environment := environment_of(context.scorer)):
        # Without its tools an episode is lost for certain, so only the context is taken away.
        first_turns = (
            (item, request.model_copy(update={"tools": item.tools}))
            for item, request in zip(items, requests, strict=True)
        )
        replies = session.converse(
            *model, [partial(environment.play, *each) for each in first_turns]
        )
    else:
        replies = session.ask(*model, requests)
    answers = [(item, reply) for item, reply in zip(items, replies, strict=True) if reply]
    graded = zip(answers, context.grade(answers), strict=True)
    return {item.id: score.value for (item, _), score in graded if isinstance(score, Score)}


def preflight(benchmark: Benchmark, scorer: Scorer, limits: Mapping[str, Limits]) -> list[Check]:
    """Run the controls before a run, and return the checks that warn or fail.

    They use the audit's thresholds. A judge and a paid function are not checked, because their
    controls cost money, and a rule is checked without its extractor. A secondary scorer only warns.
    """
    secondary = [
        check
        for name, other in secondary_scorers(scorer).items()
        for check in _check_secondary(name, other, benchmark.items, limits)
    ]
    if not (primary := _free_rule(primary_scorer(scorer))):
        return secondary
    items = (
        sample(benchmark.items, _SLOW_PREFLIGHT_SAMPLE) if _is_slow(primary) else benchmark.items
    )
    most_wrong = _FUNCTION_WRONG_SAMPLE if profile_of(primary).is_function else _PREFLIGHT_SAMPLE
    controls = Controls(primary, partial(score_without_judges, primary), items)
    measured = [
        controls.blank_answer(items),
        controls.reference_answer(items),
        controls.wrong_answer(sample(items, most_wrong)),
    ]
    return [*_faults(measured, limits), *secondary]


def passes_spot_check(benchmark: Benchmark, scorer: Scorer, limits: Mapping[str, Limits]) -> bool:
    """Whether the primary scorer grades a few blanks and references as it should."""
    primary = _free_rule(primary_scorer(scorer))
    return not (primary and _try_a_sample(primary, benchmark.items, _SPOT_CHECK_SAMPLE, limits))


def _check_secondary(
    name: str, scorer: Scorer, items: Sequence[Item], limits: Mapping[str, Limits]
) -> list[Check]:
    """Try the items that it applies to. It may rightly credit answers that are wrong."""
    rule = _free_rule(scorer)
    if rule is None or _is_slow(rule):
        return []
    suited = [item for item in items if not (item.is_unanswerable or scorer.validate_item(item))]
    checks = _try_a_sample(rule, suited, _SECONDARY_SAMPLE, limits) if suited else []
    return [
        each.model_copy(
            update={"status": "warn", "detail": f"For the metric {name}: {each.detail}"}
        )
        for each in checks
    ]


def _try_a_sample(
    scorer: Scorer, items: Sequence[Item], most: int, limits: Mapping[str, Limits]
) -> list[Check]:
    some = sample(items, most)
    controls = Controls(scorer, partial(score_without_judges, scorer), some)
    return _faults([controls.blank_answer(some), controls.reference_answer(some)], limits)


def _faults(measured: Sequence[Measurement], limits: Mapping[str, Limits]) -> list[Check]:
    checks = apply_thresholds(measured, thresholds(limits, judged=False))
    return [check for check in checks if check.status in ("warn", "fail")]


def _free_rule(scorer: Scorer) -> Scorer | None:
    """Return the scorer without its extractor, or None if it still costs money."""
    rule = ItemRules(scorer.without_extractors())
    return None if rule.needs_judge or rule.is_paid else rule


def _is_slow(scorer: Scorer) -> bool:
    return bool(scorer.spec.environment) or traits_of(scorer.spec).slow
