"""Picks a response out of an `http` model's reply, whole or streamed, with JMESPath."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchledger.domain.errors import format_list
from benchledger.domain.items import ToolCall
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Response
from benchledger.domain.spending import BilledUsage
from benchledger.llm.base import CallError
from benchledger.llm.event_stream import DONE, StreamEvent
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.keys import sanitize_message
from benchledger.llm.notices import warn
from benchledger.llm.replies import (
    Ending,
    parse_tool_call,
    read_ending,
    split_reasoning,
    with_ending,
)
from benchledger.llm.reply_paths import compile_path, evaluate, leads_to_null, paths_in
from benchledger.llm.structured import (
    MOST_LEVELS,
    TOO_DEEP,
    as_text,
    check_depth,
    plain_json,
    read_passages,
)
from benchledger.llm.usage import cost, read_amount, read_count

_ANSWERS = ("data", "passages", "tool_calls")
"""What may make up an answer that has no text."""
_LAST_EVENT = re.compile(
    r"done|end|finish(ed)?|completed?|message_(stop|end)|response\.completed", re.IGNORECASE
)
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_MOST_BRACKETS = 500_000
_NOT_JSON = object()


class MismatchError(CallError):
    """The reply does not fit the model's `reply`. If none does, the setting is at fault."""

    def __init__(self, message: str) -> None:
        super().__init__("rejected", message)


class _Part(NamedTuple):
    """A whole reply, or one event of a stream."""

    event: StreamEvent
    value: Any
    """Its JSON, or else its text."""


