"""Defines the result of an authoring, and counts how many candidates passed each role."""

from collections import Counter
from collections.abc import Collection
from typing import Literal

from benchledger.analysis import Analysis
from benchledger.authoring.coverage import Coverage
from benchledger.authoring.state import REDACTED, AuthoringState, Entry, item_text
from benchledger.domain.audits import Audit, GradedPrediction
from benchledger.domain.values import FrozenModel, Interval, JsonObject

HEALTHY_REJECTED_SHARE = (0.2, 0.4)
"""The healthy range for the share of candidates that is rejected."""
ANY_SCORE = (0.0, 1.0)
"""The target of a benchmark that has none."""
_CHECKERS = ("generator", "validator", "adversary")

Outcome = Literal["done", "failed_audit", "incomplete", "empty", "stopped"]
OUTCOME_MEANINGS: dict[Outcome, str] = {
    "done": "The benchmark has all that its spec asks for, and passed its audit.",
    "failed_audit": "The benchmark is frozen, but it missed its audit. Do not rely on it.",
    "incomplete": "The benchmark is frozen, but it lacks something that its spec asks for.",
    "empty": "No candidate survived, so there is no benchmark.",
    "stopped": "The work was cut short, and nothing is frozen.",
}


class Rejection(FrozenModel):
    """A review that found fault with a candidate."""

    candidate: str
    round: int
    role: str
    action: str
    """`rejected`, `returned` to be strengthened, or `trimmed` of some of its items."""
    code: str
    reason: str
    category: str | None
    question: str


class Funnel(FrozenModel):
    """How many candidates reached each stage, and why the others did not.

    A template counts once, and so does a candidate together with its revision.
    """

    proposed: int
    well_formed: int
    validated: int
    uncracked: int
    """Passed the adversary."""
    used: int
    rejected: int
    """By the generator's checks, the validator or the adversary."""
    undecided: int
    """Still waiting for a role when the work stopped."""
    returned: int
    retired: int
    """Sound, but replaced after a pilot for being too easy or too hard."""
    rejected_share: float | None
    """The share of the decided candidates that was rejected."""
    reasons: dict[str, int]
    """By ROLE/CODE, the commonest first."""

    def stages(self) -> list[tuple[str, int]]:
        return [
            ("Asked of the generator", self.proposed),
            ("Well formed", self.well_formed),
            ("Passed the validator", self.validated),
            ("Passed the adversary", self.uncracked),
            ("In the benchmark", self.used),
        ]

    def describe_rejected_share(self) -> str:
        """Returns a sentence that gives the rejected share and what it suggests."""
        if (share := self.rejected_share) is None:
            return "No candidate was decided."
        low, high = HEALTHY_REJECTED_SHARE
        usual = f"{low:.0%} to {high:.0%}"
        meaning = f"within the healthy {usual}"
        if share < low:
            meaning = f"below the healthy {usual}: the checks may be too lenient"
        elif share > high:
            meaning = f"above the healthy {usual}: a model may be too weak, or the spec unclear"
        decided = self.proposed - self.undecided
        return f"{self.rejected} of {decided} candidates ({share:.0%}) were rejected, {meaning}."


def funnel_of(state: AuthoringState, frozen: Collection[str]) -> Funnel:
    """Counts the candidates at each stage. `frozen` holds the ids of the benchmark's items."""
    latest = [entry for entry in state.entries.values() if not entry.revised]
    last_reviews = [e.verdicts[-1] for e in latest if e.verdicts and not _is_used(e, frozen)]
    rejections = [end for end in last_reviews if end.verdict == "rejected"]
    by_role: Counter[str] = Counter(stop.role for stop in rejections)
    rejected = sum(by_role[role] for role in _CHECKERS)
    waiting = Counter(entry.awaits for entry in latest if entry.awaits)
    unwritten = len(state.open_orders())
    decided = len(latest) - waiting.total()
    well_formed = len(latest) - by_role["generator"]
    return Funnel(
        proposed=len(latest) + unwritten,
        well_formed=well_formed,
        validated=well_formed - by_role["validator"] - waiting["validator"],
        uncracked=decided - rejected,
        used=sum(_is_used(entry, frozen) for entry in latest),
        rejected=rejected,
        undecided=waiting.total() + unwritten,
        returned=sum(v.verdict == "returned" for e in state.entries.values() for v in e.verdicts),
        retired=by_role["analyst"],
        rejected_share=rejected / decided if decided else None,
        reasons=dict(Counter(sorted(f"{s.role}/{s.code}" for s in rejections)).most_common()),
    )


