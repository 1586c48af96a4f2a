"""Defines the events of the ledger.

An event's `name` and fields are stored for good. To change the fields, raise its `schema_version`
and add a step to its `upgrades`.

Items, answers, a model's prompts and error messages are stored apart, and events hold their hashes,
so that they can be removed without breaking the chain. Other free text is in the events themselves
and cannot be removed: names, tags, a benchmark's prompt, scorer arguments such as a rubric, the
reasons for versions and overrides, the messages of audits and decisions, and the error of a
function of all results.
"""

from collections.abc import Iterator
from typing import Literal

from benchledger.domain import alerts, bisections, preferences  # noqa: F401  (registers their events)
from benchledger.domain.audits import Audit, Prediction, Purpose
from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.corrections import RandomDraw
from benchledger.domain.decisions import Decision
from benchledger.domain.event_base import EVENT_TYPES as EVENT_TYPES
from benchledger.domain.event_base import Event as Event
from benchledger.domain.event_base import IndexedEvent
from benchledger.domain.items import ItemEntry
from benchledger.domain.models import ModelAccess, ModelVersion
from benchledger.domain.nights import Pair, StoredProblem
from benchledger.domain.responses import FailureKind
from benchledger.domain.runs import RunHeader, Summary
from benchledger.domain.values import JsonObject, Name, Text

AUTHORING_TAG = "authoring"
"""The tag on the runs that `author` makes. Its value, like their `night`, is the `work` id."""


class BenchmarkRegistered(Event):
    name = "benchmark_registered"
    benchmark: Name
    version: str
    prompt: str | None
    scorer: ScorerSpec | None
    items: tuple[ItemEntry, ...]

    def texts(self) -> Iterator[tuple[str, str]]:
        return ((f"item {entry.id}", entry.text) for entry in self.items if entry.text)


class ModelRegistered(Event):
    name = "model_registered"
    version: str
    definition: ModelVersion

    def texts(self) -> Iterator[tuple[str, str]]:
        prompts = {"system prompt": self.definition.system, "prompt": self.definition.prompt}
        return ((role, digest) for role, digest in prompts.items() if digest)


class RunStarted(Event):
    name = "run_started"
    text_fields = ("recipe",)
    header: RunHeader
    access: ModelAccess | None = None
    recipe: str | None = None
    """The hash of the user's arguments, kept so that the run can be resumed without flags."""
    uncommitted: tuple[str, ...] | None = None
    """The tracked files that differed from the commit, for a Python model. None if unknown."""


class RunResumed(Event):
    name = "run_resumed"
    text_fields = ("recipe",)
    run: str
    access: ModelAccess | None = None
    recipe: str | None = None


class ResponseRecorded(Event):
    name = "response_recorded"
    text_fields = ("answer", "reasoning", "tool_calls", "trace", "passages", "data")
    run: str
    item: str
    repeat: int
    answer: str
    reasoning: str | None = None
    tool_calls: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    served_model: str | None = None
    trace: str | None = None
    steps: int | None = None
    origin: str | None = None
    """The run that asked for this answer and paid for it, if that is another."""
    reused: bool = False
    """Whether an earlier answer was used in place of a new call, so that it is not new evidence."""
    passages: str | None = None
    data: str | None = None
    first_token_s: float | None = None


class CallRecorded(Event):
    """Money or tokens were spent that no recorded response accounts for, as on a judge's call."""

    name = "call_recorded"
    text_fields = ("answer",)
    run: str
    """A run's id, or that of other work which calls models."""
    purpose: Literal["judge", "step", "agent", "assumed", "failed", "failed_judge"]
    """`assumed` is what a budget was charged for a call whose usage nobody reported. `failed` and
    `failed_judge` are what a server reported for an attempt that gave no answer or verdict."""
    model: str
    item: str | None = None
    repeat: int | None = None
    answer: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    served_model: str | None = None


class AttemptFailed(Event):
    name = "attempt_failed"
    text_fields = ("message",)
    run: str
    item: str
    repeat: int
    attempt: int
    kind: FailureKind
    message: str
    final: bool
    """Whether no further attempt follows, so that the result is an error."""


