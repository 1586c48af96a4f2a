"""Defines the signs of the trend's chart, and shows its legend.

The legend is HTML, which wraps at any width. Vega's would take its room from the plot.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote

from benchledger.dashboards.charts import COLOURS, GREY
from benchledger.dashboards.layout import show_template
from benchledger.dashboards.trend_rows import OTHERS


class Sign(NamedTuple):
    """A symbol or a kind of line."""

    name: str
    path: str = ""
    """An SVG path within one unit of the origin. A plain line has none."""
    colour: str = GREY
    dash: tuple[int, int] | None = None
    """The dashes of its line, if it has one."""
    filled: bool = False


SOLID = (1, 0)
WARNING = "#c98a00"
_CIRCLE = "M1 0A1 1 0 1 1-1 0A1 1 0 1 1 1 0Z"
_SQUARE = "M-.85-.85H.85V.85H-.85Z"
_DIAMOND = "M0-1.1L1.1 0L0 1.1L-1.1 0Z"
_MODEL_SHAPES = (
    _CIRCLE,
    _SQUARE,
    _DIAMOND,
    "M0-1L1.1.9H-1.1Z",
    "M0 1L1.1-.9H-1.1Z",
    "M-.35-1H.35V-.35H1V.35H.35V1H-.35V.35H-1V-.35H-.35Z",
)
_STAR = "M0-1L.24-.33L.95-.31L.38.12L.59.81L0 .4L-.59.81L-.38.12L-.95-.31L-.24-.33Z"
_QUESTION_MARK = "M-.5-.5C-.5-1.2.6-1.2.55-.5C.5-.1 0-.1 0 .35M0 .8V1"

VERDICTS = {
    "Baseline": Sign("Baseline", _STAR),
    "Pass": Sign("Pass", "M-.8 0L-.25.6L.8-.7", "#009e73"),
    "Regression": Sign("Regression", "M-.8-.8L.8.8M-.8.8L.8-.8", "#e5484d"),
    "Inconclusive": Sign("Inconclusive", _QUESTION_MARK, WARNING),
    "Old verdict": Sign("Old verdict", f"{_CIRCLE}M0-.6V0H.5"),
}
DOUBTS = {
    "unmeasured": Sign("Nothing measured", f"{_CIRCLE}M-.7.7L.7-.7"),
    "unfinished": Sign("Unfinished run", "M-.4-.9V.9M.4-.9V.9"),
    "errors": Sign("Too many errors", "M0-1.1L1.15.9H-1.15ZM0-.35V.2M0 .45V.65"),
    "reused": Sign("Reused answers", "M.8-.5A.95.95 0 1 0 .9.3M.95-1.1V-.4H.25"),
}
CHANGE_POINT = Sign("Change point", _CIRCLE, "#a463f2")
OUTLIER = Sign("Outlier", _SQUARE)
DRIFTS = {
    "confirmed": Sign("Drift", _DIAMOND, "#d55e00"),
    "unconfirmed": Sign("Drift, unconfirmed", _DIAMOND),
}
NEW_BENCHMARK = Sign("New benchmark version", dash=SOLID)
NEW_MODEL = Sign("New model version", dash=(2, 3))
BASELINE_SCORE = Sign("Baseline score", dash=(7, 4))


def model_signs(coloured: Sequence[str]) -> dict[str, Sign]:
    """Give these models a colour and a shape each, and the others one between them."""
    looks = zip(coloured, _MODEL_SHAPES, COLOURS, strict=False)
    others = OTHERS, _CIRCLE, GREY if coloured else COLOURS[0]
    return {look[0]: Sign(*look, SOLID, filled=True) for look in (*looks, others)}


def show_legend(*groups: Iterable[Sign]) -> None:
    """Show each group of signs on its own lines."""
    entries = ([(sign.name, _image(sign)) for sign in group] for group in groups)
    show_template("trend_legend", groups=list(filter(None, entries)))


def _image(sign: Sign) -> str:
    """Draw a sign as the address of an image, since Streamlit removes inline SVG."""
    width, fill = 28 if sign.dash else 18, sign.colour if sign.filled else "none"
    dashes = " ".join(map(str, sign.dash or ()))
    line = f'<path d="M-14 0H14" stroke-dasharray="{dashes}"/>' if dashes else ""
    symbol = (
        f'<path d="{sign.path}" transform="scale({4 if sign.filled else 6.5})" fill="{fill}" '
        'vector-effect="non-scaling-stroke"/>'
    )
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="18" '
        f'viewBox="{-width / 2} -9 {width} 18" stroke="{sign.colour}" stroke-width="1.7">'
        f"{line}{symbol}</svg>"
    )
