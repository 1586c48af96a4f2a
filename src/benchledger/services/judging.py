"""Asks a judge for the choices between two runs' answers that the ledger does not hold yet."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchledger.config.project import Project
from benchledger.config.scorers import resolve_pairwise_judge
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.measures import dollars
from benchledger.domain.preferences import ChoiceRecorded, PreferenceRule
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import drop_none, validate_as
from benchledger.gating.compare import SideBySide, compare
from benchledger.gating.gate import find_contenders
from benchledger.gating.inputs import GateInput
from benchledger.gating.policy import has_judge, policy_for
from benchledger.gating.preferences import is_worth_judging
from benchledger.gating.reading import read_gate_input
from benchledger.llm.base import Model, StopReason, StopRequested
from benchledger.queries.answer_pairs import AnswerPair, pair_answers
from benchledger.queries.preferences import Tally
from benchledger.scoring.base import ScoringError
from benchledger.scoring.judge.pairwise import SCHEMA, PairwiseJudge, read_choice
from benchledger.scoring.judge.verdicts import InvalidVerdictError
from benchledger.services.outcomes import Notify, ignore
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.choices import read_choices
from benchledger.storage.runs import find_run
from benchledger.storage.store import Batch, Store
from benchledger.storage.usage import spent

_MOST_FAILURES = 20
"""A judge that fails this often before its first choice is not asked about the rest."""
_KEPT = "The choices so far are stored, and are not paid for again."


class JudgingBudget(NamedTuple):
    """A cap, and the id under which the judge's calls are recorded and counted against it."""

    cap: BudgetLimit
    work: str
    owner: str

    @classmethod
    def of(cls, cap: BudgetLimit | None, night: str | None = None) -> "JudgingBudget":
        work = night or f"preference-{secrets.token_hex(6)}"
        return cls(cap or BudgetLimit(), work, "night" if night else "judge")


def ask_judges(
    project: Project,
    store: Store,
    candidates: Sequence[str],
    baselines: Sequence[str] = (),
    *,
    rules: Mapping[str, Any] | None = None,
    night: str | None = None,
    cap: BudgetLimit | None = None,
    notify: Notify = ignore,
) -> None:
    """Ask for the choices that gating these candidates needs, if their policies name a judge.

    The arguments before `night` are the gate's. The calls count against `cap` together with all
    else that `night` has spent. Without either, each benchmark's own budget applies. A judge that
    fails or runs out of budget is a warning, and leaves the check undecided. Raises `InputError`
    for a judge that is unknown or cannot be opened.
    """
    if has_judge(project, rules):
        with store.reading() as snapshot:
            cases = [
                read_gate_input(snapshot, *each, project.folder, resample=False)
                for each in find_contenders(snapshot, project, candidates, baselines, rules)
                if each.policy.preference
            ]
        judge_cases(project, store, cases, night=night, cap=cap, notify=notify)


def judge_cases(
    project: Project,
    store: Store,
    cases: Iterable[GateInput],
    *,
    night: str | None = None,
    cap: BudgetLimit | None = None,
    notify: Notify = ignore,
) -> None:
    """Do the work of `ask_judges`, for candidates whose baselines are read already."""
    ruled = [(case, rule) for case in cases if (rule := case.rules.preference)]
    judged = [(case, resolve_pairwise_judge(project, rule)) for case, rule in ruled]
    shared = JudgingBudget.of(cap, night) if night or (cap and cap.has_budget) else None
    for case, judge in judged:
        if is_worth_judging(case):
            answers = pair_answers(store, judge, case.baseline, case.candidate, case.hashes.keys())
            budget = shared or JudgingBudget.of(benchmark_cap(project, case.candidate.benchmark))
            stop = ask_for_choices(store, judge, answers.pairs, budget, notify)
            if not stop and Tally(store, judge, answers).needs_controls:
                stop = ask_for_choices(store, judge, answers.controls, budget, notify)
            if stop:
                again = f"To go on: benchledger gate {case.candidate.run}"
                notify(f"{stop.message} {_KEPT} {again}", "warning")


class _AskedByHand(NamedTuple):
    """What the choices of `compare --judge` record, so that the dashboard can find them."""

    runs: tuple[str, str]
    judge: str
    """Its identity, as JSON."""


class JudgedComparison(NamedTuple):
    sides: SideBySide
    stop: StopReason | None
    """Why the judge was not asked about every pair."""


