"""Finds the items whose reference is probably wrong, and those that every model fails."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.domain.audits import Audit, FailedItem, ItemSummary, SuspectItem
from benchledger.domain.benchmarks import draft_name
from benchledger.domain.hashing import short
from benchledger.domain.items import Item
from benchledger.domain.runs import Run, latest_by_model_version
from benchledger.quality.answer_words import Words
from benchledger.quality.context import runs_on
from benchledger.quality.item_analysis import FEWEST_MODELS, ItemAnalysis, analyse_items
from benchledger.quality.statements import (
    Statement,
    StatementReader,
    group_statements,
    habitual_words,
    reference_words,
    whole_statement,
)
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.thinking import without_thinking
from benchledger.stats.item_response import fit_item_response
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.results import read_some_answers, read_wrong_answers
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries, read_items

FEWEST_TO_FAIL = 2
"""An item that only one model has failed says more about the model than about the item."""
_SUSPECTS_EXPLAINED = 10
_LONGEST_ANSWER = 20_000
_MOST_SENTENCES, _FEWEST_READ = 15_000, 5
"""Once so many answers in sentences and so many models are read, weaker models are left out."""
_MOST_GROUPED = 30_000
"""After so many sentences, those to the items that are failed least are compared verbatim."""
_ANSWERS_FOR_HABITS = 100
_MARGIN = 4
"""Another answer outvotes the reference if so many times as many models state it."""
_LARGE_MINORITY = 0.4
_COMMON_SHARE, _FEW_ITEMS = 0.02, 2
_NOTHING, _REFERENCE = -1, -2
"""The codes of an answer that states no other answer, and of a failed one that states the key."""
_MODELS_QUOTED, _LONGEST_QUOTE = 10, 300


class _WrongAnswers(NamedTuple):
    read: list[int]
    """The models whose answers were read."""
    codes: Integers
    """All models by items: a code from 0 for what the most frequent wrong answer states."""
    resembled: NDArray[np.bool_]
    """For each item, whether a wrong answer shares a word with the reference."""


def summarise_items(
    source: Reader, benchmark: str, version: str
) -> tuple[ItemSummary, tuple[str, ...]]:
    """Return the summary of item analysis that an audit stores, and the suspect items' ids.

    Two models make no suspects, since two weak ones often share a mistake. What both fail is still
    listed.
    """
    analysis = analyse_items(source, benchmark, version)
    if len(analysis.models) < FEWEST_TO_FAIL:
        return analysis.summary, ()
    wrong = _wrong_answers(source, analysis)
    summary = analysis.summary.model_copy(
        update={"failed_by_all": _failed_by_all(analysis, wrong.codes)}
    )
    if summary.skipped:
        return summary, ()
    # A draft's answers were validated and its suspects are retired unread, so a vote is too little.
    found, from_answers = _find_suspects(
        analysis, wrong, by_vote=benchmark != draft_name(benchmark)
    )
    basis = "answers" if from_answers else "scores"
    update = {"suspects_from": basis, "suspicions": tuple(found[:_SUSPECTS_EXPLAINED])}
    return summary.model_copy(update=update), tuple(each.item for each in found)


def _failed_by_all(analysis: ItemAnalysis, answers: Integers) -> tuple[FailedItem, ...]:
    """List the items that no model passes, first those on which most give the same answer."""
    passes = (analysis.scores >= 0.5).sum(axis=0)
    found = (
        FailedItem(item=item.id, models=item.models, agreeing=_most_agreeing(answers[:, n]))
        for n, item in enumerate(analysis.items)
        if not passes[n] and item.models >= FEWEST_TO_FAIL
    )
    return tuple(sorted(found, key=lambda each: -each.agreeing))


def _most_agreeing(answers: Integers) -> int:
    return max(Counter(answers[answers >= 0].tolist()).values(), default=0)


def _find_suspects(
    analysis: ItemAnalysis, wrong: _WrongAnswers, *, by_vote: bool
) -> tuple[list[SuspectItem], bool]:
    """Find the items whose target is probably wrong, or is outvoted, the likeliest first.

    Also returns whether the wrong answers of the models that were `read` were used, as they are
    when most of them state something. Otherwise only the scores are. The chances treat models as
    independent, so they run high when models are related.
    """
    from benchledger.stats.dawid_skene import (
        label_error_chances_from_answers,
        label_error_chances_from_scores,
    )

    scores, items, (read, answers, resembled) = analysis.scores, analysis.items, wrong
    abilities = np.array([model.ability for model in analysis.models])
    if (answers == _REFERENCE).any():  # A strict scorer must not make good models look weak.
        scores = np.where(answers == _REFERENCE, 1, scores)
        abilities = fit_item_response(scores)[0]
    categories = np.unique([item.category or "" for item in items], return_inverse=True)[1]
    from_answers = bool(2 * (answers >= 0).sum() > (scores[read] < 0.5).sum())
    if from_answers:
        chances = label_error_chances_from_answers(
            scores[read], abilities[read], categories, answers[read]
        )
    else:
        chances = label_error_chances_from_scores(scores, abilities, categories)
    voters = list({analysis.models[n].run.model: n for n in read}.values())
    outvoted = _outvoted(scores[voters], answers[voters], resembled) & by_vote
    found = [
        SuspectItem(
            item=item.id,
            chance=chance,
            reason=_explain_suspicion(analysis.scores[read, n], answers[read, n], abilities[read]),
        )
        for n, (item, chance) in enumerate(zip(items, chances.tolist(), strict=True))
        if (chance > 0.5 or outvoted[n]) and item.models >= FEWEST_MODELS
    ]
    return sorted(found, key=lambda each: (-round(each.chance, 12), each.item)), from_answers


def _outvoted(scores: Floats, answers: Integers, resembled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Say for each item whether most models state one other answer, and hardly any the reference.

    That is worth a reading even where the odds are below even. Weak models share mistakes, so
    they count only when all agree. A model is weak by the items whose key is not in dispute.
    The vote can be narrower where no answer resembles the reference, and so none may paraphrase it.
    """
    agreeing, count = _votes(scores, answers)
    undisputed = scores[:, 2 * agreeing <= count]
    voters = (undisputed >= 0.5).sum(axis=1) > (undisputed < 0.5).sum(axis=1)
    unanimous = (agreeing == count) & (count >= FEWEST_MODELS)
    agreeing, count = _votes(scores[voters], answers[voters])
    passed = (scores[voters] >= 0.5).sum(axis=0)
    majority = (2 * agreeing > count) & np.where(
        resembled, passed == 0, agreeing >= _MARGIN * passed
    )
    minority = (agreeing >= _LARGE_MINORITY * count) & (passed == 0) & ~resembled
    found: NDArray[np.bool_] = unanimous | ((count >= FEWEST_MODELS) & (majority | minority))
    return found


