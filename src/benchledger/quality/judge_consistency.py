"""Whether a judge gives the same answer the same verdict twice."""

from collections.abc import Sequence

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.quality.calibration import how_to_run
from benchledger.quality.labels import stored_answers
from benchledger.quality.subject import ITEMS_NAMED, AuditContext, sample, skipped
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.stats.agreement import kappa
from benchledger.storage.results import read_responses

_NAME = "judge_consistency"
_EACH_SIDE, _RUNS, _PASS_MARK, _BLANK_EVERY = 20, 5, 0.5, 5

_Answer = tuple[Item, Response]
_Verdict = Score | ScoringError


def judge_consistency(subject: AuditContext, scorer: Scorer) -> Measurement:
    """Half of the answers should pass and half fail, for kappa says nothing where all are alike."""
    items = sample(list(subject.items.values()), _EACH_SIDE)
    references = {
        item.id: text for item in items if isinstance(text := scorer.reference(item), str)
    }
    passed, failed = _stored(subject)
    good = [*passed, *(_said(subject.items[i], text) for i, text in references.items())]
    if not good:
        return skipped(
            _NAME,
            "There is no answer that should pass, and kappa needs some. Give the items targets. "
            f"Or: {how_to_run('a stronger model', subject)}",
        )
    bad = [*failed, *_wrong(items, references)]
    answers = [*good[:_EACH_SIDE], *bad[:_EACH_SIDE]]
    verdicts = zip(answers, subject.grade(answers), subject.grade(answers), strict=True)
    return _measure([(item.id, first, second) for (item, _), first, second in verdicts])


def _measure(judged: Sequence[tuple[str, _Verdict, _Verdict]]) -> Measurement:
    scored = [
        (item, (a.value, b.value))
        for item, a, b in judged
        if isinstance(a, Score) and isinstance(b, Score)
    ]
    unscored = [(item, error) for item, a, b in judged if (error := _error(a) or _error(b))]
    changed = [item for item, (a, b) in scored if a != b]
    # A missing verdict counts as a full disagreement, in either direction by turns.
    rows = scored + [(item, (n % 2, 1 - n % 2)) for n, (item, _) in enumerate(unscored)]
    grades = {value for _, pair in scored for value in pair}
    found = kappa([p for _, p in rows], [item for item, _ in rows]) if len(grades) > 1 else None
    if found:
        sentences = [f"{len(judged)} answers judged twice: kappa {found}."]
    elif grades:
        sentences = [f"Good and bad answers alike got {min(grades):g}, which counts as kappa 0."]
    else:
        sentences = [f"None of {len(judged)} answers got two valid verdicts."]
    if changed:
        sentences.append(f"Judged differently: {format_list(dict.fromkeys(changed), ITEMS_NAMED)}.")
    if lost := dict(unscored):
        sentences.append(
            f"Left unscored, which counts against the check: {format_list(lost, ITEMS_NAMED)} "
            f"({str(unscored[0][1]).rstrip('.')})."
        )
    return Measurement(
        name=_NAME,
        value=found.value if found else 0,
        interval=found.interval if found else None,
        finding=" ".join(sentences),
        items=tuple(dict.fromkeys([*changed, *lost])),
    )


def _stored(subject: AuditContext) -> tuple[list[_Answer], list[_Answer]]:
    """Some that passed and some that failed. Those left unscored are shared between the two."""
    stored = stored_answers(subject.source, subject.runs[-_RUNS:])
    results = [stored[key].result for key in sorted(stored)]
    sides: tuple[list[_Answer], list[_Answer]] = [], []
    responses = read_responses(subject.source, results)
    for n, (result, response) in enumerate(zip(results, responses, strict=True)):
        if response and result.item in subject.items:
            side = n % 2 if result.score is None else result.score < _PASS_MARK
            sides[side].append((subject.items[result.item], response))
    return sides


def _wrong(items: Sequence[Item], references: dict[str, str]) -> list[_Answer]:
    """Other items' references, a few blanks, and the question echoed where there is no other."""
    pool, answers = list(references.values()), []
    for n, item in enumerate(items, 1):
        own = {text.casefold() for text in (*item.target, references.get(item.id, ""))}
        others = (text for text in pool[n:] + pool[:n] if text.casefold() not in own)
        answers.append(_said(item, next(others, item.question) if n % _BLANK_EVERY else ""))
    return answers


def _said(item: Item, text: str) -> _Answer:
    return item, Response(text=text, finish_reason="stop")


def _error(verdict: _Verdict) -> ScoringError | None:
    return verdict if isinstance(verdict, ScoringError) else None
