"""The dashboard's server, as `benchledger dashboard` starts it: HOST PORT REACH read|write.

REACH is the address at which the port is open, which in a container is not HOST.
"""

import gc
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
from benchledger.dashboards.access import is_loopback, read_access, secrets_files
from benchledger.dashboards.app import load_pages, main

_LOOPBACK = ["127.0.0.1", "localhost", "::1"]
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": True,  # A spreadsheet would run a name such as =1+1 in its CSV.
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "logger.hideWelcomeMessage": True,  # The message looks up the machine's public address.
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.showEmailPrompt": False,
    "theme.dark.primaryColor": "#2b7fb8",
    "theme.light.primaryColor": "#0072b2",
}


def _own_pages_only(app: ASGIApp, url: str) -> ASGIApp:
    """Streamlit would look up the machine's public address to judge a page of another origin."""
    public = urlsplit(url)
    usual_port = ":443" if public.scheme == "https" else ":80"
    public_host = public.netloc.lower().removesuffix(usual_port)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope) if scope["type"] == "websocket" else MutableHeaders()
        if headers.get("origin") == f"{public.scheme}://{public_host}":
            headers["host"] = public_host  # A proxy may have put its own there.
        foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        await (WebSocketClose() if foreign else app)(scope, receive, send)

    return guarded


def _warm_up() -> None:
    """Spares visitors work that can be done once, or not at all."""
    load_pages()
    disable_debug_mode()  # Altair would validate each part of a chart, and then the whole again.
    alt.layer(alt.Chart({"values": []}).mark_point().encode(x="x:Q")).to_dict()
    gc.freeze()  # The libraries' objects live for good, so searching them for garbage is wasted.
    gc.set_threshold(50_000)


def _serve(host: str, port: str, reach: str, mode: str) -> None:
    project = Project.find()
    access, url = (
        read_access(project, reach, writes=mode == "write"),
        project.settings.dashboard.url,
    )
    names = [*_LOOPBACK, reach, urlsplit(url).hostname]
    options = {
        "secrets.files": list(map(str, secrets_files(project))),
        "server.address": host,
        "server.port": int(port),
        "server.baseUrlPath": urlsplit(url).path.strip("/"),
        # Otherwise a web page could read the ledger by pointing its own name at 127.0.0.1.
        "server.allowedHosts": names if is_loopback(reach) else [],
    }

    def draw() -> None:
        main(access=access)

    _warm_up()
    st.App(draw, middleware=[Middleware(_own_pages_only, url)]).run(config=_OPTIONS | options)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
