"""Lists and finds runs in the ledger, in an order that a wrong clock cannot change."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from json import loads
from typing import Any, TypeVar

from sqlalchemy import Select, func, or_, select

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.events import BundleRestored
from benchledger.domain.items import ItemEntry
from benchledger.domain.models import ModelAccess
from benchledger.domain.runs import INCOMPLETE, Run, RunHeader, Summary, without_partial
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import has_work_left, read_results, with_metric_errors
from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.summaries import summarize
from benchledger.storage.tables import events, model_versions, run_states, runs
from benchledger.storage.texts import read_texts
from benchledger.storage.usage import read_calls
from benchledger.storage.versions import get_version, read_entries

_Header = TypeVar("_Header", bound=RunHeader)


def oldest_first(source: Reader, headers: Iterable[_Header]) -> list[_Header]:
    """Sort runs from oldest to newest, without trusting the clocks of the machines that made them.

    A live run follows every run that the ledger held when it began, whatever its date. A run that
    was imported, or restored from a bundle, is placed by its date. A rescored run follows its
    original.
    """
    given = list(headers)
    if len(given) < 2:
        return given
    query = select(runs.c.run, runs.c.seq, run_states.c.time).where(
        runs.c.seq == run_states.c.seq, runs.c.benchmark.in_({each.benchmark for each in given})
    )
    starts = {run: (seq, datetime.fromisoformat(time)) for run, seq, time in source.rows(query)}
    restore_times = {restore.time for restore in read_indexed_events(source, BundleRestored)}
    now, newest = datetime.now(UTC), datetime.min.replace(tzinfo=UTC)
    sort_keys: dict[str | None, tuple[datetime, int]] = {}
    for header in sorted(given, key=lambda each: starts[each.run]):
        seq, stored = starts[header.run]
        if header.imported or header.derived_from or stored in restore_times:
            time = min(header.time, stored, now)
        else:
            time = max(header.time, newest) if header.time <= now else newest
        sort_keys[header.run] = sort_keys.get(header.derived_from, (time, seq))
        newest = max(newest, sort_keys[header.run][0])
    return sorted(given, key=lambda each: (sort_keys[each.run], starts[each.run]))


def run_starts(source: Reader, model: str) -> dict[str, int]:
    """Map each run of a model, on any benchmark, to the `seq` of its start, in that order.

    `model` is a name or an id. Runs of the same model versions under other names are included.
    """
    definitions = source.rows(select(*model_versions.c["version", "definition"]))
    by_id = [version for version, definition in definitions if loads(definition)["id"] == model]
    by_name = select(runs.c.model_version).filter_by(model=model).correlate(None)
    query = select(runs.c.run, runs.c.seq).where(
        or_(runs.c.model_version.in_(by_name), runs.c.model_version.in_(by_id))
    )
    return dict(source.rows(query.order_by(runs.c.seq)))


def list_runs(
    source: Reader,
    benchmark: str | None = None,
    model: str | None = None,
    *,
    with_replaced: bool = False,
) -> list[Run]:
    """List the runs, trials included, oldest first.

    A run that a later import replaced would count its answers twice, and is left out by default.
    """
    wanted = {"benchmark": benchmark, "model": model}
    query = _select_with_state().where(
        *(runs.c[k] == v for k, v in wanted.items() if v is not None)
    )
    found = [_build_run(source, row) for row in source.rows(query)]
    return oldest_first(source, found if with_replaced else without_replaced(found))


def without_replaced(headers: Sequence[_Header]) -> list[_Header]:
    """Drop the runs that others of these replace, and their rescorings."""
    replaced = {header.replaces for header in headers}
    return [header for header in headers if header.original not in replaced]


def runs_of_night(source: Reader, night: str) -> list[Run]:
    """List a night's runs, trials included, in the order in which they started."""
    query = _select_with_state().where(runs.c.night == night).order_by(runs.c.seq)
    return [_build_run(source, row) for row in source.rows(query)]


