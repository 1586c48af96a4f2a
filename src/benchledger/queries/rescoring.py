"""Gives a run's results as another version of its benchmark would have scored them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from json import dumps, loads
from typing import Any, NamedTuple

from benchledger.domain.benchmarks import BenchmarkVersion, ScorerSpec, benchmark_hash
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import ItemEntry
from benchledger.domain.responses import Score, failed_scorers
from benchledger.domain.runs import COMPACTED_FROM, Result, RunHeader, is_part_of
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.extraction import NEEDS_EXTRACTOR, ExtractorNeededError
from benchledger.scoring.registry import (
    PRIMARY,
    at_current_revision,
    differ_in_revisions_alone,
    has_functions,
    load_offline_scorer,
    paid_functions,
    unchanged_costly,
)
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.runs import find_rescored, get_run, latest_run_arguments, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, list_versions, read_entries, read_items


def results_for_entries(
    source: Reader, run: RunHeader, entries: Sequence[ItemEntry]
) -> list[Result]:
    """Return a run's results for the requests that `entries` also make, under those entries' ids.

    No result is used for two entries.
    """
    asked = get_version(source, run.benchmark, run.benchmark_version).prompt_context.reuse_key
    waiting: dict[str | None, list[str]] = defaultdict(list)
    for entry in reversed(entries):
        waiting[asked(entry)].append(entry.id)
    renamed = {
        entry.id: waiting[asked(entry)].pop()
        for entry in read_entries(source, run.benchmark, run.benchmark_version)
        if entry.request and waiting[asked(entry)]
    }
    results = _answers_behind_copy(source, run) or read_results(source, run.run)
    return [
        result._replace(item=renamed[result.item]) for result in results if result.item in renamed
    ]


def _answers_behind_copy(source: Reader, run: RunHeader) -> list[Result]:
    """Return the results whose scores `compact` copied into a run, if they all have answers.

    The copy holds no answers, so only through these can it be scored under a later version.
    """
    ids = run.tags.get(COMPACTED_FROM, "").split() if run.imported else []
    origins = [origin for each in ids if (origin := get_run(source, each))]
    if not origins:
        return []
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    items, found = read_items(source, entries), []
    for origin in origins:
        own = [
            e for e in entries if e.id in items and (not ids[1:] or e.category == origin.benchmark)
        ]
        plain = [items[entry.id].without_rendered_question().entry() for entry in own]
        found += results_for_entries(source, origin, plain) or results_for_entries(
            source, origin, own
        )
    answered = {result.item for result in found if result.answer}
    scored = {result.item for result in read_results(source, run.run)}
    return found if scored <= answered else []


def earlier_revisions(
    source: Reader, name: str, entries: Sequence[ItemEntry], prompt: str | None, scorer: ScorerSpec
) -> list[str]:
    """List the stored versions that differ from this one only in the revisions of their scorers."""
    return [
        each.version
        for each in list_versions(source, name)
        if differ_in_revisions_alone(each.scorer, scorer)
        and each.version == benchmark_hash(entries, prompt, each.scorer)
    ]


def with_current_scorer(version: BenchmarkVersion) -> BenchmarkVersion:
    """Return a version as this release would score it, since an old revision cannot be run."""
    with suppress(InputError):  # The scorer may be one of a package that is not installed.
        if version.scorer:
            return version.model_copy(update={"scorer": at_current_revision(version.scorer)})
    return version


class ScoredResults(NamedTuple):
    """A run's results, stored or scored anew, with the entries that their ids refer to."""

    run: str
    entries: Sequence[ItemEntry]
    results: Sequence[Result]
    rescored: int = 0
    """How many of the results were scored anew."""
    incomparable: str | None = None
    """What keeps the results from being compared, if anything: `prompt` or `scorer`.

    A changed environment counts as `prompt`.
    """
    old_verdicts: bool = False
    """Whether it holds scores of a judge, an extractor or a paid function at another revision."""


def read_stored_results(source: Reader, run: RunHeader) -> ScoredResults:
    """Read a run's results as they were scored under its own benchmark version."""
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    return ScoredResults(run.run, entries, read_results(source, run.run))


