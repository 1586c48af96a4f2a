"""The Items page: a grid of items by nights, which shows what broke when and what is only flaky."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from benchledger.dashboards.layout import show_figures, show_template
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark, excerpt, in_words
from benchledger.dashboards.tables import show_download_button
from benchledger.domain.errors import format_count
from benchledger.domain.runs import Run
from benchledger.queries.item_grid import (
    GRID_RUNS,
    ItemGrid,
    ItemGroup,
    earlier_breaks,
    group_items,
    nights_missed,
    read_grid,
    runs_around,
)
from benchledger.queries.item_patterns import STEADY_RANGE
from benchledger.queries.samples import unpaired_samples
from benchledger.queries.trends import history_of
from benchledger.stats.item_steps import LEAST_ODDS, LEAST_STEP, ODDS
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

_MOST_ROWS = 120
_FEWEST_OF_A_GROUP = 3
_FEW_RUNS = 10
_VIEW = "benchmark", "model", "run"
_LEFT_OUT = "steady", "unknown"
_TITLES = {
    "broken": "Broke",
    "perhaps_broken": "Perhaps broken",
    "broken_earlier": "Broke before these runs",
    "revised": "Changed when revised",
    "mended": "Mended",
    "perhaps_mended": "Perhaps mended",
    "errors": "Only errors",
    "flaky": "Flaky",
    "steady": "Steady",
    "unknown": "Scored in fewer than two runs",
}
_MEANINGS = {
    "perhaps_broken": "Each fell once and has stayed there, but that could still be chance.",
    "perhaps_mended": "Each rose once and has stayed there, but that could still be chance.",
    "broken_earlier": "They once passed, and have been wrong ever since.",
    "revised": "The item, the prompt or the scorer changed, so the cause may not be the model.",
    "errors": "Their scores did not change, but some answers ended in an error.",
    "flaky": "They go up and down, with no lasting step.",
}
_RULE = f"""
An item **broke** or was **mended** on a run if its pass rate moved there by
{LEAST_STEP * 100:.0f} points or more, and such a step makes its answers at least {ODDS} times as
likely as one unchanging rate does. The last step names it. For an item that had always passed, that
takes two failures after 28 passes, or five after five. About one flaky item in 500 gets there by
chance.

Less is asked, down to {LEAST_ODDS} times, on a run at which more items moved one way than chance
explains, and where the item was revised. A few flaky items can then join the block. An item that
changed just once and falls short is **perhaps** broken or mended. Any other that varies is
**flaky**.

