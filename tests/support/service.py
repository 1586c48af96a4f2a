"""A user's own service on loopback, whose replies a test scripts down to their bytes."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest


class Call(NamedTuple):
    method: str
    path: str
    headers: dict
    body: object


@dataclass
class Raw:
    """A reply in chunks of bytes. A number among them is a pause."""

    chunks: list
    kind: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    ending: str = "whole"
    """With `cut`, the last chunk never comes. With `close`, the reply is not chunked at all."""


def events(*values, **options):
    """A stream. A pair is an event's name and data, and bytes or a pause stand as they are."""

    def chunk(value):
        if isinstance(value, bytes | float):
            return value
        name, data = value if isinstance(value, tuple) else ("", value)
        text = data if isinstance(data, str) else json.dumps(data)
        return (f"event: {name}\n" * bool(name) + f"data: {text}\n\n").encode()

    return Raw(list(map(chunk, values)), **{"kind": "text/event-stream"} | options)


def failing(status, body="No.", **headers):
    return Raw([json.dumps({"detail": body}).encode()], status=status, headers=headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, self.path, headers, json.loads(sent) if sent else None)
        if call[:2] == ("GET", "/"):  # The check that the server is there.
            reply = failing(404)
        else:
            self.server.calls.append(call)
            reply = self.server.script(call)
        with suppress(OSError):
            self._send(reply if isinstance(reply, Raw) else Raw([json.dumps(reply).encode()]))

    do_GET = do_POST = do_PUT = answer

    def _send(self, reply):
        is_chunked = reply.ending != "close"
        self.send_response(reply.status)
        framing = {"Transfer-Encoding": "chunked"} if is_chunked else {"Connection": "close"}
        for name, value in ({"Content-Type": reply.kind} | framing | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in reply.chunks:
            if isinstance(chunk, float):
                time.sleep(chunk)
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_chunked else chunk)
        self.close_connection = reply.ending != "whole"
        if reply.ending == "whole":
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        """Keep the tests' output clean."""


class Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.script = lambda call: {"answer": "5"}
        """Takes a `Call`, and returns a JSON value or a `Raw`."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that hangs up is no fault."""


@pytest.fixture
def service():
    with Service() as running:
        yield running
