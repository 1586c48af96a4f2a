"""The analyst role: analyses a round's pilot runs, and decides what the next round replaces."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from benchledger.analysis import Analysis, analyze, briefing, narrate
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.drafts import PilotedDraft, read_piloted_draft
from benchledger.authoring.result import ANY_SCORE, rejections_of
from benchledger.authoring.state import Entry, Review
from benchledger.domain.events import RoundAnalysed
from benchledger.domain.runs import Run
from benchledger.llm.base import StopRequested
from benchledger.quality.excerpts import excerpts
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.results import read_results, scores_by_item
from benchledger.storage.store import Batch

_RETIRED_SHOWN, _RETIRED_LENGTH = 6, 400


@dataclass(frozen=True)
class RoundFeedback:
    """What a round's results mean for the next round."""

    harder: int = 0
    """The change in the level of difficulty: 1 for harder, -1 for easier, 0 for none."""
    retire: dict[str, Review] = field(default_factory=dict)
    """The candidates to replace, by id, each with the review that says why."""
    material: dict[str, str] = field(default_factory=dict)
    """Texts for the designer's prompt. The analyst's opinions are marked in them."""


def analyse(context: AuthoringContext, number: int) -> None:
    """Analyses the pilot runs of round `number`, and records the analysis.

    If the analyst's model gives no usable narrative, the facts and rule-based proposals remain.
    """
    analysis = facts = Analysis(runs=(), facts=(), proposals=())
    if draft := read_piloted_draft(context, number):
        analysis = facts = rule_based_analysis(context, draft)
    if draft and is_worth_narrating(draft):
        try:
            analysis = context.ask(
                ["analyst"], "piloting", lambda session: narrate(session, context.store, facts)
            )
        except (NoReplyError, StopRequested) as error:
            if isinstance(error, StopRequested) and error.stop.needs_user:
                raise
    batch = Batch()
    report = batch.text(analysis.model_dump_json())
    batch.add(RoundAnalysed(work=context.work, round=number, report=report))
    context.commit(batch)


def is_worth_narrating(draft: PilotedDraft) -> bool:
    """Whether the analyst's model has failures to explain, by pilots that tell something."""
    return not draft.standing.weakness and any(run.score != 1 for run in draft.runs)


def rule_based_analysis(context: AuthoringContext, draft: PilotedDraft) -> Analysis:
    """Analyses a draft's pilot runs without asking a model.

    Proposals to change the difficulty are left out where there is no target, or no evidence.
    """
    target = context.spec.target
    found = analyze(context.store, draft.runs, (target.low, target.high) if target else ANY_SCORE)
    if target and not draft.standing.weakness:
        return found
    kept = (each for each in found.proposals if each.action not in ("harder", "easier", "replace"))
    return found.model_copy(update={"proposals": tuple(kept)})


def stored_analysis(context: AuthoringContext, number: int) -> Analysis | None:
    report = context.state.reports.get(number)
    return Analysis.model_validate_json(report) if report else None


def feedback_after(context: AuthoringContext, number: int) -> RoundFeedback:
    """Derives the feedback for the next round from the pilots and audit of round `number`."""
    draft, analysis = read_piloted_draft(context, number), stored_analysis(context, number)
    retire = (
        dict(_retire_off_target(context, draft)) | dict(_retire_faulty(context, draft))
        if draft
        else {}
    )
    rejections = [each for each in rejections_of(context.state, ()) if each.round == number]
    texts = excerpts(context.state.accepted_items() if retire else (), _RETIRED_LENGTH)
    material = {
        "report": "\n".join(briefing(analysis)) if analysis else "",
        "rejected": "\n".join({r.code: f"{r.code}: {r.reason[:300]}" for r in rejections}.values()),
        "replaced": "\n\n".join(
            f"{verdict.code}: {texts[context.state.entries[candidate].items[0].id]}"
            for candidate, verdict in list(retire.items())[:_RETIRED_SHOWN]
        ),
    }
    harder = draft.standing.harder if draft else 0
    return RoundFeedback(harder, retire, {tag: text for tag, text in material.items() if text})


def _retire_off_target(
    context: AuthoringContext, draft: PilotedDraft
) -> Iterator[tuple[str, Review]]:
    """Yields the candidates to retire because the draft is too easy or too hard.

    The easiest (or hardest) go first, until the rest would put the strongest pilot in the middle of
    the target. They are ranked by the scores of all pilots, so that the benchmark is not fitted
    against one model. Accepted candidates without a score in the draft are retired too. One that
    is the last of its category or edge case stays in the drafts until it has a successor.
    """
    if not (sign := draft.standing.harder):
        return
    word = "easy" if sign > 0 else "hard"
    middle = (context.spec.difficulty.low + context.spec.difficulty.high) / 2
    by_all, rest = _item_scores(context, draft.runs), _item_scores(context, [draft.strongest])
    ranked: list[tuple[float, Entry]] = []
    for entry in context.state.accepted():
        if scores := [by_all[item.id] for item in entry.items if item.id in by_all]:
            ranked.append((fmean(scores), entry))
        else:
            yield (
                entry.id,
                _retirement(f"too_{word}", f"It was spare in a draft that was too {word}."),
            )
    for score, entry in sorted(ranked, key=lambda each: -sign * each[0]):
        if not rest or sign * (fmean(rest.values()) - middle) <= 0:
            return
        own = [rest[item.id] for item in entry.items if item.id in rest]
        if own and sign * (fmean(own) - middle) > 0:
            yield entry.id, _retirement(f"too_{word}", f"The pilots scored {score:.0%} on it.")
            for item in entry.items:
                rest.pop(item.id, None)


def _retire_faulty(context: AuthoringContext, draft: PilotedDraft) -> Iterator[tuple[str, Review]]:
    """Yields the candidates with an item that the audit suspects, or that failed a check.

    A suspicion rests on the pilots' answers, so it is ignored if those tell nothing.
    """
    audit = draft.audit_of_runs
    why = {each.item: f": {each.reason}" for each in audit.item_analysis.suspicions}
    faults = {
        item: _retirement("suspect", f"The audit suspects its answer{why.get(item, '')}.")
        for item in audit.suspects
        if not draft.standing.weakness
    }
    for check in (check for check in draft.audit.checks if check.status == "fail"):
        verdict = _retirement("failed_audit", f"It failed the audit's check {check.name}.")
        faults |= dict.fromkeys(check.items, verdict)
    for entry in context.state.accepted():
        yield from ((entry.id, faults[item.id]) for item in entry.items if item.id in faults)


def _retirement(code: str, reason: str) -> Review:
    return Review("analyst", "rejected", code, reason)


def _item_scores(context: AuthoringContext, runs: list[Run]) -> dict[str, float]:
    scores: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        for item, repeats in scores_by_item(read_results(context.store, run.run)).items():
            scores[item].append(fmean(repeats))
    return {item: fmean(each) for item, each in scores.items()}