class ReplyReader:
    """Reads one model's replies by its `reply` setting. A reply with no answer is a `CallError`."""

    def __init__(self, spec: ModelSpec, failures: CallErrorFactory) -> None:
        given: Any = spec.parameters.get("reply", {})
        self._name, self._price, self._failures = spec.name, spec.access.price, failures
        self._paths = {field: compile_path(field, path, spec.name) for field, path in given.items()}
        self._has_warned_of_json = False
        self._needs_text = "text" in self._paths or not self._paths.keys() & _ANSWERS
        self._matched = {"tool_calls", "done"}
        self._streams_have_an_end = "done" in self._paths

    def never_matched(self) -> list[str]:
        """List the fields of `reply` that no reply has had."""
        return [field for field in self._paths if field not in self._matched]

    def read(self, text: str, headers: Mapping[str, str], *, is_json: bool) -> Response:
        """Read a reply that came whole. `is_json` is what its content type says."""
        if not text.strip():
            raise CallError("invalid_reply", f"The reply of {self._name} is empty.")
        if _WEB_PAGE.match(text):
            raise MismatchError(f"The reply of {self._name} is a web page. Check its url.")
        openings = ("{", "[") if self._paths else "{"
        value = self._parse(text) if is_json or text.lstrip().startswith(openings) else text
        if value is _NOT_JSON and is_json:
            raise CallError(
                "invalid_reply",
                f"The reply of {self._name} is not JSON ({sanitize_message(text)}).",
            )
        parts = [_Part(StreamEvent("", text), text if value is _NOT_JSON else value)]
        found = self._find_all(parts)
        answer = self._whole_text(parts[0].value)
        ending = _read_ending(parts[0].value)
        # Beside an answer, a field called `error` may well be part of it.
        if ending.is_failure and not (answer or "").strip():
            raise self._billed(self._failures.reported(ending.error, headers), found)
        return self._respond(parts, found, answer, ending)

    def read_stream(
        self, events: Sequence[StreamEvent], headers: Mapping[str, str], *, ends_early: bool
    ) -> tuple[Response, bool]:
        """Read a stream, and say whether an event marked its end.

        `ends_early` says that the connection ended within an event.
        """
        parts = list(map(self._part, events))
        found = self._find_all(parts)
        ending = Ending()
        for part in parts:
            own = _read_ending(part.value)
            if own.is_failure or "error" in _kinds(part):
                error = self._failures.reported(own.error or part.value, headers)
                raise self._billed(error, found)
            ending = own if own.reason else ending
        has_end = any(map(self._is_end, parts))
        needs_end = self._streams_have_an_end or any(map(_promises_an_end, parts))
        if not parts or (ends_early and not self._is_end(parts[-1])) or (needs_end and not has_end):
            raise self._billed(self.broken_off("its last event never came"), found)
        pieces = self._pieces(parts, found)
        answer = "".join(text for _, text in pieces) if pieces else None
        response = self._respond(parts, found, answer, ending)
        self._streams_have_an_end |= has_end
        begun = [n for n, text in pieces if text] + list(found.get("tool_calls", ()))
        first = parts[min(begun)].event.seconds if begun else None
        return response.model_copy(update={"first_token_s": first and round(first, 4)}), has_end

    def broken_off(self, cause: str) -> CallError:
        return CallError("invalid_reply", f"The reply of {self._name} broke off ({cause}).")

    def _parse(self, text: str) -> Any:
        if (brackets := text.count("{") + text.count("[")) > _MOST_BRACKETS:
            raise self.unusable(f"it has over {_MOST_BRACKETS:,} lists and objects")
        try:
            value = json.loads(text, strict=False, parse_constant=lambda _: None)
        except ValueError:
            return _NOT_JSON
        except RecursionError:
            raise self.unusable(TOO_DEEP) from None
        try:
            if brackets > MOST_LEVELS:
                check_depth(value)
        except ValueError as error:
            raise self.unusable(str(error)) from None
        return value

    def unusable(self, cause: str) -> CallError:
        return MismatchError(f"The reply of {self._name} cannot be used: {cause}.")

    def _part(self, event: StreamEvent) -> _Part:
        value = self._parse(event.data)
        return _Part(event, event.data if value is _NOT_JSON else value)

    def _search(self, field: str, name: str, value: Any) -> Any:
        """Evaluate a field's path on a value, or else on that value under its event's name."""
        for document in (value, {name: value}) if name else (value,):
            if (found := evaluate(self._paths[field], document)) is not None:
                return found
        return None

    def _find_all(self, parts: Sequence[_Part]) -> dict[str, dict[int, Any]]:
        """Find the values of each field but the text, by the number of the part that has them."""
        return {
            field: {
                number: value
                for number, part in enumerate(parts)
                if (value := self._search(field, part.event.name, part.value)) is not None
                and part.event.data.strip() != DONE
            }
            for field in self._paths.keys() - {"text", "done"}
        }

    def _whole_text(self, value: Any) -> str | None:
        if "text" in self._paths:
            found = self._search("text", "", value)
            if isinstance(found, dict | list) and not self._has_warned_of_json:
                self._has_warned_of_json = True
                warn(
                    f"reply.text of {self._name} gives JSON and not a text, so all of it is "
                    "scored as the answer. If that is meant, write to_string(PATH)."
                )
        else:
            found = None if isinstance(value, dict | list) or not self._needs_text else value
        return None if found is None else as_text(found)

    def _pieces(
        self, parts: Sequence[_Part], found: Mapping[str, Mapping[int, Any]]
    ) -> list[tuple[int, str]]:
        """Find the pieces of a stream's text, each with the number of its event."""
        if not self._needs_text:
            return []
        fields = [
            (number, self._search("text", part.event.name, part.value))
            for number, part in enumerate(parts)
            if "text" in self._paths and isinstance(part.value, dict | list)
        ]
        if pieces := [(n, as_text(each)) for n, each in fields if type(each) in (str, int, float)]:
            return pieces
        # The events' data is the text itself, so a token such as `42` or `[1]` is not read as JSON.
        taken = {number for values in found.values() for number in values}
        bare = {
            number: part
            for number, part in enumerate(parts)
            if number not in taken and not self._is_end(part) and self._is_bare_text(part.event)
        }
        if any(isinstance(part.value, dict) and part.value for part in bare.values()):
            return []
        are_quoted = all(
            isinstance(part.value, str) and part.value != part.event.data for part in bare.values()
        )
        return [(n, part.value if are_quoted else part.event.data) for n, part in bare.items()]

    def _is_bare_text(self, event: StreamEvent) -> bool:
        if "text" not in self._paths:
            return not event.name
        return bool(self._search("text", event.name, event.data) == event.data)

    def _is_end(self, part: _Part) -> bool:
        if part.event.data.strip() == DONE:
            return True
        if "done" in self._paths:
            found = self._search("done", part.event.name, part.value)
            return found is not None and found is not False
        is_flagged = isinstance(part.value, dict) and part.value.get("done") is True
        return (
            is_flagged
            or any(map(_LAST_EVENT.fullmatch, _kinds(part)))
            or bool(_read_ending(part.value).reason)
        )

    def _respond(
        self,
        parts: Sequence[_Part],
        found: Mapping[str, Mapping[int, Any]],
        answer: str | None,
        ending: Ending,
    ) -> Response:
        try:
            fields = self._read_fields(found)
            if answer is None and ending.meaning in (None, "answer"):
                answer = self._text_of_other_fields(parts, fields)
            text, thought = split_reasoning(answer or "")
            response = Response(
                text=text, reasoning=thought, **fields, **self._usage(found)._asdict()
            )
            response = with_ending(response, ending) if ending.meaning else response
        except CallError as error:
            raise self._billed(error, found) from None
        self._matched |= {"text", *(field for field, values in found.items() if values)}
        return response

    def _read_fields(self, found: Mapping[str, Mapping[int, Any]]) -> dict[str, Any]:
        readers: dict[str, Callable[[list[Any]], Any]] = {
            "passages": _join_passages,
            "tool_calls": _join_tool_calls,
            "data": lambda values: plain_json(values[-1]),
            "served_model": lambda values: as_text(values[-1]) or None,
        }
        fields = {}
        for field, reader in readers.items():
            try:
                if values := list(found.get(field, {}).values()):
                    fields[field] = reader(values)
            except ValueError as error:
                hint = " Write it as in hits[].{id: doc, text: chunk}" * (field == "passages")
                raise MismatchError(
                    f"reply.{field} of {self._name} does not fit its reply: "
                    f"{sanitize_message(str(error))}.{hint}"
                ) from None
        return fields

    def _text_of_other_fields(self, parts: Sequence[_Part], fields: Mapping[str, Any]) -> str:
        """Return the text of a reply in which none was found, if it is an answer without one."""
        if not self._needs_text and fields.keys() & _ANSWERS:
            return as_text(fields["data"]) if "data" in fields else ""
        if fields.get("tool_calls"):
            return ""
        keys = dict.fromkeys(key for part in (*parts[:50], *parts[-50:]) for key in _describe(part))
        has = f"It has {sanitize_message(format_list(keys, most=15)) or 'no keys'}."
        field = next((each for each in ("text", *_ANSWERS) if each in self._paths), "")
        if self._needs_text and field != "text":
            raise MismatchError(
                f"{self._name} has no reply.text to say where the answer is in its reply. {has} "
                "Name one, as in reply: {text: PATH}"
            )
        path = f"reply.{field} of {self._name} ({self._paths[field].expression})"
        if len(parts) == 1 and leads_to_null(self._paths[field], parts[0].value):
            raise CallError("rejected", f"{path} is null in this reply.")  # So the path is right.
        raise MismatchError(f"{path} matches nothing in the reply. {has}")

    def _usage(self, found: Mapping[str, Mapping[int, Any]]) -> BilledUsage:
        last = {field: [None, *values.values()][-1] for field, values in found.items()}
        tokens = read_count(last, "input_tokens"), read_count(last, "output_tokens")
        reported = read_amount(last.get("cost"))
        return BilledUsage(*tokens, cost(self._price, *tokens) if reported is None else reported)

    def _billed(self, error: CallError, found: Mapping[str, Mapping[int, Any]]) -> CallError:
        error.billed = self._usage(found)
        return error


