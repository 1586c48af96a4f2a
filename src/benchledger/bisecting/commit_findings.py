"""Words what a search over commits found."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from benchledger.bisecting.answers import answer_changes
from benchledger.bisecting.candidates import Candidates
from benchledger.bisecting.ends import EndScores
from benchledger.bisecting.findings import format_confidence, why_undecided
from benchledger.bisecting.history import describe
from benchledger.bisecting.probes import Probes
from benchledger.domain.bisections import (
    BISECTION_TAG,
    Bisection,
    BisectionOutcome,
    RecordedAnswerChange,
)
from benchledger.domain.errors import excerpt, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.gating.policy import configured_policy
from benchledger.queries.answers import read_answers
from benchledger.stats.bisection import LosingStep, SearchResult

_MOST_SUSPECTS = 5
_LEAST_SUSPICION = 0.02


class CommitSearch(NamedTuple):
    """The result of searching one line of commits. A merged branch's ends with its merge."""

    candidates: Candidates
    result: SearchResult[int]
    is_branch: bool = False

    @property
    def culprit(self) -> str | None:
        is_found = self.result.outcome == "culprit" and len(self.candidates.groups) > 1
        return self.commit(self.result.steps[0].first) if is_found else None

    @property
    def is_at_merge_of_branch(self) -> bool:
        return self.is_branch and self.culprit == self.candidates.line.commits[-1]

    def commit(self, position: int) -> str:
        return self.candidates.groups[position].commits[0]

    def describe(self, position: int) -> str:
        return describe(self.candidates.line.repository, self.commit(position))


def conclude_search(
    probes: Probes, ends: EndScores, searches: Sequence[CommitSearch], notes: Sequence[str]
) -> Bisection:
    """Record the finding. Each search after the first is of a branch that the one before blamed."""
    main, last = searches[0], searches[-1]
    result, candidates = main.result, main.candidates
    notes = [*_skipped(probes, searches), *notes, *notes_on_line(candidates, result.outcome)]
    notes += [
        f"Commit {main.describe(lost)} lost items too, which {short(main.commit(back))} has again."
        for lost, back in result.mended
    ]
    if result.lost_outside and result.outcome in ("culprit", "several_steps"):
        lost = format_count(len(result.lost_outside), "item")
        notes.insert(0, f"Part of the drop is no commit's: the good one now fails {lost} too.")
    if main.culprit:
        blaming = [each for each in searches if each.culprit and not each.is_at_merge_of_branch]
        if last is not blaming[-1]:
            notes.insert(0, _about_merge(probes, last))
        # A branch's search that was cut short can be taken up again.
        result = result._replace(
            confidence=prod(each.result.confidence for each in blaming),
            obstacle=last.result.obstacle,
        )
        return _conclude_with_culprit(probes, ends, blaming, result, notes)
    if len(candidates.groups) == 1 and result.outcome in ("culprit", "several_steps"):
        result = SearchResult("undecided", 0.0, (), obstacle="too_few_items")
        message = "The two commits are one version of the model, yet its answers vary. Ask again."
        return probes.conclude(result, message, notes=notes)
    if (errors := _new_errors(probes, ends)) and result.outcome in ("no_drop", "undecided"):
        notes.insert(0, errors)
        if result.outcome == "no_drop":
            result = SearchResult("undecided", 0.0, (), obstacle="too_few_items")
            message = "No commit can be named. The bad commit has errors in place of answers."
            return probes.conclude(result, message, notes=notes)
    answers: list[RecordedAnswerChange] = []
    sure = f"with {format_confidence(result.confidence)} confidence"
    good, bad = (short(candidates.line.commits[end]) for end in (0, -1))
    if result.outcome == "outside":
        message = (
            f"No commit is to blame, {sure}: the good commit, {good}, now fails items that it "
            "passed. The cause is outside the repository, such as the provider, the data that the "
            "model reads, or an installed library."
        )
        lost_items = [ends.ids[item] for item in result.lost_outside]
        before = [each for results in ends.good.values() for each in results]
        now = probes.results(candidates.groups[0].version)
        answers = answer_changes(lost_items, before, now)
    elif result.outcome == "no_drop":
        message = (
            f"The bad commit, {bad}, scores no worse than the good one, {good}, {sure}.\n"
            f"{_limits_of_no_drop(ends)}"
        )
    elif result.outcome == "several_steps":
        message = "\n".join([f"The drop came in several steps, {sure}:", *_steps(main)])
        answers = [each for step in result.steps for each in _answers(probes, ends, main, step)[:1]]
    else:
        message = "\n".join(
            [f"No commit can be named. {why_undecided(probes, result)}", *_suspects(main)]
        )
    return probes.conclude(result, message, answers=answers, notes=notes)


def _new_errors(probes: Probes, ends: EndScores) -> str | None:
    """Describe the errors at the bad end, if only it has more of them than the gate allows."""
    good, bad = ends.runs
    limit = configured_policy(probes.task.project, bad.benchmark).max_error_rate
    if not good.error_rate <= limit < bad.error_rate:
        return None
    first = next((each.error for each in read_answers(probes.store, bad) if each.error), "")
    return (
        f"The bad commit's run has {format_count(bad.errors, 'error')}, and the good one's "
        f"{good.errors:,}. The first: {excerpt(first, 300)} See: benchledger show {bad.run}"
    )


