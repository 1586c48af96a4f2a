"""Shows a benchmark version's quality: its last audit, suspect items and item difficulty."""

from collections import Counter
from shlex import quote

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_reference, show_text
from benchledger.dashboards.charts import COLOURS, GREY, clickable, show_runs_chart
from benchledger.dashboards.navigation import choose_item, excerpt, go_to_page, in_words
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import Audit, Check, ItemSummary
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.quality.item_analysis import FEWEST_MODELS, Ability, ItemAnalysis, analyse_items
from benchledger.queries.answers import item_history
from benchledger.services.quality import latest_audit
from benchledger.storage.store import Reader, head
from benchledger.storage.versions import read_entries, read_items

_BADGES = {
    "fail": ":red-badge[:material/close: Fail]",
    "warn": ":orange-badge[:material/warning: Warn]",
    "pass": ":green-badge[:material/check: Pass]",
    "skipped": ":gray-badge[Skipped]",
}
_COLLAPSED_TITLES = {"pass": "Passed", "skipped": "Skipped for lack of data"}
_PERCENT = st.column_config.NumberColumn(format="%.0f%%")
_BINS = 30
_MOST_NAMED = 10
"""Of more models, only the strongest and the weakest are named."""
# Equal margins line the two charts up.
_COUNT_AXIS = alt.Axis(minExtent=44, maxExtent=44, tickMinStep=1, tickCount=5, format="d")
_SHARE = st.column_config.NumberColumn(format="percent")
_FITTED = st.column_config.NumberColumn(format="%.2f")


