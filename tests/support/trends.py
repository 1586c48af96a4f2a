"""Histories for the tests of trends, and the events of nights and bisections that bear on them."""

from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.bisections import BisectionEnded, BisectionEndsChosen, BisectionStarted
from benchledger.domain.events import NightEnded, NightStarted
from benchledger.domain.items import Item
from benchledger.domain.nights import StoredProblem
from benchledger.scoring.registry import at_current_revision
from benchledger.services.trends import report_trend
from benchledger.storage.store import Batch
from tests.support.recorded_answers import record_answers

EXACT = at_current_revision(ScorerSpec(name="exact", revision=1))


def halves(items=80, *, names=("even", "odd"), scorer=EXACT, prompt=None, targets=None):
    """Sums whose items alternate between two categories. `targets` replaces some, by number."""
    questions = (
        Item(
            id=str(n),
            input=f"{n} + 1?",
            target=(targets or {}).get(n, str(n + 1)),
            category=names[n % 2],
        )
        for n in range(items)
    )
    return Benchmark("sums", tuple(questions), scorer, prompt)


def night(store, day, is_right=lambda n: n < 64, benchmark=None, *, each=None, **more):
    """A run in which the items for which `is_right` holds are right. `each` adds to an answer."""

    def answer(n):
        wrong = {} if is_right(n) else {"text": "no idea", "value": 0.0}
        return wrong | (each(n) if each else {})

    return record_answers(store, day, answer, benchmark=benchmark or halves(), **more)


def report(store, measure=None, category=None):
    return report_trend(Project.find(), store, "sums", (), measure, category)


def record_bisection(store, good, bad, message, culprit=None, name="b1", model="prod"):
    batch = Batch()
    batch.add(BisectionStarted(bisection=name, question=name, benchmark="sums", model=model))
    batch.add(BisectionEndsChosen(bisection=name, good=(good.run,), bad=(bad.run,)))
    batch.add(
        BisectionEnded(
            bisection=name,
            outcome="culprit" if culprit else "undecided",
            confidence=0.99,
            calls=10,
            is_final=bool(culprit),
            culprit=batch.text(culprit),
            message=batch.text(message),
        )
    )
    with store.writing() as writer:
        writer.write(batch)


def record_night(store, name, problem=None):
    """A night that was to run `sums:prod`, and that has ended."""
    batch, pairs = Batch(), (("sums", "prod"),)
    met = (
        [StoredProblem(subject="prod", pairs=pairs, message=batch.text(problem))] if problem else []
    )
    batch.add(NightStarted(night=name, plan="plan", pairs=pairs))
    batch.add(NightEnded(night=name, outcome="bad_input" if problem else "pass", details=met))
    with store.writing() as writer:
        writer.write(batch)
