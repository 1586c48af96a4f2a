"""Checks judges for agreement with people and with each other, and for bias.

Kappa has quadratic weights, so partial credit is a smaller miss than the opposite verdict.
Intervals are 95%, and the answers to one item or group count as one cluster.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from math import isnan, nan
from statistics import fmean, median
from typing import NamedTuple

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.quality.context import ITEMS_NAMED, AuditContext, skipped
from benchledger.quality.label_standing import advise_rescoring
from benchledger.quality.labels import FEWEST_ANSWERS, FEWEST_UNUSUAL, read_labels, stored_answers
from benchledger.scoring.base import Scorer
from benchledger.scoring.item_rules import primary_scorer
from benchledger.stats.agreement import AgreementEstimate, alpha, kappa, leniency, trait_bias
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_model

_REGULAR_SHARE = 0.9

_AGREEMENT = "judge_agreement"
_DISPUTED_GAP = 0.5

_BIAS = "judge_bias"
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


class GradedAnswer(NamedTuple):
    """A distinct stored answer, with its score, each judge's grade and each person's label."""

    item: str
    cluster: str
    model_versions: frozenset[str]
    length: int | None
    """In characters. None for a redacted answer."""
    score: float
    judges: dict[str, float]
    labels: dict[str, float]


_Row = tuple[GradedAnswer, list[float]]


def is_judged(scorer: Scorer | None) -> bool:
    """Whether a judge gives this scorer's own score, and not just a further metric."""
    return bool(scorer and primary_scorer(scorer).needs_judge)


def judged_answers(context: AuditContext) -> list[GradedAnswer]:
    """Read every distinct answer that has a score. Without a judge, read only the labelled ones."""
    labels = read_labels(context.source, context.name)
    graded, has_judges = context.graded, is_judged(context.scorer)
    if not labels and not has_judges:
        return []
    answers = [
        (answer, grade, labels.get(key, {}))
        for key, answer in stored_answers(context.source, context.runs, graded).items()
        if (grade := graded.grade(answer.result)) is not None and (has_judges or key in labels)
    ]
    texts = read_texts(
        context.source, (h for a, *_ in answers for h in (a.result.answer, a.result.details))
    )
    return [
        GradedAnswer(
            item=answer.entry.id,
            cluster=answer.entry.cluster,
            model_versions=answer.model_versions,
            length=len(texts[answer.result.answer]) if answer.result.answer in texts else None,
            score=score,
            judges=graded.verdicts(texts.get(answer.result.details, "{}")) if has_judges else {},
            labels={person: graded.compared(label) for person, label in given.items()},
        )
        for answer, score, given in answers
    ]


def regular_judges(answers: Sequence[GradedAnswer]) -> list[str]:
    """List the judges that graded nearly as many answers as the busiest one did.

    This leaves out a tie-breaker, which sees only disputed answers and would distort a comparison.
    """
    seen = Counter(judge for answer in answers for judge in answer.judges)
    return [judge for judge, count in seen.items() if count >= _REGULAR_SHARE * max(seen.values())]


def how_to_label(context: AuditContext) -> str:
    if advice := advise_rescoring(context):
        return advice
    metric = ["--metric", context.graded.metric] if context.graded.metric else []
    return f"Grade a sample of the answers: benchledger label {shlex.join([context.name, *metric])}"


class _Agreement(NamedTuple):
    between: str
    statistic: str
    estimate: AgreementEstimate
    answers: int
    disputed: list[str]


