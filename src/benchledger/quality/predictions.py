"""Records predictions, and grades them by the runs that the ledger holds after them."""

from collections.abc import Sequence
from functools import cache, partial

from benchledger.domain.audits import GradedPrediction, Outcome, Prediction
from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion, draft_name
from benchledger.domain.events import PredictionRecorded
from benchledger.domain.items import contentless_hash
from benchledger.domain.runs import Run, is_usable
from benchledger.storage.event_index import StoredEvent, read_indexed_events
from benchledger.storage.runs import get_run, list_runs, run_starts
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import read_entries, register_benchmark

_TIE = 1e-9


def record_predictions(
    store: Store, target: Benchmark | BenchmarkVersion, predictions: Sequence[Prediction]
) -> tuple[GradedPrediction, ...]:
    """Record all of the predictions or none, and return them graded as pending or late."""
    name = target.name if isinstance(target, Benchmark) else target.benchmark
    with store.writing() as writer:
        if isinstance(target, Benchmark):
            register_benchmark(writer, target)
        key = {"benchmark": name, "version": target.version}
        writer.append(*(PredictionRecorded(**key, prediction=each) for each in predictions))
        graded = grade_predictions(writer, name, target.version)
    return graded[len(graded) - len(predictions) :]


def grade_predictions(source: Reader, benchmark: str, version: str) -> tuple[GradedPrediction, ...]:
    """Grade every prediction for this version, oldest first."""
    events = read_indexed_events(source, PredictionRecorded, benchmark)
    events = [stored for stored in events if stored.event.version == version]
    if not events:
        return ()
    models = {stored.event.prediction.model for stored in events}
    return tuple(map(_Grader(source, benchmark, version, models).grade, events))


class _Grader:
    """Grades predictions by each model's first complete run on the version.

    The ledger's order decides whether a prediction is late, and a run's date does not. A rank is
    among all models with a complete run, so its grade can change when further models run.
    """

    def __init__(self, source: Reader, benchmark: str, version: str, models: set[str]) -> None:
        self._run = cache(partial(get_run, source))
        self._shares_items = cache(partial(_share_items, source, (benchmark, version)))
        self._starts = {model: run_starts(source, model) for model in models}
        is_draft = benchmark == draft_name(benchmark)
        results = {
            run.run: run
            for run in list_runs(source, benchmark)
            if run.benchmark_version == version and is_usable(run) and (is_draft or not run.trial)
        }
        # The first run counts, so that running again cannot turn a miss into a hit.
        self._first_runs = {
            model: next((results[run] for run in starts if run in results), None)
            for model, starts in self._starts.items()
        }
        ranked = {run.model: run for run in reversed(results.values())}
        ranked |= {run.model: run for run in self._first_runs.values() if run}
        self._ranked_scores = [run.score or 0.0 for run in ranked.values()]

    def grade(self, stored: StoredEvent[PredictionRecorded]) -> GradedPrediction:
        prediction = stored.event.prediction
        earlier, run = (
            self._find_earlier_run(prediction.model, stored.seq),
            self._first_runs[prediction.model],
        )
        status: Outcome = "pending"
        rank_status: Outcome = "pending"
        ranks = self._ranks(run.score) if run and run.score is not None else None
        if earlier:
            status = rank_status = "late"
        elif run and ranks:
            status = (
                "hit"
                if prediction.low - _TIE <= (run.score or 0.0) <= prediction.high + _TIE
                else "miss"
            )
            if (
                prediction.rank
                and all(self._first_runs.values())
                and len(self._ranked_scores) >= max(2, prediction.rank)
            ):
                rank_status = "hit" if prediction.rank in ranks else "miss"
        return GradedPrediction(
            **vars(prediction),
            seq=stored.seq,
            time=stored.time,
            status=status,
            rank_status=rank_status if prediction.rank else None,
            run=run.run if run else None,
            score=run.score if run else None,
            actual_rank=ranks[0] if ranks else None,
            preceded_by=earlier.run if earlier else None,
            imported=bool(run and run.imported),
        )

    def _find_earlier_run(self, model: str, seq: int) -> Run | None:
        """Find a scored run of the model, started before event `seq`, on any of the same items."""
        runs = (self._run(run) for run, start in self._starts[model].items() if start < seq)
        scored = (run for run in runs if run and run.scored)
        return next(
            (r for r in scored if self._shares_items((r.benchmark, r.benchmark_version))), None
        )

    def _ranks(self, score: float) -> range:
        """Return the ranks that a score holds. Models that tie share all of their ranks."""
        ahead = sum(other > score + _TIE for other in self._ranked_scores)
        return range(
            ahead + 1, max(ahead + 1, sum(s >= score - _TIE for s in self._ranked_scores)) + 1
        )


def _share_items(source: Reader, one: tuple[str, str], other: tuple[str, str]) -> bool:
    """Whether two versions, each given as a benchmark and a version hash, have an item in common.

    Items are matched by what was asked, or by benchmark and id where an import had no content.
    """
    asked, named = [], []
    for benchmark, version in (one, other):
        entries = read_entries(source, benchmark, version)
        asked.append({entry.request or entry.hash for entry in entries})
        named.append({contentless_hash(benchmark, entry.id) for entry in entries})
    return bool(asked[0] & (asked[1] | named[1]) or asked[1] & named[0])
