"""Describes what the importable benchledger offers, and finds what it lacks of a release's record.

A description has sections. Each maps the name of something on offer to the facts that users rely
on, such as its default. The internal names that a description needs are all imported here.
"""

import inspect
import json
import re
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import benchledger
from benchledger.cli.main import app

_VARIABLE = re.compile(
    r"""["'](BENCHLEDGER_[A-Z_]+|MLFLOW_TRACKING_URI|MLFLOW_HTTP_REQUEST_TIMEOUT|PREFECT_API_URL"""
    r"""|LITELLM_LOG)["']"""
)


def breaches(recorded, offered):
    """How a section of today's description breaks with the same section of a record."""
    found = []
    for name, facts in recorded.items():
        if name not in offered:
            found.append(f"{name} is gone")
            continue
        for fact, old in facts.items():
            if not _still_holds(fact, old, new := offered[name].get(fact, "nothing")):
                found.append(f"{name}: {fact} was {old!r}, and is {new!r}")
    for name, facts in offered.items():
        # What a new command or setting requires of its own users breaks nobody.
        is_in_use = name in recorded or _parent(name) in recorded
        if facts.get("required") and is_in_use and not recorded.get(name, {}).get("required"):
            found.append(f"{name} became required")
    return found


def _still_holds(fact, old, new):
    if fact == "required":
        return True  # It may become optional.
    if fact in ("choices", "min", "max") and new == "nothing":
        return True  # Any value is taken.
    if fact == "type" and new in ("list", "str"):
        return True  # It may be repeated, or be any text.
    if fact == "default" and old == []:
        return new in ([], {}, "nothing")  # A schema does not show what a factory makes.
    if isinstance(old, list) and fact != "default":
        return isinstance(new, list) and all(each in new for each in old)
    return old == new


def _parent(name):
    return name.rpartition(" " if " " in name else ".")[0]


def _facts(**facts):
    """Without those that are absent. A default of None is a fact."""
    return {k: v for k, v in facts.items() if v is not inspect.Parameter.empty and v != ()}


def _when(condition, value=True):
    return value if condition else inspect.Parameter.empty


def commands(command=None, name="benchledger"):
    """Commands with their flags and positional arguments."""
    command = command or typer.main.get_command(app)
    help_flags = command.context_settings.get("help_option_names", ())
    found = {name: _facts(help_flags=help_flags)}
    positionals = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        spellings = [] if each in positionals else [*each.opts, *each.secondary_opts]
        facts = _facts(
            takes_value=not getattr(each, "is_flag", False),
            type=each.type_descriptor.annotation.__name__,
            min=_when(each.min is not None, each.min),
            max=_when(each.max is not None, each.max),
            default=_when(not each.required, to_jsonable_python(each.default)),
            required=_when(each.required),
        )
        for spelling in spellings or [f"#{positionals.index(each) + 1}"]:
            # A new short form of a required flag requires nothing new.
            is_alias = spelling != (spellings or [spelling])[0]
            found[f"{name} {spelling}"] = {"same_as": spellings[0]} if is_alias else facts
    for word, subcommand in getattr(command, "commands", {}).items():
        found |= commands(subcommand, f"{name} {word}")
    return found


def environment_variables():
    """Those that users set, as far as the source spells them out as strings."""
    files = Path(benchledger.__file__).parent.rglob("*.py")
    return {name: {} for file in files for name in _VARIABLE.findall(file.read_text())}


def settings():
    from benchledger.config.settings import Settings

    return schema_keys(Settings, "benchledger.yaml")


def authoring_spec():
    from benchledger.authoring.spec import Spec

    return schema_keys(Spec, "spec")


def result_types():
    """The JSON keys of commands that take too long to run, and those that `usage` leaves empty."""
    from benchledger.analysis.report import Analysis
    from benchledger.authoring.result import AuthoringResult
    from benchledger.compact.report import Compaction
    from benchledger.domain.audits import Audit
    from benchledger.queries.change_points import Changes
    from benchledger.queries.leaderboard import Leaderboard
    from benchledger.services.nightly.summary import NightSummary
    from benchledger.tracking.mlflow_mirror import SyncResult

    types = {
        "nightly": NightSummary,
        "author": AuthoringResult,
        "mlflow sync": SyncResult,
        "analyze": Analysis,
        "compact": Compaction,
        "audit": Audit,
        "trend": Changes,
        "leaderboard": Leaderboard,
        "run": benchledger.Run,
        "gate": benchledger.Decision,
    }
    return {
        key: {} for name, kind in types.items() for key in schema_keys(kind, name, "serialization")
    }


