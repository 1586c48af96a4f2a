"""All that the gate needs to know about one candidate, read from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Rules
from benchledger.domain.events import GateOverridden
from benchledger.domain.runs import Run
from benchledger.history.bridging import as_stored, bridged
from benchledger.history.flakiness import known_flaky
from benchledger.history.pairing import Outcome, Pair, outcomes_of, shared
from benchledger.storage.benchmarks import get_version
from benchledger.storage.filings import read_filings
from benchledger.storage.judgements import latest_audit
from benchledger.storage.run_order import oldest_first
from benchledger.storage.store import Source


@dataclass
class Case:
    candidate: Run
    baseline: Sequence[Run]
    """Oldest first."""
    before: dict[str, Outcome]
    after: dict[str, Outcome]
    """Both by item hash."""
    rules: Rules
    hashes: dict[str, str] = field(default_factory=dict)
    """Of the candidate's items, by id."""
    audit: Audit | None = None
    unlike: dict[str, str] = field(default_factory=dict)
    """The baseline runs that cannot be compared, and whether for their `prompt` or `scorer`."""
    rescored: int = 0
    flaky: set[str] = field(default_factory=set)
    override: str | None = None

    @cached_property
    def pairs(self) -> list[Pair]:
        return shared(self.before, self.after)

    @cached_property
    def reversals(self) -> list[Outcome]:
        """The candidate's items that always passed, and now never do."""
        return [new for old, new in self.pairs if min(old.scores) == 1 > max(new.scores)]


def read_case(source: Source, candidate: Run, baseline: Sequence[Run], rules: Rules) -> Case:
    """A candidate that is part of its own pool is compared with the rest of it."""
    others = [run for run in baseline if run.run != candidate.run] or baseline
    pool = oldest_first(source, others)
    version = get_version(source, candidate.benchmark, candidate.benchmark_version)
    old = [bridged(source, run, version) for run in reversed(pool)]
    new = as_stored(source, candidate)
    overrides = [
        filing.event.reason
        for filing in read_filings(source, GateOverridden, candidate.run)
        if set(filing.event.baselines) == {run.run for run in pool}
    ]
    case = Case(
        candidate=candidate,
        baseline=pool,
        before=outcomes_of(old),
        after=outcomes_of([new], fresh=True),
        rules=rules,
        hashes={entry.id: entry.hash for entry in new.entries},
        audit=latest_audit(source, candidate.benchmark, candidate.benchmark_version),
        unlike={run.run: run.unlike for run in old if run.unlike},
        rescored=sum(run.rescored for run in old),
        override=overrides[-1] if overrides else None,
    )
    if suspects := {outcome.entry.hash for outcome in case.reversals}:
        case.flaky = known_flaky(source, pool[-1], suspects, apart_from=candidate.run)
    return case
