"""The run page: how a run went, its items, and all that is known of one of them."""

import streamlit as st

from benchledger.dashboards.ledger import reading
from benchledger.dashboards.notices import show_empty_ledger
from benchledger.dashboards.picking import choose_run
from benchledger.dashboards.run.history import show_history
from benchledger.dashboards.run.item import show_item
from benchledger.dashboards.run.listing import choose_from_run
from benchledger.dashboards.run.summary import show_summary
from benchledger.dashboards.run.variants import show_variants
from benchledger.services.results import list_runs


def show() -> None:
    with reading() as (_, source):
        if not (runs := list_runs(source).runs):
            show_empty_ledger()
            return
        others = [key for key in st.query_params if key != "run"]
        run = choose_run(source, "run", runs, clears=others)
        show_summary(source, run)
        show_variants(source, run)
        if item := choose_from_run(source, run):
            show_item(source, run, item)
            show_history(source, run, item.entry, [r for r in runs if r.benchmark == run.benchmark])
