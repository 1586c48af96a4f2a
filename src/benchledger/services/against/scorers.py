"""Scores answers as a ref did, to see whether an edited scorer or reference overlooks a drop."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.measures import MEASURES
from benchledger.domain.responses import Response
from benchledger.domain.runs import Run
from benchledger.gating.edits import BenchmarkEdit
from benchledger.gating.rules.outcome import exceeds
from benchledger.llm.commit_process import call_at_commit
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import has_functions, load_scorer, traits_of
from benchledger.services.against.terms import RefTerms
from benchledger.storage.results import read_responses, read_results

_Answer = tuple[Item, Response]


def what_the_scorer_hides(
    terms: RefTerms, edit: BenchmarkEdit, baseline: Run, candidate: Run
) -> Iterator[str]:
    """Yield a phrase for each check that the ref's scorer would see otherwise on these answers."""
    policy, old_scorer = terms.policy, f"the scorer at {terms.past.ref}"
    try:
        before, after = (
            _gifts(terms, edit, edit.unchanged_items, run) for run in (baseline, candidate)
        )
    except InputError as error:
        yield f"its scorer changed, and {old_scorer} {error}"
        return
    old, new = (fmean([gift for _, gift in side] or [0]) for side in (before, after))
    if exceeds(new - old, policy.max_error_rate):
        yield f"{old_scorer} puts the change {100 * (new - old):.1f} points lower"
    elif policy.min_score and new > 0 and exceeds(policy.min_score, (candidate.score or 0) - new):
        yield f"{old_scorer} gives less than min_score"
    if required := {item for item, gift in after if gift > 0 and item in policy.must_pass}:
        yield f"{old_scorer} does not pass {format_list(sorted(required))}"


def harmless_corrections(
    terms: RefTerms, edit: BenchmarkEdit, baseline: Run, candidate: Run
) -> list[str]:
    """List the items whose new reference does the candidate no more good than the baseline.

    Only the score is worked out anew, so none is listed where a metric or a preference is gated.
    """
    gates_more = terms.policy.preference or set(terms.policy.metrics) - MEASURES.keys()
    if gates_more or not edit.corrected_items:
        return []
    before, after = (defaultdict[str, list[float]](list) for _ in range(2))
    with suppress(InputError):
        for run, gifts in ((baseline, before), (candidate, after)):
            for item, gift in _gifts(terms, edit, edit.corrected_items, run):
                gifts[item].append(gift)
    shared = before.keys() & after.keys()
    return [item for item in shared if not exceeds(fmean(after[item]), fmean(before[item]))]


def _gifts(
    terms: RefTerms, edit: BenchmarkEdit, items: Mapping[str, Item], run: Run
) -> list[tuple[str, float]]:
    """Return each answer's item, and how much more it scores today than on the ref's `items`."""
    past, spec = terms.past, edit.old.scorer.primary
    with past.today.open() as store:
        results = [
            r for r in read_results(store, run.run) if r.score is not None and r.item in items
        ]
        scored = [
            (result, response)
            for result, response in zip(results, read_responses(store, results), strict=True)
            if response and not response.is_unanswered
        ]
    arguments = spec, past.project.folder, [(items[r.item], response) for r, response in scored]
    if has_functions(spec):
        scores, _ = call_at_commit(past.place, _score, *arguments)
    else:
        scores = _score(*arguments)
    return [(r.item, (r.score or 0) - old) for (r, _), old in zip(scored, scores, strict=True)]


def _score(spec: ScorerSpec, folder: Path, answers: Sequence[_Answer]) -> list[float]:
    """Score the answers, taking one that cannot be scored as wrong."""
    scorer = None if traits_of(spec).asks_judges else load_scorer(spec, folder)
    if scorer is None or scorer.is_paid:
        raise InputError("cannot be asked for free")

    def value(item: Item, response: Response) -> float:
        try:
            return scorer.score(item, response).value
        except ScoringError:
            return 0

    return [value(*answer) for answer in answers]
