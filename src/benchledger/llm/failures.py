"""Reads providers' errors, and words them so that they say what the user can do about them."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from itertools import chain
from typing import Any

from benchledger.domain.errors import format_list
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import FILTERED, MALFORMED, FailureKind, Request
from benchledger.llm.base import CallError, WithheldError
from benchledger.llm.chat import reasoning_fields
from benchledger.llm.keys import sanitize_message
from benchledger.llm.notices import warn
from benchledger.llm.reply_table import Meaning, meaning_of_error

# The parts of an error that describe it. Others repeat the prompt or the output, which may say
# anything.
_DESCRIBING = (
    *("error", "detail", "details", "innererror", "inner_error", "metadata", "raw"),
    *("message", "Message", "msg", "code", "type", "error_type", "status", "reason"),
)
_WITH_VERSIONED_PATH = ("endpoint/", "openai/", "hosted_vllm/")
_MAY_BE_THE_ITEMS = (400, 403, 413, 422)
"""A gateway may forbid one item, and an error may quote an item that speaks of keys or limits."""
_LOADING_WAIT_S = 20
_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "invalid_request_error": 400, "invalid_prompt": 400}
# Gemini's `RetryInfo`, as JSON, as a gateway quotes it in a message, or as an SDK prints it.
_RETRY_DELAY = re.compile(r"retry_?delay\W+(?:seconds\W+)?(\d{1,9}(?:\.\d+)?)", re.IGNORECASE)
_UNKNOWN_FIELD = re.compile(
    "unsupported|not (supported|permitted|allowed)|extra_forbidden|unknown|unrecognized|remove",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CallErrorFactory:
    """Makes the `CallError`s of one model."""

    spec: ModelSpec
    key_variable: str | None = None
    has_key: bool = False
    refused_fields: set[str] = field(default_factory=set)
    """The fields of its own messages that the server does not take back."""

    def refused(
        self, status: int, headers: Mapping[str, str], body: str, request: Request | None = None
    ) -> CallError:
        """Classify an HTTP error or redirect by its status and body."""
        if status < 400:
            target = sanitize_message(headers.get("location", "another address").partition("?")[0])
            advice = f"The server of {self.spec.title} redirects to {target}."
            fix = "Give that as its url." if self.spec.is_http else "Give that server as api_base."
            return CallError("unknown_model", f"{advice} {fix}")
        error = self._classify(status, f"HTTP {status}", _parsed(body), retry_after(headers, body))
        if request and error.kind == "rejected" and (names := _fields_refused(request, body)):
            if not names <= self.refused_fields:
                warn(
                    f"{self.spec.title} does not take its own {format_list(sorted(names))} back, "
                    "so its episodes go on without that."
                )
            self.refused_fields.update(names)
            return CallError("server", f"{error} The next attempt leaves that field out.")
        return error

    def reported(self, error: Any, headers: Mapping[str, str]) -> CallError:
        """Classify an error that came inside a successful reply, by its own code."""
        fields = error if isinstance(error, dict) else {}
        codes = [str(fields.get(name)) for name in ("code", "status", "type")]
        numbers = (int(code) for code in codes if re.fullmatch(r"[45]\d\d", code))
        named = (_STATUS_OF_CODE[code] for code in codes if code in _STATUS_OF_CODE)
        status = next(chain(numbers, named), 200)
        label = f"error {fields['code']}" if fields.get("code") else "an error"
        wait = retry_after(headers, str(error))
        return self._classify(status, f"HTTP 200 with {sanitize_message(label)}", error, wait)

    def _classify(self, status: int, label: str, body: Any, wait: float | None) -> CallError:
        model, quote = self.spec.title, f"({label}: {_quote(body) or 'no reason given'})"
        fix = f"{'Check' if self.has_key else 'Set'} {self.key_variable or 'its credentials'}"
        where = "id and api_base" if self.spec.access.api_base else "id"
        if self.spec.is_http:
            where = "url and method"
        elif self.spec.access.api_base and model.startswith(_WITH_VERSIONED_PATH):
            where += ", which usually ends in /v1"
        meaning = meaning_of_error(status, "\n".join(_words(body)))
        if meaning == "filtered":
            return WithheldError(FILTERED, f"A filter refused the request {quote}.")
        if meaning == "malformed":
            fields = _inner(body, "error")
            text = str(fields.get("failed_generation") or "") if isinstance(fields, dict) else ""
            return WithheldError(MALFORMED, f"The output could not be parsed {quote}.", text)
        failures: dict[Meaning, tuple[FailureKind, str]] = {
            "no_credit": (
                "authentication",
                f"The account for {model} is out of credit {quote}. Top it up, or raise its limit.",
            ),
            "no_access": ("authentication", f"Access to {model} was refused {quote}. {fix}."),
            "no_model": ("unknown_model", f"{model} was not found {quote}. Check its {where}."),
            "rate_limit": (
                "rate_limit",
                f"{model} is rate limited {quote}. Lower --concurrency if it lasts.",
            ),
            "timeout": ("timeout", f"The server of {model} timed out {quote}."),
            "server": ("server", f"The server of {model} failed {quote}."),
            "loading": ("server", f"The server of {model} is not ready {quote}."),
            "bad_request": ("rejected", f"{model} rejected the request {quote}."),
        }
        error = CallError(*failures[meaning])
        if error.kind in ("rate_limit", "server"):
            error.retry_after = (wait or _LOADING_WAIT_S) if meaning == "loading" else wait
        error.status = status
        if error.fatal and status in _MAY_BE_THE_ITEMS:
            error.as_item_error = CallError(*failures["bad_request"])
            error.as_item_error.status = status
        return error

    def timed_out(self) -> CallError:
        return CallError(
            "timeout",
            f"{self.spec.title} gave no answer within {self.spec.access.timeout:g} s. "
            "Raise its timeout if it needs longer.",
        )

    def disconnected(self, error: BaseException) -> CallError:
        cause = sanitize_message(str(error)) or type(error).__name__
        return CallError("connection", f"The connection to {self.spec.title} failed ({cause}).")

    def malformed(self, body: str) -> CallError:
        quote = _quote(_parsed(body)) or "it is empty"
        return CallError(
            "invalid_reply", f"The reply of {self.spec.title} is not a chat completion ({quote})."
        )


def _fields_refused(request: Request, body: str) -> set[str]:
    """Name the request's reasoning fields that an error calls unknown, and does not just echo."""
    carried = reasoning_fields(request) if _UNKNOWN_FIELD.search(body) else ()
    return {name for name in carried if re.search(rf"\b{name}\b(?!\\?['\"]:)", body)}


