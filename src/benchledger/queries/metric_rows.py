"""Reads what each answer contributes to a metric of the whole run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from json import loads
from typing import Any, NamedTuple

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.responses import Response
from benchledger.domain.runs import Result, is_part_of
from benchledger.scoring.base import ScoringError
from benchledger.scoring.custom import FunctionScorer
from benchledger.scoring.registry import load_offline_scorer
from benchledger.scoring.results_function import table_row
from benchledger.scoring.run_metrics import RunMetric
from benchledger.storage.results import read_responses, with_metric_errors
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_items


class ScoredAnswer(NamedTuple):
    entry: ItemEntry
    result: Result


class NoRow(Enum):
    """Why an answer contributes nothing."""

    NOT_APPLICABLE = "the scorer is not for its item"
    LOST = "the scorer failed on it, or it was redacted"


def stored_statistics(result: Result) -> Mapping[str, Any]:
    return _parse(result.statistics) if result.statistics else {}


_parse: Callable[[str], Mapping[str, Any]] = lru_cache(maxsize=4096)(loads)
"""A classifier's answers have few distinct statistics, and a comparison reads each many times."""


def read_statistics(
    source: Reader, metric: RunMetric, answers: Sequence[ScoredAnswer]
) -> list[Any]:
    """Return each answer's statistics for a summed metric, or a `NoRow`.

    An answer that was stored without them is scored again. Raises `ScoringError` if that needs a
    model, since leaving out the answers that are hard to read would bias the rest.
    """
    rows = [stored_statistics(each.result).get(metric.name) for each in answers]
    lacking = [each for each, row in zip(answers, rows, strict=True) if row is None]
    again = _statistics_anew(source, metric, lacking)
    return [next(again) if row is None else row for row in rows]


def _statistics_anew(
    source: Reader, metric: RunMetric, answers: Sequence[ScoredAnswer]
) -> Iterator[Any]:
    assert metric.summed is not None
    scorer = load_offline_scorer(metric.scorer)
    marked = with_metric_errors(source, [each.result for each in answers])
    for result, (item, response) in zip(marked, _read_content(source, answers), strict=True):
        failed = (name for name, value in loads(result.metrics or "{}").items() if value is None)
        if item and not metric.covers(item.id):
            yield NoRow.NOT_APPLICABLE
        elif result.details and any(is_part_of(metric.name, name) for name in failed):
            yield NoRow.LOST
        elif scorer is None:
            raise _not_recorded(metric)
        elif item and (
            scorer.validate_item(item) or metric.summed.name not in scorer.blank_statistics(item)
        ):
            yield NoRow.NOT_APPLICABLE
        elif item is None or response is None:
            yield NoRow.LOST
        else:
            try:
                yield scorer.score(item, response).statistics[metric.summed.name]
            except ScoringError:
                raise _not_recorded(metric) from None


def _not_recorded(metric: RunMetric) -> ScoringError:
    return ScoringError(
        f"Some answers were scored without recording what {metric.name} needs, and "
        f"{metric.scorer.rule.name} cannot score them again without its extractor or in this "
        "release. Run the model again, and if that run is the baseline, promote the new one."
    )


def read_table_rows(
    source: Reader, function: FunctionScorer, spec: ScorerSpec, answers: Sequence[ScoredAnswer]
) -> list[Any]:
    """Return each answer's row of a function's `results`, or a `NoRow`."""
    texts = read_texts(source, (each.result.extracted for each in answers))
    scorer, rows = None, list[Any]()
    for (_, result), (item, response) in zip(answers, _read_content(source, answers), strict=True):
        extracted = texts.get(result.extracted)
        if item and response and result.extracted and extracted is None:
            # An answer that was scored anew, and not stored, has only the hash of this text.
            scorer = scorer or load_offline_scorer(spec)
            extracted = scorer.score(item, response).extracted if scorer else None
        if item is None or response is None or (result.extracted and extracted is None):
            rows.append(NoRow.LOST)
        else:
            rows.append(table_row(function, item, response, result, extracted))
    return rows


def _read_content(
    source: Reader, answers: Sequence[ScoredAnswer]
) -> Iterator[tuple[Item | None, Response | None]]:
    items = read_items(source, (each.entry for each in answers))
    responses = read_responses(source, [each.result for each in answers])
    return zip((items.get(each.entry.id) for each in answers), responses, strict=True)
