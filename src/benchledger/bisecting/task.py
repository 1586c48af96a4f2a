"""Defines what a bisection is asked to do, whether over commits or over a prompt's edits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.running.job import Job


@dataclass(frozen=True, kw_only=True)
class BisectionTask:
    project: Project
    job: Job
    """The working tree's model on today's benchmark, as a trial. A night's has its id and cap."""
    reference: str
    """The benchmark as the user named it."""
    benchmark_settings: Mapping[str, Any]
    good: str | None
    bad: str | None
    confidence: float
    max_calls: int
    budget: BudgetLimit
    """It covers the runs at the two ends and the calls, also those of earlier attempts."""
    notify: Callable[[str, Literal["progress", "info", "warning"]], None]

    @property
    def start(self) -> Path:
        """The folder from which each commit's project is found, and in which its code runs."""
        here = Path.cwd()
        return here if here.is_relative_to(self.project.folder) else self.project.folder
