"""Audits a benchmark version: measures it, applies the thresholds and records the result."""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchledger._environment import silence_telemetry
from benchledger.config.benchmarks import configured_name, resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.audits import NO_RANKING, Audit, Check, Measurement, Purpose
from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion, draft_name
from benchledger.domain.errors import InputError, MissingLedgerError
from benchledger.domain.events import QualityChecked
from benchledger.domain.hashing import short
from benchledger.domain.models import CallLimits
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import (
    Threshold,
    apply_thresholds,
    settings_hash,
    thresholds,
)
from benchledger.llm.base import Deadline, Model
from benchledger.llm.budget import require_prices
from benchledger.quality.checks.judges import is_judged
from benchledger.quality.checks.power import benchmark_policy
from benchledger.quality.checks.runner import CheckRunner
from benchledger.quality.checks.runs import calibration_history
from benchledger.quality.context import AuditContext, Grade, skipped
from benchledger.quality.grades import grade_sources
from benchledger.quality.label_correction import correct_models
from benchledger.quality.predictions import grade_predictions
from benchledger.quality.purpose import find_purpose
from benchledger.quality.suspects import summarise_items
from benchledger.queries.versions import find_version
from benchledger.scoring.judge.panel import with_benchmark_prompt
from benchledger.scoring.registry import load_scorer
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.decisions import latest_audit
from benchledger.storage.store import Reader, Store
from benchledger.storage.versions import list_versions, read_entries, read_items, register_benchmark


def find_target(project: Project, reference: str, **overrides: Any) -> Benchmark | BenchmarkVersion:
    """Resolve a reference to a benchmark that can be run, or else to a stored version.

    A version that was imported or is partly redacted cannot be run, but can still be audited.
    """
    try:
        return resolve_benchmark(project, reference, **overrides)
    except InputError:
        if (
            configured_name(project, reference)
            or Path(reference).is_file()
            or any(overrides.values())
        ):
            raise
        with suppress(MissingLedgerError), project.open(create=False) as store:
            if list_versions(store, reference.partition("@")[0]):
                return find_version(store, reference)
        raise


def build_contexts(
    source: Reader, project: Project, target: Benchmark | BenchmarkVersion, session: ModelSession
) -> Iterator[AuditContext]:
    """Yield the context of the scorer that gives the score, and then of each secondary judge."""
    if isinstance(target, Benchmark):
        name, entries, items = (
            target.name,
            list(target.entries),
            {item.id: item for item in target.items},
        )
    else:
        name, entries = target.benchmark, read_entries(source, target.benchmark, target.version)
        items = read_items(source, entries)
    for graded in grade_sources(target.scorer):
        scorer, own = None, items
        if graded.spec and not graded.spec.is_foreign:
            scorer = with_benchmark_prompt(load_scorer(graded.spec, project.folder), target.prompt)
        if scorer and graded.metric:
            # A run applies constraints to the score alone, and a metric only where it suits.
            bare = (item.model_copy(update={"constraints": None}) for item in items.values())
            own = {item.id: item for item in bare if not scorer.validate_item(item)}
        grade: Grade = partial(session.grade, scorer) if scorer else lambda _: []
        yield AuditContext(
            source, name, target.version, entries, own, target.prompt, scorer, grade, graded
        )


