"""One item of a run: what was asked on the left, and what came of it on the right."""

import streamlit as st

from benchledger.dashboards.answers import (
    outcome,
    show_answer,
    show_json,
    show_reference,
    show_text,
    show_turns,
)
from benchledger.dashboards.selection import choose
from benchledger.domain.items import Item
from benchledger.domain.runs import Run
from benchledger.queries.answers import REDACTED, read_prompt, with_texts
from benchledger.queries.run_items import RunItem
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items


def show_item(source: Reader, run: Run, item: RunItem) -> None:
    asked, answered = st.columns(2, border=True)
    with asked:
        st.markdown("**Prompt**")
        if content := read_items(source, [item.entry]).get(item.entry.id):
            _show_prompt(source, run, content)
        elif item.entry.text:
            show_text("Question", REDACTED)
        else:
            st.caption("Only the id was imported. `benchledger run` keeps the questions too.")
    with answered:
        st.markdown("**Answer**")
        _show_repeat(source, run, item)


def _show_prompt(source: Reader, run: Run, item: Item) -> None:
    if messages := read_prompt(source, run, item):
        show_turns(messages)
    else:
        st.caption("The prompt around this question was redacted, or cannot be filled in.")
        show_text("Context", item.context)
        show_text("Question", item.question)
    show_reference(item.target)
    show_json("Rubric", item.rubric)
    if item.tools:
        with st.expander(f"Tools offered: {len(item.tools)}"):
            show_json("Definitions", item.tools)
    if item.difficulty or item.reasoning or item.metadata:
        with st.expander("Notes, which the model never sees"):
            show_text("Difficulty", item.difficulty)
            show_text("Reasoning", item.reasoning)
            show_json("Metadata", item.metadata)


def _show_repeat(source: Reader, run: Run, item: RunItem) -> None:
    if (result := item.worst) is None:
        if run.status == "running":
            st.caption("Not answered yet.")
        else:
            st.caption("The run stopped before this item. `benchledger resume` asks it.")
        return
    if len(item.results) > 1:
        repeats = {str(each.repeat + 1): each for each in item.results}
        titles = {
            number: f"{number}: {outcome(each.score, failed=bool(each.error_kind))}"
            for number, each in repeats.items()
        }
        worst = str(result.repeat + 1)
        chosen = choose(
            "repeat", "Repeat", list(titles), default=worst, describe=titles.__getitem__
        )
        result = repeats[chosen]
    [answer] = with_texts(source, [item.entry], [result])
    show_answer(answer)