def rejections_of(state: AuthoringState, frozen: Collection[str]) -> list[Rejection]:
    """Lists the reviews that found a fault. `frozen` holds the ids of the benchmark's items."""
    return [
        Rejection(
            candidate=entry.id,
            round=entry.round,
            role=verdict.role,
            action="trimmed" if verdict.verdict == "passed" else verdict.verdict,
            code=verdict.code,
            reason=verdict.reason or "",
            category=entry.candidate.order.category.name if entry.candidate else None,
            question=_question(entry),
        )
        for entry in state.in_order()
        for verdict in entry.verdicts
        # An earlier draft may have been frozen, with items that a later round did without.
        if verdict.code and not (verdict[:2] == ("analyst", "rejected") and _is_used(entry, frozen))
    ]


def _is_used(entry: Entry, frozen: Collection[str]) -> bool:
    return entry.candidate is not None and any(item.id in frozen for item in entry.candidate.items)


def _question(entry: Entry) -> str:
    if entry.candidate is None:
        return REDACTED
    items = entry.candidate.items
    return item_text(items[0]) if items else entry.candidate.written


class PilotScore(FrozenModel):
    model: str
    run: str
    score: float | None
    interval: Interval | None
    errors: int
    repeatable: float | None
    """The share of items whose two answers got the same score. A pilot gives only one."""
    prediction: GradedPrediction | None


class RoundResult(FrozenModel):
    round: int
    benchmark_version: str
    items: int
    pilots: tuple[PilotScore, ...]

    @property
    def strongest(self) -> PilotScore:
        return max(self.pilots, key=lambda pilot: pilot.score or 0)


class SampleItem(FrozenModel):
    """One of the benchmark's new items, for a reader."""

    id: str
    category: str | None
    question: str
    """With its context. A long one is cut short."""
    answer: str
    section: str | None
    """Where in the documents it is from."""
    quote: str | None
    """The words there that support its answer."""

    def lines(self) -> list[tuple[str, str]]:
        """Returns each part that it has, with its label."""
        parts = {
            "Question": self.question,
            "Answer": self.answer,
            "Source": self.section,
            "Quote": self.quote,
        }
        return [(label, text) for label, text in parts.items() if text]


class Spending(FrozenModel):
    part: str
    """`roles and audits`, `pilots` or `held out`."""
    tokens: int
    cost_usd: float | None


class AuthoringResult(FrozenModel):
    """The result of an authoring. Its attributes are the keys of `benchledger author --json`."""

    work: str
    outcome: Outcome
    benchmark: str
    benchmark_version: str | None
    items: int
    size: int
    categories: dict[str, int]
    coverage: Coverage | None
    samples: tuple[SampleItem, ...]
    computed: int
    """How many new items have an answer that was computed, not just stated by a model."""
    scorer: str | None
    settings: JsonObject | None = None
    """The settings with which the dataset file gives this version in a project file."""
    revises: str | None
    kept: int
    """How many items were kept from the version in `revises`."""
    target: Interval
    """From 0 to 1 if there is no difficulty target."""
    target_met: bool
    limit: str | None
    """What ended the rounds, unless the draft was complete."""
    funnel: Funnel
    shortcuts: tuple[str, ...]
    """The shortcuts that the adversary tried."""
    shortcuts_chosen_by: Literal["spec", "designer", "default"]
    rounds: tuple[RoundResult, ...]
    held_out: PilotScore | None
    analysis: Analysis | None
    """The analysis of the frozen version's pilot runs."""
    audit: Audit | None
    roles: dict[str, str]
    """The id of each role's model."""
    unusable_replies: dict[str, int]
    """By role, how many replies were not valid JSON, were cut off, or failed a check."""
    cost_usd: float | None
    """None if a model's price is unknown."""
    tokens: int
    tokens_per_item: int | None
    """All tokens, those of pilots and audits included, for each new item."""
    calls_per_item: float | None
    spending: tuple[Spending, ...]
    minutes: float
    notes: tuple[str, ...]
    dataset: str | None = None
    card: str | None = None

    @property
    def headline(self) -> str:
        version = f"@{self.benchmark_version[:8]}" if self.benchmark_version else ""
        return f"{self.outcome.replace('_', ' ').upper()}  {self.benchmark}{version}"

    def describe_target(self) -> str:
        """Returns a sentence that gives the difficulty target, and whether it was met."""
        if self.target == ANY_SCORE:
            return "There is no difficulty target."
        low, high = self.target
        met = "met" if self.target_met else "not met"
        return f"The target for the strongest pilot, {low:.0%} to {high:.0%}, was {met}."

    def describe_shortcuts(self) -> str:
        """Returns a sentence that says which shortcuts the adversary tried, and who chose them."""
        who = {
            "spec": "as the spec says",
            "designer": "as the designer chose",
            "default": "by default",
        }
        tried = ", ".join(self.shortcuts) or "none"
        return f"Shortcuts tried, {who[self.shortcuts_chosen_by]}: {tried}."

    def describe_cost_per_item(self) -> str:
        """Returns a sentence on the tokens and calls for each new item, or "" if there is none."""
        if self.tokens_per_item is None:
            return ""
        return (
            f"A new item took {self.tokens_per_item:,} tokens and {self.calls_per_item:.1f} calls, "
            "with rejections, pilots and audits."
        )
