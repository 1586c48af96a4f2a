"""Defines the ledger's tables.

`events` and `texts` are the source of truth, and `claims` holds the leases. Every other table is a
read table: it derives from the events, and only ever gains rows. Times are ISO 8601 text in UTC,
and JSON is text, so both read back exactly as written.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, Integer, MetaData, Table
from sqlmodel import Field, SQLModel

_CLUSTERED = {"sqlite_with_rowid": False}
# SQLite orders a table by its key only if the key's type is spelled INTEGER.
_SEQ: Any = BigInteger().with_variant(Integer(), "sqlite")
metadata = MetaData()


class _Row(SQLModel):
    model_config = {"defer_build": True}  # No row is validated, so no validator is built.
    # Our own MetaData: a user's SQLModel tables must not collide with these.
    metadata = metadata


class _SequencedRow(_Row):
    seq: int = Field(primary_key=True, sa_type=_SEQ, sa_column_kwargs={"autoincrement": False})


class EventRow(_SequencedRow, table=True):
    __tablename__ = "events"
    time: str
    name: str
    schema_version: int
    payload: str
    hash: str


class TextRow(_Row, table=True):
    __tablename__ = "texts"
    hash: str = Field(primary_key=True)
    content: str | None
    """None once redacted. The row stays, so that the text cannot be stored again."""


class ClaimRow(_Row, table=True):
    """A lease on a piece of work. See `storage.leases`."""

    __tablename__ = "claims"
    work: str = Field(primary_key=True)
    token: str
    holder: str
    expires: float = Field(sa_type=Double)


class FilingRow(_SequencedRow, table=True):
    """An index entry for an event that has no table of its own. See `storage.event_index`."""

    __tablename__ = "filings"
    __table_args__ = (Index("ix_filings", "name", "subject"),)
    name: str
    subject: str


class BenchmarkRow(_SequencedRow, table=True):
    __tablename__ = "benchmark_versions"
    __table_args__ = (Index("ix_benchmark_versions", "benchmark", "version", unique=True),)
    benchmark: str
    version: str
    time: str
    items: int
    prompt: str | None
    scorer: str | None


class ItemRow(_Row, table=True):
    __tablename__ = "items"
    __table_args__ = _CLUSTERED
    benchmark: str = Field(primary_key=True)
    version: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    id: str
    hash: str
    request: str | None
    text: str | None
    category: str | None
    group: str | None
    weight: float = Field(sa_type=Double)


class ModelRow(_Row, table=True):
    __tablename__ = "model_versions"
    version: str = Field(primary_key=True)
    definition: str


class RunRow(_SequencedRow, table=True):
    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_series", "benchmark", "model", "time"),)
    run: str = Field(unique=True, index=True)
    benchmark: str
    model: str
    time: str
    trial: bool
    night: str | None
    model_version: str
    header: str
    access: str | None


class RunStateRow(_SequencedRow, table=True):
    """A change in a run's status. The run's last row gives its current status."""

    __tablename__ = "run_states"
    run: str = Field(index=True)
    time: str
    status: str
    reason: str | None
    summary: str | None
    recipe: str | None


class _ResultRow(_Row):
    run: str = Field(primary_key=True)
    item: str = Field(primary_key=True)
    repeat: int = Field(primary_key=True)


class ResponseRow(_ResultRow, table=True):
    __tablename__ = "responses"
    __table_args__ = _CLUSTERED
    answer: str
    reasoning: str | None
    tool_calls: str | None
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = Field(sa_type=Double)
    latency_s: float | None = Field(sa_type=Double)
    served_model: str | None
    trace: str | None
    steps: int | None
    origin: str | None
    reused: bool
    passages: str | None
    data: str | None
    first_token_s: float | None = Field(sa_type=Double)


class CallRow(_SequencedRow, table=True):
    __tablename__ = "calls"
    run: str = Field(index=True)
    purpose: str
    model: str
    item: str | None
    repeat: int | None
    answer: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = Field(sa_type=Double)
    served_model: str | None


class ScoreRow(_ResultRow, table=True):
    __tablename__ = "scores"
    __table_args__ = _CLUSTERED
    value: float = Field(sa_type=Double)
    unreadable: bool
    extracted: str | None
    details: str | None
    metrics: str | None
    failure_mode: str | None
    statistics: str | None


class FailureRow(_ResultRow, table=True):
    __tablename__ = "failures"
    __table_args__ = _CLUSTERED
    seq: int = Field(primary_key=True, sa_type=_SEQ)
    attempt: int
    kind: str
    message: str | None
    final: bool


class AuditRow(_SequencedRow, table=True):
    __tablename__ = "audits"
    benchmark: str
    version: str = Field(index=True)
    audit: str


class BaselineRow(_SequencedRow, table=True):
    __tablename__ = "baselines"
    benchmark: str
    model: str
    runs: str


class VerdictRow(_SequencedRow, table=True):
    """One comparison of a gate decision."""

    __tablename__ = "verdicts"
    position: int = Field(primary_key=True)
    candidate: str = Field(index=True)
    comparison: str


# Reads and writes go through Core, which is four times as fast as the ORM here.
events: Table = metadata.tables["events"]
texts: Table = metadata.tables["texts"]
claims: Table = metadata.tables["claims"]
filings: Table = metadata.tables["filings"]
benchmark_versions: Table = metadata.tables["benchmark_versions"]
items: Table = metadata.tables["items"]
model_versions: Table = metadata.tables["model_versions"]
runs: Table = metadata.tables["runs"]
run_states: Table = metadata.tables["run_states"]
responses: Table = metadata.tables["responses"]
calls: Table = metadata.tables["calls"]
scores: Table = metadata.tables["scores"]
failures: Table = metadata.tables["failures"]
audits: Table = metadata.tables["audits"]
baselines: Table = metadata.tables["baselines"]
verdicts: Table = metadata.tables["verdicts"]

DERIVED = tuple(table for table in metadata.sorted_tables if table not in (events, texts, claims))
