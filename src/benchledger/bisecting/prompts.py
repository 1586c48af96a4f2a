"""Finds the edits of a prompt that caused a drop."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from benchledger.bisecting.answers import answer_changes
from benchledger.bisecting.ends import End, EndScores, score_ends
from benchledger.bisecting.findings import STOPPED, format_confidence, why_undecided
from benchledger.bisecting.probes import Probes, open_probes
from benchledger.bisecting.prompt_edits import PlacedEdit, PromptEdits, Prompts
from benchledger.bisecting.task import BisectionTask
from benchledger.domain.bisections import BISECTION_TAG, Bisection, RecordedAnswerChange
from benchledger.domain.errors import InputError, excerpt, format_count, format_list
from benchledger.domain.hashing import content_hash, text_hash
from benchledger.domain.items import Item
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import Result, Run, is_usable, without_partial
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.bisect_commands import GivenArguments
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model
from benchledger.queries.versions import model_changes
from benchledger.running.job import Job
from benchledger.stats.bisection import OutOfBudgetError, SearchResult
from benchledger.stats.edit_belief import HarmfulEdits
from benchledger.stats.edit_search import find_edits
from benchledger.storage.runs import list_runs, run_addresses
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import get_version, read_model

_OVER_COMMITS = "bisect the commits instead, with --good and --bad"
_LAYOUT = "line endings, spaces, blank lines or a list's numbers"
_RELATIONS = {
    "together": "They lose the items only together, so undoing any one of them is enough.",
    "separately": "Each loses other items, so undo all of them.",
    "either": "Each loses the same items on its own, so undo all of them.",
}
_SUSPECTS_SHOWN = 5
_LONGEST_QUOTE = 100


def bisect_prompt(task: BisectionTask) -> Bisection:
    """Search the edits between the baseline's prompts and today's.

    Every call has today's model and settings, so that only the edits differ between two calls.
    """
    job = task.job
    after = Prompts(job.model.spec.system, job.model.spec.prompt, job.benchmark.prompt)
    with task.project.open() as store:
        baseline = _baseline(store, task)
        was = read_model(store, baseline[-1].model_version)
        before = _stored_prompts(store, baseline[-1], was, after)
        _require_system_flag(store, job)
        latest = _latest_runs(store, job)
        addresses = run_addresses(store, baseline[-1].run)
    now = job.model.version
    others = model_changes(was, now.model_copy(update={"system": was.system, "prompt": was.prompt}))
    if job.model.spec.access.address not in addresses:
        others += ("the server's address",)
    edits = PromptEdits(before, after, partial(_can_render, job))
    if not edits:
        raise _nothing_to_search(job, after, others)
    good = End("the baseline's prompt", _with_old_prompts(job, before), baseline)
    with open_probes(task, [_version(job, before), now.hash(), baseline[-1].run]) as probes:
        try:
            ends = score_ends(probes, good, End("today's prompt", job, latest))
        except OutOfBudgetError:
            return probes.conclude(STOPPED, why_undecided(probes, STOPPED))
        return _EditBisection(probes, edits, ends, others).run()


def _baseline(source: Reader, task: BisectionTask) -> list[Run]:
    """Return the promoted runs that have the version of the last one, since a pool may mix some."""
    benchmark, model = task.job.benchmark.name, task.job.model.spec.name
    runs = promoted_baseline(source, benchmark, model, task.project.baseline_names())
    if not runs:
        raise InputError(
            f"{benchmark}:{model} has no baseline, so there is no earlier prompt to compare with. "
            f"Promote a run from before the edits with `benchledger promote RUN`, or "
            f"{_OVER_COMMITS}."
        )
    runs.sort(key=lambda run: run.time)
    return [run for run in runs if run.model_version == runs[-1].model_version]


def _stored_prompts(source: Reader, run: Run, model: ModelVersion, today: Prompts) -> Prompts:
    if run.imported and not (model.system or model.prompt):
        raise InputError(
            f"The baseline {run.run} was imported, so the ledger does not have its prompt. Promote "
            f"a run that was made here, or {_OVER_COMMITS}."
        )
    hashes = model.system, model.prompt
    texts = read_texts(source, hashes) | {text_hash(text): text for text in today if text}
    if any(digest and digest not in texts for digest in hashes):
        raise InputError(
            f"The prompt of the baseline {run.run} was redacted, so its edits cannot be listed. "
            f"Promote another run, or {_OVER_COMMITS}."
        )
    own = get_version(source, run.benchmark, run.benchmark_version).prompt
    return Prompts(texts.get(model.system), texts.get(model.prompt), own)


def _require_system_flag(source: Reader, job: Job) -> None:
    """Refuse a command that lacks the last run's flag, since it would search another prompt."""
    runs = list_runs(source, job.benchmark.name, job.model.spec.name)
    last = next((run for run in reversed(runs) if BISECTION_TAG not in run.tags), None)
    given = last and GivenArguments.read(source, last)
    if (
        last
        and given
        and given.model_settings.get("system")
        and not job.recipe.model_settings.get("system")
    ):
        flag = "--system" if given.has_typed_prompt else "--system-file"
        raise InputError(
            f"The last run, {last.run}, was given its system prompt with {flag}, and this command "
            f"was not. Add the same {flag}. To search the prompt without it, run that first."
        )