def _limits_of_no_drop(ends: EndScores) -> str:
    """Say what a finding of no drop does not clear, and name the metrics that have moved."""
    good, bad = ends.runs
    moved = [
        f"{name} from {good.metrics[name]:.3g} to {bad.metrics[name]:.3g}"
        for name, (low, high) in good.metric_intervals.items()
        if good.benchmark_version == bad.benchmark_version
        and name in good.metrics
        and not low <= bad.metrics.get(name, low) <= high
    ]
    text = (
        "Only the score is searched, with today's items and scorer at every commit. A regression "
        "in another metric, in cost or in latency is not ruled out."
    )
    if BISECTION_TAG in good.tags:
        text += "\nThe good commit had no earlier run, so a change at the provider is not seen."
    if moved:
        text += (
            f"\nThese have moved: {format_list(moved)}. To find the commit, give the scorer that "
            "measures one as --scorer."
        )
    return text


def _conclude_with_culprit(
    probes: Probes,
    ends: EndScores,
    blaming: Sequence[CommitSearch],
    result: SearchResult[int],
    notes: Sequence[str],
) -> Bisection:
    *merges, search = blaming
    candidates, [step] = search.candidates, search.result.steps
    commit, sure = search.commit(step.first), format_confidence(result.confidence)
    lines = [f"Commit {search.describe(step.first)} caused the drop, with {sure} confidence."]
    for merge in merges[:1]:  # One further in may only have brought its branch up to date.
        lines.append(f"It came in with the merge {merge.describe(merge.result.steps[0].first)}.")
    changed = candidates.line.changes[commit]
    first = sorted(
        changed,
        key=lambda name: (not candidates.is_surely_read(name), not candidates.bears_on_model(name)),
    )
    answers = _answers(probes, ends, search, step)
    return probes.conclude(
        result,
        "\n".join(lines),
        culprit=commit,
        diff=candidates.line.diff(commit, first),
        answers=answers or _answers(probes, ends, blaming[0], blaming[0].result.steps[0]),
        notes=notes,
    )


def _answers(
    probes: Probes, ends: EndScores, search: CommitSearch, step: LosingStep
) -> list[RecordedAnswerChange]:
    """Show each lost item's answers from the nearest versions on either side that were asked it."""
    groups, sides = search.candidates.groups, []
    nearest_first = groups[step.first - 1 :: -1], groups[step.last :]
    for side, stored in zip(nearest_first, (ends.good, ends.bad), strict=True):
        found = dict(stored)
        for group in reversed(side):
            results = probes.results(group.version)
            found |= {r.item: [each for each in results if each.item == r.item] for r in results}
        sides.append([result for results in found.values() for result in results])
    asked = [{r.item for r in probes.results(side[0].version)} for side in nearest_first]
    items = [ends.ids[item] for item in step.items]
    items.sort(key=lambda item: sum(item not in side for side in asked))
    return answer_changes(items, *sides)


def _steps(search: CommitSearch) -> Iterator[str]:
    for first, last, items in search.result.steps:
        lost = format_count(len(items), "item")
        span = f"One from {search.describe(first)} to " * (first != last)
        yield f"  {span}{search.describe(last)} lost at least {lost}."


def _suspects(search: CommitSearch) -> Iterator[str]:
    suspects = search.result.suspects if len(search.candidates.groups) > 1 else ()
    likely = [each for each in suspects[:_MOST_SUSPECTS] if each[1] >= _LEAST_SUSPICION]
    if likely:
        yield "The likeliest so far:"
    for position, probability in likely:
        yield f"  {format_confidence(probability)}  {search.describe(position)}"


def _about_merge(probes: Probes, branch: CommitSearch) -> str:
    """Say why the search of a merged branch names none of its commits."""
    result = branch.result
    if branch.is_at_merge_of_branch:
        return "It is a merge, and its branch does well alone: the two sides do harm together."
    if result.outcome == "several_steps":
        return "\n".join(["It is a merge, whose branch lost the items in steps:", *_steps(branch)])
    if result.outcome == "undecided":
        why = why_undecided(probes, result)
        return "\n".join(
            [f"It is a merge, and no commit of its branch can be named. {why}", *_suspects(branch)]
        )
    return "It is a merge, and its branch shows no drop from its own start, so the merge is named."


def _skipped(probes: Probes, searches: Sequence[CommitSearch]) -> Iterator[str]:
    for group in (group for search in searches for group in search.candidates.groups):
        if reason := probes.skipped.get(group.version):
            commit, others = short(group.commits[0]), len(group.commits) - 1
            reason = excerpt(reason.removeprefix(f"At {commit}: "), 300)
            more = f" and {others:,} more of that version" * bool(others)
            yield f"Skipped {commit}{more}, which cannot run: {reason}"


def notes_on_line(candidates: Candidates, outcome: BisectionOutcome) -> Iterator[str]:
    """Say what was taken for granted in grouping the commits."""
    if candidates.undone:
        undone = format_list(map(short, candidates.undone))
        yield f"Not searched, since a later commit brought back the version before them: {undone}."
    unread = sorted(name for name in candidates.line.changed if not candidates.bears_on_model(name))
    if candidates.dataset in unread:
        unread.remove(candidates.dataset)
        if outcome != "culprit":
            yield f"{candidates.dataset} was edited, and every commit was given today's items."
    if candidates.is_code and unread:
        yield (
            f"Edits of these files were taken to change nothing, since the model's code does not "
            f"name them: {format_list(unread)}. If it reads one, list it under `sources`."
        )