Only the runs shown count, unless an item is wrong in all of them. Each repeat is one answer.
Errors, missing answers and answers that were used again do not count. A partial score passes if it
is in the upper half of its item's range, and the item is steady if that range is within
{STEADY_RANGE * 100:.0f} points.
"""


def show() -> None:
    with open_snapshot() as (_, source):
        if not (series := list_series(source)):
            show_empty_ledger()
            return
        controls = st.columns(2) + st.columns(2)
        with controls[0]:
            benchmark = choose_benchmark(sorted({name for name, _ in series}))
        with controls[1]:
            models = [model for name, model in series if name == benchmark]
            model = choose("model", "Model", models, clears=["run", "state", "page"])
        history = history_of(source, benchmark, [model])
        with controls[2]:
            runs = _choose_runs(history)
        if reason := _why_no_grid(source, runs):
            st.info(reason)
            return
        grid, earlier = _read(source, history, runs)
        groups = group_items(grid, earlier)
        with controls[3]:
            shown = _choose_rows(grid, groups)
        _show_counts(grid, groups)
        if shown:
            _show_grid(source, grid, shown, {at: _since(history, r) for at, r in earlier.items()})
    download = partial(_all_cells, history, runs)
    show_download_button(download, "items", "Download every item and run as CSV")
    with st.expander("How broken is told from flaky"):
        st.markdown(_RULE)


def _read(
    source: Reader, history: Sequence[Run], shown: Sequence[Run]
) -> tuple[ItemGrid, dict[int, Run]]:
    """Read the grid of the runs shown, and when its items broke if that was before them."""
    # Each sample of traffic would add its own items.
    before = [run for run in history[: history.index(shown[0])] if not run.sampled]
    whole = read_grid(source, [*before, *shown])
    grid = whole.latest(len(shown))
    return grid, earlier_breaks(whole, grid)


def _since(history: Sequence[Run], run: Run) -> dict[str, Any]:
    view = {"benchmark": run.benchmark, "model": run.model, **runs_around(history, run.run)}
    return {"date": f"{run.time:%Y-%m-%d}", "view": view}


def _choose_runs(history: Sequence[Run]) -> Sequence[Run]:
    """Show a select box of spans, which overlap by half so that any step is well inside one."""
    ends = range(len(history), min(len(history), GRID_RUNS // 2 + 1) - 1, -GRID_RUNS // 2)
    asked = [n for n, run in enumerate(history, 1) if run.run == st.query_params.get("run")]
    spans = {history[end - 1].run: history[:end][-GRID_RUNS:] for end in sorted({*ends, *asked})}
    titles = {"": f"The latest {format_count(len(history[-GRID_RUNS:]), 'run')}"} | {
        last: f"{runs[0].time:%Y-%m-%d} to {runs[-1].time:%Y-%m-%d}"
        for last, runs in reversed(spans.items())
    }
    clears = "state", "page"
    chosen = choose("run", "Runs", list(titles), describe=titles.__getitem__, clears=clears)
    return spans.get(chosen, history[-GRID_RUNS:])


def _why_no_grid(source: Reader, runs: Sequence[Run]) -> str | None:
    if not runs:
        return "This model has only rescored runs here."
    if unpaired_samples(source, runs):
        return "These runs are samples of traffic, each with its own items. See Trends."
    if any(run.is_unscored for run in runs) and all(run.score is None for run in runs):
        return "These runs have no scores, since their scorer is `none`."
    return None


def _choose_rows(grid: ItemGrid, groups: Sequence[ItemGroup]) -> list[tuple[ItemGroup, list[int]]]:
    """Show a select box of groups, and return each group to draw with those of its rows."""
    by_key = {_key(grid, group): group for group in groups}
    titles = {"": "All that changed"} | {
        key: f"{_title(grid, group)} ({len(group.items):,})" for key, group in by_key.items()
    }
    chosen = choose("state", "Items", list(titles), describe=titles.__getitem__, clears=["page"])
    if group := by_key.get(chosen):
        return [(group, _choose_page(group.items))]
    changed = [group for group in groups if group.kind not in _LEFT_OUT]
    sizes = np.array([len(group.items) for group in changed])
    limits = range(_MOST_ROWS // 3, _FEWEST_OF_A_GROUP, -1)
    most = next((n for n in limits if sizes.clip(max=n).sum() <= _MOST_ROWS), _FEWEST_OF_A_GROUP)
    return [(group, group.items[:most]) for group in changed]


def _choose_page(items: list[int]) -> list[int]:
    if len(items) <= _MOST_ROWS:
        return items
    spans = {
        str(number): f"{start + 1:,} to {min(start + _MOST_ROWS, len(items)):,}"
        for number, start in enumerate(range(0, len(items), _MOST_ROWS), 1)
    }
    page = int(choose("page", "Rows", list(spans), describe=spans.__getitem__))
    return items[(page - 1) * _MOST_ROWS : page * _MOST_ROWS]


def _key(grid: ItemGrid, group: ItemGroup) -> str:
    return group.kind if group.since is None else f"{group.kind}-{grid.runs[group.since].run}"


def _title(grid: ItemGrid, group: ItemGroup) -> str:
    when = "" if group.since is None else f" on {_date(grid.runs, group.since)}"
    return _TITLES[group.kind] + when


def _date(runs: Sequence[Run], n: int) -> str:
    """A run's day, with its time if it shares the day with another."""
    shared = sum(run.time.date() == runs[n].time.date() for run in runs) > 1
    return f"{runs[n].time:%b %d}" + f" {runs[n].time:%H:%M}" * shared


def _show_counts(grid: ItemGrid, groups: Sequence[ItemGroup]) -> None:
    counts = Counter[str]()
    for group in groups:
        counts[group.kind.removesuffix("_earlier")] += len(group.items)
    # Without two scores of any item, a count of zero would read as good news.
    if (grid.repeats > 0).sum(axis=0).max() < 2:
        st.info("No item has a score in two of these runs, so none can be seen to change.")
        return
    labels = {"broken": "Broken"} | {kind: _TITLES[kind] for kind in ("perhaps_broken", "mended")}
    show_figures({label: f"{counts[k]:,}" for k, label in (labels | {"flaky": "Flaky"}).items()})
    if unscored := int((grid.present[-1] & (grid.repeats[-1] == 0)).sum()):
        st.warning(f"The last of these runs has no score for {format_count(unscored, 'item')}.")
    steady = next((group.items for group in groups if group.kind == "steady"), [])
    passes, repeats = grid.passes[:, steady].sum(axis=0), grid.repeats[:, steady].sum(axis=0)
    right, wrong = (passes == repeats).sum(), grid.always_wrong()[steady].sum()
    parts = {"always right": right, "always wrong": wrong, "between": len(steady) - right - wrong}
    detail = ", ".join(f"{count:,} {words}" for words, count in parts.items() if count)
    notes = [
        f"{format_count(len(steady), 'steady item')} of {len(grid.entries):,} left out"
        + (f": {detail} in these runs." if steady else "."),
        counts["unknown"]
        and f"Also left out: {counts['unknown']:,} scored in fewer than two runs.",
        len(grid.runs) < _FEW_RUNS
        and "With so few runs, a broken item is hard to tell from chance.",
    ]
    st.caption(" ".join(note for note in notes if note))


