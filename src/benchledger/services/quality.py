"""Audits a benchmark, and records the predictions and labels that its audit grades it by."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.audits import Audit, GradedPrediction, Prediction
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import format_count
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import validate_as
from benchledger.formats.labels import BlindAnswer, format_sheet, label_value, write_sheet
from benchledger.formats.predictions import parse_prediction, read_predictions
from benchledger.quality.labels import draw_sample, record_labels
from benchledger.services.outcomes import Notify, Outcome, ignore
from benchledger.storage.decisions import latest_audit

__all__ = [
    "AuditResult",
    "BlindAnswer",
    "audit",
    "draw_sample",
    "format_sheet",
    "label_value",
    "latest_audit",
    "parse_prediction",
    "predict",
    "read_predictions",
    "record_labels",
    "write_sheet",
]


class AuditResult(NamedTuple):
    audit: Audit
    data_docs: Path
    """The first page of Great Expectations' report."""

    @property
    def outcome(self) -> Outcome:
        return "done" if self.audit.passed else "failed_audit"


def audit(
    project: Project,
    benchmark: str,
    benchmark_settings: Mapping[str, Any] | None = None,
    *,
    strict: bool = False,
    model: str | None = None,
    api_base: str | None = None,
    budget_usd: float | None = None,
    budget_tokens: int | None = None,
    notify: Notify = ignore,
) -> AuditResult:
    """Check a benchmark and record the audit.

    `model`, if given, is asked the questions without their context, to see whether they need it.
    """
    from benchledger.config.models import configured_limits, resolve_model
    from benchledger.llm.registry import build_model
    from benchledger.quality.audit import audit_benchmark, data_docs_folder, find_target
    from benchledger.quality.suspects import with_answers
    from benchledger.running.rescoring import rescore_after_upgrade

    cap = validate_as(
        BudgetLimit, {"budget_usd": budget_usd, "budget_tokens": budget_tokens}, "The audit"
    )
    target = find_target(project, benchmark, **benchmark_settings or {})
    asked = None
    if model:
        spec = resolve_model(project, model, api_base=api_base)
        asked = build_model(spec), configured_limits(project, model)
    with project.open() as store:
        if isinstance(target, Benchmark) and (
            runs := rescore_after_upgrade(project, store, target)
        ):
            count = format_count(len(runs), "run")
            notify(f"Rescored {count} for free, since the scorer has a new revision.", "info")
        name = target.name if isinstance(target, Benchmark) else target.benchmark
        pinned = benchmark.startswith(f"{name}@")
        found = audit_benchmark(
            store, project, target, strict=strict, model=asked, cap=cap, pinned=pinned
        )
        found = with_answers(store, found)
    docs = data_docs_folder(project.workspace, found.benchmark, found.benchmark_version)
    return AuditResult(found, docs / "index.html")


def predict(
    project: Project,
    benchmark: str,
    predictions: Sequence[Prediction],
    benchmark_settings: Mapping[str, Any] | None = None,
) -> Sequence[GradedPrediction]:
    """Record the scores that are expected on a benchmark. Each comes back as pending or late."""
    from benchledger.quality.audit import find_target
    from benchledger.quality.predictions import record_predictions

    target = find_target(project, benchmark, **benchmark_settings or {})
    with project.open() as store:
        return record_predictions(store, target, predictions)
