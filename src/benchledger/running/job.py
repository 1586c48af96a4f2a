"""Prepares a job: everything that a run needs, checked before anything is stored or spent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from json import dumps, loads
from pathlib import Path
from typing import Any

from pydantic import Field

from benchledger.config.benchmarks import configured_name, resolve_with_variants
from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import short
from benchledger.domain.models import CALLABLE, CallLimits
from benchledger.domain.responses import Request
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import FrozenModel, JsonObject, Name, Text, drop_none, validate_as
from benchledger.gating.policy import require_checkable
from benchledger.llm.base import Model
from benchledger.llm.budget import require_prices
from benchledger.llm.keys import refuse_keys
from benchledger.llm.notices import warn
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model
from benchledger.scoring.base import Scorer
from benchledger.scoring.registry import load_scorer
from benchledger.variants.build import VariantSet


class RunOptions(CallLimits, BudgetLimit):
    """How a run is carried out, from the project file and the command's options."""

    repeats: int = Field(default=1, ge=1, le=1000)
    reuse: bool = False
    stop_early: bool = False
    trial: bool = False
    tags: dict[Name, Text] = Field(default_factory=dict)
    night: str | None = None
    progress: bool = False
    """Draw a progress bar on standard error."""


class RunArguments(FrozenModel):
    """What the user gave beyond the project file. It is stored, so that `resume` needs no flags."""

    folder: Text
    model: Text
    model_settings: JsonObject = Field(default_factory=dict)
    options: JsonObject = Field(default_factory=dict)
    scorer_access: JsonObject = Field(default_factory=dict)
    benchmark: Text | None = None
    """A file, a suite or a stored version, unless the project file's benchmark was run as it is."""
    benchmark_settings: JsonObject = Field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ScoringJob:
    """What is needed to score answers that are stored already."""

    benchmark: Benchmark
    scorer: Scorer
    options: RunOptions
    night_cap: BudgetLimit | None = None
    """Shared with the other runs of `options.night`."""
    seconds: float | None = None
    """How long this process may ask, before it stops the run."""


@dataclass(frozen=True, kw_only=True)
class Job(ScoringJob):
    """What is needed to ask a model for its answers and to score them."""

    model: Model
    requests: Mapping[str, Request]
    """By item id."""
    recipe: RunArguments
    variants: VariantSet | None = None
    """How its variants were made, and the paraphrases that it still lacks."""

    @property
    def models(self) -> list[Model]:
        """Every model that the job calls: the one under test, judges and extractors."""
        return [self.model, *(judge for judge, _ in self.scorer.judges)]


def prepare_named(
    project: Project,
    benchmark: str,
    model: str,
    *,
    benchmark_settings: Mapping[str, Any] | None = None,
    model_settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Job:
    """Prepare a job from a benchmark's and a model's name.

    A setting that is given here, and is not None, overrides the project file. A program's own
    callable is the `function` of `model_settings`.
    """
    settings, given = dict(benchmark_settings or {}), drop_none(model_settings)
    if (function := given.pop("function", None)) is not None:
        from benchledger.llm.callables.model import hold_model, open_parameters

        settings["model_parameters"] = open_parameters(function, given)
        model, given = hold_model(function, given, project.folder)
    fields = {"model_settings": given, "options": drop_none(options)}
    variants = resolve_with_variants(project, benchmark, **settings)
    content = variants.benchmark
    fields["scorer_access"] = content.scorer.access
    fields |= _how_to_name(project, benchmark, benchmark_settings or {}, content)
    arguments = validate_as(
        RunArguments, {"folder": str(project.folder), "model": model, **fields}, "The run"
    )
    stored = {"tags": arguments.options.get("tags"), "prompt": content.prompt}
    refuse_keys(stored | {"reason": content.reason}, "the run")
    job = prepare(
        project, content, arguments, configured_name(project, benchmark, settings.get("name"))
    )
    return replace(job, variants=variants)


def _how_to_name(
    project: Project, reference: str, settings: Mapping[str, Any], benchmark: Benchmark
) -> dict[str, Any]:
    """Return the arguments with which a later command can name this benchmark."""
    try:
        given = {key: value for key, value in loads(dumps(drop_none(settings))).items() if value}
    except (TypeError, ValueError):  # A program gave objects of its own.
        given = None
    if given is None or given.keys() & {"rows", "name"}:
        return {"benchmark": f"{benchmark.name}@{short(benchmark.version)}"}
    if reference in project.settings.benchmarks:
        return {"benchmark": reference, "benchmark_settings": given} if given else {}
    place = str(Path(reference).absolute()) if Path(reference).is_file() else reference
    return {"benchmark": place, "benchmark_settings": given}


def prepare(
    project: Project, benchmark: Benchmark, arguments: RunArguments, configured: str | None
) -> Job:
    """Prepare a job for a loaded benchmark: build its model and scorer, and render its requests.

    `configured` is the benchmark's name in the project file, if it is there.
    """
    overrides: dict[str, Any] = arguments.model_settings
    spec = resolve_model(project, arguments.model, **overrides)
    chosen: dict[str, Any] = {}
    for settings in (
        project.settings.benchmarks.get(configured or ""),
        project.settings.models.get(arguments.model),
    ):
        if settings:
            chosen |= settings.model_dump(include=set(RunOptions.model_fields))
    options = validate_as(RunOptions, chosen | arguments.options, "The run")
    if options.reuse and options.stop_early:
        raise InputError("Reused answers are no evidence, so --stop-early cannot go with --reuse.")
    if options.reuse and spec.id.startswith("python:") and not spec.access.sources:
        raise InputError(
            f"Answers of {spec.name} cannot be reused, since its version may not cover all that it "
            "depends on. List its code, prompts and data as `sources` on the model in "
            "benchledger.yaml, or run it without --reuse."
        )
    if options.reuse and spec.id.startswith(CALLABLE):
        raise InputError(
            f"Answers of {spec.name} cannot be reused, since a callable's version does not cover "
            "all that it may depend on, such as files and services. Run it without reuse."
        )
    scorer = load_checked_scorer(project, benchmark)
    variables = {name for item in benchmark.items for name in item.model_variables}
    spec = spec.model_copy(update={"variables": tuple(sorted(variables))})
    prompts = PromptBuilder(benchmark.prompt, spec)
    requests = {item.id: prompts.request(item) for item in benchmark.items}
    for warning in prompts.check(benchmark.items):
        warn(warning)
    job = Job(
        benchmark=benchmark,
        scorer=scorer,
        options=options,
        model=build_model(spec),
        requests=requests,
        recipe=arguments,
    )
    require_prices(options, job.models)
    return job


def check_policy(project: Project, job: Job) -> None:
    """Raise `InputError` if the gate's policy needs a figure that this run could never have."""
    require_checkable(project, job.benchmark, job.scorer, job.model.spec.name)


def load_checked_scorer(project: Project, benchmark: Benchmark) -> Scorer:
    """Load the benchmark's scorer. Raises `InputError` if it cannot score one of the items."""
    scorer = load_scorer(benchmark.scorer, project.folder)
    problems = [(item.id, why) for item in benchmark.items if (why := scorer.validate_item(item))]
    if problems:
        item_id, why = problems[0]
        others = f" and {len(problems) - 1} more" if len(problems) > 1 else ""
        raise InputError(
            f"The {scorer.spec.rule.name} scorer cannot score item {item_id}{others} of "
            f"{benchmark.name}: {why.rstrip('.')}. Mend the dataset, or choose another scorer."
        )
    return scorer
