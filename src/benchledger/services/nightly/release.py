"""Decides on a night's runs as one release: asks judges, screens for what to confirm, and gates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from benchledger.domain.runs import Run
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.gate import evaluate_gate, gate
from benchledger.gating.policy import configured_policy
from benchledger.services.nightly.drift import DriftWatch
from benchledger.services.nightly.summary import NightLog, error_message
from benchledger.services.outcomes import Level
from benchledger.storage.store import Reader


class Release:
    """The steps from a night's runs to its decision. Each notes what it finds in the log."""

    def __init__(self, log: NightLog, night: str, say: Callable[[str], None]) -> None:
        self._log, self._project, self._night, self._say = log, log.project, night, say
        self._drift = DriftWatch(log.project)

    def has_judge(self, run: Run) -> bool:
        return configured_policy(self._project, run.benchmark).preference is not None

    def judge(self, run: str | None) -> None:
        """Have the policy's judge compare a run's answers with its baseline's, if it was made."""
        from benchledger.services.judging import ask_judges

        def notify(message: str, level: Level) -> None:
            (self._log.warn_once if level == "warning" else self._say)(message)

        project, cap = self._project, self._project.settings.nightly
        if run:
            with project.open() as store:
                ask_judges(project, store, [run], night=self._night, cap=cap, notify=notify)

    def screen(self) -> None:
        """Find the regressions and the drift that need confirming. Nothing is recorded yet."""
        log = self._log
        with self._project.open() as store, store.reading() as snapshot:
            first_look = evaluate_gate(snapshot, self._project, self._with_baselines(snapshot))
            log.confirmations = {
                c.candidate: None for c in first_look.comparisons if c.verdict == "regression"
            }
            with self._watching():
                drifted = self._drift.look(snapshot, log.runs, first_look)
                log.only_drifted = [run for run in drifted if run not in log.confirmations]
                log.confirmations |= dict.fromkeys(log.only_drifted)

    def gate(self) -> None:
        log = self._log
        with self._project.open() as store:
            gated = self._with_baselines(store)
            log.ungated = [run for run in log.runs if run.run not in gated]
            if gated:
                log.decision = gate(
                    store,
                    self._project,
                    gated,
                    confirmations=log.confirmations,
                    earlier=log.earlier,
                )
            with self._watching():
                self._drift.look(store, log.runs, log.decision)
                log.drift = self._drift.settle(store, log.decision, log.confirmations)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Make a warning of an error, since drift that the gate does not check fails no night."""
        try:
            yield
        except Exception as error:
            self._log.warn_once(f"New drift was not looked for. {error_message(error)}")

    def _with_baselines(self, source: Reader) -> list[str]:
        borrowed = self._project.baseline_names()
        return [
            r.run
            for r in self._log.runs
            if promoted_baseline(source, r.benchmark, r.model, borrowed)
        ]
