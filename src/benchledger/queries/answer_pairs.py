"""Pairs two sides' answers to the same questions, as a judge is shown them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.responses import Response
from benchledger.domain.runs import Result, Run
from benchledger.scoring.base import ScoringError
from benchledger.scoring.judge.case import CaseView
from benchledger.scoring.judge.pairwise import JudgeIdentity, whole_task
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries, read_items

_CONTROLS = 5


class _Stored(NamedTuple):
    """One repeat of an item: its response, or else why it has none."""

    response: Response | None
    lack: str = ""
    texts: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class AnswerPair:
    """An answer of each side to one question, as the judge is shown them."""

    judge: JudgeIdentity
    entry: ItemEntry
    weight: float
    """Its part of the item's weight."""
    item: Item
    task: str
    baseline: str
    candidate: str
    texts: tuple[str, ...]
    """The hashes of the stored texts that it is made of."""

    @property
    def is_identical(self) -> bool:
        return self.baseline == self.candidate

    @property
    def material(self) -> str:
        """The untrusted text that the judge is shown."""
        return "\n".join([self.task, self.baseline, self.candidate])

    def prompts(self) -> tuple[str, str]:
        """Return the prompt with the baseline's answer first, and that with the candidate's."""
        old, new = self.baseline, self.candidate
        return (
            self.judge.prompt(self.item, self.task, old, new),
            self.judge.prompt(self.item, self.task, new, old),
        )

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The keys of the choices on `prompts`. Identical answers need none."""
        return () if self.is_identical else tuple(map(self.judge.key, self.prompts()))


@dataclass
class PairedAnswers:
    """The pairs of answers to the questions that both sides have."""

    shared: int
    questions: tuple[int, int]
    """How many questions the baseline has, and the candidate."""
    pairs: list[AnswerPair] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """How many pairs could not be made, by the cause."""

    @property
    def controls(self) -> list[AnswerPair]:
        """A few answers, each paired with a blank one. A judge that can choose does so on these."""
        differing = islice((each for each in self.pairs if not each.is_identical), _CONTROLS)
        return [replace(p, baseline=p.baseline or p.candidate, candidate="") for p in differing]


def pair_answers(
    source: Reader,
    judge: JudgeIdentity,
    baseline: Sequence[Run],
    candidate: Run,
    only: Collection[str] | None = None,
) -> PairedAnswers:
    """Pair the answers by what the model was asked, whatever their scorers and references were.

    No answer is used twice, so an item has as many pairs as the side with fewer repeats. Of a
    pool, which is given oldest first, the newest answers are used. `only` has the ids of the
    candidate's items to pair.
    """
    pool = {run.original: run for run in reversed(baseline)}.values()
    before, after = _by_question(source, pool), _by_question(source, [candidate])
    entries: dict[str, list[ItemEntry]] = defaultdict(list)
    for entry in read_entries(source, candidate.benchmark, candidate.benchmark_version):
        if _question(entry) in before and (only is None or entry.id in only):
            entries[_question(entry)].append(entry)
    items = read_items(source, (copies[0] for copies in entries.values()))
    versions = {(run.benchmark, run.benchmark_version) for run in (*pool, candidate)}
    prompts = {get_version(source, *version).prompt for version in versions}
    # A prompt that only one side had is what is being tested, and would favour that side.
    view = CaseView(("prompt",), prompts.pop() if len(prompts) == 1 else None)
    found = PairedAnswers(len(entries), (len(before), len(after)))
    for question, copies in entries.items():
        sides = (sorted(s[question], key=lambda each: not each.response) for s in (before, after))
        repeats = list(zip(*sides, strict=False))
        made = list(_pairs(judge, view, copies, items.get(copies[0].id), repeats))
        found.pairs += (each for each in made if not isinstance(each, str))
        found.lacking.update(each for each in made if isinstance(each, str))
    return found


def _pairs(
    judge: JudgeIdentity,
    view: CaseView,
    copies: Sequence[ItemEntry],
    item: Item | None,
    repeats: Sequence[tuple[_Stored, ...]],
) -> Iterator[AnswerPair | str]:
    """Yield each of an item's pairs, or else the cause that keeps it from being made."""
    entry, weight = copies[0], sum(each.weight for each in copies) / len(repeats)
    try:
        task = whole_task(item, view) if item else None
    except ScoringError:
        task = None
    for old, new in repeats:
        if not (old.response and new.response):
            yield new.lack or old.lack
        elif item is None or task is None:
            yield "no_question"
        else:
            shown = [
                judge.shown(item, each, view.shown_prompt) for each in (old.response, new.response)
            ]
            texts = tuple(sorted(filter(None, {entry.text, *old.texts, *new.texts})))
            pair = AnswerPair(judge, entry, weight, item, task, shown[0], shown[1], texts)
            yield pair if any(shown) else "both_blank"


def _question(entry: ItemEntry) -> str:
    return entry.request or entry.hash


def _by_question(source: Reader, runs: Collection[Run]) -> dict[str, list[_Stored]]:
    found: dict[str, list[_Stored]] = defaultdict(list)
    for run in runs:
        results, by_item = read_results(source, run.run), defaultdict(list)
        for result, response in zip(results, read_responses(source, results), strict=True):
            by_item[result.item].append(_stored(result, response))
        for entry in read_entries(source, run.benchmark, run.benchmark_version):
            own = by_item[entry.id]
            pending = (run.repeats if run.pending else 1) - len(own)
            found[_question(entry)] += [*own, *[_Stored(None, "no_answer")] * pending]
    return dict(found)


def _stored(result: Result, response: Response | None) -> _Stored:
    if result.answer is None:
        return _Stored(None, "no_answer" if result.error_kind in (None, "missing") else "error")
    if response is None or response.is_unanswered:
        return _Stored(None, "withheld" if response else "redacted")
    texts = result.answer, result.tool_calls, result.trace, result.passages, result.data
    return _Stored(response, texts=texts)
