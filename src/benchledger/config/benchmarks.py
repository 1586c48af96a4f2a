"""Builds a benchmark from its name, suite or dataset file, with its variants."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchledger.config.answer_format import with_answer_format
from benchledger.config.dataset_benchmarks import benchmark_from_dataset
from benchledger.config.models import resolve_model
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.scorers import override_scorer
from benchledger.config.settings import BenchmarkSettings
from benchledger.config.stored_benchmarks import (
    read_configured,
    read_stored,
    with_carry_over_stated,
)
from benchledger.config.stored_benchmarks import with_scorer_access as with_scorer_access
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, MissingLedgerError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.models import ModelSpec
from benchledger.domain.values import validate_as, validate_benchmark_name
from benchledger.formats.datasets import dataset_name, is_dataset_file
from benchledger.formats.hub import hub_dataset_name, is_hub_address
from benchledger.formats.tables import Table
from benchledger.llm.notices import warn
from benchledger.scoring.base import Scorer
from benchledger.scoring.registry import (
    load_scorer,
    scorer_settings,
    traits_of,
)
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import item_texts, list_versions
from benchledger.suites.sampling import SUITES, Draw, generate
from benchledger.variants.build import VariantSet, add_variants
from benchledger.variants.kinds import PARAPHRASE, VariantSettings, origins
from benchledger.variants.paraphrases import StoredParaphrases, read_paraphrases, writer_hash


def with_edited_notes(project: Project, benchmark: Benchmark) -> Benchmark:
    """Marks the items whose notes, such as `metadata`, were edited, if the scorer reads notes.

    Notes are in no item's hash at first, and stored hashes never change. So an item's notes enter
    its hash once they differ from those that the ledger has for it. The edit then counts as a
    corrected reference does: it makes a new version, under which a baseline is scored anew.
    """
    if not traits_of(benchmark.scorer).may_read_notes:
        return benchmark
    edited: set[str] = set()
    with suppress(MissingLedgerError), project.open(create=False) as store:
        edited = _items_with_edited_notes(store, benchmark)
    if not edited or not load_scorer(benchmark.scorer, project.folder).reads_notes:
        return benchmark
    items = (
        item.model_copy(update={"notes_hashed": True}) if item.id in edited else item
        for item in benchmark.items
    )
    return replace(benchmark, items=tuple(items))


def _items_with_edited_notes(reader: Reader, benchmark: Benchmark) -> set[str]:
    """Returns the ids of the items that some stored version has with other notes."""
    versions = item_texts(reader, benchmark.name)
    own = versions.get(benchmark.version)
    if own and all(entry.text in own[entry.hash] for entry in benchmark.entries):
        return set()
    # An item's copies share its hash, and may each have notes of their own.
    differing = defaultdict(set)
    for entry in benchmark.entries:
        for stored in versions.values():
            if (digests := stored.get(entry.hash)) and entry.text not in digests:
                differing[entry.id].add(frozenset(digests))
    texts = read_texts(
        reader, {text for sets in differing.values() for each in sets for text in each}
    )
    notes = {digest: Item.model_validate_json(text).notes() for digest, text in texts.items()}
    return {
        item.id
        for item in benchmark.items
        for copies in differing.get(item.id, ())
        if copies <= notes.keys() and item.notes() not in [notes[digest] for digest in copies]
    }


def with_variants(
    project: Project, benchmark: Benchmark, requested: VariantSettings | None
) -> VariantSet:
    """Adds the requested variants to a benchmark, taking paraphrases from the ledger."""
    if requested is None:
        return VariantSet(benchmark)
    written: StoredParaphrases = {}
    if PARAPHRASE in requested.kinds:
        writer = writer_hash(resolve_paraphraser(project, requested), requested.seed)
        with suppress(MissingLedgerError), project.open(create=False) as store:
            written = read_paraphrases(store, writer)
    return add_variants(benchmark, requested, _load_primary_scorer(project, benchmark), written)


def resolve_paraphraser(project: Project, asked: VariantSettings) -> ModelSpec:
    """Resolves the model that writes paraphrases.

    It may be named under `judges`, because `nightly` tests every entry of `models`.
    """
    if asked.model is None:
        raise InputError(
            f"Paraphrases need a model to write them. Name one on the benchmark in {PROJECT_FILE}: "
            "variants: {kinds: [paraphrase], model: openai/gpt-5.4-mini}"
        )
    judge = project.settings.judges.get(asked.model)
    if judge is None or asked.model in project.settings.models:
        return resolve_model(project, asked.model)
    given = judge.model_dump(exclude_unset=True, exclude={"structured"})
    return resolve_model(project, judge.id, name=asked.model, **given)


def _load_primary_scorer(project: Project, benchmark: Benchmark) -> Scorer | None:
    """Loads the benchmark's primary scorer, unless that asks a judge."""
    spec = benchmark.scorer.primary
    return None if traits_of(spec).asks_judges else load_scorer(spec, project.folder)