class ResponseScored(Event):
    name = "response_scored"
    text_fields = ("extracted", "details")
    run: str
    item: str
    repeat: int
    value: float
    unreadable: bool = False
    extracted: str | None = None
    details: str | None = None
    metrics: dict[str, float] | None = None
    failure_mode: str | None = None
    statistics: JsonObject | None = None


class ScoresImported(Event):
    """A run's scores were imported. They share one event, as they have no responses or times."""

    name = "scores_imported"
    run: str
    scores: tuple[tuple[str, int, float | None], ...]
    """Item, repeat and value. No value marks a result that is missing from the source."""


class RunFinished(Event):
    name = "run_finished"
    run: str
    summary: Summary


class RunStopped(Event):
    name = "run_stopped"
    run: str
    reason: str
    summary: Summary


class QualityChecked(Event):
    name = "quality_checked"
    audit: Audit
    pinned: bool = False
    """Whether it was asked for as NAME@VERSION, which does not make that version current."""


class BaselinePromoted(Event):
    name = "baseline_promoted"
    benchmark: str
    model: str
    runs: tuple[str, ...]


class GateDecided(Event):
    name = "gate_decided"
    decision: Decision


class ContentRedacted(IndexedEvent):
    name = "content_redacted"
    text_fields = ("reason",)
    text: str
    """The hash of the text that was removed."""
    reason: str

    @property
    def subject(self) -> str:
        return self.text


class BundleRestored(IndexedEvent):
    """A baseline bundle was restored: the events just before this one came from another ledger."""

    name = "bundle_restored"
    source_head: str

    @property
    def subject(self) -> str:
        return self.source_head


class VersionExplained(IndexedEvent):
    name = "version_explained"
    benchmark: str
    version: str
    reason: Text

    @property
    def subject(self) -> str:
        return self.benchmark


class DatasetFetched(IndexedEvent):
    """A benchmark version was read from a dataset on a hub."""

    name = "dataset_fetched"
    benchmark: str
    version: str
    source: Text
    """The dataset's address, with the commit that it was read at."""

    @property
    def subject(self) -> str:
        return self.benchmark


class PredictionRecorded(IndexedEvent):
    name = "prediction_recorded"
    benchmark: str
    version: str
    prediction: Prediction

    @property
    def subject(self) -> str:
        return self.benchmark


class GateOverridden(IndexedEvent):
    name = "gate_overridden"
    candidate: str
    baselines: tuple[str, ...]
    reason: Text
    by: Text

    @property
    def subject(self) -> str:
        return self.candidate


class LabelRecorded(IndexedEvent):
    """A person graded an answer. It names content rather than a run, so it holds for any scorer."""

    name = "label_recorded"
    benchmark: str
    item_hash: str
    answer_hash: str
    value: float
    by: Name
    drawn: RandomDraw | None = None

    @property
    def subject(self) -> str:
        return self.benchmark


class ParaphraseRecorded(IndexedEvent):
    """A model reworded a question. The result is kept so that it is paid for only once."""

    name = "paraphrase_recorded"
    text_fields = ("text",)
    writer: str
    """A hash of the model, its instruction and the seed."""
    source: str
    """The hash of the text that was reworded."""
    text: str | None = None
    """None if the reply was cut off or filtered."""

    @property
    def subject(self) -> str:
        return self.writer


class AgentReplied(IndexedEvent):
    """An agent replied. The reply is kept so that resumed work does not pay for it again."""

    name = "agent_replied"
    text_fields = ("reply", "problem")
    work: str
    role: str
    request: str
    """A hash of the model's version and all that it was shown."""
    reply: str
    cut_off: bool = False
    filtered: bool = False
    problem: str | None = None
    """Why the reply could not be used."""

    @property
    def subject(self) -> str:
        return self.work


class _NightEvent(IndexedEvent):
    details: tuple[StoredProblem, ...] = ()
    """The problems that the attempt had met by then. Earlier releases stored none."""

    def texts(self) -> Iterator[tuple[str, str]]:
        return ((f"problem of {each.subject}", each.message) for each in self.details)


class NightStarted(_NightEvent):
    """An attempt at a night began. A night that is resumed has one such event for each attempt."""

    name = "night_started"
    night: str
    plan: str
    """A hash of the benchmark and model names that it runs."""
    flow_run: str | None = None
    pairs: tuple[Pair, ...] = ()
    """What it set out to run. Earlier releases stored only `plan`."""

    @property
    def subject(self) -> str:
        return self.plan