def audit_benchmark(
    store: Store,
    project: Project,
    target: Benchmark | BenchmarkVersion,
    *,
    strict: bool = False,
    model: tuple[Model, CallLimits] | None = None,
    cap: BudgetLimit | None = None,
    night: str | None = None,
    deadline: Deadline | None = None,
    pinned: bool = False,
) -> Audit:
    """Run every check on a benchmark version, write its report, and record the audit.

    Warnings and skipped checks do not fail an audit. Each secondary judge is checked too, after the
    primary scorer and within the same budget. A `pinned` version does not become the current one.

    A night pays for a check once per version, and again only if the check failed or the served
    judge has changed. A team's expectations and other packages' checks are free, so every audit
    runs them.
    """
    silence_telemetry("great_expectations")
    from benchledger.quality.checks.plugin import run_plugin_checks
    from benchledger.quality.data_docs import write_data_docs
    from benchledger.quality.expectations import TableValidator
    from benchledger.quality.tables import Tables

    cap = cap or BudgetLimit()
    work, owner = (night, "night") if night else (f"audit-{secrets.token_hex(6)}", "audit")
    session = ModelSession(store, work, cap, owner, deadline)
    contexts = list(build_contexts(store, project, target, session))
    context = contexts[0]
    judges = [judge for each in contexts if each.scorer for judge in each.scorer.judges]
    require_prices(cap, [each for each, _ in [*judges, *filter(None, [model])]])
    settings, tables = project.quality(context.name), Tables(context)
    validator = TableValidator(tables)
    # First, so that a mistake in the project file is found before anything is paid for.
    own = validator.check_expectations(settings, strict=strict)
    added = run_plugin_checks(tables, settings, strict=strict)
    earlier = _find_earlier_audit(context)
    failed = {c.name: c for c in (earlier.checks if earlier else ()) if c.status == "fail"}
    known = _reusable_measurements(context, earlier, every=bool(night), model_given=bool(model))
    built_in, purpose = [], find_purpose(store, project, target)
    for each in contexts:
        prefix = each.graded.prefix
        limits = _limits(each, project, purpose, strict)
        runner = CheckRunner(
            each, project, limits, session, model, _under(prefix, known), _under(prefix, failed)
        )
        built_in += [validator.add_failing_rows(*pair) for pair in _run_checks(runner, purpose)]
    checks = (*built_in, *added, *own)
    docs = data_docs_folder(project.make_workspace(), context.name, context.version)
    write_data_docs(docs, checks, validator.outcomes)
    analysis, suspects = summarise_items(store, context.name, context.version)
    served = set(session.served_judges)
    if earlier and ((night and known) or not served):  # Some verdicts are still the earlier ones.
        served.update(earlier.served_judges)
    corrected = tuple(correct_models(store, context.name, context.version))
    with store.writing() as writer:
        if isinstance(target, Benchmark):
            register_benchmark(writer, target)
        audit = Audit(
            benchmark=context.name,
            benchmark_version=context.version,
            passed=all(check.status != "fail" for check in checks),
            strict=strict,
            purpose=purpose,
            settings_hash=settings_hash(settings),
            checks=checks,
            suspects=suspects,
            item_analysis=analysis,
            corrected=corrected,
            predictions=grade_predictions(writer, context.name, context.version),
            history=calibration_history(writer, context.name),
            served_judges=tuple(sorted(served)),
        )
        writer.append(QualityChecked(audit=audit, pinned=pinned))
    return audit


def _limits(
    context: AuditContext, project: Project, purpose: Purpose, strict: bool
) -> list[Threshold]:
    """Return the thresholds of one scorer's checks."""
    settings, prefix = project.quality(context.name), context.graded.prefix
    own = {
        name.removeprefix(prefix): settings[name] for name in settings if name.startswith(prefix)
    }
    return thresholds(
        {**settings, **own},
        judged=is_judged(context.scorer),
        strict=strict,
        kind=context.graded.kind,
        purpose=purpose,
        tolerance=benchmark_policy(project, context.name).tolerance,
    )


def _run_checks(runner: CheckRunner, purpose: Purpose) -> Iterator[tuple[Measurement, Check]]:
    """Measure one scorer and apply its thresholds. A secondary judge's checks are METRIC.CHECK."""
    measured, prefix = list(runner.run_all()), runner.context.graded.prefix
    if purpose == "guard" and not runner.limit_on("spread"):
        measured = [
            skipped(each.name, NO_RANKING) if (each.name, each.value) == ("spread", None) else each
            for each in measured
        ]
    for each, check in zip(measured, apply_thresholds(measured, runner.limits), strict=True):
        yield each, check.model_copy(update={"name": prefix + check.name})


def _under(prefix: str, checks: Mapping[str, Measurement]) -> dict[str, Measurement]:
    """Select the checks whose names start with `prefix`, and take it off them."""
    names = {name.removeprefix(prefix): name for name in checks if name.startswith(prefix)}
    return {name: checks[full].model_copy(update={"name": name}) for name, full in names.items()}


def data_docs_folder(workspace: Path, benchmark: str, version: str) -> Path:
    """Return the folder of a version's Data Docs.

    Its name is made safe for a file system, and for Data Docs, which do not escape it.
    """
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", benchmark)[:60]
    return workspace / "quality" / f"{name}-{short(version)}"


def _find_earlier_audit(context: AuditContext) -> Audit | None:
    """Find the version's latest audit, which is under the draft's name if it was just frozen."""
    names = context.name, draft_name(context.name)
    audits = (latest_audit(context.source, name, context.version) for name in names)
    return next(filter(None, audits), None)


def _reusable_measurements(
    context: AuditContext, earlier: Audit | None, *, every: bool, model_given: bool
) -> dict[str, Measurement]:
    """Return the measurements of an earlier audit that need not be paid for again.

    With `every`, these are all that passed or warned, unless the served judge has changed. A
    failure may have been an outage, so it is measured again. Otherwise only `missing_reference` is
    reused, and only if no model is given to measure it with.
    """
    if earlier is None:
        return {}
    served = {judge for run in context.runs[-1:] for judge in run.served_judges}
    if every and served <= set(earlier.served_judges):
        return {check.name: check for check in earlier.checks if check.status in ("pass", "warn")}
    kept = (check for check in earlier.checks if check.name == "missing_reference")
    return {check.name: check for check in kept if check.value is not None and not model_given}
