"""The models of any provider that LiteLLM knows, which gets every id that no other kind has."""

import asyncio
import gc
import json
import logging
import os
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from typing import Any

from benchledger import plugins
from benchledger._environment import silence_telemetry
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.models import ModelSpec, Price
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import BilledUsage
from benchledger.llm.base import CallError
from benchledger.llm.chat import (
    chat_fields,
    check_chat_parameters,
    extra_headers,
    find_usage,
    parse_completion,
    read_usage,
)
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.keys import OWN_SERVER_KEY, named_key, read_key, sanitize_message
from benchledger.llm.network import check_reachable

_NO_KEY = "no-key-set"  # OpenAI's client refuses to start without one.
_KINDS_WITHOUT_SLASH = ("litellm", "python")
_OTHER_SIGN_INS = ("AZURE_AD_TOKEN", "AZURE_CLIENT_ID", "AZURE_OPENAI_API_KEY")


class ProviderModel:
    concurrency = 16

    def __init__(self, spec: ModelSpec) -> None:
        check_chat_parameters(spec)
        name, provider = _resolve(spec)
        _check_supported(spec, name, provider)
        variable, key = _credentials(spec, provider)
        self.spec = spec
        self.version = spec.version({})
        self.price = spec.access.price or _listed_price(name, provider)
        self._failures = CallErrorFactory(spec, variable, bool(key))
        self._settings: dict[str, Any] = {
            "model": spec.id,
            "api_base": spec.access.api_base,
            "api_key": key or (_NO_KEY if provider == "openai" else None),
            "timeout": spec.access.timeout,
            "max_retries": 0,
        }
        if headers := extra_headers(spec):
            self._settings["extra_headers"] = headers

    async def open(self) -> None:
        if self.spec.access.api_base:
            await check_reachable(self.spec.access.api_base)

    async def complete(self, request: Request) -> Response:
        # LiteLLM edits what it is given.
        arguments = deepcopy(self.spec.parameters | chat_fields(request) | self._settings)
        # LiteLLM drops usage that it does not expect. Only its logging hook sees the reply as sent.
        logged: dict[str, Any] = {}
        try:
            async with asyncio.timeout(self.spec.access.timeout):
                reply = await _litellm().acompletion(**arguments, logger_fn=logged.update)
        except Exception as error:
            failure = self._failure(error)
            body = _failed_body(error) or str(logged.get("original_response"))
            failure.billed = find_usage(body, self.price)
            raise failure from None
        completion = reply.model_dump(warnings=False)
        billed = self._billed(completion, reply._hidden_params, logged.get("original_response"))
        try:
            return parse_completion(completion, billed)
        except ValueError:
            failure = self._failures.malformed("it holds no answer")
        except CallError as error:
            failure = error
        failure.billed = billed
        raise failure

    async def close(self) -> None:
        """Flush LiteLLM's callbacks, which belong to this event loop and would outlive it."""
        from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

        await asyncio.sleep(0)
        await GLOBAL_LOGGING_WORKER.flush()

    def _billed(
        self, completion: dict[str, Any], hidden: dict[str, Any], sent: object
    ) -> BilledUsage:
        """The larger of the server's own count and LiteLLM's reading of it."""
        headers = hidden.get("additional_headers") or {}
        headers = {name.removeprefix("llm_provider-"): value for name, value in headers.items()}

        def read(price: Price | None) -> BilledUsage:
            readings = find_usage(str(sent), price, headers), read_usage(completion, price, headers)
            return max(readings, key=lambda billed: (billed.usage.tokens, billed.usage.usd))

        billed, usage = read(self.price), completion.get("usage") or {}
        # LiteLLM's own figure knows of cached tokens and tiers, but is 0 where usage is missing.
        listed = hidden.get("response_cost")
        if not (listed and usage.get("prompt_tokens")) or self.spec.access.price:
            return billed
        if read(None).cost_usd:
            return billed
        unpriced = billed.usage.tokens - usage["prompt_tokens"] - usage["completion_tokens"]
        extra = self.price.of(0, max(unpriced, 0)) if self.price else 0
        return billed._replace(cost_usd=listed + extra)

    def _failure(self, error: Exception) -> CallError:
        """Classify an error by its root cause: LiteLLM calls a dropped connection HTTP 500."""
        import aiohttp
        import httpx

        litellm = _litellm()
        causes = list(_causes(error))
        for cause in reversed(causes):
            if type(cause).__name__.endswith("HTTPStatusError"):
                reply = cause.response  # type: ignore[attr-defined]
                return self._failures.refused(reply.status_code, reply.headers, reply.text)
        if any(isinstance(cause, TimeoutError | litellm.Timeout) for cause in causes):
            return self._failures.timed_out()
        for cause in reversed(causes):
            if isinstance(cause, aiohttp.ClientError | httpx.TransportError | OSError):
                return self._failures.disconnected(cause)
        said = str(causes[-1]).partition("Traceback")[0]
        status = getattr(error, "status_code", 500)
        if status in (400, 401, 403, 404, 429):
            return self._failures.refused(status, {}, said)
        return self._failures.malformed(said)


