"""What broke last night?"""

from collections import Counter
from datetime import UTC, datetime

import streamlit as st

from benchledger.config.settings import NightlySettings
from benchledger.dashboards.ledger import reading
from benchledger.dashboards.navigation import go
from benchledger.dashboards.notices import show_empty_ledger
from benchledger.dashboards.overview.rows import COLUMNS, describe, tints
from benchledger.dashboards.tables import show_table
from benchledger.domain.errors import InputError
from benchledger.queries.overview import (
    NIGHTS_CHECKED,
    SPEND_DAYS,
    Overview,
    PairStatus,
    missing_nights,
    read_overview,
)


def show() -> None:
    now = datetime.now(UTC)
    with reading() as (project, source):
        overview = read_overview(source, now)
    if not (standings := overview.standings):
        show_empty_ledger()
        return
    _warn_of_missing_nights(overview, project.settings.nightly, now)
    _show_counts(overview)
    st.caption("Worst first. Click a row to see what changed, or its run if it is not gated.")
    # A click refers to the rows as they were drawn, and a new run may have moved them since.
    drawn = st.session_state.get("standings", standings)
    st.session_state["standings"] = standings
    clicked = show_table(describe(standings), "overview", COLUMNS, selectable=True, tints=tints)
    if clicked is not None:
        _open(drawn[clicked])
    if any(each.state == "ungated" for each in standings):
        st.caption(
            "For a verdict: `benchledger promote RUN`, then `benchledger gate BENCHMARK:MODEL`."
        )
    if any(each.quality is None for each in standings):
        st.caption("For a quality status: `benchledger audit BENCHMARK`.")


def _warn_of_missing_nights(overview: Overview, schedule: NightlySettings, now: datetime) -> None:
    try:
        missing = missing_nights(overview.night_runs, schedule.cron, schedule.timezone, now)
    except InputError as error:
        st.warning("Missing nights cannot be checked.")
        st.text(str(error))
        return
    if missing:
        st.warning(
            f"**No run for {len(missing)} of the last {NIGHTS_CHECKED} scheduled nights**, most "
            f"recently {missing[0]:%Y-%m-%d %H:%M %Z}. Check that `benchledger nightly --serve`, "
            "or your own scheduler, is running."
        )


def _show_counts(overview: Overview) -> None:
    states = Counter(each.state for each in overview.standings)
    failed = {each.latest.benchmark for each in overview.standings if each.quality == "fail"}
    spend = overview.spend_usd
    counts: dict[str, int | str] = {
        "Regressions": states["regression"],
        "Inconclusive": states["inconclusive"],
        **({"Overridden": states["overridden"]} if states["overridden"] else {}),
        "Passed": states["pass"],
        "Not gated": states["ungated"] + states["baseline"],
        "Failed audits": len(failed),
        f"Spend, {SPEND_DAYS} days": "–" if spend is None else f"${spend:,.2f}",
    }
    for column, (label, value) in zip(st.columns(len(counts)), counts.items(), strict=True):
        alarming = label in ("Regressions", "Failed audits") and value
        column.metric(label, f":red[{value}]" if alarming else value, border=True)


def _open(standing: PairStatus) -> None:
    gate = standing.gate
    if gate and gate.baseline:
        go("compare", baseline=gate.baseline, candidate=gate.candidate)
    go("run", run=standing.latest.run)