def resolve_benchmark(project: Project, reference: str, **overrides: Any) -> Benchmark:
    """Builds the benchmark that `reference` names.

    `reference` is a benchmark of the project file, a dataset file, a suite, or NAME[@VERSION] from
    the ledger. `overrides` are fields of `BenchmarkSettings`. No model is called, so paraphrases
    that have not been written yet are left out.
    """
    benchmark = resolve_with_variants(project, reference, **overrides).benchmark
    for warning in benchmark.from_ledger.warnings if benchmark.from_ledger else ():
        warn(f"{benchmark.name}: {warning}")
    return benchmark


def resolve_with_variants(
    project: Project,
    reference: str,
    *,
    variants: Any = None,
    name: str | None = None,
    rows: Any = None,
    model_parameters: Mapping[str, bool] | None = None,
    **overrides: Any,
) -> VariantSet:
    """Builds a benchmark as `resolve_benchmark` does, and reports which variants were left out.

    The kinds in `variants` replace those of the project file, whose seed and model stay. `name`
    renames the benchmark, and the project file's settings for that name apply. A program's own
    `rows` take the place of its dataset, and `model_parameters` may then name its variables.
    """
    configured = configured_name(project, reference, name)
    settings = project.settings.benchmarks.get(configured or "")
    requested = settings.variants if settings else None
    if variants is not None:
        kinds = validate_as(VariantSettings, variants, "--variants")
        requested = requested.model_copy(update={"kinds": kinds.kinds}) if requested else kinds
    overrides["scorer"] = scorer_settings(overrides.get("scorer"), project.folder)
    overrides = {key: value for key, value in overrides.items() if value not in (None, {})}
    given = settings.model_dump(exclude_unset=True) if settings else {}
    if rows is not None:
        benchmark = _from_rows(project, reference, rows, model_parameters or {}, given, overrides)
    else:
        benchmark = _resolve_without_variants(project, reference, name, given, overrides)
    found = with_variants(project, with_edited_notes(project, benchmark), requested)
    stated = with_carry_over_stated(project, found.benchmark, is_entry=settings is not None)
    return replace(found, benchmark=stated)


def _resolve_without_variants(
    project: Project,
    reference: str,
    new_name: str | None,
    given: dict[str, Any],
    overrides: dict[str, Any],
) -> Benchmark:
    """Builds the benchmark from what `reference` names, and the project file's `given` settings."""
    source: dict[str, Any]
    if (name := configured_name(project, reference)) is not None:
        if project.settings.benchmarks[name].is_for_logs:
            return apply_overrides(project, _read_stored(project, name), overrides)
        source = {}
    elif is_hub_address(reference):
        name, source = hub_dataset_name(reference), {"dataset": reference}
    elif is_dataset_file(reference) or Path(reference).is_file():
        name, source = dataset_name(Path(reference)), {"dataset": str(Path(reference).absolute())}
    elif _is_new_draw(project, reference, overrides):
        name, source = reference, {"suite": reference}
    else:
        stored = apply_overrides(project, _read_stored(project, reference), overrides)
        return (
            stored if new_name is None else replace(stored, name=validate_benchmark_name(new_name))
        )
    return _build(project, name if new_name is None else new_name, given | source, overrides)


def _from_rows(
    project: Project,
    name: str,
    rows: Any,
    model_parameters: Mapping[str, bool],
    given: dict[str, Any],
    overrides: dict[str, Any],
) -> Benchmark:
    """Builds a benchmark from a program's rows.

    Unless the project file has it, its variables are the columns for which the model has a
    required parameter. A default may be meant to stay, as in `lambda prompt, model=model`.
    """
    from benchledger.formats.rows import read_rows, spare_columns

    table = read_rows(rows)
    named = spare_columns(table, model_parameters, overrides.get("columns"))
    remedy = f"list it under `variables` in {PROJECT_FILE}" if given else "remove the default"
    given = given or {"variables": [each for each in named if model_parameters[each]]}
    for each in named:
        if not (model_parameters[each] or each in given.get("variables", ())):
            warn(f"The parameter {each} keeps its default. To give it that column, {remedy}.")
    return _build(project, name, given | {"dataset": ""}, overrides, table)


def _build(
    project: Project,
    name: str,
    given: dict[str, Any],
    overrides: dict[str, Any],
    table: Table | None = None,
) -> Benchmark:
    validate_benchmark_name(name)
    if (given.get("suite") or given.get("stored")) and given.get("dataset") is not None:
        kind = "a suite" if given.get("suite") else "a stored benchmark"
        raise InputError(
            f"{name} is {kind} in {PROJECT_FILE}, so it has no dataset. Give yours another name."
        )
    settings = validate_as(BenchmarkSettings, given | overrides, f"The benchmark {name}")
    if settings.stored:
        whole = _with_scorer_and_prompt(project, read_configured(project, name, settings), settings)
    elif settings.suite:
        whole = _from_suite(project, name, settings)
    else:
        whole = benchmark_from_dataset(project, name, settings, table)
    if settings.answer_format:
        whole = with_answer_format(project, whole)
    items = _apply_limit_and_constraints(whole.items, settings)
    # A limit in the project file defines the benchmark. A lower override makes the run partial.
    partial = len(items) < len(_first(whole.items, given.get("limit")))
    return replace(whole, items=items, reason=settings.reason, partial=partial)


