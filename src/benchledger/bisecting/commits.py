"""Finds the commit that caused a drop."""

from benchledger.bisecting.task import BisectionTask
from benchledger.domain.bisections import Bisection


def bisect_commits(task: BisectionTask) -> Bisection:
    raise NotImplementedError
