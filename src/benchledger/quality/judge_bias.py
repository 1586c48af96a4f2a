"""Where a judge gives more credit than people or the other judges do for the same answers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from benchledger.domain.audits import Measurement
from benchledger.quality.judged import FEWEST_ANSWERS, GradedAnswer, how_to_label, regular_judges
from benchledger.quality.subject import AuditContext, skipped
from benchledger.stats.agreement import AgreementEstimate, lean, leniency
from benchledger.storage.versions import read_model

_NAME = "judge_bias"
# A provider's prefix says who hosts a model, so its maker is read from its name.
_FAMILIES = {
    "openai": r"gpt|\bo\d\b|codex",
    "anthropic": r"claude|sonnet|opus|haiku",
    "google": r"gemini|gemma",
    "deepseek": r"deepseek",
    "meta": r"llama",
    "mistral": r"mistral|mixtral|ministral|codestral|magistral|devstral",
    "alibaba": r"qwen|qwq",
}


class _Bias(NamedTuple):
    judge: str
    measure: str
    against: str
    estimate: AgreementEstimate
    answers: int

    @property
    def excludes_zero(self) -> bool:
        low, high = self.estimate.interval
        return low > 0 or high < 0

    def __str__(self) -> str:
        what = self.measure.replace("_", " ")
        return f"{self.judge}, {what} {self.estimate} against {self.against}"


def judge_bias(subject: AuditContext, answers: Sequence[GradedAnswer]) -> Measurement:
    """The value is the size of the largest bias, as a share of full marks."""
    versions = {run.model_version for run in subject.runs}
    vendors = {each: vendor(read_model(subject.source, each).id) for each in versions}
    judges = dict.fromkeys(judge for answer in answers for judge in answer.judges)
    found = [bias for judge in judges for bias in _biases(judge, answers, vendors)]
    if not found:
        return skipped(
            _NAME,
            f"It takes {FEWEST_ANSWERS} answers that a person or a second judge has graded too. "
            f"{how_to_label(subject)}",
        )
    clear = "; ".join(str(bias) for bias in found if bias.excludes_zero)
    largest = max(found, key=lambda bias: abs(bias.estimate.value))
    return Measurement(
        name=_NAME,
        value=abs(largest.estimate.value),
        finding=f"Intervals that exclude zero: {clear}."
        if clear
        else f"No interval excludes zero. The largest bias: {largest}.",
        evidence=tuple(
            {
                "judge": bias.judge,
                "measure": bias.measure,
                "against": bias.against,
                "value": bias.estimate.value,
                "interval": list(bias.estimate.interval),
                "answers": bias.answers,
            }
            for bias in found
        ),
    )


def vendor(model: str) -> str:
    """The maker of a known family, or else the first word of the model's name."""
    name = model.lower().removeprefix("python:").rpartition("/")[2]
    known = (maker for maker, family in _FAMILIES.items() if re.search(family, name))
    return next(known, re.split("[^a-z]", name)[0] or name)


def _biases(
    judge: str, answers: Sequence[GradedAnswer], vendors: Mapping[str, str]
) -> Iterator[_Bias]:
    against, merits = _merits(judge, answers)
    if len(merits) < FEWEST_ANSWERS:
        return
    given, deserved = [a.judges[judge] for a, _ in merits], [merit for _, merit in merits]
    clusters = [answer.cluster for answer, _ in merits]
    if estimate := leniency(given, deserved, clusters):
        yield _Bias(judge, "leniency", against, estimate, len(merits))
    graded = [answer for answer, _ in merits]
    traits = {"own_vendor": _own(judge, graded, vendors), "longer_answers": _longer(graded)}
    for measure, trait in traits.items():
        rows = [
            row for row in zip(given, deserved, trait, clusters, strict=True) if row[2] is not None
        ]
        if rows and (estimate := lean(*zip(*rows, strict=True))):
            yield _Bias(judge, measure, against, estimate, len(rows))


def _merits(
    judge: str, answers: Sequence[GradedAnswer]
) -> tuple[str, list[tuple[GradedAnswer, float]]]:
    """Who else graded this judge's answers, and what they gave. People come first."""
    seen = [answer for answer in answers if judge in answer.judges]
    labelled = [(answer, fmean(answer.labels.values())) for answer in seen if answer.labels]
    if len(labelled) >= FEWEST_ANSWERS:
        return "people", labelled
    others = set(regular_judges(answers)) - {judge}
    peers = ((a, [grade for name, grade in a.judges.items() if name in others]) for a in seen)
    return "the other judges", [(answer, fmean(grades)) for answer, grades in peers if grades]


def _own(
    judge: str, answers: Sequence[GradedAnswer], vendors: Mapping[str, str]
) -> list[bool | None]:
    """None for an answer that the judge's vendor and another both gave."""
    own = vendor(judge)
    makers = ({vendors[version] == own for version in a.model_versions} for a in answers)
    return [each.pop() if len(each) == 1 else None for each in makers]


def _longer(answers: Sequence[GradedAnswer]) -> list[bool | None]:
    lengths = [answer.length for answer in answers if answer.length is not None] or [0]
    # Where most answers share the greatest length, none lies above the median.
    middle = min(median(lengths), max(lengths) - 1)
    return [None if answer.length is None else answer.length > middle for answer in answers]
