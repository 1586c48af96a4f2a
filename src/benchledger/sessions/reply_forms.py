"""Describes the JSON that an agent should reply with: to the model, and to its provider.

Some servers enforce a schema without showing it to the model, and some ignore it, so the prompt
holds a short outline with the descriptions. The schema, which providers also bill, then needs none.
"""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel

from benchledger.scoring.json_values import closed_schema

_Node = dict[str, Any]


@cache
def reply_schema(kind: type[BaseModel]) -> _Node:
    """Returns the JSON schema of `kind` in the strict form that providers can enforce.

    Every key is required, and no other is allowed. Providers refuse keywords such as `maxLength`,
    and Pydantic checks those limits all the same.
    """

    def strict(node: _Node) -> _Node:
        if "$ref" in node:
            return {"$ref": node["$ref"]}
        if choices := list(_choices(node)):
            return {"anyOf": list(map(strict, choices))}
        kept: _Node = {key: node[key] for key in ("type", "enum") if key in node}
        if "const" in node:
            kept["enum"] = [node["const"]]
        if node.get("type") == "array":
            kept["items"] = strict(_element(node))
        if node.get("type") == "object":
            kept |= closed_schema({name: strict(each) for name, each in node["properties"].items()})
        return kept

    root, repeated = _schema_of(kind)
    definitions = {name: strict(each) for name, each in repeated.items()}
    return strict(root) | ({"$defs": definitions} if definitions else {})


@cache
def reply_outline(kind: type[BaseModel]) -> str:
    """Returns the form of `kind` as a TypeScript type would give it, with its descriptions."""

    def outline(node: _Node) -> str:
        note = " ".join(node.get("description", "").split())
        return shape(node) + (f" /* {note} */" if note else "")

    def shape(node: _Node) -> str:
        if "$ref" in node:
            return _name(node)
        if choices := list(_choices(node)):
            return "|".join(map(outline, choices))
        if values := node.get("enum") or ([node["const"]] if "const" in node else None):
            return "|".join(map(json.dumps, values))
        if node.get("type") == "array":
            return f"[{outline(_element(node))}]"
        if node.get("type") == "object":
            fields = (f'"{name}": {outline(each)}' for name, each in node["properties"].items())
            return "{" + ", ".join(fields) + "}"
        return str(node.get("type", "any"))

    root, repeated = _schema_of(kind)
    return "\n".join([outline(root), *(f"{name} = {outline(n)}" for name, n in repeated.items())])


def _schema_of(kind: type[BaseModel]) -> tuple[_Node, dict[str, _Node]]:
    """Returns the schema of `kind`, and the definitions that it uses more than once.

    The other definitions are inlined.
    """
    whole = kind.model_json_schema()
    written, definitions = json.dumps(whole), whole.pop("$defs", {})
    repeated = [name for name in definitions if written.count(f'"$ref": "#/$defs/{name}"') > 1]

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(inline, node))
        if not isinstance(node, dict):
            return node
        if "$ref" in node and _name(node) not in repeated:
            node = definitions[_name(node)] | {k: v for k, v in node.items() if k != "$ref"}
        if node.get("type") == "object" and "properties" not in node:
            raise TypeError(f"{kind.__name__} holds a dict. Use a list of named entries.")
        return {key: inline(each) for key, each in node.items()}

    return inline(whole), {name: inline(definitions[name]) for name in repeated}


def _name(reference: _Node) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def _element(array: _Node) -> _Node:
    return dict(array.get("items") or array["prefixItems"][0])


def _choices(node: _Node) -> Iterator[_Node]:
    """Yields the alternatives of a union, with those of the unions in it."""
    for choice in node.get("anyOf") or node.get("oneOf") or ():
        yield from list(_choices(choice)) or [choice]