def _votes(scores: Floats, answers: Integers) -> tuple[Integers, Integers]:
    """Count for each item the models that agree on another answer, and those with a score.

    An answer that is given to many items, as an option's letter is, may be shared by chance, and
    does not count.
    """
    votes = [Counter(each[each >= 0].tolist()) for each in answers.T]
    spread = Counter(code for each in votes for code in each)
    most_items = max(_FEW_ITEMS, _COMMON_SHARE * len(votes))
    agreeing = [
        max((n for code, n in each.items() if spread[code] <= most_items), default=0)
        for each in votes
    ]
    return np.array(agreeing), (~np.isnan(scores)).sum(axis=0)


def _wrong_answers(source: Reader, analysis: ItemAnalysis) -> _WrongAnswers:
    """Read the answers that failed, the strongest models' first, and group them."""
    runs = [model.run for model in analysis.models]
    places = {item.id: n for n, item in enumerate(analysis.items)}
    given: dict[str, list[tuple[int, str]]] = defaultdict(list)
    read: list[int] = []
    sentences: set[tuple[str, str]] = set()
    for row in sorted(range(len(runs)), key=lambda n: -(runs[n].score or 0)):
        if len(sentences) > _MOST_SENTENCES and len(read) >= _FEWEST_READ:
            break
        read.append(row)
        for item, text, is_readable in read_wrong_answers(source, runs[row].run, _LONGEST_ANSWER):
            if is_readable and analysis.scores[row, places[item]] < 0.5:
                given[item].append((row, text))
                if " " in text:
                    sentences.add((item, text))
    items = _read_items(source, runs[0]) if given else {}
    habits: Words = frozenset()
    if sentences:
        samples = (read_some_answers(source, runs[n].run, _ANSWERS_FOR_HABITS) for n in read)
        habits = habits.union(*map(habitual_words, samples)) - reference_words(items.values())
    codes: dict[Words, int] = {}
    answers = np.full(analysis.scores.shape, _NOTHING)
    resembled = np.zeros(len(places), dtype=bool)
    room = _MOST_GROUPED
    for item, texts in sorted(given.items(), key=lambda each: -len(each[1])):
        room -= len({text for _, text in texts if " " in text})
        reader = StatementReader(items.get(item), habits)
        stated, resembled[places[item]] = _group(reader, texts, verbatim=room < 0)
        for row, leader in stated.items():
            code = codes.setdefault(leader.head, len(codes)) if leader else _REFERENCE
            answers[row, places[item]] = code
    return _WrongAnswers(sorted(read), answers, resembled)


