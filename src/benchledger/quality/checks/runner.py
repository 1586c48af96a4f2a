"""Runs the built-in checks, which are benchledger's own entry points in `benchledger.checks`.

Each check is a function whose arguments are supplied by name: `context` is the `AuditContext`,
`items` is a list of its items, and `runner` is the `CheckRunner`, through which a check can call
a model.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import signature

from benchledger import plugins
from benchledger.config.project import Project
from benchledger.domain.audits import NO_JUDGE, NO_SCORE, Audit, Measurement
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Passage, Response, Score
from benchledger.domain.thresholds import DEFAULTS, DETECTABLE_DROP, JUDGE_CHECKS, Threshold
from benchledger.llm.base import Model, StopRequested
from benchledger.quality.checks.consistency import judge_consistency, read_passed_and_failed
from benchledger.quality.checks.grounded import GroundedControls
from benchledger.quality.checks.judges import (
    GradedAnswer,
    is_judged,
    judge_agreement,
    judge_bias,
    judged_answers,
)
from benchledger.quality.checks.power import detectable_drop
from benchledger.quality.checks.scorer import Controls, missing_reference
from benchledger.quality.context import NO_CONTENT, AuditContext, sample, skipped
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.sessions.model_session import ModelSession

_JUDGED_SAMPLE, _JUDGED_WRONG_SAMPLE, _FREE_WRONG_SAMPLE = 50, 20, 2000
_NO_SCORER = (
    "These results were scored elsewhere. To score them here: benchledger rescore RUN --scorer NAME"
)
_OF_THE_SCORE = (
    *JUDGE_CHECKS,
    "missing_reference",
    "reproducible",
    "difficulty",
    "spread",
    DETECTABLE_DROP,
)
_NO_ITEMS = "This judge can grade no stored item. It needs a rubric or targets."
_CUT_SHORT = "Audit again when that allows."
"""`is_cut_short` recognises stored audits by this text, so it must not change."""


@dataclass
class CheckRunner:
    """Takes the built-in measurements of one scorer in an audit, and holds what they share."""

    context: AuditContext
    project: Project
    limits: Sequence[Threshold]
    session: ModelSession
    model: tuple[Model, CallLimits] | None
    known: Mapping[str, Measurement]
    """Earlier measurements, which are reused in place of those that would cost money."""
    failed: Mapping[str, Measurement]
    """Earlier failures. Running out of budget must not turn one into a pass."""

    def run_all(self) -> Iterator[Measurement]:
        """Run the benchmark's checks, or for a secondary judge those about a judge."""
        offered = {"runner": self, "context": self.context, "items": self.items}
        scorer = self.context.scorer
        every = dict.fromkeys(
            each.check
            for each in DEFAULTS
            if each.purpose != "guard" or self.limit_on(each.measure)
        )
        for name in JUDGE_CHECKS if self.context.graded.metric else every:
            if (entry := plugins.built_in("checks").get(name)) is None:
                raise InputError(f"The installed benchledger lacks {name}. Install it again.")
            check = plugins.load(entry)
            arguments = {each: offered[each] for each in signature(check).parameters}
            needs_absent_items = "items" in arguments and not self.items
            if self.context.graded.metric and not self.items:
                yield skipped(name, _NO_ITEMS)
            elif name in _OF_THE_SCORE and scorer and not scorer.spec.gives_score:
                yield skipped(name, NO_SCORE)
            else:
                yield skipped(name, NO_CONTENT) if needs_absent_items else check(**arguments)

    def limit_on(self, measure: str) -> Threshold | None:
        return next((each for each in self.limits if each.measure == measure), None)

    @cached_property
    def items(self) -> list[Item]:
        return list(self.context.items.values())

    @cached_property
    def controls(self) -> Controls | None:
        if self.context.scorer is None:
            return None
        scorer = self.context.scorer.without_extractors()  # So that a rule's controls stay free.
        grade = partial(self.grade_controls, scorer)
        if self.context.graded.is_grounded:
            passed, failed = read_passed_and_failed(self.context)
            return GroundedControls(scorer, grade, self.items, [*failed, *passed])
        return Controls(scorer, grade, self.items)

    def grade_controls(
        self, scorer: Scorer, answers: Sequence[tuple[Item, Response]]
    ) -> list[Score | ScoringError]:
        """Grade answers that may be made up, and give the grades as the audit compares them."""
        graded = self.context.graded
        if "passages" in graded.show:
            answers = [(item, _with_passages(item, response)) for item, response in answers]
        scores = self.session.grade(scorer, answers)
        return [
            each.model_copy(update={"value": graded.compared(each.value)})
            if graded.is_grounded and isinstance(each, Score)
            else each
            for each in scores
        ]

    @cached_property
    def answers(self) -> list[GradedAnswer]:
        return judged_answers(self.context)

    def run_control(self, name: str, items: list[Item], judged_sample_size: int) -> Measurement:
        """Run the named control on `items`, or on a smaller sample if the scorer has to be paid."""
        scorer, controls = self.context.scorer, self.controls
        if scorer is None or controls is None:
            return skipped(name, _NO_SCORER)
        control: Callable[[list[Item]], Measurement] = getattr(controls, name)
        if scorer.needs_judge or scorer.is_paid:
            return self.measure_paid(name, lambda: control(sample(items, judged_sample_size)))
        return control(items)

    def measure_paid(self, name: str, measure: Callable[[], Measurement]) -> Measurement:
        """Take a measurement that costs money, unless an earlier one can be reused.

        If the budget or the time runs out, an earlier failure stands, or else the check is skipped.
        """
        try:
            return self.known.get(name) or measure()
        except StopRequested as stopped:
            if stopped.stop.needs_user:
                raise InputError(stopped.stop.message) from None
            return self.failed.get(name) or skipped(name, f"{stopped.stop.message} {_CUT_SHORT}")


