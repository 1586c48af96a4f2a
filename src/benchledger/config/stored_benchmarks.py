"""Reads a benchmark from the ledger, and makes it runnable in the project as that is now."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from json import dumps
from shlex import quote

from benchledger.config.project import LEDGER_VARIABLE, PROJECT_FILE, Project
from benchledger.config.scorers import build_environment, scorer_builder
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import (
    PER_ITEM,
    Benchmark,
    BenchmarkVersion,
    LedgerReading,
    ScorerSpec,
)
from benchledger.domain.errors import InputError, MissingLedgerError, suggestion
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.hashing import short
from benchledger.domain.values import JsonObject
from benchledger.queries.scorer_changes import describe_scorer_change
from benchledger.queries.versions import find_version, made_versions
from benchledger.scoring.registry import differ_in_revisions_alone, traits_of
from benchledger.scoring.renewal import renewed, with_access_from
from benchledger.storage.decisions import current_baselines
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, is_registered, list_versions, read_benchmark

_CHANGE_THE_VERSION = {"scorer", "prompt", "answer_format", "constraints", "variants", "limit"}


def read_stored(project: Project, source: Reader, reference: str) -> Benchmark:
    """Reads NAME or NAME@VERSION as a command names it, under this release's scorers."""
    version = find_version(source, reference)
    runs = list_runs(source, version.benchmark)
    flags = {run.partial for run in runs if run.benchmark_version == version.version}
    found = as_of_today(project, read_benchmark(source, version))
    return _carried_over(replace(found, partial=flags == {True}), version)


def as_of_today(project: Project, stored: Benchmark) -> Benchmark:
    """Returns a stored benchmark with current access settings, under this release's scorers."""
    found = with_scorer_access(project, stored)
    today = renewed(found.scorer, project.folder, found.items, follow_edits=False)
    return replace(found, scorer=today)


def read_configured(project: Project, key: str, settings: BenchmarkSettings) -> Benchmark:
    """Reads the version that the entry `key` of the project file names as `stored`.

    Like a dataset's items, its items are scored by the user's code and data as they are now.
    """
    try:
        with project.open(create=False) as store:
            version = _configured_version(store, key, settings)
            found = replace(_read_runnable(store, version, settings), name=key)
            notes, warnings = (
                tuple(_newer_version(store, version)),
                (
                    *_moved_on(store, key, version),
                    *_left_behind(project, store, key, version.benchmark),
                ),
            )
        found = with_scorer_access(project, found)
        if not settings.scorer or found.scorer.environment:
            today = renewed(found.scorer, project.folder, found.items, follow_edits=True)
            found = replace(found, scorer=today)
    except MissingLedgerError:
        raise InputError(
            f"{key} is `stored: {settings.stored}`, and there is no ledger here. Set "
            f"{LEDGER_VARIABLE} to the ledger that holds it."
        ) from None
    except InputError as error:
        raise InputError(f"{key} is `stored: {settings.stored}`. {error}") from None
    return _carried_over(found, version, notes, warnings)


def _configured_version(source: Reader, key: str, settings: BenchmarkSettings) -> BenchmarkVersion:
    """Without a pin, it is the version last compacted or authored, which no run can change."""
    name, pin = settings.stored_name, settings.stored_version
    if not list_versions(source, name):
        hint = suggestion(name, {each.benchmark for each in list_versions(source)})
        raise InputError(
            f"The ledger has no benchmark {name}. "
            + (hint or f"Compact or author it, or set {LEDGER_VARIABLE} to the ledger that has it.")
        )
    if wanted := pin or next(reversed(made_versions(source, name)), None):
        return get_version(source, name, wanted)
    version = find_version(source, name)
    if key == name and (changing := sorted(settings.model_fields_set & _CHANGE_THE_VERSION)):
        raise InputError(
            f"That means the version last run, so its `{changing[0]}` could not be undone. Pin "
            f"the version: stored: {version}"
        )
    return version


def _read_runnable(
    source: Reader, version: BenchmarkVersion, settings: BenchmarkSettings
) -> Benchmark:
    try:
        found = read_benchmark(source, version)
    except InputError:
        raise InputError(
            f"The ledger lacks the scorer or some questions of {version}, as after an import of "
            "scores or a redaction, so it cannot be run. Name another version or a `dataset`, "
            "or compact it anew from benchmarks that can be run."
        ) from None
    if found.scorer.is_foreign and not settings.scorer:
        raise InputError(f"It was scored by {found.scorer.name}. Give it a `scorer` of ours.")
    return found


def _carried_over(
    found: Benchmark,
    version: BenchmarkVersion,
    notes: tuple[str, ...] = (),
    warnings: tuple[str, ...] = (),
) -> Benchmark:
    """Says where the benchmark comes from, and why it has a new version if its scorer changed."""
    reason = None
    if found.scorer != version.scorer:
        cause = "its scorer has a new revision"
        if not differ_in_revisions_alone(version.scorer, found.scorer):
            cause = (
                f"its scorer has changed ({describe_scorer_change(version.scorer, found.scorer)})"
            )
        reason = f"The items and weights of {version} are carried over, since {cause}."
    reading = LedgerReading(f"{version} has it", notes, warnings, reason)
    return replace(found, from_ledger=reading)


