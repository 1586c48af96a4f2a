"""Builds the chart of a series over time.

Nothing in the chart is shown by colour alone. Up to six models get a colour and a shape each, and
the others are named in their tooltips. More than twelve version changes of one kind shrink to ticks
above the chart.

It is written as plain Vega-Lite, since Altair takes a third of a second to check so many layers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from benchledger.dashboards.charts import GREY
from benchledger.dashboards.trend_legend import (
    BASELINE_SCORE,
    CHANGE_POINT,
    DOUBTS,
    DRIFTS,
    NEW_BENCHMARK,
    NEW_MODEL,
    OUTLIER,
    VERDICTS,
    Sign,
    model_signs,
)
from benchledger.dashboards.trend_rows import (
    DETAILS,
    baseline_levels,
    change_labels,
    coloured_models,
    is_timed,
)
from benchledger.dashboards.trend_tags import tag_layer
from benchledger.queries.trends import SCORE
from benchledger.services.trends import TrendReport

_Spec = dict[str, Any]
_FORMATS = {"share": "~%", "dollars": "$,~f", "seconds": ",~f", "count": ",~f"}
_COLOUR = {"field": "colour", "type": "nominal", "scale": None}
_TO_FLOOR = {"expr": "datum.doubt == 'unmeasured' ? height - scale('y', datum.level) : 0"}
"""The offset that puts a night without a value below the scale, so that it is read as none."""
_HEIGHT_PX, _AXIS_PX, _HEADROOM_PX, _LETTER_PX = 440, 70, 36, 6.5
_FEW = 12
"""Up to this many, each run or change is drawn in full. More would hide the line."""


class TrendChart:
    """The chart of a trend's `chart_rows`: its data, its specification, and the signs it uses."""

    def __init__(self, report: TrendReport, rows: pd.DataFrame) -> None:
        self._report, self._series = report, report.series
        self._models = model_signs(coloured_models(report.trend.points))
        self.models = [s for name, s in self._models.items() if name in set(rows["series"])]
        self.signs: list[Sign] = []
        signs = [self._models[name] for name in rows["series"]]
        self.rows = rows.assign(
            colour=[sign.colour for sign in signs],
            shape=[sign.path for sign in signs],
            # Vega-Lite would drop a row without a value. `_TO_FLOOR` moves it from this level.
            level=rows["value"].fillna(rows["value"].min()),
            top=rows["high"].where(rows["doubt"] == "", rows["value"]),
            long=(rows.groupby("Model")["x"].transform("size") > _FEW) & _has_neighbour(rows),
        )
        self._x, self._y = self._x_axis(), self._y_axis()
        layers = [
            *self._version_changes(),
            *self._baselines(),
            *self._lines(),
            *self._runs(),
            *self._findings(),
            *self._verdicts(),
            self._click_targets(),
        ]
        data = {"datasets": {"runs": self.rows}, "data": {"name": "runs"}}
        # Only a run's click target has words for a screen reader. The rest would read out paths.
        look = {"height": _HEIGHT_PX, "config": {"mark": {"aria": False}}}
        self.spec = {**look, **data, "encoding": {"x": self._x}, "layer": layers}

    def _layer(self, where: str, mark: _Spec, at: str = "value", **encoding: Any) -> _Spec:
        """Draw the rows for which the Vega expression `where` holds, at the height of `at`."""
        channels = {"y": self._y | {"field": at}, **encoding}
        return {"transform": [{"filter": where}], "mark": mark, "encoding": channels}

    def _symbols(self, column: str, signs: Mapping[str, Sign], **mark: Any) -> Iterator[_Spec]:
        """Draw the sign that each row names in `column`, and add those drawn to the legend."""
        for key, sign in signs.items():
            if (self.rows[column] == key).any():
                self.signs.append(sign)
                yield self._layer(f"datum.{column} == '{key}'", _outline(sign) | mark)

    def _x_axis(self) -> _Spec:
        xs = self.rows["x"]
        if len(xs) == 1:  # A time scale has no tick for one moment alone.
            axis = {"labelAngle": 0, "labelFlush": False}
            return {"field": "Time (UTC)", "type": "nominal", "axis": axis}
        ticks = {"tickCount": {"expr": "min(6, width / 80)"}, "labelSeparation": 12}
        ticks |= {"labelFlush": 30}
        if not is_timed(self._report.trend.points):
            return {
                "field": "x",
                "type": "quantitative",
                "scale": {"domain": [0.5, len(xs) + 0.5], "nice": False},
                "axis": {"title": "Run, in order", "format": "d", "tickMinStep": 1, **ticks},
            }
        days = (xs.max() - xs.min()) / 86_400_000
        spans = {0.01: "%b %d %H:%M:%S", 7: "%b %d %H:%M", 270: "%b %d", float("inf"): "%b %Y"}
        pattern = next(pattern for most, pattern in spans.items() if days < most)
        return {
            "field": "x",
            "type": "temporal",
            "scale": {"type": "utc", "padding": 16},
            "axis": {"title": "Time (UTC)", "format": pattern, **ticks},
        }

    def _y_axis(self) -> _Spec:
        unit, known = self._series.unit, self.rows.dropna(subset="value")
        # The padding makes room for marks and labels, but no value lies there.
        beyond = "datum.value < 0" + " || datum.value > 1" * (unit == "share")
        axis = {
            "title": None,
            "format": _FORMATS[unit],
            "labelExpr": f"{beyond} ? '' : datum.label" + " + ' s'" * (unit == "seconds"),
            "tickCount": 6,
            "tickMinStep": int(unit == "count" and (known["value"] % 1 == 0).all()),
        }
        # A scale from zero to zero has no height.
        extent = {"zero": unit != "share"} if known["high"].any() else {"domain": [0, 1]}
        scale = {"nice": False, "padding": _HEADROOM_PX, **extent}
        return {"type": "quantitative", "axis": axis, "scale": scale}

    def _version_changes(self) -> Iterator[_Spec]:
        for column, sign in {"new_benchmark": NEW_BENCHMARK, "new_model": NEW_MODEL}.items():
            if times := self.rows.loc[self.rows[column] != "", "x"].nunique():
                self.signs.append(sign)
                # A new model's rule is a little aside, so that it shows beside a benchmark's.
                ends = {"y": -18, "y2": {"expr": "height"} if times <= _FEW else 0}
                mark = _rule(sign) | ends | {"xOffset": 3 * (sign is NEW_MODEL)}
                yield {"transform": [{"filter": f"datum.{column}"}], "mark": mark}
        if labels := change_labels(self.rows):
            fits = f"length(datum.{{0}}) * {_LETTER_PX} + 12 < datum.room * width ? datum.{{0}}"
            text = {"expr": f"{fits.format('whole')} : {fits.format('brief')} : ''"}
            place = {"align": "right", "dx": -6, "y": -11, "color": GREY, "fontSize": 13}
            yield {"data": {"values": labels}, "mark": {"type": "text", "text": text, **place}}

    def _baselines(self) -> Iterator[_Spec]:
        if self._series is SCORE and (levels := baseline_levels(self._report.trend, self.rows)):
            self.signs.append(BASELINE_SCORE)
            values = [each | {"colour": self._models[each["series"]].colour} for each in levels]
            layer = self._layer("true", _rule(BASELINE_SCORE), x2={"field": "end"}, color=_COLOUR)
            yield layer | {"data": {"values": values}}

    def _lines(self) -> Iterator[_Spec]:
        """Draw the lines and their intervals: a band along a long line, and bars on a short one.

        The solid line joins only ordinary runs that follow each other.
        """
        spread: _Spec = {"at": "low", "y2": {"field": "high"}, "color": _COLOUR}
        stretch = {"field": "stretch", "type": "nominal"}
        band = {"type": "area", "opacity": 0.16}
        yield self._layer("datum.long && !datum.doubt", band, detail=stretch, **spread)
        crowded = (~self.rows["long"]).sum() > 3 * _FEW
        bars = {"type": "rule", "strokeWidth": 2, "opacity": 0.4 if crowded else 0.7}
        yield self._layer("!datum.long && !datum.doubt", bars, **spread)
        if self.rows["doubt"].any():
            faint = {"type": "line", "strokeWidth": 1, "strokeDash": [1, 3]}
            yield self._layer(
                "datum.doubt != 'unmeasured' && datum.doubt != 'unfinished'",
                faint,
                color=_COLOUR,
                detail={"field": "line", "type": "nominal"},
            )
        yield self._layer("!datum.doubt", {"type": "line"}, color=_COLOUR, detail=stretch)

    def _runs(self) -> Iterator[_Spec]:
        """Draw a dot for each ordinary run. Any other gets a sign in its model's colour instead."""
        dot = {"type": "point", "filled": True, "opacity": 1}
        size = 110 if len(self.rows) <= _FEW else 45
        shape = _COLOUR | {"field": "shape"}
        yield self._layer("!datum.doubt", dot | {"size": size}, color=_COLOUR, shape=shape)
        for layer in self._symbols("doubt", DOUBTS, size=190, yOffset=_TO_FLOOR):
            yield layer | {"encoding": {"y": self._y | {"field": "level"}, "color": _COLOUR}}

    def _findings(self) -> Iterator[_Spec]:
        """Draw a frame around each change point, outlier and drift, with its tag below."""
        for column, sign in {"step": CHANGE_POINT, "outlier": OUTLIER}.items():
            if self.rows[column].any():
                self.signs.append(sign)
                yield self._layer(f"datum.{column}", _outline(sign) | {"size": 420})
        yield from self._symbols("drift", DRIFTS, size=850)
        if tags := tag_layer(self.rows, self._series, _HEIGHT_PX - _AXIS_PX - 2 * _HEADROOM_PX):
            encoding = {
                "y": self._y | {"field": "foot"},
                "text": {"field": "tag"},
                "color": _COLOUR,
            }
            yield tags | {"encoding": encoding}

    def _verdicts(self) -> Iterator[_Spec]:
        """Draw a sign above a run's interval for its verdict, or for a baseline."""
        # Passes are the usual case, and must not drown the one regression among them.
        size = {"expr": "datum.verdict == 'Pass' ? 55 : 130"} if len(self.rows) > _FEW else 130
        for layer in self._symbols("verdict", VERDICTS, yOffset=-17, size=size):
            yield layer | {"encoding": {"y": self._y | {"field": "top"}}}

    def _click_targets(self) -> _Spec:
        """Draw invisible circles larger than the dots, so that a click needs no fine aim."""
        details = [column for column in DETAILS if self.rows[column].any()]
        titles = {"Model": "Model", "Time (UTC)": "Time (UTC)", "written": "Value"}
        titles |= {column: column for column in details}
        tooltip = [{"field": c, "type": "nominal", "title": title} for c, title in titles.items()]
        mark = {"type": "circle", "size": 300, "opacity": 0, "cursor": "pointer", "aria": True}
        return {
            "mark": mark | {"yOffset": _TO_FLOOR},
            "encoding": {"y": self._y | {"field": "level"}, "tooltip": tooltip},
            "params": [{"name": "picked", "select": {"type": "point", "fields": ["Run"]}}],
        }


def _has_neighbour(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows on a stretch with two ordinary runs or more, which a band needs."""
    return (rows["doubt"] == "").groupby(rows["stretch"]).transform("sum") > 1


def _outline(sign: Sign) -> _Spec:
    look = {"shape": sign.path, "color": sign.colour, "strokeWidth": 2, "opacity": 1}
    return {"type": "point", "filled": False, **look}


def _rule(sign: Sign) -> _Spec:
    return {"type": "rule", "color": sign.colour, "strokeWidth": 1.5, "strokeDash": sign.dash}