def rescore_under(
    source: Reader, run: RunHeader, target: BenchmarkVersion, *, metrics: bool = False
) -> ScoredResults:
    """Return a run's results as the `target` version would have scored them. Nothing is stored.

    Where the scorer or a reference changed, the answers are scored anew. If that would cost money,
    only a run that `rescore` made can supply the scores. But where only the scorer's revision
    differs, the stored scores that were paid for stand, so that an upgrade of benchledger costs
    nobody a baseline. With `metrics`, the secondary scorers are applied too, and an unchanged one
    that costs money keeps its stored scores.
    """
    own = read_stored_results(source, run)
    version = get_version(source, run.benchmark, run.benchmark_version)
    if (version.version, version.scorer) == (target.version, target.scorer):
        return own
    if version.prompt_context != target.prompt_context:
        return own._replace(incomparable="prompt")
    same_scorer = version.scorer == target.scorer
    valid = {entry.hash for entry in own.entries} if same_scorer else set()
    asked = target.prompt_context.reuse_key
    answered = set(map(asked, own.entries)) - {None}
    wanted = [
        entry
        for entry in read_entries(source, target.benchmark, target.version)
        if asked(entry) in answered and entry.hash not in valid
    ]
    stored = find_rescored(source, run.original, target) if wanted else None
    paid = set() if stored or not wanted else _known_as_paid(source, version, target)
    is_upgrade = differ_in_revisions_alone(version.scorer, target.scorer)
    costly = set() if stored else unchanged_costly(version.scorer, target.scorer, paid)
    if PRIMARY in costly and is_upgrade:
        return own._replace(old_verdicts=True)
    old_verdicts = is_upgrade and bool(costly)
    if stored:
        ids = {entry.id for entry in wanted}
        rescored = [result for result in read_results(source, stored.run) if result.item in ids]
    else:
        # A verdict on an answer holds only while the item's references are the same.
        hashes = {entry.hash for entry in own.entries}
        standing = {entry.id: costly for entry in wanted if entry.hash in hashes}
        scorer = None
        if wanted and target.scorer:
            scorer = load_offline_scorer(target.scorer, metrics=metrics, paid=paid)
        rescored, old_extractions = (
            _rescore_offline(source, run, scorer, wanted, standing, is_upgrade)
            if scorer
            else ([], False)
        )
        old_verdicts |= old_extractions
    if not rescored:
        return own if same_scorer else own._replace(incomparable="scorer")
    # Ids may mean other items in the two versions, so the run's own get a mark that no id has.
    replaced = set(map(asked, wanted))
    kept = {
        e.id: e.model_copy(update={"id": f" {e.id}"})
        for e in own.entries
        if asked(e) not in replaced
    }
    results = [r._replace(item=f" {r.item}") for r in own.results if same_scorer and r.item in kept]
    entries = [*wanted, *kept.values()]
    return ScoredResults(
        run.run, entries, [*rescored, *results], len(rescored), old_verdicts=old_verdicts
    )


def _known_as_paid(source: Reader, old: BenchmarkVersion, new: BenchmarkVersion) -> set[str]:
    """Name the functions of two versions that cost money.

    A version keeps the settings that it was first stored with. Its last run has those of today,
    even if they were given on the command line or in Python.
    """
    specs = [each.scorer for each in (old, new) if each.scorer]
    if new.scorer and has_functions(new.scorer):
        versions = list_versions(source, new.benchmark)
        alike = {each.version for each in versions if each.scorer == new.scorer}
        for run in reversed(list_runs(source, new.benchmark)):
            if run.benchmark_version in alike and not (run.imported or run.derived_from):
                access = loads(latest_run_arguments(source, run.run) or "{}").get("scorer_access")
                specs.append(new.scorer.model_copy(update={"access": access or {}}))
                break
    return paid_functions(*specs)


def _rescore_offline(
    source: Reader,
    run: RunHeader,
    scorer: Scorer,
    entries: Sequence[ItemEntry],
    standing: Mapping[str, set[str]],
    is_upgrade: bool,
) -> tuple[list[Result], bool]:
    """Score a run's answers to `entries` with a scorer that is free to run.

    `standing` has the ids of the items whose paid scores still hold, each with the scorers whose
    metrics are kept. An extractor's work holds only after an upgrade. If another answer needs an
    extractor, that scorer is applied to none: leaving out the answers that are hard to read would
    bias the rest. The flag that is returned says whether a score was kept for want of an extractor.
    """
    items, results = read_items(source, entries), results_for_entries(source, run, entries)
    rescored, has_kept, unpaid = [], False, set()
    for result, response in zip(results, read_responses(source, results), strict=True):
        if not response or result.item not in items:
            continue
        try:
            score = scorer.score(items[result.item], response)
            waiting = _awaiting_extractor(score)
        except ExtractorNeededError:
            waiting = {PRIMARY}
        except ScoringError:
            rescored.append(result._replace(score=None, error_kind="scorer"))
            continue
        kept = standing.get(result.item, set())
        if is_upgrade and result.item in standing:
            has_kept |= bool(waiting)
            kept = kept | waiting
        elif PRIMARY in waiting:
            return [], False
        else:
            unpaid |= waiting
        if PRIMARY not in waiting:
            result = _with_score(result, score, _metrics_of(result, kept))
        rescored.append(result)
    return [_without_metrics(each, unpaid) for each in rescored] if unpaid else rescored, has_kept


def _awaiting_extractor(score: Score) -> set[str]:
    """Name the secondary scorers that could not score an answer without their extractor."""
    details: dict[str, Any] = score.details
    failed = failed_scorers(details)
    return {name for name in failed if details["scorers"][name]["error"] == NEEDS_EXTRACTOR}


def _with_score(result: Result, score: Score, kept_metrics: dict[str, float]) -> Result:
    metrics = dict.fromkeys(failed_scorers(score.details)) | score.metrics | kept_metrics
    return result._replace(
        score=score.value,
        extracted=text_hash(score.extracted) if score.extracted else None,
        details=None,
        unreadable=score.unreadable,
        failure_mode=score.failure_mode,
        metrics=dumps(metrics) if metrics else None,
        statistics=dumps(score.statistics) if score.statistics else None,
        error_kind=None,
    )


def _without_metrics(result: Result, scorers: set[str]) -> Result:
    dropped = _metrics_of(result, scorers)
    rest = {name: v for name, v in loads(result.metrics or "{}").items() if name not in dropped}
    return result._replace(metrics=dumps(rest) if rest else None)


def _metrics_of(result: Result, scorers: set[str]) -> dict[str, float]:
    """Return those of a result's stored metrics that came from these scorers."""
    stored = loads(result.metrics) if scorers and result.metrics else {}
    return {
        name: value
        for name, value in stored.items()
        if any(is_part_of(name, scorer) for scorer in scorers)
    }