def _read_ending(value: Any) -> Ending:
    if not isinstance(value, dict):
        return Ending()
    # An application's `status` is its own. Anthropic's streams have their ending under `delta`.
    fields = {name: each for name, each in value.items() if name != "status"}
    return read_ending(fields) or read_ending(value.get("delta")) or Ending()


def _kinds(part: _Part) -> list[str]:
    """List what an event calls itself: its name, and the `type` or `event` in its data."""
    fields = part.value if isinstance(part.value, dict) else {}
    kinds = part.event.name, fields.get("type"), fields.get("event")
    return [kind for kind in kinds if isinstance(kind, str)]


def _promises_an_end(part: _Part) -> bool:
    """Whether the event is of a format whose streams always mark their end."""
    match part.value:
        case {"done": False} | {"choices": [{"delta": _}, *_]}:  # Ollama, OpenAI
            return True
    return not {"message_start", "response.created"}.isdisjoint(_kinds(part))


def _describe(part: _Part) -> Iterator[str]:
    """Yield the paths in a reply, as `reply` would name them."""
    if isinstance(part.value, dict | list):
        yield from paths_in(part.value)
    elif part.event.data.strip() != DONE:
        yield f"the event {part.event.name}" if part.event.name else "plain text"


def _join_passages(values: Sequence[Any]) -> Any:
    """Join the passages of several events. An event may also repeat all those sent so far."""
    joined: list[Any] = []
    for value in values:
        listed = value if isinstance(value, list) else [value]
        joined += listed[len(joined) :] if listed[: len(joined)] == joined else listed
    return read_passages(joined)


def _join_tool_calls(values: Sequence[Any]) -> tuple[ToolCall, ...]:
    """Read tool calls. In a stream, those with the same `index` are pieces of one."""
    calls: dict[object, dict[str, Any]] = {}
    try:
        for value in values:
            for call in value if isinstance(value, list) else [value]:
                piece, place = dict(call.get("function", call)), call.get("index", object())
                if (begun := calls.get(place)) and not piece.get("name"):
                    begun["arguments"] = (begun.get("arguments") or "") + piece.get("arguments", "")
                else:
                    calls[object() if begun else place] = piece
        return tuple(map(parse_tool_call, calls.values()))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError("each call needs a name and arguments") from None