def show_checks(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Quality checks", anchor=False)
    audit = latest_audit(source, version.benchmark, version.version)
    if audit is None:
        st.info("This version has not been audited. This command checks it:")
        show_audit_command(version)
        return
    _show_verdict(audit)
    for status in _BADGES:
        if checks := [check for check in audit.checks if check.status == status]:
            title = f"{_COLLAPSED_TITLES.get(status)}: {len(checks)}"
            with st.expander(title) if status in _COLLAPSED_TITLES else st.container(border=True):
                for check in checks:
                    _show_check(check)


def show_audit_command(version: BenchmarkVersion) -> None:
    st.code(f"benchledger audit {quote(str(version))}", language=None)


def _show_verdict(audit: Audit) -> None:
    statuses = [check.status for check in audit.checks]
    counts = ", ".join(f"{statuses.count(each)} {each}" for each in _BADGES if each in statuses)
    title = "The last strict audit" if audit.strict else "The last audit"
    if not audit.passed:
        st.error(f"**{title} failed.** Checks: {counts}.", icon=":material/cancel:")
    elif "warn" in statuses:
        st.warning(
            f"**{title} passed, with warnings.** Checks: {counts}.", icon=":material/warning:"
        )
    else:
        st.success(f"**{title} passed.** Checks: {counts}.", icon=":material/check_circle:")


def _show_check(check: Check) -> None:
    badge, name, body = st.columns([1, 2, 10], gap="small")
    badge.markdown(_BADGES[check.status])
    name.text(in_words(check.name).capitalize())
    with body:
        st.text(check.finding or check.detail)
        if check.finding and (remedy := check.detail.removeprefix(check.finding).strip()):
            st.text(f"→ {remedy}")
        if check.evidence or check.items or check.parts or check.interval:
            with st.expander("Evidence"):
                _show_evidence(check)


def _show_evidence(check: Check) -> None:
    figures = {"value": check.value, **check.parts}
    lines = [f"{in_words(name)}: {n:.3g}" for name, n in figures.items() if n is not None]
    if check.interval:
        lines.insert(1, "interval: " + " to ".join(f"{end:.3g}" for end in check.interval))
    st.text("\n".join(lines))
    if check.evidence:
        rows = pd.DataFrame(check.evidence).rename(columns=lambda key: in_words(key).capitalize())
        show_table(rows, f"{check.name}-evidence")
    named = {str(row.get("item")) for row in check.evidence}
    if not named.issuperset(check.items):
        show_table(pd.DataFrame({"Item at fault": check.items}), f"{check.name}-items")


def read_item_analysis(source: Reader, version: BenchmarkVersion) -> ItemAnalysis:
    return _cached_analysis(source, head(source).hash, version.benchmark, version.version)


@st.cache_resource(max_entries=4, show_spinner="Analysing the items")
def _cached_analysis(_source: Reader, state: str, benchmark: str, version: str) -> ItemAnalysis:
    """Analyse the items, cached by ledger `state` because it fits a model to every score."""
    return analyse_items(_source, benchmark, version)


def show_suspects(source: Reader, version: BenchmarkVersion) -> None:
    """Show the items whose reference the last audit doubts, and each model's answer to one."""
    st.subheader("Suspect items", anchor=False)
    audit = latest_audit(source, version.benchmark, version.version)
    if audit is None or audit.item_analysis.skipped:
        st.caption(
            f"Once {FEWEST_MODELS} model versions have run, this looks for wrong references:"
        )
        show_audit_command(version)
        return
    found = audit.item_analysis
    if not audit.suspects:
        st.caption(f"The last audit, over {found.models} model versions, doubts no reference.")
        return
    st.caption(
        f"References to check, the most suspect first. The last audit went by the "
        f"{found.suspects_from} of {found.models} model versions."
    )
    entries = {e.id: e for e in read_entries(source, version.benchmark, version.version)}
    items = read_items(source, (entries[item] for item in audit.suspects))
    chosen = choose_item(_suspect_rows(audit, items), "suspects", {"Chance": _PERCENT})
    question_column, answers_column = st.columns(2)
    if item := items.get(chosen):
        with question_column:
            show_text("Context", item.context)
            show_text("Question", item.question)
            show_reference(item.target)
    with answers_column if item else st.container():
        _show_answers(source, version, entries[chosen])


def _suspect_rows(audit: Audit, items: dict[str, Item]) -> pd.DataFrame:
    explained = {each.item: each for each in audit.item_analysis.suspicions}
    rows = []
    for suspect in audit.suspects:
        row: dict[str, object] = {"Item": suspect}
        if why := explained.get(suspect):
            row |= {"Chance": 100 * min(why.chance, 0.99), "Why": why.reason}
        if item := items.get(suspect):
            row |= {
                "Question": excerpt(item.question),
                "Reference": excerpt(" | ".join(item.target)),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _show_answers(source: Reader, version: BenchmarkVersion, entry: ItemEntry) -> None:
    runs = [model.run for model in read_item_analysis(source, version).models]
    history = item_history(source, entry, sorted(runs, key=lambda run: -(run.score or 0)))
    st.caption("The models on this item, the strongest first. Click a row to read the answer.")
    rows = pd.DataFrame(
        {
            "Model": each.run.model,
            "Version": short(each.run.model_version),
            "Overall": 100 * (each.run.score or 0),
            "This item": each.score,
            "Answer": excerpt(each.answer),
        }
        for each in history
    ).dropna(axis="columns", how="all")
    row = show_table(rows, "suspect-answers", {"Overall": _PERCENT}, selectable=True)
    if row is not None:
        go_to_page("run", run=history[row].run.run, item=entry.id)


def difficulty_charts(analysis: ItemAnalysis) -> tuple[alt.LayerChart | alt.FacetChart, alt.Chart]:
    """Return a chart of the models' abilities and a histogram of item difficulty, on one scale.

    If no item response model was fitted, both show raw scores instead.
    """
    if analysis.summary.skipped:
        titles = "Score of the model (%)", "Marks lost on the item (%)"
        items = [100 * (1 - item.score) for item in analysis.items if item.score is not None]
        positions = [100 * (model.run.score or 0) for model in analysis.models]
        low, high = 0.0, 100.0
    else:
        titles = "Ability of the model (log-odds)", "Difficulty of the item (log-odds)"
        items = [item.difficulty for item in analysis.items if item.difficulty is not None]
        positions = [model.ability or 0 for model in analysis.models]
        low, high = min(*items, *positions) - 0.1, max(*items, *positions) + 0.1
    scale = alt.Scale(domain=[low, high], nice=False, zero=False, padding=12)
    ability = alt.X("place:Q", title=titles[0], scale=scale).axis(
        orient="top", tickCount=10, grid=True
    )
    difficulty = alt.X("From:Q", title=titles[1], scale=scale).axis(tickCount=10, grid=True)
    models = _model_chart(_model_rows(analysis.models, positions), ability, (low + high) / 2)
    # Counted here, so that the chart's size does not grow with the benchmark's.
    counts, edges = np.histogram(items, _BINS, (low, high))
    bins = pd.DataFrame({"From": edges[:-1], "To": edges[1:], "Items": counts}).round(2)
    bars = alt.Chart(bins[bins["Items"] > 0], height=240).mark_rect(
        color=COLOURS[0], xOffset=0.5, x2Offset=-0.5
    )
    y = alt.Y("Items:Q", axis=_COUNT_AXIS).scale(zero=True)
    return models, bars.encode(
        difficulty, alt.X2("To"), y, alt.Y2(datum=0), tooltip=list(bins.columns)
    )


def _model_rows(models: list[Ability], positions: list[float]) -> pd.DataFrame:
    versions = Counter(model.run.model for model in models)
    ranked = sorted(zip(positions, (m.run for m in models), strict=True), key=lambda pair: -pair[0])
    return pd.DataFrame(
        {
            "Model": run.model + f"@{short(run.model_version)}" * (versions[run.model] > 1),
            "Score": f"{run.score:.1%}",
            "Rank": rank,
            "Run": run.run,
            "place": place,
        }
        for rank, (place, run) in enumerate(ranked, 1)
    )


def _model_chart(rows: pd.DataFrame, x: alt.X, middle: float) -> alt.LayerChart | alt.FacetChart:
    crowded = len(rows) > _MOST_NAMED
    scale = alt.Scale(domain=[len(rows), 1], nice=False, zero=False, padding=24)
    ranks = _COUNT_AXIS.copy()
    ranks["values"] = list(range(1, len(rows) + 1, 1 + len(rows) // 6))
    base = alt.Chart(rows).encode(
        x, alt.Y("Rank:Q", scale=scale, axis=ranks), tooltip=["Model", "Score", "Rank", "Run"]
    )
    names = base.mark_text(
        color=GREY,
        fontSize=13,
        align=alt.ExprRef(f"datum.place > {middle} ? 'right' : 'left'"),
        dx=0 if crowded else alt.ExprRef(f"datum.place > {middle} ? -12 : 12"),
        dy=-15 if crowded else 0,
        limit=400,
    ).encode(text="Model:N")
    if crowded:
        names = names.transform_filter(alt.FieldOneOfPredicate(field="Rank", oneOf=[1, len(rows)]))
    dots = base.mark_point(
        shape="diamond", filled=True, size=120, opacity=0.9, color=COLOURS[1], cursor="pointer"
    )
    return alt.layer(names, clickable(dots), height=120 + 18 * min(len(rows), _MOST_NAMED))


def show_difficulty(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Difficulty against the models", anchor=False)
    analysis = read_item_analysis(source, version)
    if skipped := analysis.summary.skipped:
        st.text(f"No difficulties are fitted yet. {skipped}")
    else:
        _show_figures(analysis.summary)
    if not analysis.models:
        return
    models, items = difficulty_charts(analysis)
    with st.container(gap=None):
        show_runs_chart(models, "abilities")
        st.altair_chart(items, width="stretch")
    caption = (
        "Bars count the items by how often they are failed, and each model stands at its score."
        if skipped
        else "A model tends to pass the items to its left, and to fail those to its right. "
        "Items far from every model tell none apart."
    )
    st.caption(f"{caption} Click a model to open its run.")
    with st.expander("Every item"):
        names = ["Item", "Category", "Models", "Score", "Difficulty", "Discrimination", "Flakiness"]
        rows = pd.DataFrame(analysis.items, columns=names).dropna(axis="columns", how="all")
        formats = dict(zip(names[3:], (_SHARE, _FITTED, _FITTED, _SHARE), strict=True))
        show_table(rows, "item-analysis", formats)


def _show_figures(found: ItemSummary) -> None:
    interval = " to ".join(f"{end:.2f}" for end in found.reliability_interval or ())
    figures = (
        ("Model versions", f"{found.models:,}", "The latest complete run of each counts."),
        (
            f"Reliability ({interval})" if interval else "Reliability",
            "-" if found.reliability is None else f"{found.reliability:.2f}",
            "How well the items agree on the order of the models, with its 95% interval.",
        ),
        ("Dead items", f"{len(found.dead):,}", "No model scores."),
        ("Saturated items", f"{len(found.saturated):,}", "Every model gets full marks."),
        (
            "Flaky items",
            "-" if found.flaky is None else f"{len(found.flaky):,}",
            "A model's repeats disagree. `benchledger run --repeats 3` finds them.",
        ),
    )
    for column, (label, value, meaning) in zip(st.columns(len(figures)), figures, strict=True):
        column.metric(label, value, help=meaning, border=True)
