"""Splits the difference between two texts into edits, any of which can be applied on its own."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, pairwise, product
from operator import attrgetter
from typing import Literal, NamedTuple

from benchledger.domain.diffs import LONG_LINE
from benchledger.domain.errors import InputError

MOST_SENTENCES = 2_000
MOST_CHANGED_SENTENCES = 600

_MIN_LIKENESS = 0.45
_MIN_WRAP_WIDTH = 40
_BREAK = re.compile(
    r"((?<!\s)\s*\n\s*"
    r"|(?:(?<=[.!?।؟])|(?<=[.!?][\"'”)]))(?<!\b[a-z]\.[a-z]\.)(?<!\bvs\.)\s+"
    r"|(?<=[。！？])(?![。！？」”）]|$)\s*)"
)
_LIST_NUMBER = re.compile(r"\d{1,3}[.)](?: |$)")


EditKind = Literal["added", "removed", "reworded", "moved", "layout"]
"""`layout` is all changes of line endings, spaces, blank lines and a list's numbers, as one."""


class Edit(NamedTuple):
    kind: EditKind
    before: str = ""
    after: str = ""


@dataclass
class _Sentence:
    """A sentence, or a line that is none, with the white space around it."""

    text: str
    line: int
    space_before: str
    space_after: str

    @property
    def words(self) -> str:
        """What is left of it without its layout."""
        words = " ".join(self.text.split())
        return words[found.end() :] if (found := _LIST_NUMBER.match(words)) else words


@dataclass(eq=False)
class _Slot:
    """A place that has a sentence in the old text, in the new one, or in both."""

    old: _Sentence | None
    new: _Sentence | None
    edit: int | None = None

    @property
    def is_changed(self) -> bool:
        return not (self.old and self.new and self.old.words == self.new.words)


class TextEdits:
    """The edits that turn one text into another, in the order of the text."""

    def __init__(self, before: str, after: str, title: str) -> None:
        """Raises `InputError`, whose message begins with `title`, if there is too much to split."""
        self.ends = before, after
        old, new = _sentences(before), _sentences(after)
        if max(len(old), len(new)) > MOST_SENTENCES:
            raise too_large(title, f"has over {MOST_SENTENCES:,} lines and sentences")
        old_words, new_words = [each.words for each in old], [each.words for each in new]
        if len(set(old_words) ^ set(new_words)) > MOST_CHANGED_SENTENCES:
            raise too_large(title, f"differs in over {MOST_CHANGED_SENTENCES} lines and sentences")
        in_both = set(old_words) & set(new_words)
        grams = {words: trigrams(words) for words in {*old_words, *new_words} - in_both}

        def rewording(a: int, b: int) -> float:
            alike = likeness(grams.get(old_words[a], set()), grams.get(new_words[b], set()))
            return alike if alike >= _MIN_LIKENESS else 0

        self._slots = [
            _Slot(None if a is None else old[a], None if b is None else new[b])
            for a, b in align(old_words, new_words, rewording)
        ]
        self.edits: list[Edit] = []
        for kind, slots in _group(self._slots, by_line="\n" in f"{before.strip()}{after.strip()}"):
            for slot in slots:
                slot.edit = len(self.edits)
            sides = [slot.old for slot in slots], [slot.new for slot in slots]
            self.edits.append(Edit(kind, *(_joined(side) for side in sides)))
        self._layout = len(self.edits)
        if self._write(range(self._layout)) != after:
            self.edits.append(Edit("layout"))

    def apply(self, chosen: Collection[int]) -> str:
        """Return the old text with the edits at these positions made."""
        if not chosen:
            return self.ends[0]
        return self.ends[1] if len(chosen) == len(self.edits) else self._write(chosen)

    def _write(self, chosen: Collection[int]) -> str:
        shown = []
        for slot in self._slots:
            edit = self._layout if slot.edit is None else slot.edit
            if sentence := slot.new if edit in chosen else slot.old:
                shown.append((slot, sentence))
        if not shown:
            return ""
        relaid = self._layout in chosen
        frame = self.ends[relaid]
        parts = [
            frame[: len(frame) - len(frame.lstrip())] if frame.strip() else "",
            shown[0][1].text,
        ]
        for (last, _), (slot, sentence) in pairwise(shown):
            parts += _space_between(last, slot, relaid=relaid), sentence.text
        text = "".join(parts) + frame[len(frame.rstrip()) :]
        keeps_endings = not relaid and "\n" in self.ends[0]
        return text.replace("\r\n", "\n") if keeps_endings and "\r" not in self.ends[0] else text