def get_run(source: Reader, run: str) -> Run | None:
    rows = source.rows(_select_with_state().where(runs.c.run == run))
    return _build_run(source, rows[0]) if rows else None


def recorded_status(source: Reader, run: str) -> str | None:
    """Read the status that the run's last event gave it, without summarising its results."""
    query = select(run_states.c.status).filter_by(run=run).order_by(run_states.c.seq.desc())
    return next((status for (status,) in source.rows(query.limit(1))), None)


def find_run(source: Reader, reference: str) -> Run:
    """Find a run by its id, by a unique prefix of that, or by BENCHMARK:MODEL for the latest."""
    if ":" in reference:
        return _find_latest(source, *reference.split(":", 1))
    prefixed = runs.c.run.startswith(reference[:100].lower(), autoescape=True)
    rows = source.rows(_select_with_state().where(prefixed)) if reference else []
    if not rows:
        if named := [":".join(pair) for pair in list_series(source) if reference in pair]:
            raise InputError(f"There is no run {reference}. Name the pair: {format_list(named)}.")
        raise InputError(
            f"There is no run {reference}. Give an id from `benchledger runs`, or BENCHMARK:MODEL "
            "for the latest run of a model."
        )
    if len(rows) > 1:
        ids = format_list(sorted(row.run for row in rows))
        raise InputError(f"Several runs start with {reference}: {ids}. Give more of the id.")
    return _build_run(source, rows[0])


def list_series(source: Reader) -> list[tuple[str, str]]:
    """List the pairs of benchmark and model name that have a run other than a trial."""
    query = select(runs.c.benchmark, runs.c.model).where(~runs.c.trial).distinct()
    return sorted((row.benchmark, row.model) for row in source.rows(query))


def headers_of_version(source: Reader, model_version: str) -> list[RunHeader]:
    """List the headers of one model version's runs, under any name, newest first."""
    query = select(runs.c.header).filter_by(model_version=model_version)
    return _read_headers(source, query)[::-1]


def find_rescored(source: Reader, original: str, target: BenchmarkVersion) -> Run | None:
    """Find the last complete rescoring of the run `original` under the version `target`.

    A rescored run has the time of its original, which narrows the search.
    """
    time = select(runs.c.time).filter_by(run=original).correlate(None).scalar_subquery()
    query = _select_with_state().where(
        runs.c.benchmark == target.benchmark, runs.c.time == time, run_states.c.status == "complete"
    )
    found = (_build_run(source, row) for row in source.rows(query.order_by(runs.c.seq.desc())))
    wanted = original, target.version
    return next((run for run in found if (run.derived_from, run.benchmark_version) == wanted), None)


def first_run_arguments(source: Reader, run: str) -> str | None:
    """Read what was stored with the start of a run, as JSON, if anything."""
    query = select(run_states.c.recipe).filter_by(run=run).order_by(run_states.c.seq)
    [(digest,)] = source.rows(query.limit(1))
    return read_texts(source, [digest]).get(digest)


def latest_run_arguments(source: Reader, run: str) -> str | None:
    """Read the arguments with which a run was last started or resumed, as JSON, if stored."""
    query = select(run_states.c.recipe).filter_by(run=run, status="running")
    [(digest,)] = source.rows(query.order_by(run_states.c.seq.desc()).limit(1))
    return read_texts(source, [digest]).get(digest)


def current_summary(
    source: Reader, header: RunHeader, entries: Sequence[ItemEntry] = ()
) -> Summary:
    """Summarise the results stored so far. Passing the version's `entries` saves reading them."""
    entries = entries or read_entries(source, header.benchmark, header.benchmark_version)
    results = with_metric_errors(source, read_results(source, header.run))
    judge_calls, step_calls = (
        read_calls(source, header.run, purpose) for purpose in ("judge", "step")
    )
    summary = summarize(entries, results, len(entries) * header.repeats, judge_calls, step_calls)
    scorer = get_version(source, header.benchmark, header.benchmark_version).scorer
    if scorer is None or scorer.gives_score:
        return summary
    return summary.model_copy(update={"score": None, "interval": None, "categories": ()})


