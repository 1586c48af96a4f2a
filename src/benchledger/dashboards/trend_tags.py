"""Words what is notable about the runs of a trend's chart, and keeps those tags apart.

Only the browser knows the plot's width, so each tag gets a place for each of a few widths.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from benchledger.dashboards.charts import GREY
from benchledger.dashboards.trend_legend import CHANGE_POINT, DRIFTS, OUTLIER, WARNING
from benchledger.domain.measures import MEASURES
from benchledger.queries.trends import Series

_WIDTHS_PX = (270, 450, 640, 1000)
_MOST = 12
"""More tags of one kind would hide the line. The signs and the legend still name them."""
_LETTER_PX, _LINE_PX, _BELOW_PX, _CLEAR_PX = 6.8, 13, 15, 7


class _Box(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float


def tag_layer(rows: pd.DataFrame, series: Series, span_px: float) -> dict[str, Any] | None:
    """Return the data and mark of the tags, each below its `foot`. The values span `span_px`."""
    tag, tint = _words(rows, series)
    if not tag.any():
        return None
    foot = rows["low"].where(rows["doubt"] == "", rows["value"])
    xs, highest = rows["x"] - rows["x"].min(), rows["high"].max()
    span = highest - (rows["low"].min() if series.unit == "share" else 0)
    tags = pd.DataFrame(
        {
            **rows[["x", "Time (UTC)"]],
            "foot": foot,
            "tag": tag,
            "colour": tint,
            "across": xs / xs.max() if xs.any() else 0.5,
            "down": (highest - foot) * span_px / (span or 1),
            "minor": rows["step"] == "",
            "ruled": (rows["new_model"] != "") | (rows["new_benchmark"] != ""),
        }
    )[(tag != "") & foot.notna()].sort_values(["minor", "down"])
    values = tags.to_dict("records")
    places = zip(*(_place(values, width) for width in _WIDTHS_PX), strict=True)
    place = f"datum.places[{' + '.join(f'(width >= {w})' for w in _WIDTHS_PX[1:])}]"
    mark = {"type": "text", "lineBreak": "\n", "baseline": "top", "lineHeight": _LINE_PX}
    mark |= {"dx": {"expr": f"{place}[0]"}, "dy": {"expr": f"{place}[1]"}}
    return {
        "data": {"values": [v | {"places": p} for v, p in zip(values, places, strict=True)]},
        "mark": mark | {"fontSize": 12, "fontWeight": "bold"},
    }


def _words(rows: pd.DataFrame, series: Series) -> tuple["pd.Series[str]", "pd.Series[str]"]:
    """Return each row's lines, and the colour of the first."""
    repeats = rows["repeats"].fillna(rows["repeats"].min()).astype(int)
    is_total = bool(series.measure and MEASURES[series.measure].is_total)
    kinds = [
        (rows["step"] != "", rows["step"], CHANGE_POINT.colour),
        *((rows["drift"] == key, sign.name, sign.colour) for key, sign in DRIFTS.items()),
        (rows["doubt"] == "errors", rows["failed"], WARNING),
        (rows["outlier"], OUTLIER.name, OUTLIER.colour),
        ((repeats > repeats.min()) & is_total, repeats.astype(str) + " repeats", GREY),
    ]
    tag, tint = pd.Series("", rows.index), pd.Series(GREY, rows.index)
    for applies, text, colour in reversed(kinds):
        if 0 < applies.sum() <= _MOST:
            tag, tint = tag.mask(applies, text + "\n" + tag), tint.mask(applies, colour)
    return tag.str.strip(), tint


def _place(tags: Sequence[dict[Any, Any]], width: int) -> Iterator[tuple[float, float]]:
    """Yield each tag's offsets: inside the plot, beside a version's rule, and clear of others."""
    taken: list[_Box] = []
    for tag in tags:
        lines = tag["tag"].split("\n")
        half, height = _LETTER_PX * max(map(len, lines)) / 2, _LINE_PX * len(lines)
        x = tag["across"] * width
        aside = (half + _CLEAR_PX) * (1 if x + 2 * half < width else -1) * tag["ruled"]
        middle = min(max(x + aside, half), width - half)
        left, right, top = middle - half - 2, middle + half + 2, tag["down"]
        for box in sorted(taken, key=lambda box: box.top):
            if box.left < right and left < box.right and box.top - height < top < box.bottom:
                top = box.bottom
        taken.append(_Box(left, right, top, top + height + 2))
        yield middle - x, _BELOW_PX + top - tag["down"]