def judge_agreement(context: AuditContext, answers: Sequence[GradedAnswer]) -> Measurement:
    """Measure the scorer's kappa with people and Krippendorff's alpha within its panel.

    The value is the lower of the two.
    """
    panel = regular_judges(answers)
    with_people = [(a, [a.score, label]) for a in answers for label in a.labels.values()]
    main_figures = [
        _agreement("the scorer and people", kappa, with_people),
        _agreement("the panel's judges", alpha, _grade_rows(answers, panel, lambda a: a.judges)),
    ]
    found = [each for each in main_figures if each]
    if not found:
        return skipped(_AGREEMENT, f"{_explain_too_few_labels(answers)} {how_to_label(context)}")
    worst = min(found, key=lambda each: each.estimate.value)
    sentences = [
        f"Between {each.between}: {each.statistic} {each.estimate} on {each.answers} answers."
        for each in found
    ]
    if worst.disputed:
        sentences.append(f"They differ on: {format_list(worst.disputed, ITEMS_NAMED)}.")
    if main_figures[0] is None:
        sentences.append(f"Not compared with people. {_explain_too_few_labels(answers)}")
        sentences += filter(None, [advise_rescoring(context)])
    return Measurement(
        name=_AGREEMENT,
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
            for each in (*found, *_supporting_agreements(answers, panel))
        ),
    )


def _supporting_agreements(
    answers: Sequence[GradedAnswer], panel: Sequence[str]
) -> list[_Agreement]:
    """Measure how well people agree with each other, and with each judge of a panel.

    These figures are evidence only. They show which judge is the weak one.
    """
    people = sorted({person for answer in answers for person in answer.labels})
    found = [_agreement("people", alpha, _grade_rows(answers, people, lambda a: a.labels))]
    for judge in panel if len(panel) > 1 else ():
        seen = (answer for answer in answers if judge in answer.judges)
        rows = [(a, [a.judges[judge], label]) for a in seen for label in a.labels.values()]
        found.append(_agreement(f"{judge} and people", kappa, rows))
    return [each for each in found if each]


def _grade_rows(
    answers: Sequence[GradedAnswer],
    raters: Sequence[str],
    grades: Callable[[GradedAnswer], dict[str, float]],
) -> list[_Row]:
    """Build a row of grades for each answer that at least two of `raters` graded. NaN is none."""
    shared = (answer for answer in answers if len(grades(answer).keys() & set(raters)) > 1)
    return [(answer, [grades(answer).get(rater, nan) for rater in raters]) for answer in shared]


def _agreement(
    between: str,
    statistic: Callable[[list[list[float]], list[Hashable]], AgreementEstimate | None],
    rows: Sequence[_Row],
) -> _Agreement | None:
    """Compute an agreement statistic over rows of grades, and list the disputed items.

    Returns None if there are too few answers, or if nearly all got the same grade, since a single
    disagreement could then make the statistic 0.
    """
    count = len({id(answer) for answer, _ in rows})
    if count < FEWEST_ANSWERS:
        return None
    given = [(answer, [g for g in grades if not isnan(g)]) for answer, grades in rows]
    [(usual, _)] = Counter(grade for _, grades in given for grade in grades).most_common(1)
    if sum(set(grades) != {usual} for _, grades in given) < FEWEST_UNUSUAL:
        return None
    estimate = statistic([grades for _, grades in rows], [answer.cluster for answer, _ in rows])
    disputed = dict.fromkeys(answer.item for answer, grades in given if is_disputed(grades))
    return estimate and _Agreement(between, statistic.__name__, estimate, count, list(disputed))


def is_disputed(grades: Collection[float]) -> bool:
    """Whether two of one answer's grades are half the marks apart, or more."""
    return bool(grades) and max(grades) - min(grades) >= _DISPUTED_GAP


def _explain_too_few_labels(answers: Sequence[GradedAnswer]) -> str:
    """Explain why the labels are not enough to compare the scorer with people."""
    labelled = sum(bool(answer.labels) for answer in answers)
    if labelled < FEWEST_ANSWERS:
        return f"{labelled} scored answers have a person's label, and it takes {FEWEST_ANSWERS}."
    return f"Nearly all {labelled} labelled answers have one grade, and kappa needs others too."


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


