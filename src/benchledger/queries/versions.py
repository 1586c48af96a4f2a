"""Resolves a reference to a benchmark version, and diffs two benchmark or model versions."""

from collections.abc import Iterator
from datetime import datetime
from json import dumps, loads
from pathlib import Path

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.diffs import Change as Change
from benchledger.domain.events import (
    AuthoringEnded,
    AuthoringStarted,
    BenchmarkCompacted,
    PredictionRecorded,
)
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import Run, without_partial
from benchledger.domain.values import FrozenModel
from benchledger.queries.scorer_changes import scorer_changes
from benchledger.storage.audit_history import (
    audit_positions,
    read_audit_event,
    run_positions,
    version_positions,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import first_run_arguments, list_runs, without_replaced
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, list_versions, read_entries, read_items

_CONTENT = ("input", "context", "variables", "model_variables", "tools")
_EXPECTED = ("target", "references", "rubric")
_NOTES = ("metadata", "difficulty", "reasoning")
_ONE_LINE = 50
_PLACEMENT = ("id", "category", "group", "weight")
_RUNS_SEARCHED = 50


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

    def settings(self, folder: Path) -> list[Change]:
        """List the changes to the prompt, the scorer, its settings and its code in `folder`."""
        scorer = scorer_changes(self.before.scorer, self.after.scorer, folder)
        return [self.prompt, *scorer] if self.prompt else scorer


def find_current_version(source: Reader, reference: str) -> BenchmarkVersion:
    """Find the version to show for NAME@VERSION. A NAME alone means the current one.

    That is the version last run, audited or made, even if it has no run, so going back to an
    earlier one makes that current. A trial, a partial run, and a run or an audit of NAME@VERSION do
    not. Commands that run or score use `find_version`, so that an audit never changes their work.
    """
    if "@" in reference or not (uses := _latest_uses(source, reference)):
        return find_version(source, reference)
    return get_version(source, reference, uses[max(uses)])


def _latest_uses(source: Reader, name: str) -> dict[int, str]:
    """Map the `seq` of each event that may have made a version current to that version."""
    runs = list_runs(source, name, with_replaced=True)
    whole = [run for run in without_replaced(runs) if not (run.trial or run.partial)]
    # An import may be of old results, so it is placed by its date and not by its registration.
    in_passing = {run.benchmark_version for run in runs}
    in_passing -= {run.benchmark_version for run in whole if not run.imported}
    in_passing -= {e.event.version for e in read_indexed_events(source, PredictionRecorded, name)}
    uses = {seq: v for v, seq in version_positions(source, name).items() if v not in in_passing}
    uses |= {e.seq: e.event.version for e in read_indexed_events(source, BenchmarkCompacted, name)}
    if recent := whole[: -_RUNS_SEARCHED - 1 : -1]:
        # A program's own rows are recorded as NAME@VERSION too, and then every run is pinned.
        last = next((run for run in recent if not _is_pinned(source, run)), recent[0])
        uses[run_positions(source, name)[last.run].start] = last.benchmark_version
    for audit in audit_positions(source, name):
        if audit.seq < max(uses, default=0):
            break
        if not (audit.restored or read_audit_event(source, audit.seq).pinned):
            uses[audit.seq] = audit.version
    return uses


def _is_pinned(source: Reader, run: Run) -> bool:
    """Whether a run was asked for by NAME@VERSION."""
    arguments = None if run.imported else first_run_arguments(source, run.run)
    return str(loads(arguments or "{}").get("benchmark")).startswith(f"{run.benchmark}@")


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


def made_versions(source: Reader, name: str) -> dict[str, datetime]:
    """Map each version that `compact` or `author` made to when it last did, the oldest first."""
    compacted = read_indexed_events(source, BenchmarkCompacted, name)
    works = {each.event.work for each in read_indexed_events(source, AuthoringStarted, name)}
    authored = [end for work in works for end in read_indexed_events(source, AuthoringEnded, work)]
    made = [(each.seq, each.event.version, each.time) for each in compacted]
    made += [(each.seq, each.event.version, each.time) for each in authored if each.event.version]
    latest = {version: (seq, time) for seq, version, time in sorted(made)}
    return {version: latest[version][1] for version in sorted(latest, key=latest.__getitem__)}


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
        scorer=next(iter(scorer_changes(before.scorer, after.scorer)), None),
    )


def field_change(field: str, before: object, after: object) -> Change | None:
    """Return the change of a field with both values as text, or None if they are equal."""
    if before == after:
        return None
    return Change(field=field, before=_format_value(before), after=_format_value(after))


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
    if value is None or value == []:
        return None
    parts = value if isinstance(value, list) else [value]
    line = " | ".join(map(str, parts))
    is_nested = any(isinstance(each, list | dict) for each in parts)
    return "\n".join(_outline(value)) if is_nested and len(line) > _ONE_LINE else line


def _outline(value: object, indent: str = "") -> Iterator[str]:
    """Write nested values a line at a time, with the line breaks of their texts, for a diff."""
    if not (value and isinstance(value, dict | list)):
        text = value if isinstance(value, str) else dumps(value)
        yield from (indent + line for line in text.split("\n"))
        return
    named = ((f"{k}:", v) for k, v in value.items()) if isinstance(value, dict) else None
    for marker, inner in named or (("-", each) for each in value):
        first, *rest = _outline(inner, indent + "  ")
        if named and inner and isinstance(inner, dict | list):
            yield from (indent + marker, first, *rest)
        else:
            yield from (f"{indent}{marker} {first.removeprefix(indent + '  ')}", *rest)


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
