"""Checks that a judge gives the same verdict when it sees an answer twice."""

from collections.abc import Iterator, Sequence

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import JsonObject
from benchledger.quality.checks.grounded import GroundedControls, readable_sources
from benchledger.quality.checks.runs import how_to_run
from benchledger.quality.context import ITEMS_NAMED, AuditContext, Grade, sample, skipped
from benchledger.quality.labels import stored_answers
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.stats.agreement import kappa
from benchledger.storage.results import read_responses

_CONSISTENCY = "judge_consistency"
_EACH_SIDE, _RECENT_RUNS, _PASS_MARK, _BLANK_EVERY = 20, 5, 0.5, 5

_Answer = tuple[Item, Response]
_Verdict = Score | ScoringError


def judge_consistency(
    context: AuditContext, scorer: Scorer, grade: Grade, grounded: GroundedControls | None
) -> Measurement:
    """Have the same answers judged twice, and measure the kappa between the two verdicts.

    Half of the answers should pass and half fail, because kappa says nothing where all are alike.
    Stored answers come first, and made-up right and wrong answers fill the rest.
    """
    items = sample(list(context.items.values()), _EACH_SIDE)
    if grounded:
        right = [(item, grounded.copied(item)) for item in items]
        wrong = [(item, grounded.planted(item)) for item in items]
    else:
        references = {
            item.id: text for item in items if isinstance(text := scorer.reference(item), str)
        }
        right = [_as_answer(context.items[i], text) for i, text in references.items()]
        wrong = _make_wrong_answers(items, references)
    passed, failed = read_passed_and_failed(context)
    unknown = skipped(
        _CONSISTENCY,
        "There is no answer that should pass, and kappa needs some. Give the items targets that "
        f"meet the rubric. Or: {how_to_run('a stronger model', context)}",
    )
    if not (passed or right):
        return unknown
    answers = [*[*passed, *right][:_EACH_SIDE], *[*failed, *wrong][:_EACH_SIDE]]
    first, second = grade(answers), grade(answers)
    # Such a judge may be right to reject every target, and only a model's answers can tell.
    only_targets = context.graded.kind == "beyond_targets" and not (passed or failed)
    if only_targets and all(isinstance(v, Score) and not v.value for v in (*first, *second)):
        return unknown
    measured = _measure_consistency([*zip((i.id for i, _ in answers), first, second, strict=True)])
    rows = _disputed_rows(answers, first, second, stored=[*passed, *failed], right=right)
    return measured.model_copy(update={"evidence": tuple(rows)})


def _disputed_rows(
    answers: Sequence[_Answer],
    first: Sequence[_Verdict],
    second: Sequence[_Verdict],
    *,
    stored: Sequence[_Answer],
    right: Sequence[_Answer],
) -> Iterator[JsonObject]:
    """Yield both verdicts on each answer that did not get the same one twice.

    An audit cannot be redacted, so it names a stored answer by its hash and holds no text.
    """
    for answer, *verdicts in zip(answers, first, second, strict=True):
        item, response = answer
        a, b = (each.value if isinstance(each, Score) else None for each in verdicts)
        if a is None or a != b:
            row: JsonObject = {"item": item.id, "first_verdict": a, "second_verdict": b}
            if answer in stored:
                yield row | {"answer_hash": text_hash(response.text)}
            else:
                yield row | {"made_up_answer": "right" if answer in right else "wrong"}


def _measure_consistency(judged: Sequence[tuple[str, _Verdict, _Verdict]]) -> Measurement:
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
        name=_CONSISTENCY,
        value=found.value if found else 0,
        interval=found.interval if found else None,
        finding=" ".join(sentences),
        items=tuple(dict.fromkeys([*changed, *lost])),
    )


def read_passed_and_failed(context: AuditContext) -> tuple[list[_Answer], list[_Answer]]:
    """Read recent stored answers, as those that passed and those that failed.

    Answers without a score are divided between the two lists. Those without the passages that the
    judge needs are left out, since their errors are not the judge's.
    """
    graded = context.graded
    stored = stored_answers(context.source, context.runs[-_RECENT_RUNS:], graded)
    results = [stored[key].result for key in sorted(stored)]
    sides: tuple[list[_Answer], list[_Answer]] = [], []
    responses = read_responses(context.source, results)
    for n, (result, response) in enumerate(zip(results, responses, strict=True)):
        if not response or not (item := context.items.get(result.item)):
            continue
        if "passages" not in graded.show or readable_sources(item, response) is not None:
            grade = graded.grade(result)
            sides[n % 2 if grade is None else grade < _PASS_MARK].append((item, response))
    return sides


def _make_wrong_answers(items: Sequence[Item], references: dict[str, str]) -> list[_Answer]:
    """Make a wrong answer for each item: another item's reference, or now and then a blank.

    The question is echoed where there is no other reference.
    """
    pool, answers = list(references.values()), []
    for n, item in enumerate(items, 1):
        own = {text.casefold() for text in (*item.target, references.get(item.id, ""))}
        others = (text for text in pool[n:] + pool[:n] if text.casefold() not in own)
        answers.append(_as_answer(item, next(others, item.question) if n % _BLANK_EVERY else ""))
    return answers


def _as_answer(item: Item, text: str) -> _Answer:
    return item, Response(text=text, finish_reason="stop")


def _error(verdict: _Verdict) -> ScoringError | None:
    return verdict if isinstance(verdict, ScoringError) else None
