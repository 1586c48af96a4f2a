"""The overview page: how the last night ended, and then every benchmark and model, worst first."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import streamlit as st

from benchledger.dashboards.layout import show_figures, show_template
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.overview_nights import make_notices
from benchledger.dashboards.overview_rows import as_table, fold_rows, make_rows
from benchledger.dashboards.tables import show_download_button
from benchledger.domain.measures import dollars
from benchledger.domain.ranges import format_range
from benchledger.queries.overview import NIGHTS_CHECKED, SPEND_DAYS, Overview
from benchledger.queries.standings import PairStatus, State
from benchledger.services.overview import ProjectState, read_project_state

_COUNTED: dict[str, tuple[State, ...]] = {
    "Regressions": ("regression",),
    "Not measured": ("died", "not_run", "stopped", "errors", "stale", "never_run"),
    "Inconclusive": ("inconclusive",),
    "Overridden": ("overridden",),
    "Under way": ("running", "waiting"),
    "Passed": ("pass",),
    "Not gated": ("ungated", "outdated", "baseline"),
}
_ALWAYS_COUNTED = ("Regressions", "Not measured", "Passed")
_ALARMING = ("Regressions", "Not measured", "Failed audits")
_MEANINGS = {
    "Not measured": "Pairs whose run is missing or overdue, died, stopped or had too many errors",
    f"Spend, {SPEND_DAYS} days": "With judges, trials and confirmations",
}
_LONGEST_SHOWN = timedelta(minutes=5)


def show() -> None:
    now = datetime.now(UTC)
    with open_snapshot() as (project, source):
        state = read_project_state(project, source, now)
    overview = state.overview
    _warn_of_missing_nights(state)
    if notices := make_notices(overview, now):
        show_template("overview_notices", notices=notices)
    if rows := make_rows(state, now):
        _show_counts(overview)
        listed, folds = fold_rows(rows)
        show_template("overview_rows", rows=listed, folds=folds, format_range=format_range)
        show_download_button(as_table(rows), "overview")
        _show_hints([each for each in overview.standings if not each.is_retired])
    else:
        show_empty_ledger()
    _redraw_when_old(now)


@st.fragment(run_every=_LONGEST_SHOWN)
def _redraw_when_old(drawn: datetime) -> None:
    """Keep an open page from staying green when nights stop, which no event announces."""
    if datetime.now(UTC) - drawn >= _LONGEST_SHOWN:
        st.rerun()


def _warn_of_missing_nights(state: ProjectState) -> None:
    if state.schedule_error and state.overview.night_runs:
        st.warning("Missing nights cannot be checked.")
        st.text(state.schedule_error)
    if missing := state.missing_nights:
        st.warning(
            f"**No run for {len(missing)} of the last {NIGHTS_CHECKED} scheduled nights**, most "
            f"recently {missing[0]:%Y-%m-%d %H:%M %Z}. Check that `benchledger nightly --serve`, "
            "or your own scheduler, is running."
        )


def _show_counts(overview: Overview) -> None:
    states = Counter(each.state for each in overview.standings if not each.is_retired)
    totals = {label: sum(states[each] for each in own) for label, own in _COUNTED.items()}
    counts = {label: n for label, n in totals.items() if n or label in _ALWAYS_COUNTED}
    counts["Failed audits"] = len({each.audit.benchmark for each in overview.failed_audits})
    figures = {
        label: f":red[{n}]" if n and label in _ALARMING else str(n) for label, n in counts.items()
    }
    if overview.spend_usd is not None:
        figures[f"Spend, {SPEND_DAYS} days"] = dollars(overview.spend_usd)
    show_figures(figures, _MEANINGS)


def _show_hints(standings: Sequence[PairStatus]) -> None:
    runs = [(each, each.latest) for each in standings if each.latest]
    st.caption(
        "Each row describes one run, and its name opens that run or its comparison with the "
        "baseline. The bars are the recent scores on that version, from 0 to 100%. A row's "
        f"spending covers {SPEND_DAYS} days."
    )
    if any(run.sampled for _, run in runs):
        st.caption("A sample of traffic may change with the traffic as well as with the model.")
    if any(each.state == "ungated" and not each.has_baseline for each in standings):
        st.caption(
            "For a verdict: `benchledger promote RUN`, then `benchledger gate BENCHMARK:MODEL`."
        )
    if any(each.last_audit is None and not run.sampled for each, run in runs):
        st.caption("For a quality status: `benchledger audit BENCHMARK`.")