def _latest_runs(source: Reader, job: Job) -> list[Run]:
    """Return the last run of today's prompts, if any. Earlier ones may be from before the drop."""
    runs = [
        run
        for run in list_runs(source, job.benchmark.name, job.model.spec.name)
        if run.model_version == job.model.version.hash()
        and is_usable(run)
        and run.scored > run.reused
        and not run.imported
        and run_addresses(source, run.run) == {job.model.spec.access.address}
    ]
    for run in reversed(without_partial(runs)):
        if get_version(source, run.benchmark, run.benchmark_version).prompt == job.benchmark.prompt:
            return [run]
    return []


def _nothing_to_search(job: Job, prompts: Prompts, others: Sequence[str]) -> InputError:
    name = job.model.spec.name
    changed = f" What changed: {format_list(others)}." if others else ""
    if any(prompts):
        return InputError(
            f"The prompt of {name} is the same as the baseline's, so it has no edits to search."
            f"{changed} For a cause in the repository, {_OVER_COMMITS}."
        )
    return InputError(
        f"{name} takes no prompt from benchledger: it has no `system` or `prompt`, and neither has "
        f"its baseline or {job.benchmark.name}.{changed} For a prompt in your own code or service, "
        f"{_OVER_COMMITS}."
    )


def _with_prompts(job: Job, prompts: Prompts, items: Iterable[Item]) -> Job:
    """Return a job that asks these items with other prompts. Raises `InputError` if one is broken.

    A model only sees its prompts in requests, so it need not be built again.
    """
    spec = job.model.spec.model_copy(update={"system": prompts.system, "prompt": prompts.prompt})
    builder = PromptBuilder(prompts.benchmark_prompt, spec)
    return replace(
        job,
        benchmark=replace(job.benchmark, prompt=prompts.benchmark_prompt),
        requests={item.id: builder.request(item) for item in items},
    )


def _with_old_prompts(job: Job, prompts: Prompts) -> Job:
    """Return a whole job with the baseline's prompts, which can be recorded as a run of its own."""
    texts = {"system": prompts.system, "prompt": prompts.prompt}
    try:
        model = build_model(job.model.spec.model_copy(update=texts))
        old = _with_prompts(job, prompts, job.benchmark.items)
    except InputError as error:
        raise InputError(
            f"The baseline's prompt does not work with today's model and items, so "
            f"{_OVER_COMMITS}. {error}"
        ) from error
    settings = job.recipe.model_settings | {name: text or "" for name, text in texts.items()}
    recipe = job.recipe.model_copy(update={"model_settings": settings})
    return replace(old, model=model, recipe=recipe)


def _can_render(job: Job, prompts: Prompts) -> bool:
    try:
        _with_prompts(job, prompts, job.benchmark.items[:1])
    except InputError:
        return False
    return True


def _version(job: Job, prompts: Prompts) -> str:
    return content_hash("prompts", {"model": job.model.version.hash(), **prompts._asdict()})


