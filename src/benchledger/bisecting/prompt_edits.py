"""Splits the difference between two versions of a model's prompts into edits."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from benchledger.bisecting.text_edits import Edit, TextEdits, align, likeness, too_large, trigrams
from benchledger.domain.items import Message
from benchledger.llm.chat_prompts import read_chat_prompt, write_chat_prompt

MOST_EDITS = 100
MOST_MESSAGES = 200
MOST_CHARACTERS = 500_000

_NO_TEMPLATE = "{{ input }}"


class Prompts(NamedTuple):
    """All the text that is put around an item."""

    system: str | None
    prompt: str | None
    benchmark_prompt: str | None


_SYSTEM, _PROMPT = 0, 1
_TITLES = ("the system prompt", "the model's prompt", "the benchmark's prompt")


class PlacedEdit(NamedTuple):
    place: str
    edit: Edit


class _Part(NamedTuple):
    """A text that is split on its own: a prompt, or one of its chat messages."""

    field: int
    role: str | None
    text: TextEdits


_Member = tuple[int, int]
"""A part's position, and that of an edit in it."""


class PromptEdits:
    """The edits from one version of the prompts to another. Raises `InputError` if too many.

    Changes that only work together are one edit: the two tags of a template's block, or the
    question and the answer of an example. `is_valid` says whether prompts can be rendered.
    """

    def __init__(
        self, before: Prompts, after: Prompts, is_valid: Callable[[Prompts], bool]
    ) -> None:
        self.before, self.after = before, after
        self._parts = [part for field in range(len(_TITLES)) for part in self._split(field)]
        self._groups = list(self._members())
        if len(self) > MOST_EDITS:
            raise too_large("The diff", f"has {len(self):,} edits, and the limit is {MOST_EDITS}")
        self._join_dependent(is_valid)

    def __len__(self) -> int:
        return len(self._groups)

    def changes(self, edit: int) -> list[PlacedEdit]:
        """List what an edit consists of, which is nearly always one change."""
        found = []
        for number, own in self._groups[edit]:
            part = self._parts[number]
            message = f"a message of the {part.role} in " if part.role else ""
            found.append(PlacedEdit(f"{message}{_TITLES[part.field]}", part.text.edits[own]))
        return found

    def apply(self, chosen: Collection[int]) -> Prompts:
        """Return the old prompts with these edits made."""
        members = {member for edit in chosen for member in self._groups[edit]}
        return Prompts(*(self._write(field, members) for field in range(len(_TITLES))))

    def _write(self, field: int, members: Collection[_Member]) -> str | None:
        parts = {
            number: [own for own in range(len(part.text.edits)) if (number, own) in members]
            for number, part in enumerate(self._parts)
            if part.field == field
        }
        if not any(parts.values()):
            return self.before[field]
        if all(len(own) == len(self._parts[number].text.edits) for number, own in parts.items()):
            return self.after[field]
        texts = [(self._parts[n].role, self._parts[n].text.apply(own)) for n, own in parts.items()]
        if texts[0][0] is None:
            # An emptied template has lost the question, and must not pass for having no template.
            return texts[0][1] or (None if field == _SYSTEM else " ")
        return write_chat_prompt(
            Message.model_validate({"role": role, "content": text}) for role, text in texts if text
        )

    def _split(self, field: int) -> Iterator[_Part]:
        before, after, title = self.before[field], self.after[field], _TITLES[field]
        if before == after:
            return
        title = title.capitalize()
        default = "" if field == _SYSTEM else _NO_TEMPLATE
        texts = before or default, after or default
        if max(map(len, texts)) > MOST_CHARACTERS:
            raise too_large(title, f"has over {MOST_CHARACTERS:,} characters")
        old, new = map(read_chat_prompt, texts)
        if field != _PROMPT or [m.role for m in old + new] == ["user"] * 2:
            pair = (old[0].content, new[0].content) if field == _PROMPT else texts
            yield _Part(field, None, TextEdits(*pair, title))
            return
        if max(len(old), len(new)) > MOST_MESSAGES:
            raise too_large(title, f"has over {MOST_MESSAGES} messages")
        keys = [[(each.role, each.content) for each in side] for side in (old, new)]
        grams = {each.content: trigrams(each.content) for each in old + new}

        def alike(a: int, b: int) -> float:
            same_role = old[a].role == new[b].role
            return same_role * (0.5 + likeness(grams[old[a].content], grams[new[b].content]))

        for a, b in align(keys[0], keys[1], alike):
            was, now = (None if n is None else side[n] for n, side in ((a, old), (b, new)))
            text = TextEdits(was.content if was else "", now.content if now else "", title)
            yield _Part(field, next(each.role for each in (was, now) if each), text)

    def _members(self) -> Iterator[list[_Member]]:
        def of(numbers: Iterable[int]) -> list[_Member]:
            return [(n, own) for n in numbers for own in range(len(self._parts[n].text.edits))]

        examples = {
            number
            for number, (first, second) in enumerate(pairwise(self._parts))
            if (first.role, second.role) == ("user", "assistant") and _come_or_go(first, second)
        }
        for number in range(len(self._parts)):
            if number in examples:
                yield of([number, number + 1])
            elif number - 1 not in examples:
                yield from ([member] for member in of([number]))

    def _join_dependent(self, is_valid: Callable[[Prompts], bool]) -> None:
        """Join each edit that breaks a template to the nearest one with which it does not."""
        broken = [
            group for edit, group in enumerate(self._groups) if not is_valid(self.apply([edit]))
        ]
        while pair := next(self._mending_pairs(broken, is_valid), None):
            first, second = sorted(pair)
            broken = [each for each in broken if each not in (self._groups[n] for n in pair)]
            self._groups[first] = sorted(self._groups[first] + self._groups.pop(second))

    def _mending_pairs(
        self, broken: list[list[_Member]], is_valid: Callable[[Prompts], bool]
    ) -> Iterator[tuple[int, int]]:
        tags = [
            edit
            for edit in range(len(self))
            if any("{" in each.edit.before + each.edit.after for each in self.changes(edit))
            or self._groups[edit] in broken
        ]
        pairs = [(a, b) for a in tags for b in tags if a != b and self._groups[a] in broken]
        for pair in sorted(pairs, key=lambda pair: abs(pair[0] - pair[1])):
            if is_valid(self.apply(pair)):
                yield pair


def _come_or_go(*parts: _Part) -> bool:
    """Whether the messages are all new, or all gone."""
    return any(not any(side) for side in zip(*(part.text.ends for part in parts), strict=True))
