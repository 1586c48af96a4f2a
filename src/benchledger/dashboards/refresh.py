"""Has an open page drawn again when the ledger changes.

A page notes the state that it shows, and `refresh.js` asks the server for the present one. A
periodic fragment would be simpler, but each of its runs reports the browser's widgets and URL, and
so undoes a choice or a press of Back that is under way.
"""

import streamlit as st
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from benchledger.dashboards.ledger import ledger_state
from benchledger.domain.hashing import text_hash

REFRESH_S = 5.0
_PATH = "/_stcore/ledger"  # As in refresh.js.


def note_ledger_state() -> None:
    """Call this before a page reads, so that a run which lands in between is not missed."""
    st.html(f'<div data-ledger="{text_hash(ledger_state())}" data-seconds="{REFRESH_S}"></div>')


def serve_ledger_state(app: ASGIApp) -> ASGIApp:
    """Wrap Streamlit's `app` so that it tells a hash of the ledger's state."""

    async def with_state(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].endswith(_PATH):
            state = text_hash(await run_in_threadpool(ledger_state))
            response = PlainTextResponse(state, headers={"cache-control": "no-store"})
            await response(scope, receive, send)
        else:
            await app(scope, receive, send)

    return with_state