class _EditBisection:
    """Runs the search over the edits, and words what it found."""

    def __init__(
        self, probes: Probes, edits: PromptEdits, ends: EndScores, others: Sequence[str]
    ) -> None:
        """`others` says what else differs between the baseline's model and today's."""
        self._probes, self._edits, self._ends, self._others = probes, edits, ends, others
        self._job = probes.task.job
        self._items = {item.id: item for item in self._job.benchmark.items}
        self._versions: dict[frozenset[int], str] = {}

    def run(self) -> Bisection:
        task = self._probes.task
        task.notify(f"Searching {format_count(len(self._edits), 'edit')}.", "progress")
        search = find_edits(
            len(self._edits),
            self._ends.items,
            self._ask,
            confidence=task.confidence,
            max_calls=task.max_calls,
        )
        notes = list(self._ends.notes)
        if self._others and search.outcome != "outside":
            notes.append(
                f"More than the prompt changed since the baseline ({format_list(self._others)}). "
                "Every call had today's model and settings."
            )
        if skipped := list(self._probes.skipped.values()):
            sets = format_count(len(skipped), "set")
            notes.append(f"Left out {sets} of edits that cannot be run. The first: {skipped[0]}")
        if search.outcome != "culprit":
            return self._probes.conclude(search, self._explain(search), notes=notes)
        found = search.suspects[0][0]
        changes = [each for edit in found.edits for each in self._edits.changes(edit)]
        return self._probes.conclude(
            search,
            self._accuse(found, changes, search.confidence),
            culprit="\n".join(map(_text_of, changes)),
            diff=self._diff(found.edits),
            answers=self._answers(frozenset(found.edits)),
            notes=notes,
        )

    def _ask(self, subset: frozenset[int], positions: Sequence[int]) -> list[float | None]:
        prompts, known = self._edits.apply(subset), self._ends.ids
        version = self._versions[subset] = _version(self._job, prompts)
        ids = [known[position] for position in positions]
        job = partial(_with_prompts, self._job, prompts, [self._items[each] for each in ids])
        return self._probes.ask(version, job, ids)

    def _accuse(self, found: HarmfulEdits, changes: Sequence[PlacedEdit], confidence: float) -> str:
        count, total = len(found.edits), len(self._edits)
        places = format_list(list(dict.fromkeys(each.place for each in changes)))
        which = "The only edit" if total == 1 else f"{count} of the {total} edits"
        sentences = [
            f"{which} since the baseline {'loses' if count == 1 else 'lose'} the items, with "
            f"{format_confidence(confidence)} confidence. {'It is' if count == 1 else 'They are'} "
            f"in {places}."
        ]
        if found.relation:
            sentences.append(_RELATIONS[found.relation])
        if any(each.edit.kind == "layout" for each in changes):
            sentences.append(f"All changes of {_LAYOUT} count as one edit.")
        if found.partly_outside:
            sentences.append(
                "That may not be the whole drop: the baseline's prompt now fails some items too."
            )
        elif found.is_partial:
            sentences.append("Some items still fail with that undone, so bisect again afterwards.")
        return " ".join(sentences)

    def _explain(self, search: SearchResult[HarmfulEdits]) -> str:
        sure = f"with {format_confidence(search.confidence)} confidence"
        if search.outcome == "no_drop":
            return f"Today's prompt does no worse than the baseline's, beyond noise, {sure}."
        if search.outcome == "outside":
            advice = "Look at the provider, or at the data and services that the model uses."
            if self._others:
                advice = f"What else changed since the baseline: {format_list(self._others)}."
            return (
                f"The baseline's prompt now fails the lost items too, so no edit is at fault, "
                f"{sure}. {advice}"
            )
        why = why_undecided(self._probes, search)
        if search.obstacle == "too_few_items":
            why = (
                "More calls would not tell. Too few items flipped, or no small set of edits "
                "explains them. Add items or repeats, or undo some edits and bisect again."
            )
        lines = [f"No edit is named. {why}"]
        if search.confidence > max([0.5, *(probability for _, probability in search.suspects)]):
            likely = format_confidence(search.confidence)
            lines.append(f"It is likeliest, at {likely}, that no edit is at fault.")
        for suspect, probability in search.suspects[:_SUSPECTS_SHOWN]:
            quotes = (_quote(each) for edit in suspect.edits for each in self._edits.changes(edit))
            lines.append(f"Suspect, at {format_confidence(probability)}: {' and '.join(quotes)}")
        return "\n".join(lines)

    def _diff(self, edits: Sequence[int]) -> str:
        """Show only the harmful lines, since their neighbours would seem to share the blame."""
        lines = []
        for edit in edits:
            for _, change in self._edits.changes(edit):
                if change.kind in ("layout", "moved"):
                    lines.append(f"@@ {'moved' if change.kind == 'moved' else _LAYOUT}")
                lines += (f"-{line}" for line in change.before.splitlines())
                lines += (f"+{line}" for line in change.after.splitlines())
        return "\n".join(lines)

    def _answers(self, harmful: frozenset[int]) -> list[RecordedAnswerChange]:
        """Show the items that the search saw pass without the harmful edits, and fail with them."""
        before: list[Result] = []
        after: list[Result] = []
        for subset, version in self._versions.items():
            if subset >= harmful or not subset & harmful:
                (after if subset >= harmful else before).extend(self._probes.results(version))
        seen = [item for item in self._ends.ids if any(result.item == item for result in after)]
        if shown := answer_changes(seen, before, after):
            return shown
        stored = [result for item in seen for result in self._ends.good[item]]
        return answer_changes(seen, stored, after)


def _text_of(change: PlacedEdit) -> str:
    """Return today's text, or else the text that was removed."""
    return change.edit.after or change.edit.before or f"The changes of {_LAYOUT} in {change.place}"


def _quote(change: PlacedEdit) -> str:
    if change.edit.kind == "layout":
        return f"the changes of {_LAYOUT}"
    return f'{change.edit.kind} "{excerpt(_text_of(change), _LONGEST_QUOTE)}"'
