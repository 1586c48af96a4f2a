"""The label page: a visitor grades a sample of answers without seeing their model or score.

It is the only page that writes to the ledger. A drawn sample lives in the browser's session, not in
the URL.
"""

import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.answers import show_text
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.login import current_visitor
from benchledger.dashboards.navigation import choose_benchmark
from benchledger.domain.errors import InputError
from benchledger.services.quality import BlindAnswer, draw_sample, record_labels
from benchledger.storage.runs import list_series

_GRADES = {"Pass": 1.0, "Partial": 0.5, "Fail": 0.0}


def show() -> None:
    with open_snapshot() as (_, source):
        benchmarks = sorted({benchmark for benchmark, _ in list_series(source)})
    if not benchmarks:
        show_empty_ledger()
        return
    st.caption(
        "Grade recent answers without seeing their model or score. `benchledger audit BENCHMARK` "
        "then measures how well the judge agrees with you."
    )
    if not current_visitor().may_write:
        st.info("This dashboard is read-only. To label here, start it with:")
        st.code("benchledger dashboard --allow-writes", language=None)
        return
    try:
        _show_labelling(benchmarks)
    except InputError as error:
        st.text(str(error))
        st.caption("`benchledger run` and `benchledger import` add answers.")


def _show_labelling(benchmarks: list[str]) -> None:
    benchmark_column, name_column, size_column, button_column = st.columns(
        [3, 3, 1, 2], vertical_alignment="bottom"
    )
    with benchmark_column:
        benchmark = choose_benchmark(benchmarks)
    login_name = current_visitor().name
    typed = name_column.text_input("Your name", login_name or "", disabled=login_name is not None)
    person = login_name or typed.strip()
    size = size_column.number_input("Answers", 1, 50, 10)
    key = f"sample {(benchmark, person)}"
    if button_column.button("Draw a sample", disabled=not person, width="stretch"):
        with st.spinner("Drawing"), open_snapshot() as (_, source):
            st.session_state[key] = draw_sample(source, benchmark, size, person, recent=True)
    if recorded := st.session_state.pop("labels recorded", None):
        st.success(f"Labels recorded: {recorded}.")
    if key not in st.session_state:
        if not person:
            st.caption("Give your name first. It is recorded with each label.")
    elif not (sample := st.session_state[key]):
        st.info("You have labelled every recent answer. `benchledger label` draws older ones.")
    elif grades := _ask_for_grades(sample):
        with st.spinner("Recording"), Project.find().open(create=False) as store:
            record_labels(store, benchmark, grades, person)
        st.session_state["labels recorded"] = len(grades)
        st.session_state[key] = [answer for answer in sample if answer.id not in grades]
        if not st.session_state[key]:
            del st.session_state[key]
        st.rerun()


def _ask_for_grades(sample: list[BlindAnswer]) -> dict[str, float]:
    """Show the grading form, and return the grades by answer id once it is submitted.

    Answers that were left ungraded are omitted.
    """
    with st.form("grades", border=False):
        given = {}
        for number, answer in enumerate(sample, 1):
            with st.container(border=True):
                _show_answer(answer)
                given[answer.id] = st.radio(
                    f"Your grade for answer {number} of {len(sample)}",
                    list(_GRADES),
                    index=None,
                    horizontal=True,
                    key=answer.id,
                )
        sent = st.form_submit_button("Record labels", type="primary")
    return {key: _GRADES[grade] for key, grade in given.items() if sent and grade}


def _show_answer(answer: BlindAnswer) -> None:
    task, reply = st.columns(2)
    parts = {"Question": answer.question, "Reference": answer.reference, "Rubric": answer.rubric}
    with task:
        for title, text in parts.items():
            show_text(title, text or None)
    with reply:
        show_text("Answer", answer.answer)
