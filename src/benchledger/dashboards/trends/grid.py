"""Model versions by benchmark versions: which pairs were run, and what they scored."""

from collections.abc import Sequence

import altair as alt
import pandas as pd

from benchledger.dashboards.run_charts import clickable
from benchledger.dashboards.trends.rows import describe
from benchledger.domain.hashing import short
from benchledger.queries.trends import SCORE, Point

_COLUMNS = ["Model", "Model id", "Benchmark version", "Score", "95% interval", "Time (UTC)", "Run"]
_MOST_LABELLED = 12


def grid_rows(cells: Sequence[Point]) -> pd.DataFrame:
    rows = describe(cells, SCORE)[_COLUMNS]
    return rows.assign(**{"Model version": [_label(cell) for cell in cells]})


def grid_chart(rows: pd.DataFrame) -> alt.LayerChart:
    """Versions are in the order of their first runs, and those of one name stay together."""
    versions = list(dict.fromkeys(rows["Benchmark version"]))
    models = list(dict.fromkeys(rows.sort_values("Model", kind="stable")["Model version"]))
    # Dark enough throughout for white figures, on either theme.
    shades = alt.Scale(range=["#64748b", "#1f6fae", "#0b3d7a"], interpolate="lab")
    base = alt.Chart(rows).encode(
        alt.X("Benchmark version:N", scale=alt.Scale(domain=versions)).axis(
            orient="top", labelAngle=0 if len(versions) <= _MOST_LABELLED else -45
        ),
        alt.Y("Model version:N", scale=alt.Scale(domain=models)).axis(
            labelLimit=520, maxExtent=540, labelOverlap=False, labelFlush=False
        ),
        tooltip=[
            alt.Tooltip("Score:Q", title="Score (%)", format=".1f"),
            *(alt.Tooltip(f"{column}:N") for column in _COLUMNS if column != "Score"),
        ],
    )
    tiles = base.mark_rect(cornerRadius=3, cursor="pointer").encode(
        alt.Color("Score:Q", title="Raw score (%)", scale=shades).legend(gradientLength=80)
    )
    figures = base.mark_text(color="white", fontSize=13, cursor="pointer").encode(
        text=alt.Text("Score:Q", format=".1f" if len(versions) <= _MOST_LABELLED else ".0f")
    )
    chart: alt.LayerChart = (
        alt.layer(clickable(tiles), figures)
        .properties(height=alt.Step(28))
        .configure_scale(bandPaddingInner=0.06, rectBandPaddingInner=0.06)
    )
    return chart


def _label(cell: Point) -> str:
    model = "" if cell.model_id.endswith(cell.model) else f" · {cell.model_id}"
    return f"{cell.model}{model} @{short(cell.model_version)}"