def with_carry_over_stated(project: Project, benchmark: Benchmark, *, is_entry: bool) -> Benchmark:
    """Makes a carry-over the reason of the new version, and warns of it.

    An entry of the project file warns until that version is stored, and a command always does.
    """
    if not ((reading := benchmark.from_ledger) and (cause := reading.carried_over)):
        return benchmark
    with project.open(create=False) as store:
        is_new = not is_registered(store, benchmark.name, benchmark.version)
    if is_new or not is_entry:
        said = f"{cause} The new version is {benchmark.name}@{short(benchmark.version)}."
        reading = reading._replace(warnings=(said, *reading.warnings))
    return replace(
        benchmark, from_ledger=reading, reason=benchmark.reason or (cause if is_new else None)
    )


def _newer_version(source: Reader, version: BenchmarkVersion) -> Iterator[str]:
    made = list(made_versions(source, version.benchmark))
    if version.version in made and made[-1] != version.version:
        yield f"It is pinned to {version}. The newest version is {short(made[-1])}."


def _moved_on(source: Reader, key: str, version: BenchmarkVersion) -> Iterator[str]:
    """Warns if an entry has not yet run the version that was made since its last run."""
    made = made_versions(source, version.benchmark)
    runs = [run for run in list_runs(source, key) if not (run.imported or run.trial)]
    if runs and made.get(version.version, runs[-1].time) > runs[-1].time:
        yield (
            f"It now runs {version}, which was made after its last run. Its baselines may lack "
            "some of the items, so promote new runs."
        )


def _left_behind(project: Project, source: Reader, key: str, name: str) -> Iterator[str]:
    """Warns of the history that an entry does not get, since it has another name."""
    if key == name:
        return
    baselines = current_baselines(source)
    lacking = {
        model: baselines[name, model]
        for model in project.settings.models
        if (name, model) in baselines and (key, model) not in baselines
    }
    if lacking or (list_runs(source, name) and not list_runs(source, key)):
        yield (
            f"Its runs go under {key}, so it has none of the scores and baselines of {name}. To "
            f"keep them, name it {name} in {PROJECT_FILE}."
        )
    for model, runs in lacking.items():
        if not (run := find_run(source, runs[-1])).imported:
            yield (
                f"To take over the baseline of {model}: benchledger rescore {run.run} --to "
                f"{quote(key)}, then promote the run that this makes."
            )


def with_scorer_access(
    project: Project, stored: Benchmark, access: JsonObject | None = None
) -> Benchmark:
    """Returns a stored benchmark with current access settings, such as its judges' addresses.

    They come from the project file, where it gives the same scorer to this benchmark or to one
    that this was compacted from, and otherwise from `access`. With neither, the stored ones stay.
    """
    spec = stored.scorer.model_copy(update={"access": access}) if access else stored.scorer
    if not (spec.access or spec.name == PER_ITEM):
        return stored
    own = project.settings.benchmarks.get(stored.name)
    origin = own.stored_name if own and own.stored else stored.name
    with project.open(create=False) as store:
        sources = list(_sources(store, origin))
    # A release left the access settings out when it compacted several scorers into one.
    spec = with_access_from(spec, (each.scorer for each in sources if each.scorer), replace=False)
    current: list[ScorerSpec] = []
    for name in dict.fromkeys([stored.name, origin, *(each.benchmark for each in sources)]):
        try:
            current += _configured_scorers(project, name)
        except InputError:
            # Files are found without these settings, but a judge's old address may be wrong.
            if name == stored.name and traits_of(spec).asks_judges:
                raise
    return replace(stored, scorer=with_access_from(spec, current))


def _sources(source: Reader, name: str) -> Iterator[BenchmarkVersion]:
    """Yields the versions that a benchmark was compacted from, and theirs, the latest first."""
    names = [name]
    for each in names:
        for stored in reversed(read_indexed_events(source, BenchmarkCompacted, each)):
            for benchmark, version in stored.event.sources.items():
                yield get_version(source, benchmark, version)
                if benchmark not in names:
                    names.append(benchmark)


def _configured_scorers(project: Project, name: str) -> Iterator[ScorerSpec]:
    if settings := project.settings.benchmarks.get(name):
        if environment := build_environment(project, settings):
            yield environment.spec
        if settings.scorer:
            yield scorer_builder(project).build(settings.scorer).spec


def lines_to_paste(project: Project, name: str, version: str) -> list[str]:
    """Says how the project file can run a stored version, or that it does so already."""
    pinned = f"stored: {_yaml_text(f'{name}@{short(version)}')}"
    for key, settings in project.settings.benchmarks.items():
        if settings.stored_name == name and version.startswith(settings.stored_version.lower()):
            return [f"{key} in {PROJECT_FILE} runs this version."]
        if settings.stored_name == name:
            return [
                f"{key} in {PROJECT_FILE} runs another version. To run this one:",
                f"    {pinned}",
            ]
    return [
        f"To run it in `nightly` or give it a policy, add under `benchmarks:` in {PROJECT_FILE}:",
        f"  {_yaml_text(name)}:",
        f"    {pinned}",
    ]


def _yaml_text(text: str) -> str:
    """Quotes a text unless YAML would read it back as it is."""
    import yaml

    with suppress(yaml.YAMLError, ValueError):
        if yaml.safe_load(f"{text}: {text}") == {text: text}:
            return text
    return dumps(text, ensure_ascii=False)
