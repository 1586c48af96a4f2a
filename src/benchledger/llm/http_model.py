"""`http`: the user's own service, at any URL and with any JSON in its requests and replies."""

import codecs
from collections.abc import AsyncIterator
from itertools import count
from pathlib import Path

import aiohttp

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.keys import REFERENCE
from benchledger.domain.models import ModelSpec, split_url
from benchledger.domain.responses import Request, Response
from benchledger.llm.base import CallError, response_or_raise
from benchledger.llm.event_loop import Stopwatch
from benchledger.llm.event_stream import EventParser, parser_for
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.http_reply import MismatchError, ReplyReader
from benchledger.llm.http_request import RequestTemplate
from benchledger.llm.network import open_session
from benchledger.llm.notices import warn
from benchledger.llm.sources import hash_sources
from benchledger.llm.structured import LARGEST_REPLY, TOO_LARGE

_MOST_LINES = 400_000
_MISMATCHES_TO_STOP = 3
_BYTES_TO_RECOGNISE = len("event:")


class HttpModel:
    """Calls a service as the model's settings describe. It follows no redirect.

    The service's code is out of sight, so only `sources` and `revision` put it into the version.
    """

    concurrency = 8
    exclusive: frozenset[str] = frozenset()

    def __init__(self, spec: ModelSpec) -> None:
        if not (spec.is_http and spec.access.url):
            raise InputError(f"{spec.name} needs `id: http` and a url in benchledger.yaml.")
        self.spec = spec
        self.version = spec.version(hash_sources(Path(spec.access.folder), spec.access.sources))
        self.price = spec.access.price
        self._template = RequestTemplate(spec)
        self.server: str | None = self._template.address
        sent = [split_url(spec.access.url)[1], spec.access.headers, spec.parameters.get("body")]
        secrets = filter(None, [spec.access.api_key_env, *REFERENCE.findall(str(sent))])
        names = format_list(dict.fromkeys(secrets))
        self._failures = CallErrorFactory(spec, names or "a key in its headers", bool(names))
        self._reader = ReplyReader(spec, self._failures)
        self._session: aiohttp.ClientSession | None = None
        self._numbers, self._in_flight = count(), set[int]()
        self._mismatches = 0
        self._has_answered = self._has_warned_of_ends = False

    async def open(self) -> None:
        self._session = await open_session(self._template.address, self.spec.access)

    async def complete(self, request: Request) -> Response:
        self._in_flight.add(number := next(self._numbers))
        try:
            response = await self._ask(request)
        except CallError as error:
            is_odd = isinstance(error, MismatchError) or error.status == 404
            self._mismatches += is_odd
            # An odd reply may come sooner than the ordinary ones that were asked for before it.
            is_decisive = not self._has_answered and number == min(self._in_flight)
            is_fatal = is_decisive and self._mismatches >= _MISMATCHES_TO_STOP
            if isinstance(error, MismatchError):
                error.fatal = is_fatal
            elif is_odd and not is_fatal:  # What was not found may be this item's tenant.
                error.kind, error.fatal = "rejected", False
            return response_or_raise(error, error.billed)
        finally:
            self._in_flight.remove(number)
        self._has_answered = True
        return response

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
        if self._has_answered and (fields := self._reader.never_matched()):
            paths = format_list(f"reply.{field}" for field in fields)
            warn(f"{paths} of {self.spec.name} matched nothing in any reply. Check the path.")

    async def _ask(self, request: Request) -> Response:
        assert self._session is not None, "open() comes first"
        url, headers, body = self._template.render(request)
        method, stopwatch = str(self.spec.parameters["method"]), Stopwatch()
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                return await self._read(reply, stopwatch)
        except aiohttp.ClientPayloadError:
            raise self._reader.broken_off("its body is incomplete") from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._failures.disconnected(error) from None

    async def _read(self, reply: aiohttp.ClientResponse, stopwatch: Stopwatch) -> Response:
        content, chunks = bytearray(), self._chunks(reply)
        async for chunk in chunks:
            content += chunk
            if len(content) >= _BYTES_TO_RECOGNISE:
                break
        if reply.status < 300 and (parser := parser_for(reply.content_type, bytes(content))):
            parser.feed(bytes(content), stopwatch.read())
            while not parser.is_done and (chunk := await anext(chunks, b"")):
                parser.feed(chunk, stopwatch.read())
                if parser.lines > _MOST_LINES:
                    raise self._reader.unusable(f"its stream has over {_MOST_LINES:,} lines")
            return self._read_stream(parser, reply, stopwatch.read())
        async for chunk in chunks:
            content += chunk
        text = _decode(content, reply.charset)
        if reply.status >= 300:
            raise self._refusal(reply, text)
        seconds, is_json = stopwatch.read(), reply.content_type.endswith("json")
        return _timed(self._reader.read(text, reply.headers, is_json=is_json), seconds)

    async def _chunks(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        size = 0
        while chunk := await reply.content.readany():
            if (size := size + len(chunk)) > LARGEST_REPLY:
                raise self._reader.unusable(TOO_LARGE)
            yield chunk

    def _read_stream(
        self, parser: EventParser, reply: aiohttp.ClientResponse, seconds: float | None
    ) -> Response:
        early = parser.finish(seconds)
        response, has_end = self._reader.read_stream(parser.events, reply.headers, ends_early=early)
        is_framed = "transfer-encoding" in reply.headers or reply.content_length is not None
        if not (has_end or is_framed or self._has_warned_of_ends):
            self._has_warned_of_ends = True
            warn(
                f"The streams of {self.spec.name} end only by closing the connection, so one that "
                "breaks off cannot be told from a short answer. End them with `data: [DONE]`, or "
                "name their last event in reply.done."
            )
        return _timed(response, seconds)

    def _refusal(self, reply: aiohttp.ClientResponse, text: str) -> CallError:
        error = self._failures.refused(reply.status, reply.headers, text)
        if reply.status == 404 and self._template.has_item_in_path:  # Others may well be found.
            error = CallError("rejected", str(error))
            error.status = reply.status
        return error


def _timed(response: Response, seconds: float | None) -> Response:
    """The latency ends with the reply's last byte, and leaves out the time to pick it apart."""
    return response.model_copy(update={"latency_s": seconds})


def _decode(content: bytearray, charset: str | None) -> str:
    try:
        return content.removeprefix(codecs.BOM_UTF8).decode(charset or "utf-8", errors="replace")
    except (LookupError, UnicodeError):
        return content.decode(errors="replace")
