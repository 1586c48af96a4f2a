"""Opens the ledger for a page, and says so when it is empty or cannot be read.

How pages reach the ledger. They never create one.

What a page says when it has nothing to draw.

Most Streamlit elements read Markdown. Anything that may hold a user's text goes through `st.text`,
a table's cell, a widget's option or a chart's data, which do not.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.storage.store import Reader, head


@contextmanager
def reading() -> Iterator[tuple[Project, Reader]]:
    """The project, and one consistent state of its ledger."""
    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        yield project, snapshot


def ledger_state() -> str:
    """Changes when the ledger grows, appears, breaks or is mended."""
    try:
        with reading() as (_, source):
            return head(source).hash
    except BenchledgerError as error:
        return str(error)


def show_empty_ledger() -> None:
    with st.container(border=True):
        st.subheader("No runs yet", anchor=False)
        st.write("Any of these commands fills this page, which updates by itself.")
        st.code(
            "benchledger run questions.csv --model openai/gpt-4o-mini\n"
            "benchledger import results.csv\n"
            "benchledger nightly",
            language=None,
        )
        st.caption("Runs made with `--trial` stay out of trends.")


def show_error(error: BenchledgerError) -> None:
    st.error("The project or its ledger cannot be read.")
    st.text(str(error))
