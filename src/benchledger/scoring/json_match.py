"""The `json` scorer, which checks an answer's JSON against a schema and a target's fields."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict, Field, field_validator

from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.domain.values import JsonObject
from benchledger.formats.files import MEGABYTE, read_text
from benchledger.scoring.base import Builder, RuleScorer, shorten, targets
from benchledger.scoring.json_values import json_in_answer, parse_json

if TYPE_CHECKING:
    from benchledger.scoring.json_schemas import Schema

_ABSENT = object()


class Json(RuleScorer):
    """Accepts JSON that fits the schema and has every field of a target, with an equal value.

    Further fields are allowed. If the item has no JSON target, only the schema is checked.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    name = "json"
    revision = 2

    # Pydantic's models have a method called `schema`.
    shape: JsonObject | None = Field(default=None, alias="schema")
    partial_credit: bool = False
    match_fields: bool = True

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        arguments = _inline_schema_file(settings.arguments, builder.folder)
        return super().build(ScorerSettings.of(settings.name, arguments), builder)

    @field_validator("shape")
    @classmethod
    def _check_schema(cls, shape: dict[str, Any] | None) -> dict[str, Any] | None:
        _compile_schema(shape)
        # A bound such as 2**63 - 1 is common, and a version's hash holds it only as a float.
        hashable: dict[str, Any] | None = json.loads(
            json.dumps(shape), parse_int=lambda n: int(n) if abs(int(n)) < 2**53 else float(n)
        )
        return hashable

    @cached_property
    def _schema(self) -> "Schema | None":
        return _compile_schema(self.shape)

    @property
    def needs_target(self) -> bool:
        return self.match_fields and self.shape is None

    def validate_item(self, item: Item) -> str | None:
        if self.match_fields and self.shape is None and not self._json_targets(item):
            return "it has no target that is a JSON object or list, and the scorer has no schema"
        for target in self._json_targets(item):
            try:
                parse_json(target)
            except ValueError as error:
                return f"its target is not valid JSON: {error}"
        return None

    def reference(self, item: Item) -> str | None:
        return next(iter(self._json_targets(item)), None)

    def answer_format(self, items: Sequence[Item]) -> str:
        if any(item.constraints and item.constraints.format == "json" for item in items):
            return "Reply with the JSON alone, without a code fence or any other text."
        return 'End your reply with a line of the form "ANSWER: <JSON>".'

    def _json_targets(self, item: Item) -> list[str]:
        """Returns the targets that are JSON objects or lists.

        A plain target, such as 18, is there for another of the benchmark's scorers.
        """
        return [each for each in targets(item) if self.match_fields and each[0] in "{["]

    def _score_text(self, item: Item, answer: str) -> Score:
        accepted = [parse_json(target) for target in self._json_targets(item)]
        examples = accepted or _outline(self.shape or {})
        try:
            value = json_in_answer(
                answer, lambda found: not examples or any(_is_alike(e, found) for e in examples)
            )
        except ValueError as error:
            return Score(value=0, unreadable=True, details={"reason": f"No valid JSON: {error}"})
        extracted = shorten(json.dumps(value, ensure_ascii=False))
        if self._schema and (violation := self._schema.violation(value)):
            return Score(value=0, extracted=extracted, details={"reason": violation})
        compared = (_compare_fields(target, value) for target in accepted)
        share, wrong = max(compared, default=(1.0, []))
        return Score(
            value=share if self.partial_credit else float(not wrong),
            extracted=extracted,
            details={"reason": f"Wrong or missing: {format_list(wrong)}"} if wrong else {},
        )


def _inline_schema_file(arguments: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Replaces `schema: {file: PATH}` with the file's content, so that the version covers it."""
    schema = arguments.get("schema")
    if not isinstance(schema, Mapping) or set(schema) != {"file"}:
        return dict(arguments)
    path = folder / str(schema["file"])
    if path.suffix.lower() in (".yaml", ".yml"):
        from benchledger.formats.yaml_files import load_yaml

        content = load_yaml(path)
    else:
        try:
            content = parse_json(read_text(path, MEGABYTE))
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}. Mend the schema.") from error
    if not isinstance(content, dict) or set(content) == {"file"}:
        raise InputError(f'{path} should hold a JSON Schema, such as {{"type": "object"}}.')
    return {**arguments, "schema": content}


def _compile_schema(shape: dict[str, Any] | None) -> "Schema | None":
    if shape is None:
        return None
    from benchledger.scoring.json_schemas import Schema

    return Schema(shape)


def _outline(schema: dict[str, Any]) -> list[Any]:
    """Returns a value with the schema's type and keys, or nothing if the schema leaves them open.

    Choosing whichever value is valid would let a model pass by offering several.
    """
    if schema.get("type") == "array":
        items = schema.get("items")
        return [_outline(items) if isinstance(items, dict) else []]
    if schema.get("type") == "object" or "properties" in schema:
        return [dict.fromkeys(schema.get("properties", ()))]
    return []


def _is_alike(example: Any, value: Any) -> bool:
    """Whether a value has an example's shape: a key in common, or elements of the same kind."""
    if isinstance(example, dict):
        return isinstance(value, dict) and (not example or not example.keys().isdisjoint(value))
    if isinstance(example, list):
        return isinstance(value, list) and (
            not (example and value) or any(_is_alike(each, value[0]) for each in example)
        )
    return not isinstance(value, dict | list) and isinstance(example, str) == isinstance(value, str)


def _compare_fields(target: Any, answer: Any) -> tuple[float, list[str]]:
    """Returns the share of the target's fields that match, and the paths of those that do not."""
    fields = list(_matched_fields(target, answer))
    wrong = [path for path, right in fields if not right]
    return (len(fields) - len(wrong)) / len(fields), wrong


def _matched_fields(target: Any, answer: Any, path: str = "$") -> Iterator[tuple[str, bool]]:
    """Yields the path of each field of the target, and whether the answer has an equal value.

    The fields of a nested object count one by one, and a list counts as one field.
    """
    if isinstance(target, dict) and target:
        found = answer if isinstance(answer, dict) else {}
        for key, value in target.items():
            yield from _matched_fields(value, found.get(key, _ABSENT), f"{path}.{key}")
    else:
        yield path, _is_equal(target, answer)


def _is_equal(target: Any, answer: Any) -> bool:
    if isinstance(target, list):
        alike = isinstance(answer, list) and len(answer) == len(target)
        return alike and all(
            right
            for pair in zip(target, answer, strict=True)
            for _, right in _matched_fields(*pair)
        )
    # To Python, true is 1.
    return bool(target == answer) and isinstance(target, bool) == isinstance(answer, bool)
