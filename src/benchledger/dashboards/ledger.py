"""Opens the ledger for a page, and shows a notice when it is empty or cannot be read.

A page never creates a ledger.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.queries.liveness import work_under_way
from benchledger.storage.store import Reader, head


@contextmanager
def open_snapshot() -> Iterator[tuple[Project, Reader]]:
    """Yield the project and a consistent snapshot of its ledger."""
    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        yield project, snapshot


def ledger_state() -> str:
    """Return a string that changes whenever the ledger grows, appears, breaks or is mended.

    It also changes when a process dies at work, which leaves no event.
    """
    try:
        with open_snapshot() as (_, source):
            return "\n".join([head(source).hash, *sorted(work_under_way(source))])
    except BenchledgerError as error:
        return str(error)


def show_empty_ledger() -> None:
    with st.container(border=True):
        st.subheader("No runs yet", anchor=False)
        st.write("Any of these commands fills this page, which updates by itself.")
        st.code(
            "benchledger run questions.csv --model openai/gpt-5.4-mini\n"
            "benchledger import results.csv\n"
            "benchledger nightly",
            language=None,
        )
        st.caption("Runs made with `--trial` stay out of trends.")


def show_error(error: BenchledgerError) -> None:
    st.error("The project or its ledger cannot be read.")
    st.text(str(error))