def _with_passages(item: Item, response: Response) -> Response:
    """Give a made-up answer the passages of a retriever that found the item's targets."""
    if response.passages is not None or item.context:
        return response
    found = () if item.is_unanswerable else tuple(Passage(text=each) for each in item.target)
    return response.model_copy(update={"passages": found})


def check_blank_answer(runner: CheckRunner, items: list[Item]) -> Measurement:
    return runner.run_control("blank_answer", items, _JUDGED_SAMPLE)


def check_reference_answer(runner: CheckRunner, items: list[Item]) -> Measurement:
    return runner.run_control("reference_answer", items, _JUDGED_SAMPLE)


def check_wrong_answer(runner: CheckRunner, items: list[Item]) -> Measurement:
    some = sample(items, _FREE_WRONG_SAMPLE)
    return runner.run_control("wrong_answer", some, _JUDGED_WRONG_SAMPLE)


def check_missing_reference(runner: CheckRunner, context: AuditContext) -> Measurement:
    if context.scorer is None or not context.items:
        return skipped("missing_reference", _NO_SCORER if context.items else NO_CONTENT)
    return runner.measure_paid(
        "missing_reference", lambda: missing_reference(context, runner.session, runner.model)
    )


def check_judge_consistency(runner: CheckRunner, context: AuditContext) -> Measurement:
    scorer = context.scorer
    if scorer is None or not is_judged(scorer) or not context.items:
        return skipped("judge_consistency", NO_JUDGE if context.items else NO_CONTENT)
    grade = partial(runner.grade_controls, scorer)
    grounded = runner.controls if isinstance(runner.controls, GroundedControls) else None
    return runner.measure_paid(
        "judge_consistency", lambda: judge_consistency(context, scorer, grade, grounded)
    )


def check_judge_agreement(runner: CheckRunner, context: AuditContext) -> Measurement:
    if not context.items:
        return skipped("judge_agreement", NO_CONTENT)
    return judge_agreement(context, runner.answers)


def check_judge_bias(runner: CheckRunner, context: AuditContext) -> Measurement:
    if not is_judged(context.scorer) or not context.items:
        return skipped("judge_bias", NO_JUDGE if context.items else NO_CONTENT)
    return judge_bias(context, runner.answers)


def check_detectable_drop(runner: CheckRunner, context: AuditContext) -> Measurement:
    limit = runner.limit_on(DETECTABLE_DROP)
    wanted = limit.at_most if limit else None
    return detectable_drop(context, runner.project, 1 if wanted is None else wanted)


def is_cut_short(audit: Audit) -> bool:
    """Whether a check was skipped because it could not be paid for."""
    return any(check.finding.endswith(_CUT_SHORT) for check in audit.checks)
