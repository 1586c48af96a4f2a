"""Shows the items that got worse or better on a measure, and both runs' answers to one of them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest

import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_answer, show_reference, show_text
from benchledger.dashboards.compare_changes import describe_basis
from benchledger.dashboards.navigation import choose_item, excerpt, in_words, scroll_to, show_link
from benchledger.dashboards.tables import Abridged
from benchledger.domain.measures import format_amount
from benchledger.gating.answer_texts import main_texts
from benchledger.gating.flips import ComparedAnswers, ComparedItem, as_stored, read_compared_items
from benchledger.gating.measure_views import MeasureView
from benchledger.gating.review import ComparisonReview
from benchledger.queries.answers import Answer
from benchledger.queries.grounding import read_relevance
from benchledger.queries.pairing import Pair
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

MOST_OF_A_KIND = 500
"""How many lost items a table lists, and how many gained ones."""
_MOST_REPEATS_LISTED = 12


def show_moved_items(view: MeasureView) -> None:
    review = view.review
    if review.case.unpaired:
        st.subheader("Answers", anchor="answers")
        st.caption("Unpaired samples have no lost or gained items. Each run lists its worst first.")
        with st.container(horizontal=True):
            show_link("The baseline's answers →", "run", run=review.baseline.run)
            show_link("The candidate's answers →", "run", run=review.candidate.run)
        return
    if not review.case.pairs:
        st.subheader("Answers", anchor="answers")
        st.caption("No item can be compared. Each run's own page has its answers.")
        return
    if not view.has_values:
        st.subheader("Answers", anchor="answers")
        st.caption(
            "These runs have no score, so no item is lost or gained. "
            "`benchledger compare --judge` has a judge choose between their answers."
        )
        if linked := linked_pair(view):
            show_pair(view, linked)
        return
    lost = [pair for pair in view.moved if pair.delta < 0]
    gained = view.moved[len(lost) :]
    st.subheader(f"{len(lost):,} lost, {len(gained):,} gained", anchor="answers")
    if view.name:
        name = view.per_answer.name
        st.text(
            f"On {name}. An answer's badge still goes by its score." if name else "On the score."
        )
    if basis := describe_basis(review):
        st.caption(basis)
    pairs = [*lost[:MOST_OF_A_KIND], *gained[:MOST_OF_A_KIND]]
    if (linked := linked_pair(view)) and not any(linked is each for each in pairs):
        pairs.append(linked)
    if not pairs:
        st.caption(
            "No shared item's value moved." if view.name else "No shared item's score moved."
        )
        return
    items = {each.item: each for each in _read(review.source, view, pairs)}
    cells = pd.DataFrame(map(_cells, items.values())).dropna(axis="columns", how="all")
    rows = Abridged(cells, partial(_download, view), len(view.moved))
    number = st.column_config.NumberColumn(format="%.3g" if view.name else "%.2f")
    chosen = choose_item(rows, "flipped-items", {"Baseline": number, "Candidate": number})
    _show_item(view, items[chosen])


def linked_pair(view: MeasureView) -> Pair | None:
    """Return the item that the link names, even if it did not move, or say why it has no pair."""
    item, review = st.query_params.get("item", ""), view.review
    content = review.case.hashes.get(item)
    if content is None:
        return None
    # Copies of an item are compared under the id of the first.
    if (first := review.case.after[content].entry.id) != item:
        st.query_params["item"] = first
    moved = next((pair for pair in view.moved if pair.candidate.entry.hash == content), None)
    if pair := moved or view.unmoved(item):
        return pair
    scroll_to()
    st.text(f"The item {item} is not compared, since one of the runs has no value for it.")
    show_link("The candidate's result for it →", "run", run=review.candidate.run, item=item)
    return None


def show_pair(view: MeasureView, pair: Pair) -> None:
    _show_item(view, *_read(view.review.source, view, [pair]))


def _read(source: Reader, view: MeasureView, pairs: Sequence[Pair]) -> list[ComparedItem]:
    return read_compared_items(source, view.review.case, pairs, view.name)


def _direction(item: ComparedItem) -> str:
    return "▼ lost" if item.delta < 0 else "▲ gained" if item.delta else "unchanged"


def _cells(item: ComparedItem) -> dict[str, object]:
    answer = item.candidate.shown
    return {
        "Item": item.item,
        "Change": _direction(item),
        "Baseline": item.baseline.mean,
        "Candidate": item.candidate.mean,
        "Category": answer.category,
        "Failure mode": in_words(answer.failure_mode or "") or None,
        "Question": excerpt(answer.input),
    }


def _download(view: MeasureView, source: Reader) -> pd.DataFrame:
    """Return a row for each repeat of each item that moved, with the whole of its texts."""
    rows = [row for item in _read(source, view, view.moved) for row in _whole_rows(item)]
    return pd.DataFrame(rows, dtype=object).dropna(axis="columns", how="all")


def _whole_rows(item: ComparedItem) -> Iterator[dict[str, object]]:
    shown = item.candidate.shown
    shared = _cells(item) | {"Question": shown.input, "Reference": "\n".join(shown.target) or None}
    shared["Change"] = _direction(item).split()[-1]
    del shared["Failure mode"]
    sides = (
        zip(side.answers, side.values, strict=True) for side in (item.baseline, item.candidate)
    )
    for repeats in zip_longest(*sides):
        row = dict(shared)
        for title, repeat in zip(("Baseline", "Candidate"), repeats, strict=True):
            answer, value = repeat or (None, None)
            texts = main_texts(answer) if answer else {}
            row |= {
                f"{title}'s repeat": answer and answer.repeat,
                f"{title}'s value": value,
                f"{title}'s answer": answer and answer.answer,
                f"{title}'s tool calls": texts.get("tool calls"),
                f"{title}'s failure mode": answer and answer.failure_mode,
            }
        yield row


def _show_item(view: MeasureView, item: ComparedItem) -> None:
    review, source, shown = view.review, view.review.source, item.candidate.shown
    scroll_to()
    st.text(f"Item {item.item}" + f": {_direction(item)}" * view.has_values)
    question, reference = st.columns([2, 1])
    with question:
        show_text("Question", shown.input)
    with reference:
        show_reference(shown.target)
    entry = review.case.after[review.case.hashes[item.item]].entry
    content = read_items(source, [entry]).get(entry.id)
    sides = {
        "Baseline": (review.baseline, item.baseline),
        "Candidate": (review.candidate, item.candidate),
    }
    for column, (title, (run, side)) in zip(st.columns(2, border=True), sides.items(), strict=True):
        with column:
            answer = side.shown
            st.markdown(f"**{title}'s answer**")
            if view.has_values and (values := _describe_values(view, side)):
                st.text(values)
            # Both are marked by the candidate's version, which is the one that scored them.
            relevance = (
                read_relevance(source, review.candidate, content, answer) if content else None
            )
            show_answer(answer, relevance)
            if title == "Baseline":
                _show_own_scoring(review, answer)
            repeat = {"repeat": str(answer.repeat + 1)} if run.repeats > 1 else {}
            show_link("Whole prompt and history →", "run", run=run.run, item=answer.item, **repeat)


def _describe_values(view: MeasureView, side: ComparedAnswers) -> str | None:
    """Give the values that the answer's badge does not: a metric's, and the other repeats'."""
    name, unit = view.per_answer.name, view.unit
    if name and view.per_answer.measure:
        name = name.removesuffix("_p50").removesuffix("_p95")  # One answer has no percentiles.
    values = [f"{n:.3g}" if unit == "share" else format_amount(n, unit) for n in side.values]
    if len(values) == 1:
        return f"{name}: {values[0]}" if name else None
    listed = ", ".join(values[:_MOST_REPEATS_LISTED]) + ", …" * (len(values) > _MOST_REPEATS_LISTED)
    which = f" The one with {values[side.telling]} is shown." * (len(set(values)) > 1)
    return f"{name or 'Score'} in {len(values)} repeats: {listed}.{which}"


def _show_own_scoring(review: ComparisonReview, answer: Answer) -> None:
    """Say how the baseline's own run scored the answer, since its page shows that."""
    stored = as_stored(review.source, review.case, answer)
    if stored is None or (stored.target, stored.score) == (answer.target, answer.score):
        return
    then = "gave it no score" if stored.score is None else f"scored it {stored.score:.2g}"
    if stored.target == answer.target:
        st.caption(f"Scored anew as the candidate's version scores. Its own run {then}.")
    else:
        st.caption(f"Scored anew by the reference above. Its own run {then}, by another.")
        show_text("The reference then", "\n".join(stored.target))
