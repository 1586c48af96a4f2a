"""Takes every measurement of an audit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from benchledger.calling.halt import Halt
from benchledger.domain.audits import Audit, Measurement
from benchledger.domain.errors import InputError
from benchledger.domain.models import Manners
from benchledger.models.base import Model
from benchledger.quality import calibration, item_checks, run_checks
from benchledger.quality.ablation import missing_reference
from benchledger.quality.controls import Controls
from benchledger.quality.dominance import dominance
from benchledger.quality.judge_agreement import judge_agreement
from benchledger.quality.judge_bias import judge_bias
from benchledger.quality.judge_consistency import judge_consistency
from benchledger.quality.judged import is_judged, judged_answers
from benchledger.quality.subject import Subject, sample, skipped
from benchledger.sessions.model_session import ModelSession

_JUDGED_SAMPLE, _JUDGED_WRONG_SAMPLE, _FREE_WRONG_SAMPLE = 50, 20, 2000
_NO_CONTENT = (
    "The ledger has only these items' scores. Audit the dataset file, or import a full log."
)
_NO_SCORER = (
    "These results were scored elsewhere. To score them here: benchledger rescore RUN --scorer NAME"
)
_NO_JUDGE = "No judge gives the score. To use one: --scorer judge --scorer-arg model=MODEL"
_CUT_SHORT = "Audit again when that allows."


@dataclass
class Measuring:
    subject: Subject
    account: ModelSession
    model: tuple[Model, Manners] | None
    known: Mapping[str, Measurement]
    """Earlier measurements, which stand in for those that would cost money."""
    failed: Mapping[str, Measurement]
    """Earlier failures. Running out of budget must not turn one into a pass."""

    def everything(self) -> Iterator[Measurement]:
        subject, items = self.subject, list(self.subject.items.values())
        yield from self._of_the_scorer()
        yield run_checks.reproducible(subject)
        yield from self._of_the_judges()
        yield run_checks.truncation(subject)
        yield run_checks.budget(subject)
        yield dominance(subject)
        yield calibration.difficulty(subject)
        yield calibration.spread(subject)
        yield item_checks.coverage(subject)
        for check in (item_checks.duplicates, item_checks.leakage, item_checks.multiple_choice):
            yield check(items) if items else skipped(check.__name__, _NO_CONTENT)

    def _of_the_scorer(self) -> Iterator[Measurement]:
        subject, scorer, items = (
            self.subject,
            self.subject.scorer,
            list(self.subject.items.values()),
        )
        if scorer is None or not items:
            names = ("blank_answer", "reference_answer", "wrong_answer", "missing_reference")
            yield from (skipped(name, _NO_SCORER if items else _NO_CONTENT) for name in names)
            return
        controls = Controls(scorer, subject.grade, items)
        if scorer.judges:
            some, few = sample(items, _JUDGED_SAMPLE), sample(items, _JUDGED_WRONG_SAMPLE)
            yield self._paid("blank_answer", lambda: controls.blank_answer(some))
            yield self._paid("reference_answer", lambda: controls.reference_answer(some))
            yield self._paid("wrong_answer", lambda: controls.wrong_answer(few))
        else:
            yield controls.blank_answer(items)
            yield controls.reference_answer(items)
            yield controls.wrong_answer(sample(items, _FREE_WRONG_SAMPLE))
        yield self._paid(
            "missing_reference", lambda: missing_reference(subject, self.account, self.model)
        )

    def _of_the_judges(self) -> Iterator[Measurement]:
        subject, scorer = self.subject, self.subject.scorer
        if not subject.items:
            names = ("judge_consistency", "judge_agreement", "judge_bias")
            yield from (skipped(name, _NO_CONTENT) for name in names)
            return
        answers = judged_answers(subject)
        if scorer and is_judged(scorer):
            yield self._paid("judge_consistency", lambda: judge_consistency(subject, scorer))
            yield judge_agreement(subject, answers)
            yield judge_bias(subject, answers)
        else:
            yield skipped("judge_consistency", _NO_JUDGE)
            yield judge_agreement(subject, answers)
            yield skipped("judge_bias", _NO_JUDGE)

    def _paid(self, name: str, measure: Callable[[], Measurement]) -> Measurement:
        try:
            return self.known.get(name) or measure()
        except Halt as halt:
            if halt.stop.needs_user:
                raise InputError(halt.stop.message) from None
            return self.failed.get(name) or skipped(name, f"{halt.stop.message} {_CUT_SHORT}")


def is_cut_short(audit: Audit) -> bool:
    """Whether a check was skipped because it could not be paid for."""
    return any(check.finding.endswith(_CUT_SHORT) for check in audit.checks)