@cache
def _litellm() -> Any:
    """Import LiteLLM, with its telemetry and its logging turned off."""
    silence_telemetry("litellm", "huggingface")
    warnings.filterwarnings("ignore", "Items? .* `ReadOnly` qualifier", UserWarning)
    # The import makes a great many objects that live for good. Keeping the collector off them saves
    # a third of its time, and more during a run and at exit.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    if "LITELLM_LOG" not in os.environ:
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def is_known_to_litellm(model_id: str) -> bool:
    litellm = _litellm()
    if model_id.partition("/")[0] in (provider.value for provider in litellm.provider_list):
        return True
    try:
        litellm.get_llm_provider(model_id)
    except litellm.BadRequestError:
        return False
    return True


def _resolve(spec: ModelSpec) -> tuple[str, str]:
    """The model's name at its provider, and that provider."""
    litellm = _litellm()
    try:
        name, provider, _, _ = litellm.get_llm_provider(spec.id, api_base=spec.access.api_base)
    except litellm.BadRequestError:
        prefix, slash, _ = spec.id.partition("/")
        ours = [kind for kind in plugins.names("models") if kind not in _KINDS_WITHOUT_SLASH]
        known = [*ours, *(provider.value for provider in litellm.provider_list)]
        guess = suggestion(prefix, known)
        raise InputError(
            f"{spec.id} names no known provider. "
            + (f"{guess} " if slash and guess.endswith("?") else "")
            + "Write PROVIDER/NAME as in openai/gpt-4o-mini, endpoint/NAME with --api-base, "
            "local/HF_REPO or python:module:function."
        ) from None
    if not name:
        raise InputError(f"{spec.id} names no model. Write {provider}/NAME.")
    return name, provider


def _check_supported(spec: ModelSpec, name: str, provider: str) -> None:
    litellm = _litellm()
    try:
        litellm.get_optional_params(name, custom_llm_provider=provider, **deepcopy(spec.parameters))
    except litellm.UnsupportedParamsError as error:
        said = error.message.removeprefix("litellm.UnsupportedParamsError: ")
        reason = sanitize_message(said.partition("To drop")[0])
        raise InputError(f"{spec.name} has a parameter to remove or change: {reason}") from None


def _credentials(spec: ModelSpec, provider: str) -> tuple[str | None, str | None]:
    """The variable that holds the key, and the key. None leaves the search to LiteLLM."""
    if key := spec.parameters.get("api_key"):
        return "the variable that its api_key reads", str(key)
    if spec.access.api_key_env:
        return spec.access.api_key_env, named_key(spec)
    usual = f"{provider.upper()}_API_KEY"
    if key := read_key(usual):
        return usual, key
    if provider == "openai" and spec.access.api_base:
        key = read_key(OWN_SERVER_KEY)
        return OWN_SERVER_KEY if key else usual, key
    report = _litellm().validate_environment(spec.id, api_base=spec.access.api_base)
    # The report also lists settings that have defaults, and takes an empty variable for a key.
    missing = [name for name in report["missing_keys"] if name.endswith(("API_KEY", "API_TOKEN"))]
    if usual in os.environ and not spec.access.api_base:
        missing = [usual]
    if missing and not (provider == "azure" and any(map(os.getenv, _OTHER_SIGN_INS))):
        raise InputError(
            f"{spec.name} needs an API key, and {missing[-1]} is not set. "
            "Set it, or name another variable with api_key_env."
        )
    return None, None


def _listed_price(name: str, provider: str) -> Price | None:
    table = _litellm().model_cost
    for entry in (table.get(f"{provider}/{name}", {}), table.get(name, {})):
        rates = entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
        # The table also writes 0 where it knows no price.
        if all(rates) and entry.get("litellm_provider", "").startswith(provider):
            return Price(input=rates[0] * 1e6, output=rates[1] * 1e6)
    return None


def _failed_body(error: Exception) -> str | None:
    """The body of the reply that LiteLLM or its client failed on, if an exception has kept it."""
    for cause in reversed(list(_causes(error))):
        if type(cause).__name__.endswith("HTTPStatusError"):
            return str(cause.response.text)  # type: ignore[attr-defined]
        if isinstance(cause, json.JSONDecodeError):
            return cause.doc
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
