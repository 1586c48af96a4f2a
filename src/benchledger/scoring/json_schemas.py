"""Validates values against self-contained JSON Schemas. No `$ref` is ever fetched."""

import json
from collections.abc import Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from benchledger.scoring.base import ScoringError, shorten
from benchledger.scoring.json_values import parse_json

_SECONDS_PER_PATTERN = 1


class Schema:
    """A compiled JSON Schema, of draft 2020-12 unless its `$schema` names another."""

    def __init__(self, schema: dict[str, Any]) -> None:
        """Raises `ValueError` for a schema that cannot be applied."""
        parse_json(json.dumps(schema))
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("$schema should be text")
        draft = validators.validator_for(schema, default=Draft202012Validator)
        try:
            draft.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"at {error.json_path}, {shorten(error.message)}") from None
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _check_references(root, Registry().resolver_with_root(root))
        timed = validators.extend(draft, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
        # With $schema, a reference to the root would go back to the untimed validator.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        self._validator = timed(body, registry=Registry())

    def violation(self, value: Any) -> str | None:
        """Describes the most relevant way in which `value` breaks the schema, or returns None."""
        try:
            error = best_match(self._validator.iter_errors(value))
        except TimeoutError:
            raise ScoringError("A pattern in the schema took over a second. Simplify it.") from None
        except (RecursionError, Unresolvable):
            raise ScoringError("A $ref in the schema leads nowhere, or in a circle.") from None
        except OverflowError:
            return "a number is too large to check"
        return None if error is None else shorten(f"{error.json_path}: {error.message}")


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    contents = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, map(contents.get, ("$ref", "$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(
                f"the $ref {shorten(reference)} is not within the schema, and nothing is "
                "fetched. Copy it into $defs"
            ) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _check_pattern(
    validator: Any, pattern: str, value: Any, schema: Any
) -> Iterator[ValidationError]:
    """Implements the `pattern` keyword with a time limit."""
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_SECONDS_PER_PATTERN):
        yield ValidationError(f"{value!r} does not match {pattern!r}")
