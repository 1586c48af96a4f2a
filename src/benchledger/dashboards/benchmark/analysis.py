"""Item analysis, which several sections show."""

import streamlit as st

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.quality.item_analysis import ItemAnalysis, analyse_items
from benchledger.storage.store import Reader, head


def analysis_of(source: Reader, version: BenchmarkVersion) -> ItemAnalysis:
    return _analyse(source, head(source).hash, version.benchmark, version.version)


@st.cache_resource(max_entries=4, show_spinner="Analysing the items")
def _analyse(_source: Reader, state: str, benchmark: str, version: str) -> ItemAnalysis:
    """Kept for one `state` of the ledger, since it fits a model to every score."""
    return analyse_items(_source, benchmark, version)
