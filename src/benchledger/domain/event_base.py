"""Defines the base classes of events, which register their names and upgrade old payloads."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from benchledger.domain.errors import InputError, LedgerError
from benchledger.domain.values import FrozenModel

Upgrade = Callable[[dict[str, Any]], dict[str, Any]]
"""Turns a payload into that of the next schema version. Payloads omit default values."""

EVENT_TYPES: dict[str, type["Event"]] = {}
"""Every event class by its stored name. Import it from `events`, which loads them all."""


class NewerEventError(InputError):
    """A stored event has a name, a schema version or a field that this release does not know."""

    def __init__(self, seq: int, name: str, schema_version: int) -> None:
        super().__init__(seq, name, schema_version)  # A worker process can then pickle it.

    def __str__(self) -> str:
        seq, name, schema_version = self.args
        return (
            f"Event {seq} ({name}, schema {schema_version}) was written by a newer benchledger. "
            "Upgrade benchledger to read it."
        )


class UnreadableEventError(LedgerError):
    """A stored event does not fit the schema version that it claims."""


class Event(FrozenModel):
    """A fact in the ledger. A subclass that sets `name` is registered under it."""

    name: ClassVar[str]
    schema_version: ClassVar[int] = 1
    upgrades: ClassVar[Mapping[int, Upgrade]] = {}
    """The function that upgrades a payload from each earlier schema version, keyed by that version.

    Read tables keep the rows that the earlier release derived. If an upgrade changes those rows, a
    migration has to rebuild them.
    """
    text_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the hash of a stored text."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            return
        if cls.name in EVENT_TYPES:
            raise TypeError(f"{EVENT_TYPES[cls.name].__name__} has the name {cls.name} already.")
        if missing := set(range(1, cls.schema_version)) - set(cls.upgrades):
            raise TypeError(f"{cls.__name__} has no upgrade from schema version {min(missing)}.")
        EVENT_TYPES[cls.name] = cls

    @classmethod
    def from_stored(cls, seq: int, schema_version: int, payload: str) -> Self:
        """Read a stored payload, upgrading an old one a version at a time.

        Every reader of events comes through here. What is stored, and so its hash, never changes.
        """
        if schema_version not in range(1, cls.schema_version + 1):
            raise NewerEventError(seq, cls.name, schema_version)
        is_current = schema_version == cls.schema_version
        try:
            current = payload if is_current else cls._upgrade(schema_version, payload)
            return cls.model_validate_json(current)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            if is_current and _has_only_unknown_fields(error):
                raise NewerEventError(seq, cls.name, schema_version) from None
            raise UnreadableEventError(
                f"Event {seq} ({cls.name}) cannot be read. Run `benchledger verify`."
            ) from error

    @classmethod
    def _upgrade(cls, schema_version: int, payload: str) -> str:
        fields = json.loads(payload)
        for version in range(schema_version, cls.schema_version):
            fields = cls.upgrades[version](fields)
        return json.dumps(fields)

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield the role, such as "answer", and the hash of each text that this event refers to."""
        return ((field, digest) for field in self.text_fields if (digest := getattr(self, field)))


class IndexedEvent(Event):
    """An infrequent event that has no read table of its own, and is looked up by its `subject`."""

    @property
    def subject(self) -> str:
        raise NotImplementedError


def _has_only_unknown_fields(error: Exception) -> bool:
    return isinstance(error, ValidationError) and all(
        each["type"] == "extra_forbidden" for each in error.errors()
    )
