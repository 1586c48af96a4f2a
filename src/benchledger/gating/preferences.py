"""Decides on a candidate with what the ledger holds of its judge's choices. Nothing is asked."""

from typing import TYPE_CHECKING, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import InputError
from benchledger.domain.preferences import JudgedItem, Preference, PreferenceRule
from benchledger.gating.decision import CandidateVerdict, evaluate_candidate
from benchledger.gating.hypotheses import preference_alpha
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.preconditions import check_preconditions
from benchledger.gating.unscored import without_score
from benchledger.storage.choices import last_choice_between
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts

if TYPE_CHECKING:
    from benchledger.queries.preferences import Tally
    from benchledger.scoring.judge.pairwise import JudgeIdentity


def is_worth_judging(case: GateInput) -> bool:
    """Whether the policy has a judge, and its choices could count for this candidate."""
    can_pair = case.rules.preference and not (case.unpaired or case.stopped_early)
    return bool(can_pair) and check_preconditions(case).is_empty


def evaluate_with_choices(
    source: Reader,
    project: Project,
    case: GateInput,
    policy: Policy,
    share: float,
    judge: "JudgeIdentity | None" = None,
) -> CandidateVerdict:
    """Read the choices of `judge`, or else of the policy's judge, and evaluate the candidate."""
    if (rule := case.rules.preference) and (judge or is_worth_judging(case)):
        from benchledger.config.scorers import resolve_pairwise_judge

        alpha = preference_alpha(case, policy.alpha, share)
        try:
            judge = judge or resolve_pairwise_judge(project, rule)
            case.tally = _tally(source, judge, case)
            case.preference = case.tally.preference(
                [*case.baseline, case.candidate], alpha, case.rules.max_error_rate
            )
        except InputError as error:  # A page must still open if the judge's settings are wrong.
            case.preference = _without_verdict(rule, error)
    return without_score(case, evaluate_candidate(case, policy, share))


def judged_items(
    source: Reader,
    project: Project,
    case: GateInput,
    found: Preference | None,
    judge: "JudgeIdentity | None" = None,
) -> list[JudgedItem]:
    """List the pairs of answers that `found` counts as won or lost, with the judge's reasons."""
    if not (case.rules.preference and found and found.wins + found.losses):
        return []
    from benchledger.config.scorers import resolve_pairwise_judge

    try:
        judge = judge or resolve_pairwise_judge(project, case.rules.preference)
    except InputError:  # It was another commit's.
        return []
    counted = case.tally if case.tally and case.tally.judge.to_json() == judge.to_json() else None
    return (counted or _tally(source, judge, case)).decided_items()


class Judging(NamedTuple):
    """A judge's preference between two runs, with the pairs of answers that it decided."""

    preference: Preference
    items: list[JudgedItem]


def read_judging_by_hand(source: Reader, case: GateInput, policy: Policy) -> Judging | None:
    """Count the choices of the judge that `compare --judge` last asked about these two runs."""
    last = last_choice_between(source, {case.baseline[-1].original, case.candidate.original})
    if not (last and (stored := read_texts(source, [last.judge]).get(last.judge))):
        return None
    from benchledger.scoring.judge.pairwise import JudgeIdentity

    tally = _tally(source, JudgeIdentity.from_json(stored), case)
    alpha = preference_alpha(case, policy.alpha, 1)
    found = tally.preference([*case.baseline, case.candidate], alpha, policy.max_error_rate)
    return Judging(found, tally.decided_items())


def _without_verdict(rule: PreferenceRule, error: InputError) -> Preference:
    nothing = {"wins": 0, "losses": 0, "ties": 0, "win_rate": None, "interval": None}
    return Preference(judge=rule.judge, verdict="inconclusive", problem=str(error), **nothing)


def _tally(source: Reader, judge: "JudgeIdentity", case: GateInput) -> "Tally":
    from benchledger.queries.answer_pairs import pair_answers
    from benchledger.queries.preferences import Tally

    answers = pair_answers(source, judge, case.baseline, case.candidate, case.hashes.keys())
    return Tally(source, judge, answers)
