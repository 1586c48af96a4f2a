"""Whether the scorer agrees with people, and a panel's judges with each other."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from math import isnan, nan
from typing import NamedTuple

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.quality.judged import FEWEST_ANSWERS, GradedAnswer, how_to_label, regular_judges
from benchledger.quality.subject import ITEMS_NAMED, AuditContext, skipped
from benchledger.stats.agreement import AgreementEstimate, alpha, kappa

_NAME = "judge_agreement"
_FEWEST_UNUSUAL = 3
_DISPUTE = 0.5

_Row = tuple[GradedAnswer, list[float]]


class _Agreement(NamedTuple):
    between: str
    statistic: str
    estimate: AgreementEstimate
    answers: int
    disputed: list[str]


def judge_agreement(subject: AuditContext, answers: Sequence[GradedAnswer]) -> Measurement:
    """The value is the lower of the scorer's agreement with people, and that within its panel."""
    panel = regular_judges(answers)
    with_people = [(a, [a.score, label]) for a in answers for label in a.labels.values()]
    deciding = [
        _agreement("the scorer and people", kappa, with_people),
        _agreement("the panel's judges", alpha, _table(answers, panel, lambda a: a.judges)),
    ]
    found = [each for each in deciding if each]
    if not found:
        return skipped(_NAME, f"{_lack(answers)} {how_to_label(subject)}")
    worst = min(found, key=lambda each: each.estimate.value)
    sentences = [
        f"Between {each.between}: {each.statistic} {each.estimate} on {each.answers} answers."
        for each in found
    ]
    if worst.disputed:
        sentences.append(f"They differ on: {format_list(worst.disputed, ITEMS_NAMED)}.")
    if deciding[0] is None:
        sentences.append(f"Not compared with people. {_lack(answers)}")
    return Measurement(
        name=_NAME,
        value=worst.estimate.value,
        interval=worst.estimate.interval,
        finding=" ".join(sentences),
        items=tuple(worst.disputed),
        evidence=tuple(
            {
                "between": each.between,
                "statistic": each.statistic,
                "value": each.estimate.value,
                "interval": list(each.estimate.interval),
                "answers": each.answers,
            }
            for each in (*found, *_for_comparison(answers, panel))
        ),
    )


def _for_comparison(answers: Sequence[GradedAnswer], panel: Sequence[str]) -> list[_Agreement]:
    """Which judge of a panel is the weak one, and how well people themselves agree."""
    people = sorted({person for answer in answers for person in answer.labels})
    found = [_agreement("people", alpha, _table(answers, people, lambda a: a.labels))]
    for judge in panel if len(panel) > 1 else ():
        seen = (answer for answer in answers if judge in answer.judges)
        rows = [(a, [a.judges[judge], label]) for a in seen for label in a.labels.values()]
        found.append(_agreement(f"{judge} and people", kappa, rows))
    return [each for each in found if each]


def _table(
    answers: Sequence[GradedAnswer],
    raters: Sequence[str],
    grades: Callable[[GradedAnswer], dict[str, float]],
) -> list[_Row]:
    shared = (answer for answer in answers if len(grades(answer).keys() & set(raters)) > 1)
    return [(answer, [grades(answer).get(rater, nan) for rater in raters]) for answer in shared]


def _agreement(
    between: str,
    statistic: Callable[[list[list[float]], list[Hashable]], AgreementEstimate | None],
    rows: Sequence[_Row],
) -> _Agreement | None:
    """None for too few answers, and where nearly all got one grade: one slip would make it 0."""
    count = len({id(answer) for answer, _ in rows})
    if count < FEWEST_ANSWERS:
        return None
    given = [(answer, [g for g in grades if not isnan(g)]) for answer, grades in rows]
    [(usual, _)] = Counter(grade for _, grades in given for grade in grades).most_common(1)
    if sum(set(grades) != {usual} for _, grades in given) < _FEWEST_UNUSUAL:
        return None
    estimate = statistic([grades for _, grades in rows], [answer.cluster for answer, _ in rows])
    disputed = dict.fromkeys(a.item for a, grades in given if max(grades) - min(grades) >= _DISPUTE)
    return estimate and _Agreement(between, statistic.__name__, estimate, count, list(disputed))


def _lack(answers: Sequence[GradedAnswer]) -> str:
    labelled = sum(bool(answer.labels) for answer in answers)
    if labelled < FEWEST_ANSWERS:
        return f"{labelled} scored answers have a person's label, and it takes {FEWEST_ANSWERS}."
    return f"Nearly all {labelled} labelled answers have one grade, and kappa needs others too."
