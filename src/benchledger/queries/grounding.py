"""Finds an answer's unsupported claims in its text, and the relevant ones among its passages."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.runs import Run
from benchledger.queries.answers import Answer
from benchledger.scoring.base import ScoringError
from benchledger.scoring.retrieval import Retrieval, Retrieved
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version

# Scripts from Thai onwards may have no spaces, so a claim in them can begin anywhere.
_INSIDE_A_WORD = r"(?<=[^\W_\u0e00-\U0010ffff])[^\W_\u0e00-\U0010ffff]|(?<=\d[.,])\d|(?<=\d)[.,]\d"


class MarkedAnswer(NamedTuple):
    pieces: list[tuple[str, bool]]
    """The whole text in pieces, each with whether it is part of an unsupported claim."""
    found: list[str]
    missing: list[str]
    """The claims that are not in the text word for word, since the judge reworded them."""
    repeated: list[str]
    """The claims that are marked in several places, since the judge does not say which it meant."""


def mark_claims(answer: Answer) -> MarkedAnswer | None:
    """Mark the claims that a scorer found unsupported, or return None if there is none."""
    if not (claims := list(dict.fromkeys(_unsupported_claims(answer)))):
        return None
    text, counts = answer.answer or "", Counter[str]()
    marked = [False] * len(text)
    for claim in claims:
        for start, end in _occurrences(claim, text):
            marked[start:end] = [True] * (end - start)
            counts[claim] += 1
    runs = groupby(zip(text, marked, strict=True), key=lambda each: each[1])
    return MarkedAnswer(
        pieces=[("".join(character for character, _ in run), mark) for mark, run in runs],
        found=list(counts),
        missing=[claim for claim in claims if claim not in counts],
        repeated=[claim for claim, count in counts.items() if count > 1],
    )


def _unsupported_claims(answer: Answer) -> Iterator[str]:
    """Yield the claims of the primary scorer and of the others, whose details may be a user's."""
    others = answer.details.get("scorers")
    for details in (answer.details, *(others.values() if isinstance(others, dict) else ())):
        claims = details.get("unsupported") if isinstance(details, dict) else None
        if isinstance(claims, list):
            yield from (claim for claim in claims if isinstance(claim, str) and claim.strip())


def _occurrences(claim: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield where the claim stands as whole words, so that "5 days" is not found in "15 days"."""
    inside_a_word = re.compile(_INSIDE_A_WORD).match
    start = text.find(claim)
    while start >= 0:
        if not (inside_a_word(text, start) or inside_a_word(text, start + len(claim))):
            yield start, start + len(claim)
        start = text.find(claim, start + 1)


def read_relevance(source: Reader, run: Run, item: Item, answer: Answer) -> Retrieved | None:
    """Match an answer's passages to the item's relevant documents, as the run's scorer did.

    Returns None if `retrieval` is not among its scorers, or cannot score this answer today.
    """
    spec = get_version(source, run.benchmark, run.benchmark_version).scorer
    if spec and isinstance(answer.passages, tuple):
        with suppress(InputError, ScoringError):
            scorer = Retrieval.among(spec)
            return scorer.match(item, answer.passages) if scorer else None
    return None
