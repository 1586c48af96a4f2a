"""Parses a streamed reply into events: server-sent events, or one JSON value to a line.

Server-sent events follow the HTML standard's "Interpreting an event stream". A call is never
reconnected, so the fields `id` and `retry` are ignored.
"""

import codecs
import json
import re
from typing import NamedTuple

DONE = "[DONE]"
"""The data with which OpenAI's streams end, and those of many other servers."""

_LINE_END = re.compile(r"\r\n|\r|\n")
_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_OPENINGS = (b"data:", b"event:")


class StreamEvent(NamedTuple):
    name: str
    """Empty for the default type, `message`."""
    data: str
    seconds: float | None = None
    """When it arrived, from the start of the call."""


class EventParser:
    """Takes a stream in chunks, which may end within a line or within a character."""

    def __init__(self, *, json_lines: bool = False) -> None:
        self.events: list[StreamEvent] = []
        self.lines = 0
        self.is_done = False
        """Whether `[DONE]` has come. Some servers keep the connection open after it."""
        self._json_lines = json_lines
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._line: list[str] = []
        self._after_return = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes, seconds: float | None) -> None:
        if not (text := self._decoder.decode(chunk)):
            return
        rest_of_crlf = self._after_return and text.startswith("\n")
        self._after_return = text.endswith("\r")
        *ended, unfinished = _LINE_END.split(text[rest_of_crlf:])
        self.lines += len(ended)
        for part in ended:
            line, self._line = "".join([*self._line, part]), []
            self._read_line(line, seconds)
        self._line.append(unfinished)

    def finish(self, seconds: float | None) -> bool:
        """Add the event that is under way, if any, and say whether the stream ended within it."""
        before, line = len(self.events), "".join(self._line)
        self._read_line(line, seconds)
        self._read_line("", seconds)
        if self._json_lines and len(self.events) > before:
            return not _is_json(line)  # The last line needs no line break.
        is_in_a_field = line != "" and not line.startswith(":") and not self.is_done
        return len(self.events) > before or is_in_a_field

    def _read_line(self, line: str, seconds: float | None) -> None:
        field, _, value = line.partition(":")
        if self._json_lines:
            self._data = [line] if line.strip() else []
        elif field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        if line and not self._json_lines:
            return
        # The standard drops an event without data, but its name may be `error` or `done`.
        name, data = "" if self._name == "message" else self._name, "\n".join(self._data)
        if (name or self._data) and not self.is_done:
            self.events.append(StreamEvent(name, data, seconds))
            self.is_done = data.strip() == DONE
        self._name, self._data = "", []


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def parser_for(content_type: str, start: bytes) -> EventParser | None:
    """Return the parser for a reply that begins so, or None if it is no stream.

    Many a server streams events and forgets their content type.
    """
    if content_type == "text/event-stream" or start.startswith(_OPENINGS):
        return EventParser()
    return EventParser(json_lines=True) if content_type in _JSON_LINES else None
