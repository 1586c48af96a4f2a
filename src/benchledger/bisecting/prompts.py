"""Finds the edits of a prompt that caused a drop."""

from benchledger.bisecting.task import BisectionTask
from benchledger.domain.bisections import Bisection


def bisect_prompt(task: BisectionTask) -> Bisection:
    """Search the edits between the baseline's prompt and today's."""
    raise NotImplementedError