def _parsed(body: str) -> Any:
    """Parse an error's body if it is JSON. Gemini's OpenAI-compatible route puts it in a list."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(body, strict=False)
        parsed = parsed[0] if isinstance(parsed, list) and parsed else parsed
        if isinstance(parsed, dict):
            return parsed
    return body


def _inner(body: Any, *names: str) -> Any:
    """Descend into each of these fields that is there."""
    for name in names:
        body = body.get(name, body) if isinstance(body, dict) else body
    return body


def _words(error: Any, depth: int = 6) -> Iterator[str]:
    """Yield the codes and messages of an error, wherever this server puts them."""
    if isinstance(error, str):
        yield error
    elif isinstance(error, list) and depth:
        for each in error:
            yield from _words(each, depth - 1)
    elif isinstance(error, dict) and depth:
        yield from error.keys() & {"flagged_input"}
        yield from _words([error.get(name) for name in _DESCRIBING], depth)


def _quote(body: Any) -> str:
    """Extract the error's message, wherever this server puts it, or else quote the body."""
    message = _inner(body, "error", "detail", "message", "Message")
    if not isinstance(message, str):
        return sanitize_message(json.dumps(message, ensure_ascii=False, default=str))
    # OpenRouter's own message says only that its provider failed.
    metadata = _inner(body, "error", "metadata")
    if isinstance(metadata, dict) and isinstance(raw := metadata.get("raw"), str):
        message = f"{message}: {_inner(_parsed(raw), 'error', 'message')}"
    return sanitize_message(message)


def retry_after(headers: Mapping[str, str], body: str = "") -> float | None:
    """Read how many seconds a server asks us to wait, if it says so in a header or in the body."""
    named = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(named[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(named.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0.0)
    return float(delay[1]) if (delay := _RETRY_DELAY.search(body)) else None
