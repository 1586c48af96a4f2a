"""Stored answers with all who graded them: the scorer, each of its judges, and people."""

from collections import Counter
from collections.abc import Sequence
from json import loads
from typing import NamedTuple

from benchledger.quality.labels import read_labels, stored_answers
from benchledger.quality.subject import AuditContext
from benchledger.scoring.base import Scorer
from benchledger.scoring.item_rules import deciding
from benchledger.storage.texts import read_texts

FEWEST_ANSWERS = 20
_REGULAR_SHARE = 0.9


class GradedAnswer(NamedTuple):
    item: str
    cluster: str
    model_versions: frozenset[str]
    length: int | None
    """In characters. None for a redacted answer."""
    score: float
    judges: dict[str, float]
    labels: dict[str, float]


def is_judged(scorer: Scorer | None) -> bool:
    """Whether a judge gives the score itself, and not just a further metric."""
    return bool(scorer and deciding(scorer).judges)


def judged_answers(subject: AuditContext) -> list[GradedAnswer]:
    """Every distinct answer that has a score. Without a judge, only those that have a label."""
    labels = read_labels(subject.source, subject.name)
    has_judges = is_judged(subject.scorer)
    if not labels and not has_judges:
        return []
    answers = [
        (answer, answer.result.score, labels.get(key, {}))
        for key, answer in stored_answers(subject.source, subject.runs).items()
        if answer.result.score is not None and (has_judges or key in labels)
    ]
    texts = read_texts(
        subject.source, (h for a, *_ in answers for h in (a.result.answer, a.result.details))
    )
    return [
        GradedAnswer(
            item=answer.entry.id,
            cluster=answer.entry.cluster,
            model_versions=answer.model_versions,
            length=len(texts[answer.result.answer]) if answer.result.answer in texts else None,
            score=score,
            judges=_verdicts(texts.get(answer.result.details, "{}")) if has_judges else {},
            labels=given,
        )
        for answer, score, given in answers
    ]


def regular_judges(answers: Sequence[GradedAnswer]) -> list[str]:
    """Without a tie-breaker, which sees only disputed answers and would distort a comparison."""
    seen = Counter(judge for answer in answers for judge in answer.judges)
    return [judge for judge, count in seen.items() if count >= _REGULAR_SHARE * max(seen.values())]


def how_to_label(subject: AuditContext) -> str:
    return f"Grade a sample of the answers: benchledger label {subject.name}"


def _verdicts(details: str) -> dict[str, float]:
    return {each["judge"]: each["value"] for each in loads(details).get("judges", ())}
