"""Resolves a reference to a benchmark version, and diffs two benchmark or model versions."""

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import without_partial
from benchledger.domain.values import FrozenModel
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, list_versions, read_entries, read_items

_CONTENT = ("input", "context", "variables", "model_variables", "tools")
_EXPECTED = ("target", "references", "rubric")
_NOTES = ("metadata", "difficulty", "reasoning")
_PLACEMENT = ("id", "category", "group", "weight")


class Change(FrozenModel):
    field: str
    before: str | None
    after: str | None


class ItemChange(FrozenModel):
    id: str
    input: str | None
    changes: tuple[Change, ...] = ()


class VersionDiff(FrozenModel):
    before: BenchmarkVersion
    after: BenchmarkVersion
    added: tuple[ItemChange, ...]
    removed: tuple[ItemChange, ...]
    changed: tuple[ItemChange, ...]
    unchanged: int
    prompt: Change | None
    scorer: Change | None


def find_version(source: Reader, reference: str) -> BenchmarkVersion:
    """Find the version that NAME@VERSION means. A NAME alone means that of its latest run.

    If the benchmark has no run, it means its newest version.
    """
    name, _, version = reference.partition("@")
    if not version:
        runs = without_partial([run for run in list_runs(source, name) if not run.trial])
        used = [run.benchmark_version for run in runs]
        known = used or [each.version for each in list_versions(source, name)] or [""]
        version = known[-1]
    return get_version(source, name, version)


def diff_versions(source: Reader, before: BenchmarkVersion, after: BenchmarkVersion) -> VersionDiff:
    old, new = (read_entries(source, each.benchmark, each.version) for each in (before, after))
    old_items, new_items = read_items(source, old), read_items(source, new)
    pairs, removed, added = match_entries(old, new)
    changed = [
        ItemChange(id=b.id, input=_question(new_items.get(b.id)), changes=changes)
        for a, b in pairs
        if (changes := _item_changes(a, b, old_items.get(a.id), new_items.get(b.id)))
    ]
    return VersionDiff(
        before=before,
        after=after,
        added=tuple(ItemChange(id=e.id, input=_question(new_items.get(e.id))) for e in added),
        removed=tuple(ItemChange(id=e.id, input=_question(old_items.get(e.id))) for e in removed),
        changed=tuple(changed),
        unchanged=len(pairs) - len(changed),
        prompt=field_change("prompt", before.prompt, after.prompt),
        scorer=scorer_change(before, after),
    )


def field_change(field: str, before: object, after: object) -> Change | None:
    """Return the change of a field with both values as text, or None if they are equal."""
    if before == after:
        return None
    return Change(field=field, before=_format_value(before), after=_format_value(after))


def scorer_change(before: BenchmarkVersion, after: BenchmarkVersion) -> Change | None:
    old, new = before.scorer, after.scorer
    if old and new and old.name == new.name and old.revision != new.revision:
        return field_change(
            "scorer", f"{old}, revision {old.revision}", f"{new}, revision {new.revision}"
        )
    return field_change("scorer", old, new)


def match_entries(
    old: list[ItemEntry], new: list[ItemEntry]
) -> tuple[list[tuple[ItemEntry, ItemEntry]], list[ItemEntry], list[ItemEntry]]:
    """Match the entries of two versions, and return the pairs, the removed and the added.

    Content is matched before ids, which may be row numbers.
    """
    pairs = []
    for fields in (("id", "hash"), ("hash",), ("id",), ("request",)):
        waiting = {tuple(getattr(entry, f) for f in fields): entry for entry in old}
        waiting.pop((None,), None)
        unmatched = []
        for entry in new:
            if partner := waiting.pop(tuple(getattr(entry, f) for f in fields), None):
                pairs.append((partner, entry))
            else:
                unmatched.append(entry)
        taken = {partner.id for partner, _ in pairs}
        old, new = [entry for entry in old if entry.id not in taken], unmatched
    return pairs, old, new


def _item_changes(
    a: ItemEntry, b: ItemEntry, old: Item | None, new: Item | None
) -> tuple[Change, ...]:
    changes = [field_change(field, getattr(a, field), getattr(b, field)) for field in _PLACEMENT]
    if a.hash != b.hash and old and new:
        before, after = old.model_dump(mode="json"), new.model_dump(mode="json")
        fields = _CONTENT + _EXPECTED + _NOTES * (old.notes_hashed or new.notes_hashed)
        changes += [field_change(field, before[field], after[field]) for field in fields]
    elif a.hash != b.hash:
        changes.append(field_change("hash", a.hash, b.hash))
    return tuple(filter(None, changes))


def _question(item: Item | None) -> str | None:
    return item.question if item else None


def _format_value(value: object) -> str | None:
    if isinstance(value, list):
        return " | ".join(map(str, value)) or None
    return None if value is None else str(value)


def model_changes(old: ModelVersion, new: ModelVersion) -> tuple[str, ...]:
    """Describe what differs between two versions of a model, in a phrase for each change."""
    if old is new:  # as between most neighbours in a trend
        return ()
    before, after = (
        {"id": side.id, "revision": side.revision, **side.parameters} for side in (old, new)
    )
    changes = [
        f"{name}: {_or_unset(before.get(name))} → {_or_unset(after.get(name))}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    edited = {"system prompt": old.system != new.system, "prompt": old.prompt != new.prompt}
    if old.id == new.id:  # That another model has other files goes without saying.
        files = sorted(old.content | new.content)
        edited |= {file: old.content.get(file) != new.content.get(file) for file in files}
    changes += [f"{name} changed" for name, differs in edited.items() if differs]
    if not changes and old.hash() != new.hash():
        return (f"version: {short(old.hash())} → {short(new.hash())}",)
    return tuple(changes)


def _or_unset(value: object) -> object:
    return "unset" if value is None else value
