"""Adds the dashboard's own scripts to Streamlit's document, so that they run before it draws.

A component would load them only after a page had begun to write to the URL, and from a `blob:`
address, which a proxy's Content-Security-Policy may forbid. Without them, pages are drawn but
not refreshed.
"""

from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchledger.domain.hashing import text_hash

_SCRIPT = "".join(
    f"{{\n{Path(__file__).with_name(name).read_text(encoding='utf-8')}}}\n"
    for name in ("history.js", "layout.js", "login.js", "refresh.js")
)
# The name changes with the text, so a browser may keep the file for good.
_PATH = f"/static/benchledger.{text_hash(_SCRIPT)[:8]}.js"
_TAG = f'<script src=".{_PATH}"></script>'.encode()
_FILE = Response(
    f'"use strict";\n{_SCRIPT}',
    media_type="text/javascript",
    headers={"cache-control": "max-age=31536000, immutable"},
)


def add_scripts(app: ASGIApp) -> ASGIApp:
    """Wrap Streamlit's `app` so that it serves the scripts, and every page loads them."""

    async def with_scripts(scope: Scope, receive: Receive, send: Send) -> None:
        headers = MutableHeaders(scope=scope) if scope["type"] == "http" else MutableHeaders()
        if scope.get("path", "").endswith(_PATH):
            await _FILE(scope, receive, send)
        elif "text/html" in headers.get("accept", "") and "/media/" not in scope["path"]:
            # The document must come whole and uncompressed, whatever copy the browser has.
            for name in ("accept-encoding", "if-modified-since", "if-none-match", "range"):
                del headers[name]
            await app(scope, receive, _appending_tag(send))
        else:
            await app(scope, receive, send)

    return with_scripts


def _appending_tag(send: Send) -> Send:
    is_document = False

    async def append(message: Message) -> None:
        nonlocal is_document
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            if is_document := headers.get("content-type", "").startswith("text/html"):
                del headers["content-length"]
        elif is_document and not message.get("more_body"):
            message["body"] = message.get("body", b"") + _TAG
        await send(message)

    return append
