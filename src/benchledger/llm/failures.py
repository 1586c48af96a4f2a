"""Classifies failed HTTP calls, with messages that say what the user can do about them."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from benchledger.domain.models import ModelSpec
from benchledger.llm.base import CallError
from benchledger.llm.keys import sanitize_message

# Providers send these under 400 and 429, but no wait and no other item will do better.
_NO_CREDIT = re.compile("insufficient_quota|credit balance is too low|budget_exceeded")
_BAD_KEY = re.compile("API_KEY_INVALID|invalid_api_key")
_NO_MODEL = re.compile("model_not_found|invalid model", re.IGNORECASE)


@dataclass(frozen=True)
class CallErrorFactory:
    """Makes the `CallError`s of one model."""

    spec: ModelSpec
    key_variable: str | None = None
    has_key: bool = False

    def refused(self, status: int, headers: Mapping[str, str], body: str) -> CallError:
        """Classify an HTTP error or redirect by its status and body."""
        model, quote = self.spec.id, f"(HTTP {status}: {self._quote(body) or 'no reason given'})"
        if status == 402 or (status < 500 and _NO_CREDIT.search(body)):
            advice = f"The account for {model} is out of credit {quote}. Top it up."
            return CallError("authentication", advice)
        if status in (401, 403, 407) or (status == 400 and _BAD_KEY.search(body)):
            fix = f"{'Check' if self.has_key else 'Set'} {self.key_variable or 'its credentials'}"
            return CallError("authentication", f"Access to {model} was refused {quote}. {fix}.")
        if status in (404, 405) or (status == 400 and _NO_MODEL.search(body)):
            where = " and api_base, which usually ends in /v1" if self.spec.access.api_base else ""
            return CallError(
                "unknown_model", f"{model} was not found {quote}. Check its id{where}."
            )
        if status == 429:
            advice = f"{model} is rate limited {quote}. Lower --concurrency if it lasts."
            return CallError("rate_limit", advice, retry_after(headers))
        if status in (408, 504):
            return CallError("timeout", f"The server of {model} timed out {quote}.")
        if status >= 500:
            return CallError(
                "server", f"The server of {model} failed {quote}.", retry_after(headers)
            )
        if status >= 400:
            return CallError("rejected", f"{model} rejected the request {quote}.")
        target = sanitize_message(headers.get("location", "another address").partition("?")[0])
        advice = f"The server of {model} redirects to {target}. Give that server as api_base."
        return CallError("unknown_model", advice)

    def timed_out(self) -> CallError:
        return CallError(
            "timeout",
            f"{self.spec.id} gave no answer within {self.spec.access.timeout:g} s. "
            "Raise its timeout if it needs longer.",
        )

    def disconnected(self, error: BaseException) -> CallError:
        cause = sanitize_message(str(error)) or type(error).__name__
        return CallError("connection", f"The connection to {self.spec.id} failed ({cause}).")

    def malformed(self, body: str) -> CallError:
        quote = self._quote(body) or "it is empty"
        return CallError(
            "invalid_reply", f"The reply of {self.spec.id} is not a chat completion ({quote})."
        )

    def _quote(self, body: str) -> str:
        """Extract the error's message, wherever this server puts it, or else quote the body."""
        with suppress(ValueError, RecursionError):
            message = json.loads(body)
            for name in ("error", "detail", "message"):
                message = message.get(name, message) if isinstance(message, dict) else message
            if isinstance(message, str):
                body = message
        return sanitize_message(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Read how many seconds a server asks us to wait, if it says."""
    named = {name.lower(): value for name, value in headers.items()}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(named[name]) / per_second):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(named.get("retry-after", "")):
            return max(mktime_tz(date) - time.time(), 0.0)
    return None
