"""The analyst between rounds: reads a pilot, and says what the next round replaces and why."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from benchledger.analysis import Analysis, analyze, narrate
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.drafts import Piloted, piloted
from benchledger.authoring.result import rejections_of
from benchledger.authoring.state import Entry, Review, shown
from benchledger.domain.events import RoundAnalysed
from benchledger.domain.runs import Run
from benchledger.llm.base import StopRequested
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.results import read_results, scores_by_item
from benchledger.storage.store import Batch

_SHOWN = 6


@dataclass(frozen=True)
class RoundFeedback:
    harder: int = 0
    """1 for harder, -1 for easier."""
    retire: dict[str, Review] = field(default_factory=dict)
    material: dict[str, str] = field(default_factory=dict)
    """For the designer. Of the analyst's own words, only those that were found supported."""


def analyse(desk: AuthoringContext, number: int) -> None:
    """Without a usable account by the model, the facts and the proposals by rule remain."""
    analysis = facts = Analysis(runs=(), facts=(), proposals=())
    if draft := piloted(desk, number):
        analysis = facts = plain_analysis(desk, draft)
        try:
            analysis = desk.ask(["analyst"], "piloting", lambda team: narrate(team, facts))
        except (NoReplyError, StopRequested) as error:
            if isinstance(error, StopRequested) and error.stop.needs_user:
                raise
    batch = Batch()
    report = batch.text(analysis.model_dump_json())
    batch.add(RoundAnalysed(work=desk.work, round=number, report=report))
    desk.commit(batch)


def plain_analysis(desk: AuthoringContext, draft: Piloted) -> Analysis:
    return analyze(desk.store, draft.runs, (desk.spec.difficulty.low, desk.spec.difficulty.high))


def stored_analysis(desk: AuthoringContext, number: int) -> Analysis | None:
    report = desk.record.reports.get(number)
    return Analysis.model_validate_json(report) if report else None


def feedback_after(desk: AuthoringContext, number: int) -> RoundFeedback:
    draft, analysis = piloted(desk, number), stored_analysis(desk, number)
    retire = dict(_off_target(desk, draft)) | dict(_at_fault(desk, draft)) if draft else {}
    rejections = [each for each in rejections_of(desk.record, ()) if each.round == number]
    material = {
        "report": "\n".join(_report(analysis)) if analysis else "",
        "rejected": "\n".join({r.code: f"{r.code}: {r.reason[:300]}" for r in rejections}.values()),
        "replaced": "\n\n".join(
            f"{verdict.code}: {shown(desk.record.entries[candidate].items[0])[:600]}"
            for candidate, verdict in list(retire.items())[:_SHOWN]
        ),
    }
    harder = (draft.miss > 0) - (draft.miss < 0) if draft else 0
    return RoundFeedback(harder, retire, {tag: text for tag, text in material.items() if text})


def _report(analysis: Analysis) -> Iterator[str]:
    yield from (fact.text for fact in analysis.main_facts())
    yield from (proposal.text for proposal in analysis.proposals)
    if narrative := analysis.narrative:
        yield from (claim.text for claim in (*narrative.findings, *narrative.proposals))


def _off_target(desk: AuthoringContext, draft: Piloted) -> Iterator[tuple[str, Review]]:
    """The easiest, or the hardest, until the rest would put the strongest pilot mid-target.

    They are ranked by all pilots, so that the benchmark is not fitted against a single one.
    """
    if not draft.miss:
        return
    sign, word = (1, "easy") if draft.miss > 0 else (-1, "hard")
    middle = (desk.spec.difficulty.low + desk.spec.difficulty.high) / 2
    by_all, rest = _item_scores(desk, draft.runs), _item_scores(desk, [draft.strongest])
    ranked: list[tuple[float, Entry]] = []
    for entry in desk.record.accepted():
        if scores := [by_all[item.id] for item in entry.items if item.id in by_all]:
            ranked.append((fmean(scores), entry))
        else:
            yield entry.id, _retired(f"too_{word}", f"It was spare in a draft that was too {word}.")
    for score, entry in sorted(ranked, key=lambda each: -sign * each[0]):
        if not rest or sign * (fmean(rest.values()) - middle) <= 0:
            return
        own = [rest[item.id] for item in entry.items if item.id in rest]
        if own and sign * (fmean(own) - middle) > 0:
            yield entry.id, _retired(f"too_{word}", f"The pilots scored {score:.0%} on it.")
            for item in entry.items:
                rest.pop(item.id, None)


def _at_fault(desk: AuthoringContext, draft: Piloted) -> Iterator[tuple[str, Review]]:
    audit = draft.audit
    why = {each.item: f": {each.reason}" for each in audit.item_analysis.suspicions}
    faults = {
        item: _retired("suspect", f"The audit suspects its answer{why.get(item, '')}.")
        for item in audit.suspects
    }
    for check in (check for check in audit.checks if check.status == "fail"):
        verdict = _retired("failed_audit", f"It failed the audit's check {check.name}.")
        faults |= dict.fromkeys(check.items, verdict)
    for entry in desk.record.accepted():
        yield from ((entry.id, faults[item.id]) for item in entry.items if item.id in faults)


def _retired(code: str, reason: str) -> Review:
    return Review("analyst", "rejected", code, reason)


def _item_scores(desk: AuthoringContext, runs: list[Run]) -> dict[str, float]:
    scores: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for item, repeats in scores_by_item(read_results(desk.store, run.run)).items():
            scores[item].append(fmean(repeats))
    return {item: fmean(each) for item, each in scores.items()}
