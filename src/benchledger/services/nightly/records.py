"""Records how an attempt at a night ended and what went wrong in it, for the dashboard to show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.domain.events import Event, NightAbandoned, NightEnded
from benchledger.domain.keys import mask_possible_keys
from benchledger.domain.nights import Pair, StoredProblem, pair_subject
from benchledger.domain.values import storable
from benchledger.llm.keys import Scrubber
from benchledger.services.nightly.summary import NOT_RUN, NightProblem, NightSummary
from benchledger.storage.store import Batch, Store

_LONGEST_MESSAGE = 4000


def store_problems(
    batch: Batch, problems: Iterable[tuple[NightProblem, Sequence[Pair]]]
) -> tuple[StoredProblem, ...]:
    """Add the message of each problem to the batch, without any key that it may quote."""
    scrubber, stored = Scrubber(), []
    for problem, pairs in problems:
        message = storable(mask_possible_keys(scrubber.text(problem.message)[:_LONGEST_MESSAGE]))
        stored.append(
            StoredProblem(subject=problem.subject, pairs=tuple(pairs), message=batch.text(message))
        )
    return tuple(stored)


def record_attempt(
    project: Project,
    summary: NightSummary,
    planned: Sequence[Pair],
    refused: Mapping[NightProblem, Sequence[Pair]],
    *,
    has_ended: bool,
) -> None:
    """Record that an attempt went through all of its steps, or else that it was cut short."""
    batch, by_subject = Batch(), {pair_subject(*pair): [pair] for pair in planned}
    details = store_problems(
        batch,
        (
            (each, refused.get(each) or by_subject.get(each.subject, ()))
            for each in summary.problems
            # Which pairs have no run follows from the plan and the runs.
            if (each.subject, each.fault) != (NOT_RUN, "incomplete")
        ),
    )
    event: Event
    if has_ended:
        event = NightEnded(
            night=summary.night,
            outcome=summary.outcome,
            problems=len(summary.problems),
            runs=tuple(run.run for run in summary.runs),
            details=details,
        )
    else:
        event = NightAbandoned(
            night=summary.night, interrupted=summary.interrupted, details=details
        )
    with project.open() as store:
        _write(store, batch, event)


@contextmanager
def recording_failed_start(project: Project, pairs: Sequence[Pair] = ()) -> Iterator[None]:
    """Record an error in this block as a night that could not start, and raise it again.

    `pairs` is read after the block, which may fill it. No ledger is created just to say this.
    """
    try:
        yield
    except Exception as error:
        batch = Batch()
        details = store_problems(batch, [(NightProblem.of("night", error), ())])
        with suppress(BenchledgerError), project.open(create=False) as store:
            _write(store, batch, NightAbandoned(pairs=tuple(pairs), details=details))
        raise


def _write(store: Store, batch: Batch, event: Event) -> None:
    batch.add(event)
    with store.writing() as writer:
        writer.write(batch)
