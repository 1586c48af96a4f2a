"""Reads which documents are relevant to an item, and finds them among a response's passages."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from benchledger.domain.responses import Passage
from benchledger.formats.printed import parse_structure
from benchledger.scoring.base import ScoringError, shorten
from benchledger.scoring.phrases import has_phrase, normalize_text

Grades = dict[str, float]
"""The relevance of each document, by its id or its text. It is above 0."""

_SHORTEST_CHUNK = 50
_SEPARATORS = ",;|"
_GRADE_KEYS = ("relevance", "grade", "score")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")
_CODE = re.compile(r"\S*[\d_./:#-]\S*")
_UNSPACED_SENTENCE = re.compile(r"[\u0e00-\u0e7f\u3000-\u9fff\uff00-\uffef]{12}")
_GIVE_IDS = (
    'Give each passage an `id`, as `reply: {passages: "hits[].{id: doc, text: chunk}"}` does for '
    "an `http` model"
)


class Ranking(NamedTuple):
    """The relevant documents, and where a response has them."""

    grades: Grades
    found: list[list[str]]
    """For each distinct document that was retrieved, best first, the relevant ones that it is."""
    places: list[int]
    """For each passage, the position in `found` of the document that it is, or is a chunk of."""


def read_relevant(cell: Any) -> Grades | str:
    """Reads a cell of the relevant column. Raises `ValueError` if it names no documents.

    Plain text is returned as it is, since only the passages show whether it is one id or several.
    """
    value = parse_structure(cell)
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("{") and ":" in text:
            raise ValueError('grades should be valid JSON, such as {"a": 2, "b": 1}')
        is_bracketed = re.fullmatch(r"\[[^][]*\]", text)
        return (text[1:-1] if is_bracketed else text).strip(f"{_SEPARATORS} \n") or {}
    is_by_id = isinstance(value, Mapping) and not value.keys() & {"id", "text"}
    entries = value if isinstance(value, list) else [value]
    grades: Grades = {}
    for name, given in value.items() if is_by_id else map(_name_and_grade, entries):
        if (key := _as_id(name)) and (grade := _as_grade(given)) > 0:
            grades[key] = max(grade, grades.get(key, 0))
    return grades


def lists_texts(cell: Any) -> bool:
    """Whether a cell says that its entries are texts, as in `[{"text": "..."}]`."""
    entries = parse_structure(cell)
    return isinstance(entries, list) and all(
        isinstance(each, Mapping) and each.get("id") is None for each in entries
    )


def _name_and_grade(entry: Any) -> tuple[Any, Any]:
    if not isinstance(entry, Mapping):
        return entry, 1
    if not entry.keys() & {"id", "text"}:
        raise ValueError("each object in a list should have an `id` or a `text`")
    name = entry.get("text") if entry.get("id") is None else entry["id"]
    return name, next((entry[key] for key in _GRADE_KEYS if key in entry), 1)


def _as_id(name: Any) -> str:
    """Spreadsheets and pandas turn the id 12 into 12.0."""
    if isinstance(name, bool) or not isinstance(name, str | int | float | None):
        raise ValueError(f"{shorten(repr(name))} is neither an id nor a text")
    text = "" if name is None else str(name).strip()
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _as_grade(given: Any) -> float:
    try:
        # Parquet gives every row the keys of all rows, with null for those that it lacks.
        if isfinite(grade := float(0 if given is None else given)):
            return grade
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"the grade {shorten(repr(given))} should be a number")


def rank(relevant: Grades | str, passages: Sequence[Passage]) -> Ranking:
    """Matches passages to relevant documents. Raises `ScoringError` where that would be a guess."""
    ids = [_as_id(each.id) for each in passages]
    texts = [(each.text or "").strip() for each in passages]
    if any(ids) and not all(ids):
        raise ScoringError(f"Only some of the passages have an id. {_GIVE_IDS}.")
    if passages and not any(ids) and not any(texts):
        raise ScoringError(f"The passages have neither ids nor texts. {_GIVE_IDS}.")
    # A retriever that returns a plain list of ids has them as its passages' texts.
    names = ids if any(ids) else list(map(_as_id, texts))
    are_texts = not any(ids) and any(map(_is_prose, texts))
    wants_texts = _is_text(relevant) if isinstance(relevant, str) else any(map(_is_prose, relevant))
    if are_texts and wants_texts:
        return _match_texts(relevant, texts)
    grades = (
        _split_ids(relevant, [] if are_texts else names) if isinstance(relevant, str) else relevant
    )
    if passages and grades.keys().isdisjoint(names):
        example = shorten(repr(next(iter(grades))))
        if are_texts and all(map(_is_prose, texts)):
            raise ScoringError(
                f"The relevant documents are ids, such as {example}, but the passages have only "
                f"texts. {_GIVE_IDS}."
            )
        # Ids with spaces in them may be titles, which are as long as a short text.
        if wants_texts and not any(" " in name for name in names):
            if any(map(_is_prose, texts)):
                return _match_texts(relevant, texts)
            raise ScoringError(
                f"The relevant documents are texts, such as {example}, but the passages have only "
                f"ids, such as {shorten(repr(names[0]))}. List ids in the dataset, or give each "
                "passage its `text`."
            )
    _refuse_respelled(grades, names)
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    found = [[name] if name in grades else [] for name in places]
    return Ranking(grades, found, [places[name] for name in names])


def _is_prose(text: str) -> bool:
    return len(text.split(maxsplit=2)) > 2 or bool(_UNSPACED_SENTENCE.search(text))


def _is_text(cell: str) -> bool:
    """Whether a cell holds prose, and not a list of ids."""
    has_prose = any(map(_is_prose, _pieces(cell, _SEPARATORS)))
    return has_prose and not all(map(_CODE.fullmatch, cell.split()))


def _pieces(text: str, separators: Iterable[str]) -> list[str]:
    parts = re.split(f"[\n{''.join(separators)}]", text)
    return list(filter(None, map(_as_id, parts)))


def _split_ids(cell: str, retrieved: Collection[str]) -> Grades:
    """Splits a cell into ids. A character that the retrieved ids contain separates nothing."""
    if (whole := _as_id(cell)) in retrieved:
        return {whole: 1}
    inside = set("".join(retrieved))
    marks = [mark for mark in _SEPARATORS if mark in cell and mark not in inside]
    pieces = _pieces(cell, marks)
    words = [word for piece in pieces for word in _pieces(piece, " \t")]
    if " " not in inside and all(map(_CODE.fullmatch, words)):
        pieces = words
    finer = _SEPARATORS if len(pieces) > 1 else f"{_SEPARATORS} "
    hidden = (part for each in pieces if each not in retrieved for part in _pieces(each, finer))
    is_found = any(piece in retrieved for piece in pieces)
    is_mixed = is_found and len(marks) > 1 and not all(map(_CODE.fullmatch, pieces))
    if is_mixed or any(part in retrieved for part in hidden):
        raise _ambiguous(cell)
    return dict.fromkeys(pieces if is_found or not _is_text(cell) else [whole], 1)


def _split_texts(cell: str, passages: Collection[str]) -> Grades:
    """Splits a cell into texts at `|`. Other marks are as likely to be a text's own."""
    if any(normalize_text(cell) in passage for passage in passages):
        return {cell: 1}
    texts = list(filter(None, map(str.strip, cell.split("|"))))
    lines = [normalize_text(line) for line in _pieces(cell, ";")]
    is_line_found = any(_overlap(line, passage) for line in lines for passage in passages)
    is_clause_found = any(normalize_text(each) in passages for each in _pieces(cell, ","))
    if len(texts) == 1 and (is_clause_found or (len(lines) > 1 and is_line_found)):
        raise _ambiguous(cell)
    return dict.fromkeys(texts, 1)