def configured_name(project: Project, reference: str, new_name: str | None = None) -> str | None:
    """Returns the name of the project file's benchmark that `reference` means, if there is one.

    `reference` may also be the path of that benchmark's dataset, if the file has the same name.
    Failing that, it is the `new_name` that the benchmark is given.
    """
    if reference in project.settings.benchmarks:
        return reference
    name = dataset_name(Path(reference))
    settings = project.settings.benchmarks.get(name)
    dataset = settings.dataset if settings else None
    same = dataset and (project.folder / dataset).resolve() == Path(reference).resolve()
    if same:
        return name
    return new_name if new_name in project.settings.benchmarks else None


def _from_suite(project: Project, name: str, settings: BenchmarkSettings) -> Benchmark:
    suite = generate(str(settings.suite), settings)
    scorer = override_scorer(project, suite.scorer, settings, suite.items)
    return Benchmark(name, suite.items, scorer, project.text(settings.prompt) or suite.prompt)


def _apply_limit_and_constraints(
    items: tuple[Item, ...], settings: BenchmarkSettings
) -> tuple[Item, ...]:
    """Applies the settings' `limit` and `constraints` to the items."""
    kept = _first(items, settings.limit)
    return tuple(item.with_constraints(settings.constraints) for item in kept)


def _first(items: tuple[Item, ...], limit: int | None) -> tuple[Item, ...]:
    """Of a stored version, the limit counts originals, and their variants stay with them."""
    if not limit:
        return items
    variants = {variant: original for variant, (original, _) in origins(items).items()}
    kept = set([item.id for item in items if item.id not in variants][:limit])
    return tuple(item for item in items if variants.get(item.id, item.id) in kept)


def _is_new_draw(project: Project, reference: str, overrides: dict[str, Any]) -> bool:
    """Whether `reference` means a suite that must be generated, and not a stored version of it.

    Once a suite is in the ledger, its bare name means the latest version, like any other name.
    """
    if reference not in SUITES or overrides.keys() & Draw.model_fields.keys():
        return reference in SUITES
    with suppress(MissingLedgerError), project.open(create=False) as store:
        return not list_versions(store, reference)
    return True


def _read_stored(project: Project, reference: str) -> Benchmark:
    """Reads NAME or NAME@VERSION from the ledger, or raises `InputError` with a suggestion."""
    known = {*project.settings.benchmarks, *SUITES}
    with suppress(MissingLedgerError), project.open(create=False) as store:
        stored = {version.benchmark for version in list_versions(store)}
        if reference in stored or reference.rpartition("@")[0] in stored:
            return read_stored(project, store, reference)
        known |= stored
    if reference in project.settings.benchmarks:
        raise InputError(
            f"{reference} has no dataset, and nothing was imported into it yet: benchledger import "
            f"FILE --benchmark {reference}"
        )
    hint = suggestion(reference, known) or f"Name one in {PROJECT_FILE}."
    raise InputError(
        f"There is no benchmark {reference}. {hint} Or give a dataset file, such as questions.csv."
    )


def apply_overrides(project: Project, stored: Benchmark, overrides: dict[str, Any]) -> Benchmark:
    """Applies overrides, such as a limit, a prompt or a scorer, to a benchmark from the ledger."""
    settings = validate_as(BenchmarkSettings, overrides | {"dataset": ""}, stored.name)
    if settings.columns:
        raise InputError(f"{stored.name} comes from the ledger, so it has no columns to map.")
    if settings.variables or settings.references:
        raise InputError(
            f"{stored.name} comes from the ledger, so its variables and references are those that "
            "were stored. To change them, run it from its dataset."
        )
    items = _apply_limit_and_constraints(stored.items, settings)
    return replace(
        _with_scorer_and_prompt(project, stored, settings),
        items=items,
        partial=stored.partial or len(items) < len(stored.items),
        reason=settings.reason,
    )


def _with_scorer_and_prompt(
    project: Project, stored: Benchmark, settings: BenchmarkSettings
) -> Benchmark:
    reading = stored.from_ledger
    if reading and settings.scorer and not stored.scorer.environment:
        reading = reading._replace(scorer_reason=None, carried_over=None)
    return replace(
        stored,
        prompt=project.text(settings.prompt) or stored.prompt,
        scorer=override_scorer(project, stored.scorer, settings, stored.items),
        from_ledger=reading,
    )
