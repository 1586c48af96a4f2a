"""Looks for the cause of each of a night's regressions, once for as long as it stands.

Nothing that goes wrong here changes the night's outcome.
"""

from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from benchledger.domain.bisections import Bisection, BisectionEnded
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.models import HTTP
from benchledger.domain.nights import NightBisection, RegressionBisected, pair_subject
from benchledger.gating.causes import RunChanges, changes_of, lost_on_score
from benchledger.services.nightly.bisection_process import Wait, bisecting
from benchledger.services.nightly.summary import NightLog, error_message
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Batch, Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.usage import spent
from benchledger.tracking.alerts.regressions import has_stood_since

PATIENCE_S = 60.0
"""How long the night's alerts wait for its bisections. A later finding is sent on its own."""
LONGEST_S, LONGEST_NIGHT_S = 30 * 60.0, 2 * 60 * 60.0
"""How long one bisection may take, and all of a night's."""
_MOST_ATTEMPTS = 3
"""On how many nights an undecided search of one regression is paid for."""

_NOT_BY_SCORE = "It was not bisected: a bisection goes by the score, and no check failed on that."
_NOTHING_BETWEEN = "It was not bisected: no commit or edit of a prompt could be tried."
_SERVICE = "It was not bisected: an http model's service cannot be started as it was at a commit."
_UNCHANGED = "No commit is to blame, since the model is as it was for the baseline."


class Bisector:
    """Bisects regressions, and notes the findings in the night's log."""

    def __init__(
        self,
        log: NightLog,
        night: str,
        decision: Decision,
        say: Callable[[str], None],
        alert: Callable[[], None],
    ) -> None:
        """`alert` sends the night's alerts, and is called once if the bisections take long."""
        self._log, self._project, self._night = log, log.project, night
        self._decision, self._say = decision, say
        self._alert: Callable[[], None] | None = alert
        self._began = monotonic()

    def unexplained(self) -> list[Comparison]:
        """Note what is known of each regression's cause, and return those that need a search."""
        comparisons = self._decision.comparisons
        for c in (each for each in comparisons if each.verdict == "regression"):
            if not c.override and not self._note(c, self._known_finding):
                self._log.searching.add(c.candidate)
        return [each for each in comparisons if each.candidate in self._log.searching]

    def bisect(self, c: Comparison) -> None:
        self._note(c, self._search)
        self._log.searching.remove(c.candidate)

    def _note(self, c: Comparison, find: Callable[[Comparison], NightBisection | None]) -> bool:
        try:
            found = find(c)
        except Exception as error:
            found = self._finding(c, f"The bisection failed. {error_message(error)}")
        self._log.bisections += filter(None, [found])
        return found is not None

    def _known_finding(self, c: Comparison) -> NightBisection | None:
        """Return what was found for this very regression, unless it is worth another attempt."""
        if not lost_on_score(self._decision, c):
            return self._finding(c, _NOT_BY_SCORE)
        with self._project.open() as store:
            stored = read_indexed_events(
                store, RegressionBisected, pair_subject(c.benchmark, c.model)
            )
            # Only a night's last attempt counts.
            attempts = list({event.run: event for _, _, event in stored}.values())
            telling = [each for each in attempts if each.is_final or each.was_costly]
            own = [
                each
                for each in telling[-_MOST_ATTEMPTS:]
                if has_stood_since(store, each.run, self._decision, c)
            ]
            if not (own and (own[-1].is_final or len(own) == _MOST_ATTEMPTS)):
                return None
            if text := read_texts(store, [own[-1].finding]).get(own[-1].finding):
                return NightBisection.model_validate_json(text)
        return self._finding(c, "It was bisected before, and the finding was redacted.")

    def _search(self, c: Comparison) -> NightBisection:
        with self._project.open() as store:
            changes = changes_of(store, self._project, c)
            searches = list(_searches(changes)) if changes else []
            is_service = changes and changes.model_id == HTTP
            is_outside = changes and not is_service and changes.is_nothing
            before = spent(store, self._night)
        if not (searches or is_outside):
            return self._finding(c, _SERVICE if is_service else _NOTHING_BETWEEN)
        found = self._finding(c, _UNCHANGED).model_copy(update={"outcome": "outside"})
        began = monotonic()
        deadline = min(began + LONGEST_S, self._began + LONGEST_NIGHT_S)
        for search in searches:
            found = self._run(c, search, deadline)
            # The edit may be uncommitted, or the commits may not run.
            if (found.bisection and found.outcome != "no_drop") or monotonic() >= deadline:
                break
        with self._project.open() as store, store.writing() as writer:
            batch, has_paid = Batch(), found.calls > 0 or spent(writer, self._night) != before
            event = RegressionBisected(
                benchmark=c.benchmark,
                model=c.model,
                run=c.candidate,
                finding=batch.text(found.model_dump_json()),
                is_final=_is_final(writer, found),
                was_costly=has_paid or began < deadline <= monotonic(),
            )
            batch.add(event)
            writer.write(batch)
        return found

    def _run(self, c: Comparison, search: dict[str, Any], deadline: float) -> NightBisection:
        if (seconds := deadline - monotonic()) <= 0:
            return self._finding(c, "It was not bisected: the night's others took all the time.")
        self._say(f"Bisecting the regression of {c.benchmark}:{c.model}")
        arguments = {"benchmark": c.benchmark, "model": c.model, **search}
        arguments |= {"night": self._night, "night_cap": self._project.settings.nightly}
        with bisecting(self._project, arguments) as wait:
            found = self._wait(wait, deadline)
        if found is None:
            ended = f"The bisection was ended after {seconds / 60:.0f} minutes."
            return self._finding(c, f"{ended} The model is slow, or it may hang.")
        if isinstance(found, str):
            return self._finding(c, f"The bisection failed. {found}")
        message = "\n".join([found.message, *_culprit_lines(found, search), *found.notes])
        kept = found.model_dump(include=set(NightBisection.model_fields))
        return NightBisection(**kept | {"message": message}, night=self._night)

    def _wait(self, wait: Wait, deadline: float) -> Bisection | str | None:
        if alert := self._alert:
            if found := wait(min(self._began + PATIENCE_S, deadline) - monotonic()):
                return found
            self._alert = None
            alert()
        return wait(deadline - monotonic())

    def _finding(self, c: Comparison, message: str) -> NightBisection:
        return NightBisection(
            benchmark=c.benchmark, model=c.model, night=self._night, message=message
        )


def _searches(changes: RunChanges) -> Iterator[dict[str, Any]]:
    """Yield the arguments of each search that could find the cause, in the order of the report."""
    if changes.commits:
        yield dict(zip(("good", "bad"), changes.commits, strict=True))
    if changes.has_prompt_edits:
        yield {"prompt": True}


def _culprit_lines(found: Bisection, search: dict[str, Any]) -> list[str]:
    """Return the harmful lines of a prompt. A commit's diff is too long for an alert."""
    if search.get("prompt"):
        return found.diff.split("\n") if found.diff else []
    return [f"See: git show {found.culprit}"] if found.culprit else []


def _is_final(source: Reader, found: NightBisection) -> bool:
    if found.bisection is None:
        return found.outcome != "undecided"
    return read_indexed_events(source, BisectionEnded, found.bisection)[-1].event.is_final