def _ambiguous(cell: str) -> ScoringError:
    return ScoringError(
        f"It is not clear whether {shorten(repr(cell))} names one relevant document or several. "
        'Write it as a JSON list, such as ["a", "b"].'
    )


def _refuse_respelled(relevant: Grades, retrieved: Collection[str]) -> None:
    """Such ids are probably one document, but some systems do tell them apart."""

    def loosely(name: str) -> str:
        return name.casefold().lstrip("0")

    missed = {loosely(name): name for name in relevant if name not in retrieved}
    for name in retrieved:
        if name not in relevant and (other := missed.get(loosely(name))):
            raise ScoringError(
                f"The relevant id {shorten(repr(other))} and the passage's {shorten(repr(name))} "
                "differ only in letter case or leading zeros. Spell it in the dataset as the "
                "retriever does, in a text cell."
            )


def _match_texts(relevant: Grades | str, texts: Sequence[str]) -> Ranking:
    """A passage matches a relevant text that it quotes, or of which it is a chunk."""
    passages = list(map(normalize_text, texts))
    distinct = dict.fromkeys(passages)
    grades = _split_texts(relevant, distinct) if isinstance(relevant, str) else relevant
    wanted = {name: normalize_text(name) for name in grades}
    found: list[list[str]] = []
    seen: dict[str, int] = {}
    places: dict[str, int] = {}
    for text in distinct:
        matches = [name for name, each in wanted.items() if _finds(text, each)]
        new = [name for name in matches if name not in seen]
        if new or not matches:
            places[text] = len(found)
            found.append(new)
        else:
            places[text] = seen[matches[0]]
        seen |= dict.fromkeys(new, places[text])
    return Ranking(grades, found, [places[text] for text in passages])


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return one == other or (_is_prose(shorter) and has_phrase(longer, shorter))


def _finds(passage: str, relevant: str) -> bool:
    """A short piece of a relevant text may be a heading that all documents share."""
    return len(passage) >= min(_SHORTEST_CHUNK, len(relevant) / 2) and _overlap(passage, relevant)
