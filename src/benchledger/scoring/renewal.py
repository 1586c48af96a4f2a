"""Brings a stored scorer up to date: how its parts are reached, and how they score today."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import content_hash
from benchledger.domain.items import Item
from benchledger.domain.values import JsonObject
from benchledger.scoring.episodes.environment import SUITE
from benchledger.scoring.registry import ScorerBuilder, nested_parts, stored_class

_Change = Callable[[ScorerSpec, Sequence[Item]], ScorerSpec]


def with_access_from(
    spec: ScorerSpec, known: Iterable[ScorerSpec], *, replace: bool = True
) -> ScorerSpec:
    """Gives each part the access settings of the first part among `known` that has its settings.

    Revisions may differ. Without `replace`, a part that has access settings keeps them.
    """
    found: dict[str, JsonObject] = {}

    def collect(part: ScorerSpec, _: Sequence[Item]) -> ScorerSpec:
        key, access = _without_parts(part)
        found.setdefault(key, access)
        return part

    def apply(part: ScorerSpec, _: Sequence[Item]) -> ScorerSpec:
        key, own = _without_parts(part)
        if key not in found or (own and not replace):
            return part
        of_parts = {name: each for name, each in part.access.items() if name not in own}
        return part.model_copy(update={"access": of_parts | found[key]})

    for each in known:
        _with_each_part(each, (), collect)
    return _with_each_part(spec, (), apply)


def renewed(
    spec: ScorerSpec, folder: Path, items: Sequence[Item], *, follow_edits: bool
) -> ScorerSpec:
    """Returns the spec that a stored scorer's settings give under this release.

    With `follow_edits`, it also takes the user's code, data and packages as they are now, and
    raises `InputError` if they are missing. Without, loading the scorer will report an edit.
    """
    builder = ScorerBuilder(folder)

    def renew(part: ScorerSpec, own_items: Sequence[Item]) -> ScorerSpec:
        kind = stored_class(part)
        if kind is None or part.revision > kind.revision:
            return part
        raised = part.model_copy(update={"revision": kind.revision})
        if follow_edits:
            return kind.renew(raised, builder, own_items)
        if raised != part or _is_suite(part):
            with suppress(InputError):
                today = kind.renew(raised, builder, own_items)
                if _is_suite(part) or _users_share(today) == _users_share(part):
                    return today
        return raised

    return spec if spec.is_foreign else _with_each_part(spec, items, renew)


def _is_suite(spec: ScorerSpec) -> bool:
    """Whether it is a built-in environment, which has a revision of its own among its files."""
    return spec.environment is spec and str(spec.arguments["source"]).startswith(SUITE)


def _users_share(spec: ScorerSpec) -> JsonObject:
    """Returns the arguments without the hash of our own prompt for a judge or an extractor."""
    return {key: value for key, value in spec.arguments.items() if key != "prompt"}


def _with_each_part(spec: ScorerSpec, items: Sequence[Item], change: _Change) -> ScorerSpec:
    """Applies `change` to every part, with the items that it scores, and last to the whole."""
    fields = spec.model_dump()
    for part in nested_parts(fields):
        holder = fields["access"]
        for key in part.access_path[:-1]:
            holder = holder.get(key, {})
        key = part.access_path[-1]
        old = ScorerSpec.model_validate(part.identity | {"access": holder.get(key, {})})
        ids = set(part.items)
        new = _with_each_part(old, [each for each in items if not ids or each.id in ids], change)
        part.identity.clear()
        part.identity.update(new.identity())
        if new.access != old.access:
            holder = fields["access"]
            for parent in part.access_path[:-1]:
                holder = holder.setdefault(parent, {})
            holder[key] = new.access
    return change(ScorerSpec.model_validate(fields), items)


def _without_parts(spec: ScorerSpec) -> tuple[str, JsonObject]:
    """Returns a key for a scorer's own settings, and its own access settings."""
    fields: dict[str, Any] = spec.model_dump()
    for part in nested_parts(fields):
        part.identity.clear()
        fields["access"].pop(part.access_path[0], None)
    key = content_hash(
        "scorer", {"name": spec.name, "arguments": _users_share(ScorerSpec(**fields))}
    )
    return key, fields["access"]