def _show_grid(
    source: Reader,
    grid: ItemGrid,
    shown: Sequence[tuple[ItemGroup, list[int]]],
    since: Mapping[int, object],
) -> None:
    items = read_items(source, [grid.entries[at] for _, rows in shown for at in rows])
    outcomes, runs = grid.outcomes(), grid.runs
    columns = [
        {"run": run, "date": _date(runs, n), "missed": missed, "changes": _changes(runs, n)}
        for n, (run, missed) in enumerate(zip(runs, nights_missed(runs), strict=True))
    ]

    def row(at: int) -> dict[str, Any]:
        entry = grid.entries[at]
        question = excerpt(items[entry.id].question) if entry.id in items else None
        cells = [_cell(grid, n, at, outcomes[n, at]) for n in range(len(runs))]
        return {"id": entry.id, "question": question or "", "cells": cells, "since": since.get(at)}

    blocks = [
        {
            "key": _key(grid, group),
            "title": _title(grid, group),
            "count": format_count(len(group.items), "item"),
            "hidden": len(group.items) - len(rows) if not st.query_params.get("state") else 0,
            "meaning": _MEANINGS.get(group.kind, ""),
            "since": group.since,
            "rows": [row(at) for at in rows],
        }
        for group, rows in shown
    ]
    view = {key: st.query_params[key] for key in st.query_params if key in _VIEW}
    show_template("item_grid", columns=columns, blocks=blocks, view=view)


def _changes(runs: Sequence[Run], n: int) -> str:
    old, new = runs[max(n - 1, 0)], runs[n]
    served = old.served_models and new.served_models and old.served_models != new.served_models
    changed = [
        *["model"] * bool(old.model_version != new.model_version or served),
        *["benchmark"] * (old.benchmark_version != new.benchmark_version),
    ]
    return f"The {' and the '.join(changed)} changed." if changed else ""


def _cell(grid: ItemGrid, run: int, item: int, outcome: str) -> dict[str, Any]:
    score, repeats, errors = (a[run, item].item() for a in (grid.scores, grid.repeats, grid.errors))
    words = {"absent": "not in this version", "unscored": "no score"}.get(outcome, outcome)
    if outcome == "partial":
        words = f"scored {score:.2f}" + f", the mean of {repeats}" * (repeats > 1)
    elif repeats > 1:
        words = f"{grid.passes[run, item]} of {repeats} right"
    marks = {
        "errors": errors and repeats,
        "reused": grid.reused[run, item],
        "revised": grid.revised[run, item],
    }
    notes = [name for name, holds in marks.items() if holds]
    in_full = (format_count(errors, "error") if note == "errors" else note for note in notes)
    return {
        "item": grid.ids[run].get(item),
        "classes": " ".join([outcome, *notes]),
        "words": ", ".join([words, *in_full]),
        "share": round(100 * score) if outcome in ("partial", "mixed") else None,
    }


def _all_cells(history: Sequence[Run], shown: Sequence[Run], source: Reader) -> pd.DataFrame:
    """A row for each item of each of the model's runs. Those shown have the item's pattern too."""
    whole, (part, earlier) = read_grid(source, history), _read(source, history, shown)
    patterns = {
        (run.run, ids[at]): (in_words(group.kind), since.run if since else None)
        for group in group_items(part, earlier)
        for at in group.items
        for since in [shown[group.since] if group.since else earlier.get(at)]
        for run, ids in zip(shown, part.ids, strict=True)
        if at in ids
    }
    items, runs = np.nonzero(whole.present.T)
    cells = runs, items
    keys = [(history[n].run, whole.ids[n][at]) for n, at in np.transpose(cells).tolist()]
    rows = pd.DataFrame(keys, columns=["Run", "Item"]).assign(
        Time=np.array([run.time.isoformat() for run in history])[runs],
        Outcome=whole.outcomes()[cells],
        Score=whole.scores[cells],
        Scored=whole.repeats[cells],
        Right=whole.passes[cells],
        Errors=whole.errors[cells],
        Reused=whole.reused[cells],
        Revised=whole.revised[cells],
    )
    rows[["Pattern", "Since run"]] = [patterns.get(key, (None, None)) for key in keys]
    return rows