def align(
    old: Sequence[Hashable], new: Sequence[Hashable], alike: Callable[[int, int], float]
) -> Iterator[tuple[int | None, int | None]]:
    """Pair the positions of two lists in order: equal elements first, then the most alike.

    None stands opposite an element without a partner. Elements whose likeness is 0 are not paired.
    """
    pairs: list[tuple[int, int]] = []
    for tag, a0, a1, b0, b1 in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            pairs += zip(range(a0, a1), range(b0, b1), strict=True)
            continue
        found: list[tuple[int, int]] = []
        ranked = [
            (-score, abs((a - a0) - (b - b0)), a, b)
            for a, b in product(range(a0, a1), range(b0, b1))
            if (score := 2 if old[a] == new[b] else alike(a, b))
        ]
        for *_, a, b in sorted(ranked):
            if all((a - x) * (b - y) > 0 for x, y in found):
                found.append((a, b))
        pairs += sorted(found)
    for (last_a, last_b), (a, b) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
        yield from ((each, None) for each in range(last_a + 1, a))
        yield from ((None, each) for each in range(last_b + 1, b))
        if a < len(old):
            yield a, b


def trigrams(text: str) -> set[str]:
    """Characters, unlike words, serve for every script."""
    padded = f" {text.lower()} "
    return {padded[start : start + 3] for start in range(len(text))}


def likeness(a: set[str], b: set[str]) -> float:
    """Return Dice's coefficient."""
    return 2 * len(a & b) / (len(a) + len(b)) if a and b else 0


def _sentences(text: str) -> list[_Sentence]:
    body = text.strip()
    if not body:
        return []
    start = len(text) - len(text.lstrip())
    parts = [text[:start], *_BREAK.split(body), text[start + len(body) :]]
    found: list[_Sentence] = []
    line = 0
    for before, own, after in zip(parts[:-1:2], parts[1::2], parts[2::2], strict=True):
        line += "\n" in before
        found.append(_Sentence(own, line, before, after))
    return _unwrapped(found)


def _unwrapped(found: list[_Sentence]) -> list[_Sentence]:
    """Join a list's number to its text, and the lines of a sentence that was wrapped."""
    widths: dict[int, int] = defaultdict(int)
    for each in found:
        widths[each.line] += len(each.text) + 1
    whole: list[_Sentence] = []
    for each in reversed(found):
        rest = whole[-1] if whole else None
        is_number = "\n" not in each.space_after and _LIST_NUMBER.fullmatch(each.text)
        if rest and (is_number or _runs_on(each, rest, widths[each.line])):
            rest.text = each.text + each.space_after + rest.text
            rest.line, rest.space_before = each.line, each.space_before
        else:
            whole.append(each)
    return whole[::-1]


def _runs_on(start: _Sentence, rest: _Sentence, width: int) -> bool:
    return (
        start.space_after.count("\n") == 1
        and width > _MIN_WRAP_WIDTH
        and (start.text[-1].isalnum() or start.text[-1] == ",")
        and rest.text[0].islower()
        and rest.text[-1] in ".!?"
    )


def _group(slots: list[_Slot], *, by_line: bool) -> list[tuple[EditKind, list[_Slot]]]:
    """Return each edit's kind and slots. A short line that is all new, or all gone, is one edit."""
    groups: list[list[_Slot]] = []
    gone: dict[str, list[_Slot]] = defaultdict(list)
    for slot in slots:
        if slot.old and not slot.new:
            gone[slot.old.words].append(slot)
    moves = {
        slot: gone[slot.new.words].pop(0)
        for slot in slots
        if slot.new and not slot.old and gone[slot.new.words]
    }
    taken = {*moves, *moves.values()}
    for side in ("new", "old") if by_line else ():
        present = [slot for slot in slots if getattr(slot, side)]
        for _, members in groupby(present, attrgetter(f"{side}.line")):
            line = list(members)
            is_short = len(_joined([getattr(slot, side) for slot in line])) <= LONG_LINE
            if is_short and all(slot.is_changed and slot not in taken for slot in line):
                groups.append(line)
                taken |= set(line)
    groups += [[slot] for slot in slots if slot.is_changed and slot not in taken]
    edits = [(_kind(group), group) for group in groups]
    edits += [("moved", [slot, origin]) for slot, origin in moves.items()]
    place = {slot: number for number, slot in enumerate(slots)}
    return sorted(edits, key=lambda edit: place[edit[1][0]])


def _kind(slots: list[_Slot]) -> EditKind:
    if not any(slot.old for slot in slots):
        return "added"
    return "reworded" if any(slot.new for slot in slots) else "removed"


def _joined(sentences: Sequence[_Sentence | None]) -> str:
    return "".join(each.text + each.space_after for each in sentences if each).rstrip()


def _space_between(first: _Slot, second: _Slot, *, relaid: bool) -> str:
    """Two sentences that had others between them keep the wider break, and so their own lines."""
    sides = [(first.old, second.old), (first.new, second.new)][:: -1 if relaid else 1]
    for a, b in sides:
        if a and b:
            return max(b.space_before, a.space_after, key=lambda space: space.count("\n"))
    a, b = first.old or first.new, second.old or second.new
    return "\n" if a and b and "\n" in a.space_after + b.space_before else " "


def too_large(title: str, why: str) -> InputError:
    return InputError(
        f"{title} {why}, which is too much to bisect. If its edits are in git, bisect the commits "
        "with --good and --bad."
    )
