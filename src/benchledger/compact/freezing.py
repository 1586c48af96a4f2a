"""Assembles the chosen items into a benchmark version, and stores it with their known scores."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations

from benchledger.compact.subsets import Subset
from benchledger.compact.targets import Column, TargetTable
from benchledger.config.project import Project
from benchledger.config.stored_benchmarks import as_of_today
from benchledger.domain.benchmarks import Benchmark, ScorerSpec, benchmark_hash
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.hashing import text_hash
from benchledger.domain.imports import ImportedRun, ImportedScore
from benchledger.domain.items import RENDERED_QUESTION, Item, ItemEntry
from benchledger.domain.models import ModelSpec
from benchledger.domain.runs import COMPACTED_FROM, RunHeader
from benchledger.importing.recording import record_imported_run
from benchledger.llm.prompts import PromptBuilder
from benchledger.quality.checks.scorer import preflight
from benchledger.running.job import load_checked_scorer
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.registry import traits_of
from benchledger.scoring.run_metrics import run_metrics
from benchledger.storage.results import read_item_scores
from benchledger.storage.runs import get_run
from benchledger.storage.store import Reader, Store, Writer
from benchledger.storage.versions import read_items, register_version

# The rendered text has the context already. Naming it here keeps it from being prepended again.
_RENDERED_PROMPT = "{{ " + RENDERED_QUESTION + " }}{{ context[:0] }}"
_PLAIN_MODEL = {"name": "plain", "id": "endpoint/plain"}


@dataclass(frozen=True)
class Draft:
    """A compact benchmark version that is assembled and not yet stored."""

    name: str
    entries: tuple[ItemEntry, ...]
    items: tuple[Item, ...]
    """The items whose content is stored, which may be fewer than `entries`."""
    prompt: str | None
    scorer: ScorerSpec | None

    @property
    def version(self) -> str:
        return benchmark_hash(self.entries, self.prompt, self.scorer)

    @property
    def benchmark(self) -> Benchmark | None:
        """The draft as a runnable benchmark. None without all items' content and a local scorer."""
        if self.scorer is None or self.scorer.is_foreign or len(self.items) < len(self.entries):
            return None
        return Benchmark(self.name, self.items, self.scorer, self.prompt)


def obstacle_to_running(project: Project, draft: Draft) -> str | None:
    """Say what keeps a draft from being run in this project, or return None if nothing does.

    It takes the steps that a run takes before it asks a model.
    """
    if (benchmark := draft.benchmark) is None:
        return "The ledger lacks its questions or their scorer."
    try:
        benchmark = as_of_today(project, benchmark)
        with closing(load_checked_scorer(project, benchmark)) as scorer:
            controls = preflight(benchmark, scorer, project.quality(draft.name))
            prompts = PromptBuilder(benchmark.prompt, ModelSpec.model_validate(_PLAIN_MODEL))
            for item in benchmark.items:
                prompts.request(item)
    except InputError as error:
        return str(error)
    failed = [f"{check.name}: {check.detail}" for check in controls if check.status == "fail"]
    return f"Its scorer fails the control {failed[0]}" if failed else None


def require_mixable(scorers: Mapping[str, ScorerSpec | None]) -> None:
    """Refuse to mix a judge or an environment with other scorers in one benchmark.

    These shape a whole run: its audit, and how models are asked. An extractor does not.
    """
    specs = list(scorers.values())
    if all(spec == specs[0] for spec in specs) or not all(map(_is_ours, specs)):
        return
    if unscored := [name for name, spec in scorers.items() if spec and not spec.gives_score]:
        raise InputError(f"{format_list(unscored)} has no score to select by. Leave it out.")
    metrics = [metric for spec in specs if spec for metric in run_metrics(spec).values()]
    for one, other in combinations(metrics, 2):
        if one.name == other.name and (
            one.summed != other.summed or (not one.summed and one.scorer != other.scorer)
        ):
            raise InputError(
                f"These benchmarks each compute {one.name} over a whole run, in different ways. "
                "Compact them one at a time, or name one otherwise with `as` and rescore its runs."
            )
    if whole := [name for name, spec in scorers.items() if _needs_whole_run(spec)]:
        raise InputError(
            f"A judge or an environment scores {format_list(whole)}, and the other benchmarks have "
            "another scorer. One benchmark cannot mix them. Compact them one at a time, or give "
            "them one scorer with `benchledger rescore`."
        )


