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
    """Record all of them or none. They come back as pending, or as late."""
    name = target.name if isinstance(target, Benchmark) else target.benchmark
    with store.writing() as writer:
        if isinstance(target, Benchmark):
            register_benchmark(writer, target)
        key = {"benchmark": name, "version": target.version}
        writer.append(*(PredictionRecorded(**key, prediction=each) for each in predictions))
        graded = grade_predictions(writer, name, target.version)
    return graded[len(graded) - len(predictions) :]


def grade_predictions(source: Reader, benchmark: str, version: str) -> tuple[GradedPrediction, ...]:
    """Every prediction for this version, oldest first."""
    filings = read_indexed_events(source, PredictionRecorded, benchmark)
    filings = [filing for filing in filings if filing.event.version == version]
    if not filings:
        return ()
    models = {filing.event.prediction.model for filing in filings}
    return tuple(map(_Grader(source, benchmark, version, models).grade, filings))


class _Grader:
    def __init__(self, source: Reader, benchmark: str, version: str, models: set[str]) -> None:
        self._run = cache(partial(get_run, source))
        self._shares_items = cache(partial(_share_items, source, (benchmark, version)))
        self._starts = {model: run_starts(source, model) for model in models}
        piloted = benchmark == draft_name(benchmark)
        results = {
            run.run: run
            for run in list_runs(source, benchmark)
            if run.benchmark_version == version and is_usable(run) and (piloted or not run.trial)
        }
        # The first run counts, so that running again cannot turn a miss into a hit.
        self._firsts = {
            model: next((results[run] for run in starts if run in results), None)
            for model, starts in self._starts.items()
        }
        field = {run.model: run for run in reversed(results.values())}
        field |= {run.model: run for run in self._firsts.values() if run}
        self._field = [run.score or 0.0 for run in field.values()]

    def grade(self, filing: StoredEvent[PredictionRecorded]) -> GradedPrediction:
        said = filing.event.prediction
        earlier, run = self._earlier(said.model, filing.seq), self._firsts[said.model]
        status: Outcome = "pending"
        rank_status: Outcome = "pending"
        places = self._places(run.score) if run and run.score is not None else None
        if earlier:
            status = rank_status = "late"
        elif run and places:
            status = "hit" if said.low - _TIE <= (run.score or 0.0) <= said.high + _TIE else "miss"
            if said.rank and all(self._firsts.values()) and len(self._field) >= max(2, said.rank):
                rank_status = "hit" if said.rank in places else "miss"
        return GradedPrediction(
            **vars(said),
            seq=filing.seq,
            time=filing.time,
            status=status,
            rank_status=rank_status if said.rank else None,
            run=run.run if run else None,
            score=run.score if run else None,
            actual_rank=places[0] if places else None,
            preceded_by=earlier.run if earlier else None,
            imported=bool(run and run.imported),
        )

    def _earlier(self, model: str, seq: int) -> Run | None:
        """A run that started before `seq`, and has a score on a version with any of these items."""
        runs = (self._run(run) for run, start in self._starts[model].items() if start < seq)
        scored = (run for run in runs if run and run.scored)
        return next(
            (r for r in scored if self._shares_items((r.benchmark, r.benchmark_version))), None
        )

    def _places(self, score: float) -> range:
        """Models that tie have all of their places."""
        ahead = sum(other > score + _TIE for other in self._field)
        return range(ahead + 1, max(ahead + 1, sum(s >= score - _TIE for s in self._field)) + 1)


def _share_items(source: Reader, one: tuple[str, str], other: tuple[str, str]) -> bool:
    """By what was asked, or by benchmark and id where an import had no content."""
    asked, named = [], []
    for benchmark, version in (one, other):
        entries = read_entries(source, benchmark, version)
        asked.append({entry.request or entry.hash for entry in entries})
        named.append({contentless_hash(benchmark, entry.id) for entry in entries})
    return bool(asked[0] & (asked[1] | named[1]) or asked[1] & named[0])
