"""Promotes runs to baselines, and finds the baseline of a candidate."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.events import BaselinePromoted
from benchledger.domain.runs import DIED, Run, is_answered
from benchledger.queries.liveness import noting_death
from benchledger.storage.decisions import current_baselines
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import list_versions


def promote_by_reference(
    store: Store,
    references: Sequence[str],
    *,
    last: int | None = None,
    name: str | None = None,
    force: bool = False,
) -> list[BaselinePromoted]:
    """Promote the runs that a user named. A partial run is refused without `force`."""
    runs = [find_run(store, reference) for reference in references]
    for run in runs:
        if run.partial and not force:
            raise InputError(
                f"Run {run.run} is partial: --limit cut {run.benchmark} to {run.items} items, and "
                "the rest would have no baseline. Run the whole benchmark and promote that run, or "
                "promote this one with --force."
            )
    if last is not None:
        if last < 1:
            raise InputError("A pool needs at least one run.")
        runs = [run for latest in runs for run in last_runs(store, latest, last)]
    return promote(store, runs, name)


def promote(store: Store, runs: Sequence[Run], name: str | None = None) -> list[BaselinePromoted]:
    """Make the runs the baselines of their benchmarks, for their own model name or for `name`."""
    pools: dict[tuple[str, str], dict[str, Run]] = defaultdict(dict)
    for run in runs:
        check_usable(noting_death(store, run))
        pools[run.benchmark, name or run.model][run.run] = run
    for pool in pools.values():
        _check_pool(list(pool.values()))
    promotions = [
        BaselinePromoted(benchmark=benchmark, model=model, runs=tuple(pool))
        for (benchmark, model), pool in pools.items()
    ]
    store.append(*promotions)
    return promotions


def last_runs(source: Reader, latest: Run, count: int) -> list[Run]:
    """Return up to `count` complete runs of a series, ending with `latest`, oldest first.

    They reach back no further than a change of the served model, or of the benchmark's prompt or
    environment. Earlier trials, rescorings and runs of only reused answers are skipped, and so are
    partial runs unless `latest` is partial too.
    """
    settings = {
        # The answers of a sample cannot be scored anew under another day's version.
        each.version: (each.prompt_context, each.scorer if latest.sampled else None)
        for each in list_versions(source, latest.benchmark)
    }
    series = list_runs(source, latest.benchmark, latest.model)
    earlier = [
        run
        for run in takewhile(lambda each: each.run != latest.run, series)
        if run.run != latest.derived_from
        and not (run.trial or run.derived_from or run.partial > latest.partial)
        and run.status == "complete"
        and run.scored > run.reused
    ]
    alike = takewhile(
        lambda run: (
            run.served_models == latest.served_models
            and settings[run.benchmark_version] == settings[latest.benchmark_version]
        ),
        reversed(earlier),
    )
    return [latest, *alike][:count][::-1]


def _check_pool(pool: Sequence[Run]) -> None:
    """Raise `InputError` if the runs of a pool were served by different models."""
    served = {run.served_models: run.run for run in pool if run.served_models}
    if len(served) > 1:
        sides = "; ".join(f"{run} by {format_list(models)}" for models, run in served.items())
        raise InputError(
            f"A baseline cannot pool runs that were served by different models ({sides}). "
            "Choose runs of one."
        )


def check_usable(run: Run) -> None:
    """Raise `InputError` unless the run is complete and has results, as a baseline must."""
    if run.stop_reason == DIED:
        raise InputError(
            f"Run {run.run} has died, so it cannot be a baseline. "
            f"To go on: benchledger resume {run.run}"
        )
    if not is_answered(run):
        state = "has no scores" if run.status == "complete" else f"is {run.status}"
        raise InputError(f"Run {run.run} {state}, so it cannot be a baseline. Use a complete run.")


def promoted_baseline(
    source: Reader, benchmark: str, model: str, borrowed: Mapping[str, str]
) -> list[Run]:
    """Return the runs promoted as a model's baseline on a benchmark, or an empty list.

    `borrowed` maps a model's name to the name of the model whose baseline it uses.
    """
    key = benchmark, borrowed.get(model, model)
    return [find_run(source, run) for run in current_baselines(source).get(key, ())]


def assign_baselines(candidates: Sequence[Run], baselines: Sequence[Run]) -> dict[str, list[Run]]:
    """Assign the baselines that a user gave to the candidates, by candidate id.

    A single candidate gets them all. Each of several gets those of its benchmark, and of these only
    its own model's if there are any. A baseline that fits no candidate is an `InputError`.
    """
    assigned = {}
    for candidate in candidates:
        fitting = [run for run in baselines if run.benchmark == candidate.benchmark]
        own = [run for run in fitting if run.model == candidate.model]
        assigned[candidate.run] = list(baselines) if len(candidates) == 1 else own or fitting
        _check_pool(assigned[candidate.run])
    used = {run.run for runs in assigned.values() for run in runs}
    for run in baselines:
        check_usable(run)
        if run.run not in used:
            raise InputError(
                f"The baseline {run.run} ({run.benchmark}:{run.model}) fits none of the "
                "candidates. Leave it out, or gate one candidate at a time."
            )
    return assigned