def compare_with_judge(
    project: Project,
    store: Store,
    baseline: str,
    candidate: str,
    judge: str | Callable[..., Any],
    *,
    metric: str | None = None,
    rubric: Any = None,
    access: Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    notify: Notify = ignore,
) -> JudgedComparison:
    """Have a judge choose between two runs' answers, and compare them as a gate with it would.

    `access` overrides the judge's settings. Without a `rubric`, the policy's applies. Raises
    `InputError` if the judge's settings keep it from being asked.
    """
    old, new = find_run(store, baseline), find_run(store, candidate)
    policy = policy_for(store, project, new.benchmark, {})
    if not isinstance(judge, str):
        from benchledger.llm.callables.model import hold_model

        judge, _ = hold_model(judge, {}, project.folder)
    given = dict(policy.preference or {}) | drop_none({"judge": judge, "rubric": rubric})
    rule = validate_as(PreferenceRule, given, "The preference")
    chooser = resolve_pairwise_judge(project, rule, drop_none(access))
    cap = validate_as(BudgetLimit, drop_none(budget), "The budget")
    if metric:  # A mistyped one is refused before anything is paid for.
        compare(store, project, old, new, policy, metric)
    pairs = pair_answers(store, chooser, [old], new).pairs
    cap = cap if cap.has_budget else benchmark_cap(project, new.benchmark)
    asked = _AskedByHand((old.original, new.original), chooser.to_json())
    if stop := ask_for_choices(store, chooser, pairs, JudgingBudget.of(cap), notify, asked):
        if stop.needs_user:
            raise InputError(stop.message)
        notify(f"{stop.message} {_KEPT} To go on, compare the runs again.", "warning")
    policy = policy.model_copy(update={"preference": rule})
    with store.reading() as snapshot:
        return JudgedComparison(compare(snapshot, project, old, new, policy, metric, chooser), stop)


def benchmark_cap(project: Project, benchmark: str) -> BudgetLimit:
    own = project.settings.benchmarks.get(benchmark)
    return BudgetLimit(**own.model_dump(include=set(BudgetLimit.model_fields)) if own else {})


def ask_for_choices(
    store: Store,
    judge: PairwiseJudge,
    pairs: Sequence[AnswerPair],
    budget: JudgingBudget,
    notify: Notify = ignore,
    by_hand: _AskedByHand | None = None,
) -> StopReason | None:
    """Ask for each choice on `pairs` that is not stored, and return why that stopped, if it did."""
    stored = read_choices(store, (key for pair in pairs for key in pair.keys))
    known = {key for key, event in stored.items() if event.choice}
    # A budget may end the work, so both orders stay together and the items come in no real order.
    missing = {
        key: (pair, order)
        for pair in sorted(pairs, key=lambda each: sorted(each.keys))
        for order, key in enumerate(pair.keys)
        if key not in known
    }
    if not missing:
        return None
    notify(f"Asking {judge.name} for {format_count(len(missing), 'choice')}.", "progress")
    asker = _Asker(store, judge, budget, by_hand, has_chosen=bool(known))
    before = spent(store, budget.work)
    try:
        asker.ask(missing.values())
    except KeyboardInterrupt:
        notify(_KEPT, "info")
        raise
    used = spent(store, budget.work).minus(before)
    if used.tokens:
        cost = f", for {dollars(used.usd)}" * bool(used.usd)
        notify(f"The judge used {format_count(used.tokens, 'token')}{cost}.", "progress")
    if asker.failures and not asker.stop:
        notify(f"{len(asker.failures):,} failed, such as this one. {asker.failures[0]}", "warning")
    return asker.stop


class _Asker:
    """Asks one judge, and stores each reply in the transaction that records its cost."""

    def __init__(
        self,
        store: Store,
        judge: PairwiseJudge,
        budget: JudgingBudget,
        by_hand: _AskedByHand | None,
        *,
        has_chosen: bool,
    ) -> None:
        self.stop: StopReason | None = None
        self.failures: list[str] = []
        self._member, self._has_chosen, self._by_hand = judge.member, has_chosen, by_hand
        self._session = ModelSession(store, budget.work, budget.cap, budget.owner)

    def ask(self, wanted: Iterable[tuple[AnswerPair, int]]) -> None:
        talks = [partial(self._choose, *each) for each in wanted]
        self._session.converse(self._member.model, self._member.limits, talks)

    async def _choose(self, pair: AnswerPair, order: int, _: object) -> Response:
        """Ask about one order of a pair. A stop is not raised, so the calls in flight are kept."""

        async def call(model: Model, request: Request) -> Response:
            keep = partial(_record, pair, order, self._by_hand)
            return await self._session.call(model, self._member.limits, request, keep)

        try:
            if not self.stop:
                read = partial(read_choice, material=pair.material)
                await self._member.ask_for_verdict(pair.prompts()[order], SCHEMA, read, call)
                self._has_chosen = True
        except StopRequested as error:
            self.stop = self.stop or error.stop
        except ScoringError as error:
            self.failures.append(str(error))
            if len(self.failures) >= _MOST_FAILURES and not (self._has_chosen or self.stop):
                message = f"None of the first {len(self.failures)} choices was made. {error}"
                self.stop = StopReason("judge", message)
        return Response(text="")


def _record(
    pair: AnswerPair, order: int, by_hand: _AskedByHand | None, batch: Batch, reply: Response
) -> None:
    try:
        choice = read_choice(reply, pair.material).choice
    except InvalidVerdictError:
        choice = None
    batch.add(
        ChoiceRecorded(
            key=pair.keys[order],
            about=pair.texts,
            reply=batch.text(reply.text),
            choice=choice,
            runs=by_hand.runs if by_hand else (),
            judge=batch.text(by_hand.judge) if by_hand else None,
        )
    )
