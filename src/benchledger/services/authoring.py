"""Builds benchmarks: a new one that agents write, or a compact one from large ones."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchledger.authoring.card import check_folder, pilot_rows, write_files
from benchledger.authoring.pipeline import prepare_authoring
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.result import OUTCOME_MEANINGS, AuthoringResult
from benchledger.authoring.spec import read_spec
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.config.stored_benchmarks import lines_to_paste
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty
from benchledger.domain.models import ModelSpec
from benchledger.domain.values import validate_as
from benchledger.llm.catalog import model_warnings
from benchledger.services.outcomes import Notify, ServiceResult, ignore
from benchledger.sessions.agents import make_agent
from benchledger.storage.store import Store

if TYPE_CHECKING:
    from benchledger.compact.report import Compaction, Cost, Fit, Research, TargetComparison

__all__ = [
    "OUTCOME_MEANINGS",
    "AuthoringResult",
    "Compaction",
    "Cost",
    "Fit",
    "Research",
    "ResolvedSpec",
    "TargetComparison",
    "author",
    "compact",
    "lines_to_paste",
    "pilot_rows",
]


def author(
    project: Project,
    spec: Path,
    run_stages: Callable[[Store, ResolvedSpec], AuthoringResult],
    *,
    base: str | None = None,
    out: Path = Path(),
    notify: Notify = ignore,
) -> AuthoringResult:
    """Write the benchmark that `spec` asks for, or revise `base`, and put its files in `out`.

    `run_stages` carries out the agents' work. It is called once all the input has been checked.
    """
    requested = read_spec(spec, named=base is None)
    check_folder(out)
    revised = None if base is None else resolve_benchmark(project, base)
    resolved = ResolvedSpec.of(project, requested, revised)
    _warn_of_models(notify, (model.spec for model in resolved.called_models))
    for note in resolved.document_notes:
        notify(f"Warning. {note}", "warning")
    with project.open() as store:
        result = run_stages(store, prepare_authoring(store, resolved))
        return write_files(project, store, requested, result, out)


def compact(
    project: Project,
    request: Mapping[str, Any],
    *,
    model: str | None = None,
    model_settings: Mapping[str, Any] | None = None,
    limits: Mapping[str, Any] | None = None,
    spec: Path | None = None,
    notify: Notify = ignore,
) -> ServiceResult["Compaction"]:
    """Select a compact benchmark, and freeze it unless a blocking check fails.

    `request` has the fields of a `CompactRequest`. The other arguments are for the researcher, a
    model that may revise the selection within `limits`, and have new items written by `spec`.
    """
    from benchledger.compact import pipeline
    from benchledger.compact.problem import CompactRequest, ResearcherConfig, ResearchLimits
    from benchledger.compact.researcher import ROLE

    compact_request = validate_as(CompactRequest, drop_empty(request), "The compact benchmark")
    given, settings = drop_empty(limits or {}), drop_empty(model_settings or {})
    allowed = validate_as(ResearchLimits, given, "The researcher")
    if not model and (given or settings or spec):
        raise InputError(
            "--api-base, --price, --spec, --minutes and budgets are for a researcher. Name its "
            "model with --model. To limit the cost of a run, use --max-cost."
        )
    if model and not allowed.has_budget:
        raise InputError("A researcher has to stop somewhere. Give --budget or --budget-tokens.")
    with project.open(create=False) as store:
        researcher = None
        if model:
            agent = make_agent(project, ROLE, model, **settings)
            warn = partial(_warn_of_models, notify)
            researcher = ResearcherConfig(agent, allowed, read_spec(spec) if spec else None, warn)
        found = pipeline.compact(project, store, compact_request, researcher)
    return ServiceResult(found, "done" if found.frozen else "failed_audit")


def _warn_of_models(notify: Notify, models: Iterable[ModelSpec]) -> None:
    for warning in model_warnings(models):
        notify(f"Warning. {warning}", "warning")