def _group(
    reader: StatementReader, texts: Sequence[tuple[int, str]], *, verbatim: bool
) -> tuple[Mapping[int, Statement | None], bool]:
    """Return what each model most often states, and whether any of it may resemble the reference.

    None stands for the reference itself.
    """
    if verbatim:
        return {row: whole_statement(normalize_answer(text)) for row, text in texts}, True
    stated = {text: reader.read(text) for text in {text for _, text in texts}}
    rivals = {text: each for text, each in stated.items() if each and not reader.is_reference(each)}
    kept = [(row, rivals[text]) for row, text in texts if text in rivals]
    repeats = defaultdict(list)
    for (row, _), leader in zip(kept, group_statements([each for _, each in kept]), strict=True):
        repeats[row].append(leader)
    restated = {row: None for row, text in texts if stated[text] and text not in rivals}
    resembled = any(map(reader.resembles_reference, rivals.values()))
    return restated | {row: mode(each) for row, each in repeats.items()}, resembled


def _read_items(source: Reader, run: Run) -> dict[str, Item]:
    return read_items(source, read_entries(source, run.benchmark, run.benchmark_version))


def _explain_suspicion(scores: Floats, answers: Integers, abilities: Floats) -> str:
    ranked = [n for n in np.argsort(-abilities) if not np.isnan(scores[n])]
    right = scores[ranked] >= 0.5
    if (agreeing := _most_agreeing(answers)) > 1:
        return f"{agreeing} of {len(ranked)} models give the same other answer; {right.sum()} score"
    if not right.any():
        return f"all {len(ranked)} models fail, more than its category explains"
    strong, weak = np.array_split(right, 2)
    return (
        f"{strong.sum()} of the {len(strong)} stronger models score, "
        f"and {weak.sum()} of the {len(weak)} weaker"
    )


def with_answers(source: Reader, audit: Audit) -> Audit:
    """Add the reference and the strongest models' answers to each item that every model fails.

    They are read when an audit is shown and never stored with it, so that redaction reaches them.
    """
    if not (failed := audit.item_analysis.failures):
        return audit
    runs = latest_by_model_version(runs_on(source, audit.benchmark, audit.benchmark_version))
    runs = sorted(runs, key=lambda run: -(run.score or 0))[:_MODELS_QUOTED]
    names = Counter(run.model for run in runs)
    answers: dict[str, dict[str, str]] = {each.item: {} for each in failed}
    for run in runs:
        name = run.model + f"@{short(run.model_version)}" * (names[run.model] > 1)
        for item, text, _ in read_wrong_answers(source, run.run, _LONGEST_ANSWER):
            if item in answers and name not in answers[item]:
                answers[item][name] = _quote(text)
    entries = read_entries(source, audit.benchmark, audit.benchmark_version)
    items = read_items(source, (entry for entry in entries if entry.id in answers))
    filled = tuple(
        each.model_copy(
            update={
                "reference": items[each.item].target if each.item in items else (),
                "answers": answers[each.item],
            }
        )
        for each in failed
    )
    summary = audit.item_analysis.model_copy(update={"failed_by_all": filled})
    return audit.model_copy(update={"item_analysis": summary})


def _quote(answer: str) -> str:
    """Shorten an answer to its start and its end, where it says what it concludes."""
    text, half = without_thinking(answer).strip(), _LONGEST_QUOTE // 2
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:half]} … {text[-half:]}"
