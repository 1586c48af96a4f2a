"""Content hashes. Stored ledgers depend on every byte of these: see tests/domain/test_hashes.py."""

from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from json import JSONEncoder
from typing import Any

import rfc8785

from benchledger.domain.errors import InputError

SCHEME = 1
GENESIS = "0" * 64
_COMPACT = JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def content_hash(kind: str, fields: Mapping[str, Any]) -> str:
    """SHA-256 of the RFC 8785 JSON of `fields`, their kind and the scheme number."""
    try:
        canonical = canonical_json({"scheme": SCHEME, "kind": kind, **drop_empty(fields)})
    except rfc8785.CanonicalizationError as error:
        raise InputError(f"This {kind} cannot be hashed: {error}. Write it as text.") from error
    return sha256(canonical).hexdigest()


def canonical_json(value: Any) -> bytes:
    """RFC 8785 JSON, from Python's faster encoder where that writes the same bytes."""
    if _is_plain(value):
        with suppress(UnicodeEncodeError):
            return _COMPACT.encode(value).encode()
    return rfc8785.dumps(value)


def _is_plain(value: Any) -> bool:
    """The two encoders differ in floats, huge integers and the order of keys beyond ASCII."""
    kind = type(value)
    if kind is dict:
        ascii_keys = all(type(key) is str and key.isascii() for key in value)
        return ascii_keys and all(map(_is_plain, value.values()))
    if kind is list or kind is tuple:
        return all(map(_is_plain, value))
    return kind is str or kind is bool or value is None or (kind is int and abs(value) < 2**53)


def drop_empty(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` without the absent and empty ones, so that a new field changes no old hash."""
    return {name: value for name, value in fields.items() if value not in (None, (), [], {})}


def text_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def event_hash(previous: str, seq: int, time: str, name: str, schema: int, payload: str) -> str:
    """A link of the chain, over the event exactly as stored."""
    return sha256(f"{previous}\n{seq}\n{time}\n{name}\n{schema}\n{payload}".encode()).hexdigest()


def short(digest: str) -> str:
    return digest[:8]
