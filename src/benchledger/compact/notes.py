"""What a reader of the figures has to be told."""

from collections.abc import Iterator, Sequence

from benchledger.compact.rank_agreement import LEAST_TO_COMPARE
from benchledger.compact.report import TargetComparison
from benchledger.compact.subset_choice import FALLBACK, LEAST_TO_VALIDATE, SubsetChoice
from benchledger.compact.targets import LEAST_COVERAGE, TargetBenchmark, TargetTable
from benchledger.domain.errors import format_list
from benchledger.domain.events import BenchmarkCompacted
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader


def helps(method: str, whole: TargetComparison) -> bool | None:
    if whole.gain is None:
        return None
    return method != FALLBACK and whole.gain_interval is not None and whole.gain_interval[0] > 0


def on_selection(
    table: TargetTable, choice: SubsetChoice, seen: int, whole: TargetComparison
) -> Iterator[str]:
    if len(choice.subset.items) == len(table.pool.candidates):
        yield "Every item fits within the limit, so there was nothing to select."
    elif choice.method == FALLBACK and choice.validation:
        yield "Selection adds nothing: no method beat a stratified sample, so this is one."
    elif choice.method == FALLBACK:
        few = f" To choose a method takes {LEAST_TO_VALIDATE} models, and there are {seen}."
        yield "This is a stratified sample." + few * (seen < LEAST_TO_VALIDATE)
    elif whole.gain is not None and whole.gain <= 0:
        yield (
            "Selection adds nothing: on unseen models it did no better than a random sample. "
            f"Consider --method {FALLBACK}."
        )
    elif helps(choice.method, whole) is False:
        yield "Selection may add nothing: its lead over a random sample could be chance."
    if whole.compact is None:
        yield (
            f"Nothing shows that it ranks models as the whole does. That takes {LEAST_TO_COMPARE} "
            "models with different scores, and one more to learn from."
        )
    elif whole.compact.interval is None:
        yield f"The figures rest on only {whole.models} models, too few for an interval."


def on_models(table: TargetTable) -> Iterator[str]:
    for each in table.sources:
        if each.lacking:
            yield (
                f"Left out, for want of a complete run on {LEAST_COVERAGE:.0%} of the items of "
                f"{each.version}: {format_list(each.lacking)}."
            )
    partial = {model for each in table.sources for model in each.rows} - set(table.models)
    if partial:
        yield f"{len(partial)} model versions lack results on some source, and are left out."


def on_seals(
    source: Reader,
    table: TargetTable,
    sealed: Sequence[TargetBenchmark],
    rows: Sequence[TargetComparison],
) -> Iterator[str]:
    by_name = {row.target: row for row in rows if row.kind == "sealed"}
    learnt_from = {
        n for f in read_indexed_events(source, BenchmarkCompacted) for n in f.event.sources
    }
    ours = {column.entry.hash for column in table.columns}
    for target in sealed:
        name, row = target.name, by_name[target.name]
        if (row.versions_tried or 0) > 1:
            yield (
                f"{name} has now been read {row.looks} times, for {row.versions_tried} different "
                "versions. If you choose among them by it, it is no longer a sealed test."
            )
        if name in learnt_from:
            yield f"{name} was a source of an earlier compact benchmark, so it has been seen."
        if shared := sum(entry.hash in ours for entry in target.entries):
            yield f"{name} shares {shared} items with the sources, so it is not wholly sealed."
        if row.gain is None:
            yield f"Too few unseen models have different results on {name} to compare with it."
        elif row.gain <= 0:
            yield f"On {name}, selection adds nothing: a random sample does at least as well."