class NightEnded(_NightEvent):
    """An attempt at a night went through all of its steps."""

    name = "night_ended"
    night: str
    outcome: str
    problems: int = 0
    runs: tuple[str, ...] | None = None
    """The runs that it reported, which leaves out an earlier attempt's if they no longer fit."""

    @property
    def subject(self) -> str:
        return self.night


class NightAbandoned(_NightEvent):
    """An attempt at a night could not start, or was cut short by an error or an interruption."""

    name = "night_abandoned"
    night: str | None = None
    """None if it could not start."""
    pairs: tuple[Pair, ...] = ()
    """What one that could not start was to run, if it got as far as knowing that."""
    interrupted: bool = False

    @property
    def subject(self) -> str:
        return self.night or ""


class BenchmarkCompacted(IndexedEvent):
    """A compact benchmark was made from the items of other benchmarks."""

    name = "benchmark_compacted"
    benchmark: str
    version: str
    sources: dict[str, str]
    """The version of each source benchmark, by its name."""
    method: str
    seed: int
    selection_runs: tuple[str, ...]
    """The runs whose scores the choice of items rests on."""

    @property
    def subject(self) -> str:
        return self.benchmark


class SealedTargetRead(IndexedEvent):
    """A sealed benchmark's scores were read to evaluate a compact one. Reports count the reads."""

    name = "sealed_target_read"
    benchmark: str
    version: str
    compact: str
    compact_version: str
    pick: str | None = None
    """The hash of the user's own pick, if one was compared with the target too."""
    setup: str | None = None
    """The hash of the seed, the split and the sources. Without it, `pick` was not recorded."""

    @property
    def subject(self) -> str:
        return self.benchmark


class _AuthoringEvent(IndexedEvent):
    """An event of `author`. `work` identifies the authoring of one spec, across resumptions."""

    work: str

    @property
    def subject(self) -> str:
        return self.work


class AuthoringStarted(IndexedEvent):
    """A process began to work on a spec. A second event with the same `work` is a resumption."""

    name = "authoring_started"
    text_fields = ("spec",)
    benchmark: str
    work: str
    spec: str
    revises: str | None = None
    """The version that `--from` named."""
    elapsed_s: float = 0
    """How long earlier processes worked on it."""
    purpose: Purpose = "rank"
    """What audits check the drafts and the benchmark for, unless the project file says."""

    @property
    def subject(self) -> str:
        return self.benchmark


class RoundPlanned(_AuthoringEvent):
    name = "round_planned"
    text_fields = ("plan",)
    round: int
    plan: str


class CandidatesOrdered(_AuthoringEvent):
    """A batch of requests was prepared for the generator. A resumed process sends the same ones."""

    name = "candidates_ordered"
    text_fields = ("orders",)
    round: int
    count: int
    orders: str


class CandidateProposed(_AuthoringEvent):
    name = "candidate_proposed"
    text_fields = ("content",)
    candidate: str
    round: int
    revises: str | None = None
    """The candidate that was sent back, and that this one replaces."""
    content: str


class CandidateJudged(_AuthoringEvent):
    name = "candidate_judged"
    text_fields = ("reason",)
    candidate: str
    role: Literal["generator", "validator", "adversary", "analyst"]
    verdict: Literal["passed", "returned", "rejected"]
    code: str | None = None
    reason: str | None = None
    without: tuple[str, ...] = ()
    """Items that are dropped from a candidate that passed."""


class RoundPiloted(_AuthoringEvent):
    """Models were run on a round's draft. A round that a limit cut short is piloted again later."""

    name = "round_piloted"
    round: int
    version: str
    runs: tuple[str, ...]


class RoundAnalysed(_AuthoringEvent):
    """A round's pilot runs were analysed, which ends the round."""

    name = "round_analysed"
    text_fields = ("report",)
    round: int
    report: str


class AuthoringEnded(_AuthoringEvent):
    name = "authoring_ended"
    text_fields = ("card", "result")
    outcome: str
    version: str | None = None
    """The version that was frozen, unless nothing survived."""
    card: str
    result: str | None = None
    """The result as JSON, without its audit and analysis. Earlier releases stored none."""