def judge_bias(context: AuditContext, answers: Sequence[GradedAnswer]) -> Measurement:
    """Measure each judge's leniency, and its preference for its own vendor and for long answers.

    The value is the size of the largest bias, as a share of full marks. The intervals are not
    adjusted for their number, so about one in 20 excludes zero by chance.
    """
    versions = {run.model_version for run in context.runs}
    vendors = {each: vendor(read_model(context.source, each).id) for each in versions}
    judges = dict.fromkeys(judge for answer in answers for judge in answer.judges)
    found = [bias for judge in judges for bias in _biases(judge, answers, vendors)]
    if not found:
        return skipped(
            _BIAS,
            f"It takes {FEWEST_ANSWERS} answers that a person or a second judge has graded too. "
            f"{how_to_label(context)}",
        )
    clear = "; ".join(str(bias) for bias in found if bias.excludes_zero)
    largest = max(found, key=lambda bias: abs(bias.estimate.value))
    return Measurement(
        name=_BIAS,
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
    """Return the maker of a known model family, or else the first word of the model's name."""
    name = model.lower().removeprefix("python:").rpartition("/")[2]
    known = (maker for maker, family in _FAMILIES.items() if re.search(family, name))
    return next(known, re.split("[^a-z]", name)[0] or name)


def looks_like_a_model(name: str) -> bool:
    """Whether a labeller's name reads as a model's. A person may be called Claude, but not 4."""
    has_family = re.search("|".join(_FAMILIES.values()), name.lower())
    return bool(has_family and re.search(r"gpt|[\d/]", name.lower()) and "@" not in name)


def _biases(
    judge: str, answers: Sequence[GradedAnswer], vendors: Mapping[str, str]
) -> Iterator[_Bias]:
    against, references = _reference_grades(judge, answers)
    if len(references) < FEWEST_ANSWERS:
        return
    given, deserved = (
        [a.judges[judge] for a, _ in references],
        [reference for _, reference in references],
    )
    clusters = [answer.cluster for answer, _ in references]
    if estimate := leniency(given, deserved, clusters):
        yield _Bias(judge, "leniency", against, estimate, len(references))
    graded = [answer for answer, _ in references]
    traits = {
        "own_vendor": _is_from_own_vendor(judge, graded, vendors),
        "longer_answers": _is_longer(graded),
    }
    for measure, trait in traits.items():
        rows = [
            row for row in zip(given, deserved, trait, clusters, strict=True) if row[2] is not None
        ]
        if rows and (estimate := trait_bias(*zip(*rows, strict=True))):
            yield _Bias(judge, measure, against, estimate, len(rows))


def _reference_grades(
    judge: str, answers: Sequence[GradedAnswer]
) -> tuple[str, list[tuple[GradedAnswer, float]]]:
    """Return who else graded this judge's answers, and the mean grade that they gave each.

    People are used if they labelled enough answers. The other judges are a weaker yardstick: a bias
    that all share is invisible, and one judge's leniency shows as the others' strictness.
    """
    seen = [answer for answer in answers if judge in answer.judges]
    labelled = [(answer, fmean(answer.labels.values())) for answer in seen if answer.labels]
    if len(labelled) >= FEWEST_ANSWERS:
        return "people", labelled
    others = set(regular_judges(answers)) - {judge}
    peers = ((a, [grade for name, grade in a.judges.items() if name in others]) for a in seen)
    return "the other judges", [(answer, fmean(grades)) for answer, grades in peers if grades]


def _is_from_own_vendor(
    judge: str, answers: Sequence[GradedAnswer], vendors: Mapping[str, str]
) -> list[bool | None]:
    """For each answer, whether a model of the judge's own vendor gave it.

    It is None for an answer that models of that vendor and of another both gave.
    """
    own = vendor(judge)
    makers = ({vendors[version] == own for version in a.model_versions} for a in answers)
    return [each.pop() if len(each) == 1 else None for each in makers]


def _is_longer(answers: Sequence[GradedAnswer]) -> list[bool | None]:
    """For each answer, whether it is longer than the median. None for a redacted answer."""
    lengths = [answer.length for answer in answers if answer.length is not None] or [0]
    # Where most answers share the greatest length, none lies above the median.
    middle = min(median(lengths), max(lengths) - 1)
    return [None if answer.length is None else answer.length > middle for answer in answers]
