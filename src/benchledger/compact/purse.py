"""The researcher's money and time, which its own turns, authoring and pilots all draw on."""

from benchledger.compact.bench import SelectionProblem
from benchledger.compact.order import ResearcherConfig
from benchledger.domain.hashing import content_hash
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import Deadline, StopReason, StopRequested
from benchledger.llm.budget import is_used_up, remaining
from benchledger.storage.store import Store
from benchledger.storage.usage import spent


class ResearchBudget:
    def __init__(self, store: Store, bench: SelectionProblem, engagement: ResearcherConfig) -> None:
        task = {
            "order": bench.order.model_dump(exclude={"benchmarks", "sealed", "name", "pick"}),
            "runs": sorted(run.run for each in bench.table.sources for run in each.runs.values()),
            "model": engagement.agent.spec.version({}).hash(),
        }
        self.work = f"research-{content_hash('research', task)[:12]}"
        """The same for the same task, so that giving the command again pays for nothing twice."""
        self.authorings: set[str] = set()
        """The ids of the works that it commissioned. Each has an account of its own."""
        self.is_priced = True
        self.limits = engagement.limits
        self.deadline = Deadline(60 * self.limits.minutes)
        self._store = store

    @property
    def used(self) -> Usage:
        return spent(self._store, self.work).plus(self._authored)

    def cap(self) -> BudgetLimit:
        """For the account of `work`, which counts what it has spent itself."""
        return self._less(self._authored, 1)

    def part(self, share: float) -> BudgetLimit:
        """Of what is left, for another account."""
        return self._less(self.used, share)

    @property
    def _authored(self) -> Usage:
        total = Usage()
        for work in self.authorings:
            total = total.plus(spent(self._store, work))
        return total

    def _less(self, used: Usage, share: float) -> BudgetLimit:
        if is_used_up(self.limits, used):
            raise StopRequested(StopReason("budget", "The researcher's budget is used up."))
        return remaining(self.limits, used, share)