def run_addresses(source: Reader, run: str) -> set[str | None]:
    """Read the address at which the model was asked, each time that the run started or resumed."""
    return read_addresses(source, [run])[run]


def read_addresses(source: Reader, ids: Iterable[str]) -> dict[str, set[str | None]]:
    """Read the `run_addresses` of many runs at once."""
    return {
        run: {ModelAccess(**each.get("access") or {}).address for each in starts}
        for run, starts in _starts(source, ids).items()
    }


def uncommitted_in_run(source: Reader, run: str) -> list[str] | None:
    """Read which tracked files had edits when a Python model's run began. None if unknown."""
    return next((s["uncommitted"] for s in _starts(source, [run])[run] if "uncommitted" in s), None)


def _starts(source: Reader, ids: Iterable[str]) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = {run: [] for run in ids}
    query = (
        select(run_states.c.run, events.c.payload)
        .join_from(run_states, events, run_states.c.seq == events.c.seq)
        .where(run_states.c.status == "running")
    )
    for run, payload in select_in_chunks(source, query, run_states.c.run, found):
        found[run].append(loads(payload))
    return found


def with_intervals(source: Reader, run: Run) -> Run:
    """Add the intervals and the percentiles that a run stored in format 0001 lacks.

    That reads all of its results. No figure that was stored is replaced.
    """
    if run.metric_intervals or run.measure_intervals or not (run.metrics or run.latency_s):
        return run
    now = current_summary(source, run)
    added = {"metric_intervals": now.metric_intervals, "measure_intervals": now.measure_intervals}
    return run.model_copy(update=added | {"measures": now.measures | run.measures})


def _find_latest(source: Reader, benchmark: str, model: str) -> Run:
    series = _read_headers(
        source, select(runs.c.header).filter_by(benchmark=benchmark, model=model)
    )
    if tracked := [header for header in series if not header.trial]:
        [row] = source.rows(
            _select_with_state().where(runs.c.run == without_partial(tracked)[-1].run)
        )
        return _build_run(source, row)
    if series:
        raise InputError(f"{model} has only trials on {benchmark}. Give a trial by its id.")
    known = [":".join(pair) for pair in list_series(source)]
    hint = suggestion(f"{benchmark}:{model}", known)
    raise InputError(f"There is no run of {model} on {benchmark}. {hint}".strip())


def _read_headers(source: Reader, query: Select[Any]) -> list[RunHeader]:
    headers = [RunHeader.model_validate_json(row.header) for row in source.rows(query)]
    return oldest_first(source, without_replaced(headers))


def _select_with_state() -> Select[Any]:
    """Build a query that joins each run to its latest state."""
    states = run_states.alias()
    last = select(func.max(states.c.seq)).where(states.c.run == runs.c.run)
    state = run_states.c["status", "reason", "summary"]
    return select(runs.c.run, runs.c.header, *state, run_states.c.time).join_from(
        runs, run_states, run_states.c.seq == last.correlate(runs).scalar_subquery()
    )


def _build_run(source: Reader, row: Any) -> Run:
    header = RunHeader.model_validate_json(row.header)
    running = row.status == "running"
    summary = (
        current_summary(source, header) if running else Summary.model_validate_json(row.summary)
    )
    # Older releases could record a run as finished with items that it had not asked.
    incomplete = row.status == "complete" and has_work_left(source, header, summary)
    return Run(
        **vars(header),
        **vars(summary),
        status="stopped" if incomplete else row.status,
        stop_reason=INCOMPLETE if incomplete else row.reason,
        finished=None if running or header.imported else row.time,
    )