def dashboard_routes():
    from benchledger.domain.markup import Page, page_url

    return {page_url("", page): {} for page in get_args(Page)}


def python_interface():
    from benchledger.domain.items import Item
    from benchledger.domain.responses import Response
    from benchledger.flows.nightly import nightly

    found = {}
    public = {name: getattr(benchledger, name) for name in benchledger.__all__}
    for name, value in (public | {"Item": Item, "Response": Response}).items():
        found |= members(name, value) if inspect.isclass(value) else parameters(name, value)
    found |= parameters("flows.nightly.nightly", nightly.fn)
    found["flows.nightly.nightly"] = {"flow": nightly.name}
    return found


def members(name, kind):
    """A class's public attributes and methods, without those that a library gives it."""
    if issubclass(kind, Exception):
        return {name: {"bases": [base.__name__ for base in kind.__mro__[1:-2]]}}
    is_model = issubclass(kind, BaseModel)
    found = {name: {}} if is_model else parameters(name, kind)
    if is_model:
        found |= {f"{name}.{field}": {} for field in kind.model_fields}
    for member in set(dir(kind)) - set(dir(BaseModel if is_model else object)):
        if not member.startswith("_") or member in ("__enter__", "__exit__"):
            value, path = getattr(kind, member), f"{name}.{member}"
            found |= parameters(path, value) if inspect.isroutine(value) else {path: {}}
    return found


def parameters(name, function):
    found = {name: {"callable": True}}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        label = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        found[f"{name} {label}"] = _facts(
            position=_when(each.kind <= each.VAR_POSITIONAL, position),
            keyword=_when(each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)),
            default=_when(each.default is not each.empty, repr(each.default)),
            required=_when(each.default is each.empty and not is_variadic),
        )
    return found


def schema_keys(model, name, mode="validation"):
    """A model's nested keys. `*` stands for any name. A list adds nothing to a path."""
    schema, found = model.model_json_schema(mode=mode), {name: {}}

    def visit(node, path, within, is_one_form=False):
        if (reference := node.get("$ref")) and reference not in within:
            visit(
                schema["$defs"][reference.rpartition("/")[2]],
                path,
                {*within, reference},
                is_one_form,
            )
        if choices := node.get("enum", [node["const"]] if "const" in node else []):
            found[path].setdefault("choices", []).extend(choices)
        inner = (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("prefixItems", ()))
        # What one of several forms requires is not required of those who use another.
        forms = sum("$ref" in each.get("items", each) for each in node.get("anyOf", ()))
        for each in (*inner, node.get("items")):
            if each:
                visit(each, path, within, is_one_form or forms > 1)
        any_name = node.get("additionalProperties")
        keys = node.get("properties", {}) | ({"*": any_name} if isinstance(any_name, dict) else {})
        for key, each in keys.items():
            found.setdefault(f"{path}.{key}", {}).update(
                _facts(
                    default=_when("default" in each, each.get("default")),
                    required=_when(key in node.get("required", ()) and not is_one_form),
                )
            )
            visit(each, f"{path}.{key}", within)

    visit(schema, name, set())
    return found


def json_keys(value, path):
    """The nested keys of a command's output. `[]` stands for the elements of a list."""
    found = {path: {}}
    if isinstance(value, dict):
        for key, inner in value.items():
            found |= json_keys(inner, f"{path}.{key}")
    for element in value if isinstance(value, list) else ():
        found |= json_keys(element, f"{path}[]")
    return found


def as_text(description):
    """JSON with one sorted line for each thing on offer, so that it can be read and searched."""

    def lines(section):
        return ",\n".join(f"    {json.dumps(k)}: {json.dumps(section[k])}" for k in sorted(section))

    sections = (f'  "{name}": {{\n{lines(section)}\n  }}' for name, section in description.items())
    return "{\n" + ",\n".join(sections) + "\n}\n"


SECTIONS = {
    "commands": commands,
    "environment_variables": environment_variables,
    "settings": settings,
    "authoring_spec": authoring_spec,
    "result_types": result_types,
    "dashboard_routes": dashboard_routes,
    "python": python_interface,
}
"""Those that need no project. `usage` gives the others."""