def assemble(source: Reader, table: TargetTable, subset: Subset, name: str) -> Draft:
    """Build a draft from the subset's items, each of which keeps its source's prompt and scorer."""
    columns = [table.columns[item] for item in subset.items]
    specs = [column.target.version.scorer for column in columns]
    prompts = {column.target.version.prompt for column in columns}
    content = {
        part.name: read_items(source, (c.entry for c in columns if c.target is part))
        for part in table.parts
    }
    entries, items = [], []
    for column, weight in zip(columns, subset.weights.tolist(), strict=True):
        changes = {"id": column.id, "weight": weight, **_category_and_group(table, column)}
        if item := content[column.target.name].get(column.entry.id):
            rendered = (
                _with_rendered_prompt(item, column.target.version.prompt)
                if len(prompts) > 1
                else item
            )
            items.append(rendered.model_copy(update=changes))
        entries.append(items[-1].entry() if item else column.entry.model_copy(update=changes))
    scorer = specs[0] if all(spec == specs[0] for spec in specs) else None
    if all(map(_is_ours, specs)):
        owners = zip(columns, specs, strict=True)
        # A source that is compact itself lists its scorers by ids, which may have changed here.
        own = {c.id: PerItem.spec_for(spec, c.entry.id) for c, spec in owners if spec}
        scorer = PerItem.spec_of(own)
    prompt = prompts.pop() if len(prompts) == 1 else _RENDERED_PROMPT
    return Draft(name, tuple(entries), tuple(items), prompt, scorer)


def _category_and_group(table: TargetTable, column: Column) -> dict[str, str | None]:
    """Return an item's new category and group, where items come from several benchmarks.

    The category becomes the benchmark's name, and the group is prefixed so that none spans two.
    """
    if len(table.sources) == 1 and column.target is table.sources[0]:
        return {}
    name, group = column.target.name, column.entry.group
    return {"category": name, "group": group and f"{name[:60]}/{group[-139:]}"}


def _with_rendered_prompt(item: Item, prompt: str | None) -> Item:
    """Store in the item the question as its source's prompt renders it.

    The item's other fields stay as they are, for its scorer.
    """
    messages = PromptBuilder(prompt, ModelSpec.model_validate(_PLAIN_MODEL)).request(item).messages
    asked = [message for message in messages if message.role == "user"] or messages
    return item.model_copy(
        update={"variables": item.variables | {RENDERED_QUESTION: asked[-1].content}}
    )


def _is_ours(spec: ScorerSpec | None) -> bool:
    return spec is not None and not spec.is_foreign


def _needs_whole_run(spec: ScorerSpec | None) -> bool:
    return spec is not None and (traits_of(spec).asks_judges or spec.environment is not None)


def freeze(
    store: Store, table: TargetTable, subset: Subset, draft: Draft, event: BenchmarkCompacted
) -> None:
    """Store the version, its event and the models' known scores, all in one transaction."""
    columns = [table.columns[item] for item in subset.items]
    with store.writing() as writer:
        register_version(
            writer,
            draft.name,
            draft.version,
            prompt=draft.prompt,
            scorer=draft.scorer,
            entries=draft.entries,
            content=draft.items,
        )
        writer.append(event)
        for model in table.models:
            _copy_scores(writer, draft, columns, model, event.selection_runs)


def _copy_scores(
    writer: Writer, draft: Draft, columns: list[Column], model: str, seen: Collection[str]
) -> None:
    """Copy one model's scores on the chosen items to the new version, as an imported run.

    The run has the scores and their original date, but neither answers nor cost.
    """
    parts = {column.target.name: column.target for column in columns}
    if any(model not in part.runs for part in parts.values()):
        return
    runs = {name: part.runs[model] for name, part in parts.items()}
    origins = sorted(run.run for run in runs.values())
    run_id = text_hash(" ".join([draft.name, draft.version, *origins]))[:12]
    if get_run(writer, run_id):
        return
    scores = []
    for name, run in runs.items():
        chosen = {column.place: column.id for column in columns if column.target.name == name}
        places = parts[name].places[run.benchmark_version]
        ids = {item: chosen[place] for item, place in places.items() if place in chosen}
        # The scores of an item's copies become its repeats.
        found: dict[str, list[float]] = defaultdict(list)
        for (_, item), values in read_item_scores(writer, [run.run], ids).items():
            found[ids[item]] += values
        for item, values in found.items():
            scores += [ImportedScore(item, *each) for each in enumerate(values)]
    if not scores:
        return
    latest = max(runs.values(), key=lambda run: run.time)
    header = RunHeader(
        run=run_id,
        benchmark=draft.name,
        benchmark_version=draft.version,
        model=latest.model,
        model_version=model,
        time=latest.time,
        repeats=max(score.repeat for score in scores) + 1,
        imported=True,
        git_commit=latest.git_commit,
        tags={
            COMPACTED_FROM: " ".join(origins),
            "selection": "seen" if any(run in seen for run in origins) else "held out",
        },
    )
    results = ImportedRun(draft.name, latest.model, latest.time, {}, scores)
    record_imported_run(writer, header, results, draft.entries)
