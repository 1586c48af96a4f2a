"""Runs the dashboard's server, which `benchledger dashboard` starts as a child process.

The arguments are HOST PORT PUBLISHED_HOST read|write. PUBLISHED_HOST is the address at which
visitors reach the port, which in a container is not the HOST that the server listens on. On a
loopback address, the server answers only to the loopback's names and the host of `dashboard.url`.
"""

import gc
import json
import sys
from urllib.parse import urlsplit

import altair as alt
import streamlit as st
from altair.utils.schemapi import disable_debug_mode
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from benchledger.config.project import Project
from benchledger.dashboards.access import (
    VISITOR,
    is_loopback,
    origin_of,
    read_access,
    read_auth,
    secrets_files,
)
from benchledger.dashboards.app import load_pages, main
from benchledger.dashboards.refresh import serve_ledger_state
from benchledger.dashboards.scripts import add_scripts

_LOOPBACK = ["127.0.0.1", "localhost", "::1"]
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": True,  # A spreadsheet would run a name such as =1+1 in its CSV.
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,  # The message looks up the machine's public address.
    "runner.postScriptGC": False,  # Python collects by itself, and this would after each drawing.
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.showEmailPrompt": False,
    "theme.dark.primaryColor": "#2b7fb8",
    "theme.light.primaryColor": "#0072b2",
}


def _require_same_origin(app: ASGIApp, url: str) -> ASGIApp:
    """Wrap `app` so that it refuses WebSocket connections from pages of another origin.

    Streamlit's own check would look up the machine's public address.
    """
    public = origin_of(url)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope) if scope["type"] == "websocket" else MutableHeaders()
        if headers.get("origin") == public:
            headers["host"] = urlsplit(public).netloc  # A proxy may have put its own there.
        foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        await (WebSocketClose() if foreign else app)(scope, receive, send)

    return guarded


def _warm_up() -> None:
    """Load the pages and Altair, and turn off needless work, before the first visitor arrives."""
    load_pages()
    disable_debug_mode()  # Altair would validate each part of a chart, and then the whole again.
    alt.layer(alt.Chart({"values": []}).mark_point().encode(x="x:Q")).to_dict()
    gc.freeze()  # The libraries' objects live for good, so searching them for garbage is wasted.
    gc.set_threshold(50_000)


def _serve(host: str, port: str, published_host: str, mode: str) -> None:
    project = Project.find()
    access = read_access(project, published_host, writes=mode == "write")
    url = project.settings.dashboard.url
    names = [*_LOOPBACK, published_host, urlsplit(url).hostname]
    options = {
        "secrets.files": list(map(str, secrets_files(project))),
        "server.address": host,
        "server.port": int(port),
        "server.baseUrlPath": urlsplit(url).path.strip("/"),
        # Otherwise a web page could read the ledger by pointing its own name at 127.0.0.1.
        "server.allowedHosts": names if is_loopback(published_host) else [],
    }

    middleware = [Middleware(_require_same_origin, url)]
    if auth := read_auth(project):
        from benchledger.dashboards.login_guard import LoginGuard
        from benchledger.dashboards.login_provider import IdentityProvider

        provider = IdentityProvider(auth, int(port))
        middleware.append(Middleware(LoginGuard, access, provider, project.settings.dashboard))
        options["server.trustedUserHeaders"] = json.dumps({VISITOR: VISITOR})
    middleware += [Middleware(serve_ledger_state), Middleware(add_scripts)]

    def draw() -> None:
        main(access=access)

    _warm_up()
    st.App(draw, middleware=middleware).run(config=_OPTIONS | options)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
