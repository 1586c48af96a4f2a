"""The Python interface. `benchledger/__init__.py` exports it."""

import logging
from collections.abc import Mapping, Sequence
from logging import getLogger
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

from benchledger.domain.decisions import Decision
from benchledger.domain.errors import InputError
from benchledger.domain.runs import Run
from benchledger.gating.baselines import promote_named
from benchledger.gating.gate import gate
from benchledger.project.project import Project
from benchledger.running.importing import import_files
from benchledger.running.job import check_controls, prepare_named
from benchledger.running.paraphrasing import paraphrased
from benchledger.running.rescoring import rescore
from benchledger.running.resuming import resume
from benchledger.running.runner import run_job
from benchledger.running.sitting import INTERRUPTED, Ending
from benchledger.scoring.registry import score_answer
from benchledger.storage.runs import list_runs

_RunReference = str | Run
_Scorer = str | Mapping[str, Any]


class Ledger:
    """A ledger, with the project file of the current folder. Get one from `benchledger.open`."""

    def __init__(self, location: str | PathLike[str] | None = None) -> None:
        self._project = Project.find(ledger=fspath(location) if location else None)
        self._store = self._project.open()

    def run(
        self,
        benchmark: str | PathLike[str],
        *,
        model: str,
        scorer: _Scorer | None = None,
        api_base: str | None = None,
        name: str | None = None,
        system: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        repeats: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        reuse: bool = False,
        trial: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> Run:
        """Run a model on a benchmark, as `benchledger run` does. `name` is its `--as`."""
        job = prepare_named(
            self._project,
            fspath(benchmark),
            model,
            benchmark_settings={"scorer": scorer},
            model_settings={
                "name": name,
                "api_base": api_base,
                "system": system,
                "parameters": dict(parameters or {}),
            },
            options={
                "repeats": repeats,
                "concurrency": concurrency,
                "budget_usd": budget_usd,
                "budget_tokens": budget_tokens,
                "reuse": reuse,
                "trial": trial,
                "tags": dict(tags or {}),
            },
        )
        for warning in check_controls(self._project, job):
            logging.getLogger("benchledger").warning(warning)
        return _ended(run_job(self._project, paraphrased(self._project, job)))

    def resume(
        self,
        run: _RunReference,
        *,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> Run:
        """Ask for what is missing or failed. A budget given here replaces the run's own."""
        options = {"budget_usd": budget_usd, "budget_tokens": budget_tokens, "progress": False}
        return _ended(resume(self._project, *_references([run]), options=options))

    def rescore(
        self,
        run: _RunReference,
        *,
        to: str | PathLike[str] | None = None,
        scorer: _Scorer | None = None,
    ) -> Run:
        """Score a run's stored answers under another benchmark version, as a new run."""
        target = fspath(to) if to else None
        return _ended(rescore(self._project, *_references([run]), to=target, scorer=scorer))

    def import_results(
        self,
        *files: str | PathLike[str],
        benchmark: str | None = None,
        name: str | None = None,
        metric: str | None = None,
        scale: str | float | None = None,
    ) -> list[Run]:
        """Import results that were measured elsewhere. Returns their runs, oldest first.

        Notes on how the files were read are warnings of the logger `benchledger`.
        """
        paths = [Path(file) for file in files]
        imported = import_files(self._project, paths, benchmark, name, metric, scale)
        for note in imported.notes:
            getLogger("benchledger").warning(note)
        return imported.runs

    def runs(self, *, benchmark: str | None = None, model: str | None = None) -> list[Run]:
        """Oldest first."""
        return list_runs(self._store, benchmark, model)

    def promote(self, *runs: _RunReference, last: int | None = None, force: bool = False) -> None:
        """Make the runs, pooled, the baseline of their benchmark and model name.

        A run that `--limit` cut short is refused without `force`.
        """
        promote_named(self._store, _references(runs), last=last, force=force)

    def gate(
        self,
        *candidates: _RunReference,
        baseline: _RunReference | Sequence[_RunReference] | None = None,
    ) -> Decision:
        """Decide whether the candidates are worse than `baseline`, or than the promoted ones."""
        if not candidates:
            raise InputError("Name at least one run to gate.")
        baselines = [baseline] if isinstance(baseline, str | Run) else baseline or ()
        return gate(self._store, self._project, _references(candidates), _references(baselines))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(location: str | PathLike[str] | None = None) -> Ledger:
    """Open a ledger, or start one. Without a location, it is the one that the commands use."""
    return Ledger(location)


def score(
    scorer: _Scorer,
    *,
    answer: str,
    target: str | float | Sequence[str | Mapping[str, Any]] | Mapping[str, Any] = (),
    input: str = "",
) -> float:
    """Score one answer, from 0 to 1. `scorer` is a name, or a mapping as in benchledger.yaml.

    `input` is the question. A mapping as `target` stands for its JSON, as does a list of calls.
    """
    return score_answer(scorer, answer=answer, target=target, question=input)


def _ended(ending: Ending) -> Run:
    if ending.stop == INTERRUPTED:
        raise KeyboardInterrupt
    if ending.stop and ending.stop.needs_user:
        raise InputError(ending.stop.message)
    return ending.run


def _references(runs: Sequence[_RunReference]) -> list[str]:
    return [run.run if isinstance(run, Run) else run for run in runs]
