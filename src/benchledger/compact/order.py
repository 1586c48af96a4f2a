"""What `compact` is asked for, and the benchmarks and limits that this comes to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from benchledger.authoring.spec import Spec
from benchledger.compact.expenses import Expenses
from benchledger.compact.subset_choice import METHODS, Limit
from benchledger.compact.targets import TargetTable
from benchledger.config.project import Project
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import FrozenModel, checked_benchmark_name
from benchledger.formats.datasets import dataset_name, is_dataset_file
from benchledger.queries.versions import find_version
from benchledger.sessions.agents import Agent
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions
from benchledger.suites.sampling import SUITES


class CompactRequest(FrozenModel):
    benchmarks: tuple[str, ...] = Field(min_length=1)
    size: int | None = Field(default=None, ge=1)
    max_cost: float | None = Field(default=None, gt=0)
    sealed: tuple[str, ...] = ()
    name: str | None = None
    pick: str | None = None
    hold_out: float | None = Field(default=None, gt=0, lt=1)
    method: str | None = None
    strict: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)

    def check(self) -> None:
        if self.size is None and self.max_cost is None:
            raise InputError("Say how small it should be: --size N, --max-cost USD, or both.")
        if self.method is not None and self.method not in METHODS:
            hint = suggestion(self.method, METHODS)
            raise InputError(f"There is no method {self.method}. {hint}")


class ResearchLimits(BudgetLimit):
    minutes: float = Field(default=30, gt=0, le=100_000)


@dataclass(frozen=True)
class ResearcherConfig:
    """A researcher, and what it may use."""

    agent: Agent
    limits: ResearchLimits
    spec: Spec | None
    """Without one, it cannot commission items."""

    def check(self, order: CompactRequest) -> None:
        public = self.spec.public_sets if self.spec else ()
        read = {
            name for each in public for name in (each.partition("@")[0], dataset_name(Path(each)))
        }
        for name in read & {each.partition("@")[0] for each in order.sealed}:
            raise InputError(
                f"{name} is sealed, but the authors would read it. Remove it from the spec's "
                "public_sets."
            )


def versions_of(
    source: Reader, order: CompactRequest
) -> tuple[list[BenchmarkVersion], list[BenchmarkVersion]]:
    """The sources and the sealed targets, each by name, so that their order changes nothing."""
    sources, sealed = (
        sorted({str(v): v for v in (find_version(source, each) for each in given)}.items())
        for given in (order.benchmarks, order.sealed)
    )
    names = [version.benchmark for _, version in (*sources, *sealed)]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"{format_list(twice)} is named twice. Give one version of each benchmark, either as a "
            "source or as a sealed target: what the selection reads is not sealed."
        )
    return [version for _, version in sources], [version for _, version in sealed]


def name_of(source: Reader, project: Project, order: CompactRequest, sources: Sequence[str]) -> str:
    """Only a compact benchmark may get a further version, so that no other is shadowed."""
    usual = f"{sources[0]}-compact" if len(sources) == 1 else "compact"
    name = checked_benchmark_name(usual if order.name is None else order.name)
    targets = (each.partition("@")[0] for each in order.sealed)
    is_other = list_versions(source, name) and not read_indexed_events(
        source, BenchmarkCompacted, name
    )
    if is_other or name in (*sources, *targets, *SUITES, *project.settings.benchmarks):
        raise InputError(f"There is a benchmark {name} already. Choose another --name.")
    if is_dataset_file(name):
        raise InputError(f"{name} would be taken for a dataset file. Choose another --name.")
    return name


def limit_of(order: CompactRequest, table: TargetTable, expenses: Expenses) -> Limit:
    limit = Limit(order.size or len(table.columns), expenses.dearest, order.max_cost)
    if order.max_cost is None:
        return limit
    if limit.costs is None:
        raise InputError(
            "--max-cost needs to know what the items cost, and the stored runs don't say. Run a "
            "model with a known price on each benchmark, or use --size alone."
        )
    if not len(limit.affordable(table.pool).candidates):
        cheapest = limit.costs[table.pool.candidates].min()
        raise InputError(f"The cheapest item costs ${cheapest:.4g}. Raise --max-cost.")
    return limit
