"""How hard a benchmark version is, and whether it tells models apart."""

from shlex import quote

from benchledger.domain.audits import Calibration, Measurement
from benchledger.domain.hashing import short
from benchledger.domain.runs import Run, latest_by_model_version
from benchledger.quality.subject import AuditContext, skipped
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions


def difficulty(subject: AuditContext) -> Measurement:
    if not subject.standings:
        return skipped(
            "difficulty",
            f"No model has a complete run on this version. {how_to_run('one', subject)}",
        )
    best = max(subject.standings, key=_score)
    finding = f"The strongest model is {_standing(best)}."
    return Measurement(name="difficulty", value=best.score, interval=best.interval, finding=finding)


def spread(subject: AuditContext) -> Measurement:
    if len(subject.standings) < 2:
        return skipped(
            "spread",
            "It takes complete runs of two model versions, and this version has "
            f"{len(subject.standings)}. {how_to_run('a stronger or weaker model', subject)}",
        )
    weakest, *_, strongest = sorted(subject.standings, key=_score)
    gap = _score(strongest) - _score(weakest)
    finding = f"{100 * gap:.1f} points separate {_standing(strongest)} from {_standing(weakest)}."
    return Measurement(name="spread", value=gap, finding=finding)


def history(source: Reader, benchmark: str) -> tuple[Calibration, ...]:
    """Every version, oldest first."""
    runs = [run for run in list_runs(source, benchmark) if not run.trial]
    found = []
    for each in list_versions(source, benchmark):
        on_it = latest_by_model_version(
            [run for run in runs if run.benchmark_version == each.version]
        )
        scores = list(map(_score, on_it))
        found.append(
            Calibration(
                version=each.version,
                time=each.time,
                reason=each.reason,
                items=each.items,
                models=len(scores),
                strongest=max(scores, default=None),
                weakest=min(scores, default=None),
            )
        )
    return tuple(found)


def how_to_run(what: str, subject: AuditContext) -> str:
    return f"Run {what}: benchledger run {quote(subject.name)} --model MODEL"


def _score(run: Run) -> float:
    return run.score or 0.0


def _standing(run: Run) -> str:
    return f"{run.model} (version {short(run.model_version)}) at {run.score:.1%}"
