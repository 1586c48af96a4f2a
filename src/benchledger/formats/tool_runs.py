"""What the readers of other tools' logs share: locating a fault, and gathering a run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedAnswer, ImportedItem, ImportedRun, ImportedScore
from benchledger.domain.items import Item
from benchledger.formats.cells import quoted
from benchledger.formats.metrics import Scale

_ROUNDING = 1e-6


@contextmanager
def reading_at(path: Path, place: str = "") -> Iterator[None]:
    """Turns whatever a log of the wrong shape raises into an error that says where."""
    where = f"{path}, {place}" if place else str(path)
    advice = "Import the file as the tool wrote it."
    try:
        yield
    except ValidationError as error:
        field = error.errors()[0]
        problem = f"{'.'.join(map(str, field['loc'][:1]))} is not valid ({field['msg']})"
        raise InputError(f"{where}: {problem}. {advice}") from error
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from error
    except KeyError as error:
        raise InputError(f"{where}: {quoted(str(error.args[0]))} is missing. {advice}") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{where}: a value is of the wrong kind ({error}). {advice}") from error


def one_line(value: Any) -> str:
    """Free text as a name."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)[:200]).split())


def benchmark_name(value: Any) -> str | None:
    return re.sub("[:@]", "-", one_line(value or "")) or None


def category_in(metadata: Any) -> str | None:
    fields = metadata if isinstance(metadata, dict) else {}
    return one_line(fields.get("category") or fields.get("subject") or "") or None


class RunBuilder:
    """One run's results. Each further result for an item is its next repeat."""

    def __init__(self) -> None:
        self.items: dict[str, ImportedItem] = {}
        self.content: dict[str, Item] = {}
        self.scores: list[ImportedScore] = []
        self.answers: dict[tuple[str, int], ImportedAnswer] = {}
        self.repeats: Counter[str] = Counter()

    def add(self, item: Item, score: float | None, answer: ImportedAnswer) -> None:
        self.content.setdefault(item.id, item)
        self.items.setdefault(item.id, ImportedItem(item.id, item.category))
        self.answers[item.id, self.repeats[item.id]] = answer
        self._count(item.id, score)

    def add_missing(self, item_id: str) -> None:
        self.items.setdefault(item_id, ImportedItem(item_id))
        self._count(item_id, None)

    def _count(self, item_id: str, score: float | None) -> None:
        self.scores.append(ImportedScore(item_id, self.repeats[item_id], score))
        self.repeats[item_id] += 1

    @property
    def errors(self) -> int:
        return sum(score.value is None for score in self.scores)

    def disagreement(self, tool: str, reported: Any, scale: Scale, cause: str) -> list[str]:
        """A note, if the tool's own figure is not the mean of the items that the file has."""
        by_item = defaultdict(list)
        for item, _, value in self.scores:
            if value is not None:
                by_item[item].append(value)
        if not by_item or not isinstance(reported, int | float):
            return []
        ours = fmean(map(fmean, by_item.values()))
        theirs = (reported - scale.worst) / (scale.best - scale.worst)
        if not abs(ours - theirs) > _ROUNDING:
            return []
        return [f"The score is {ours:.1%}, where {tool} reports {theirs:.1%}: {cause}."]

    def run(
        self, file: Path, benchmark: str | None, model: str, time: datetime | None, **more: Any
    ) -> ImportedRun:
        results = self.items, self.scores, self.content, self.answers
        return ImportedRun(benchmark, model, time, *results, file=file, **more)
