"""Track LLM regressions. Only the names in `__all__` are public."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from benchledger.domain.errors import BenchledgerError, InputError, RetryLater, StopRun

__all__ = [
    "BenchledgerError",
    "Decision",
    "InputError",
    "Ledger",
    "RetryLater",
    "Run",
    "StopRun",
    "open",
    "score",
]

if _TYPE_CHECKING:
    from benchledger.api import Ledger, open, score
    from benchledger.domain.decisions import Decision
    from benchledger.domain.runs import Run
else:

    def __getattr__(name: str) -> object:
        """Load the interface on first use, since every command imports this module."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module("benchledger.api"), name)
