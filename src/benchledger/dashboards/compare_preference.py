"""Shows a judge's preference between two runs' answers, and the pairs that it decided."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_text
from benchledger.dashboards.compare_changes import describe_basis
from benchledger.dashboards.compare_items import MOST_OF_A_KIND, linked_pair, show_pair
from benchledger.dashboards.layout import show_figures, show_template
from benchledger.dashboards.navigation import choose_item, excerpt, scroll_to, show_link
from benchledger.dashboards.tables import Abridged
from benchledger.domain.preferences import JudgedItem, Preference
from benchledger.domain.ranges import format_level, format_range
from benchledger.gating.measure_views import PREFERENCE, MeasureView
from benchledger.gating.preference_report import preference_details, preference_headline
from benchledger.gating.preferences import Judging
from benchledger.gating.review import ComparisonReview
from benchledger.storage.store import Reader


def show_preference_figures(found: Preference) -> None:
    if found.win_rate is None or found.problem:
        st.caption("The judge gives no verdict, so there is no win rate to go by.")
        return
    figures = {
        "Win rate": f"{found.win_rate:.1%}",
        f"{format_level(found.level)} interval": format_range(found.interval, "share"),
        "Won": f"{found.wins:,}",
        "Lost": f"{found.losses:,}",
        "Tied": f"{found.ties:,}",
    }
    show_figures(figures, {"Win rate": "The candidate's, with a tie as half a win. 50% is even."})


def show_preference(review: ComparisonReview, judging: Judging, *, is_chosen: bool) -> None:
    """Show the judge's verdict and leanings. `is_chosen` says if the page lists its items."""
    found = judging.preference
    st.subheader("Preference", anchor=False)
    st.text(preference_headline(found))
    show_template("compare_notes", notes=list(preference_details(found)))
    if found is not review.shown.comparison.preference:
        st.caption("This judge was asked with `compare --judge`, and has no part in the verdict.")
    if judging.items and not is_chosen:
        runs = {"baseline": review.baseline.run, "candidate": review.candidate.run}
        label = "Read the answers that it compared →"
        first = _lost_first(judging.items)[0].item
        show_link(label, "compare", **runs, measure=PREFERENCE, item=first)


def show_judged_items(view: MeasureView, judging: Judging) -> None:
    """Show the items whose pairs were lost or won, and both answers to the chosen one."""
    review, found, pairs = view.review, judging.preference, _lost_first(judging.items)
    st.subheader(f"{found.losses:,} lost, {found.wins:,} won before the judge", anchor="answers")
    if not pairs and found.wins + found.losses:
        st.caption(
            "The judge's choices cannot be listed, since its settings or its rubric are no "
            "longer those that it was asked with."
        )
    if basis := describe_basis(review):
        st.caption(basis)
    by_item = defaultdict(list)
    for pair in pairs:
        by_item[pair.item].append(pair)
    # A link from drift or from the grid may name an item that the judge did not decide.
    asked = st.query_params.get("item", "")
    linked = None if asked in by_item else linked_pair(view)
    rows = {item: _cells(own) for item, own in by_item.items()}
    lost = [row for row in rows.values() if row["Lost"]]
    listed = [*lost[:MOST_OF_A_KIND], *list(rows.values())[len(lost) :][:MOST_OF_A_KIND]]
    item = linked.candidate.entry.id if linked else asked
    if (linked or item in rows) and rows.get(item) not in listed:
        listed.append(rows.get(item) or {"Item": item, "Lost": 0, "Won": 0})
    if not listed:
        return
    table = Abridged(pd.DataFrame(listed), partial(_download, review), len(rows))
    item = choose_item(table, "judged-items", {})
    if linked and item not in rows:
        show_pair(view, linked)
        return
    scroll_to()
    st.text(f"Item {item}")
    show_text("Question", by_item[item][0].input)
    for pair in by_item[item]:
        _show_choice(pair)


def _cells(pairs: Sequence[JudgedItem]) -> dict[str, object]:
    """Return the row of one item, which has a pair for each repeat."""
    lost = sum(each.winner == "baseline" for each in pairs)
    question = excerpt(pairs[0].input)
    return {"Item": pairs[0].item, "Lost": lost, "Won": len(pairs) - lost, "Question": question}


def _lost_first(pairs: Sequence[JudgedItem]) -> list[JudgedItem]:
    return sorted(pairs, key=lambda each: each.winner)


def _show_choice(pair: JudgedItem) -> None:
    answers = {"baseline": ("A", pair.baseline), "candidate": ("B", pair.candidate)}
    columns = st.columns(2, border=True)
    for column, (side, (letter, text)) in zip(columns, answers.items(), strict=True):
        with column:
            badge = " :blue-badge[:material/thumb_up: Preferred]" * (side == pair.winner)
            st.markdown(f"**{side.title()}'s answer ({letter})**{badge}")
            show_text("Answer", text)
    show_text("The judge's reason", pair.reason or None)


def _download(review: ComparisonReview, source: Reader) -> pd.DataFrame:
    judging = ComparisonReview(source, review.project, review.baseline, review.candidate).judging
    rows = (
        (each.item, each.winner, each.input, each.baseline, each.candidate, each.reason)
        for each in _lost_first(judging.items if judging else [])
    )
    answers = "Baseline's answer", "Candidate's answer"
    return pd.DataFrame(rows, columns=["Item", "Winner", "Question", *answers, "Judge's reason"])
