"""`endpoint/NAME`: an OpenAI-compatible server, called directly."""

import json
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request, Response
from benchledger.llm.base import CallError, response_or_raise
from benchledger.llm.chat import chat_fields
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.keys import OWN_SERVER_KEY, named_key, read_key
from benchledger.llm.network import open_session
from benchledger.llm.parameters import check_chat_parameters, extra_headers
from benchledger.llm.replies import parse_completion, read_ending
from benchledger.llm.structured import LARGEST_REPLY, TOO_LARGE
from benchledger.llm.usage import find_usage, read_usage


class EndpointModel:
    """Posts to `API_BASE/chat/completions` without loading LiteLLM, and follows no redirect."""

    concurrency = 16
    exclusive: frozenset[str] = frozenset()

    def __init__(self, spec: ModelSpec) -> None:
        name = spec.id.removeprefix("endpoint/")
        if not name:
            raise InputError("endpoint/ needs the name that the server knows: endpoint/NAME.")
        if spec.access.api_base is None:
            raise InputError(
                f"{spec.id} needs its server's address. Give --api-base, or api_base in "
                "benchledger.yaml, such as http://127.0.0.1:8000/v1"
            )
        check_chat_parameters(spec)
        self.spec = spec
        self.version = spec.version({})
        self.price = spec.access.price
        self._base = spec.access.api_base.rstrip("/").removesuffix("/chat/completions")
        self.server: str | None = self._base
        self._url = URL(f"{self._base}/chat/completions")
        parameters: dict[str, Any] = dict(spec.parameters)
        extra = parameters.pop("extra_body", {})
        parameters.pop("extra_headers", None)
        self._fields = {**parameters, **extra, "model": name}
        key = named_key(spec) or read_key(OWN_SERVER_KEY)
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        self._headers = {k.lower(): v for k, v in (headers | extra_headers(spec)).items()}
        self._failures = CallErrorFactory(
            spec, spec.access.api_key_env or OWN_SERVER_KEY, bool(key)
        )
        self._session: aiohttp.ClientSession | None = None

    async def open(self) -> None:
        self._session = await open_session(self._base, self.spec.access)

    async def complete(self, request: Request) -> Response:
        fields = chat_fields(request, self._failures.refused_fields)
        body = json.dumps(self._fields | fields).encode()
        try:
            status, headers, content = await self._post(body)
        except (aiohttp.ClientError, OSError) as error:
            raise self._failures.disconnected(error) from None
        text = content.decode(errors="replace")
        try:
            if status >= 300:
                raise self._failures.refused(status, headers, text, request)
            return self._parse_reply(headers, text)
        except CallError as error:
            return response_or_raise(error, find_usage(text, self.price, headers))

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    def _parse_reply(self, headers: Mapping[str, str], text: str) -> Response:
        try:
            completion = json.loads(text, strict=False)
            if (ending := read_ending(completion)) and ending.is_failure:
                raise self._failures.reported(ending.error, headers)
            return parse_completion(completion, read_usage(completion, self.price, headers), ending)
        except (ValueError, RecursionError):
            raise self._failures.malformed(text) from None

    async def _post(self, body: bytes) -> tuple[int, Mapping[str, str], bytearray]:
        assert self._session is not None, "open() comes first"
        async with self._session.post(
            self._url, data=body, headers=self._headers, allow_redirects=False
        ) as reply:
            content = bytearray()
            while chunk := await reply.content.readany():
                content += chunk
                if len(content) > LARGEST_REPLY:
                    raise self._failures.malformed(TOO_LARGE)
            return reply.status, reply.headers, content
