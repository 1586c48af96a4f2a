"""Records each look at a sealed target, and says how much of its seal is left.

The seal goes by content. A look at a copy of the target is a look at the target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from benchledger.compact.overlap import BenchmarkContent, Overlap
from benchledger.compact.problem import SelectionProblem
from benchledger.compact.report import TargetComparison
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetBenchmark, read_target
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.events import BenchmarkCompacted, SealedTargetRead
from benchledger.domain.hashing import content_hash
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import get_version

_COPY_SHARE = 0.5
"""Two benchmarks are copies if they share this much of the smaller one."""


def read_sealed_target(
    store: Store,
    version: BenchmarkVersion,
    compact: tuple[str, str],
    problem: SelectionProblem,
    pick: Subset | None,
) -> TargetBenchmark:
    """Record that a sealed target is being read for the `compact` name and version, and read it.

    The event is committed first, so that no interruption can hide the reading.
    """
    table = problem.table
    setup = problem.request.model_dump(include={"seed", "hold_out", "ungrouped"})
    setup["sources"] = sorted(each.version.version for each in table.sources)
    picked = sorted(table.columns[item].entry.hash for item in pick.items) if pick else None
    look = SealedTargetRead(
        benchmark=version.benchmark,
        version=version.version,
        compact=compact[0],
        compact_version=compact[1],
        pick=content_hash("pick", {"items": picked}) if picked else None,
        setup=content_hash("compact setup", setup),
    )
    with store.writing() as writer:
        writer.append(look)
    with store.reading() as source:
        return read_target(source, version)


@dataclass(frozen=True)
class Seal:
    """What has been seen of a sealed target, under any name."""

    target: TargetBenchmark
    looks: list[SealedTargetRead]
    """The looks at it and at its copies, including this one."""
    leaks: dict[str, Overlap]
    """What it shares with each source, of this or an earlier compact benchmark, by description."""

    @property
    def selections(self) -> int:
        return len({(look.compact_version, look.pick) for look in self.looks})

    def added_to(self, row: TargetComparison) -> TargetComparison:
        seen = max((each.items for each in self.leaks.values()), default=0)
        counts = {"looks": len(self.looks), "versions_tried": self.selections, "seen_items": seen}
        return row.model_copy(update=counts)

    def notes(self) -> Iterator[str]:
        name, size = self.target.name, len(self.target.entries)
        for source, (items, evidence) in self.leaks.items():
            yield (
                f"{name} is not sealed: it shares {items} of its {format_count(size, 'item')} with "
                f"{source} ({evidence}). Its figures are no independent test."
            )
        others = sorted({look.benchmark for look in self.looks} - {name})
        read = f"{name} has now been read {len(self.looks)} times"
        read += f", counting its copies ({format_list(others)})" if others else ""
        warning = "If you choose among them by it, it is no longer a sealed test."
        setups = {look.setup for look in self.looks}
        if self.selections > 1:
            yield f"{read}, for {self.selections} different versions or picks. {warning}"
        elif None in setups:
            yield f"{read}. The earlier looks did not record which picks they tried. {warning}"
        elif len(setups) > 1:
            yield f"{read}, with different seeds, splits or sources. {warning}"
        elif others:
            yield f"{read}."


def inspect_seals(
    source: Reader, sealed: Sequence[TargetBenchmark], parts: Sequence[TargetBenchmark]
) -> dict[str, Seal]:
    """Find each sealed target's seal, by its name. `parts` are this selection's sources."""
    known = {(each.name, each.version.version): each for each in (*sealed, *parts)}
    looks = [stored.event for stored in read_indexed_events(source, SealedTargetRead)]
    sources = {(each.name, each.version.version): "the source {}" for each in parts}
    for stored in read_indexed_events(source, BenchmarkCompacted):
        for key in stored.event.sources.items():
            sources.setdefault(key, "{}, a source of an earlier compact benchmark")

    @cache
    def content(key: tuple[str, str]) -> BenchmarkContent:
        target = known.get(key) or read_target(source, get_version(source, *key))
        return BenchmarkContent.read(source, target)

    def inspect(target: TargetBenchmark) -> Seal:
        own = content((target.name, target.version.version))

        @cache
        def is_copy(key: tuple[str, str]) -> bool:
            smaller = min(len(own.keys), len(content(key).keys))
            return own.overlap(content(key)).items >= _COPY_SHARE * smaller

        leaks: dict[str, Overlap] = {}
        for key, description in sources.items():
            if (shared := own.overlap(content(key))).items:
                title = description.format(key[0])
                leaks[title] = max(shared, leaks.get(title, shared))
        return Seal(target, [e for e in looks if is_copy((e.benchmark, e.version))], leaks)

    return {target.name: inspect(target) for target in sealed}
