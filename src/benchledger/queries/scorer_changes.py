"""Says how two scorers differ, setting by setting."""

from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.benchmarks import CODE_HASHES, PER_ITEM, ScorerSpec
from benchledger.domain.diffs import Change, fits_one_line, split_at_difference
from benchledger.domain.errors import format_list
from benchledger.domain.hashing import short

_LONGEST_EDIT, _WORDS_AROUND = 160, 3


class _Setting(NamedTuple):
    text: str
    is_hash: bool = False
    file: tuple[str, str] | None = None
    """The name and the whole hash of the user's file that it stands for."""


def scorer_changes(
    before: ScorerSpec | None, after: ScorerSpec | None, folder: Path | None = None
) -> list[Change]:
    """List the change of scorer, and then each setting that differs, unless the names say it all.

    The ledger holds a user's code only as hashes, so its text is looked up from the project's
    `folder`. Give none for changes that will be stored or sent.
    """
    if (change := _named_change(before, after)) is None:
        return []
    if all(side is None or side.is_plain for side in (before, after)):
        return [change]
    return [change, *(_setting_change(*each, folder) for each in _differing(before, after))]


def _setting_change(
    name: str, old: _Setting | None, new: _Setting | None, folder: Path | None
) -> Change:
    field = f"scorer {name}"
    if not (folder and old and old.file and new and new.file):
        return Change(field=field, before=old and old.text, after=new and new.text)
    from benchledger.queries.source_files import find_source

    before, after = find_source(folder, *old.file), find_source(folder, *new.file)
    if before is None or after is None or before == after:  # Only a masked key may differ.
        return Change(field=field, before=old.text, after=new.text)
    return Change(field=field, before=before, after=after)


def describe_scorer_change(before: ScorerSpec | None, after: ScorerSpec | None) -> str | None:
    """Say in one line how two scorers differ, or return None if they are the same."""
    if (change := _named_change(before, after)) is None:
        return None
    if before and after and not (before.is_plain and after.is_plain):
        edits = [_describe_edit(*each) for each in _differing(before, after)]
        if edits and before.primary.rule.name == after.primary.rule.name:
            return f"scorer: {format_list(edits)}"
    return f"scorer: {change.before or 'unset'} → {change.after or 'unset'}"


def _named_change(before: ScorerSpec | None, after: ScorerSpec | None) -> Change | None:
    """Name both scorers, each in a line, or return None if they are the same."""
    if before == after:
        return None
    old, new = (side and str(side) for side in (before, after))
    if before and after and before.name == after.name and before.revision != after.revision:
        old, new = f"{old}, revision {before.revision}", f"{new}, revision {after.revision}"
    return Change(field="scorer", before=old, after=new)


def _describe_edit(name: str, old: _Setting | None, new: _Setting | None) -> str:
    before, after = (side.text if side else "unset" for side in (old, new))
    if fits_one_line(before, after) and not any(side and side.is_hash for side in (old, new)):
        return f"{name} {before} → {after}"
    if not (old and new):
        return f"{name} {'added' if new else 'removed'}"
    words = f'"{_edited_words(before, after)}" → "{_edited_words(after, before)}"'
    return f"{name} edited" if old.is_hash or len(words) > _LONGEST_EDIT else f"{name} {words}"


def _edited_words(text: str, other: str) -> str:
    """Quote the words of `text` that `other` lacks, with a few on either side."""
    start, edited, end = split_at_difference(text, other)
    lead, trail = start.split(" ")[-_WORDS_AROUND - 1 :], end.split(" ")[: _WORDS_AROUND + 1]
    before, after = " ".join(lead), " ".join(trail)
    quoted = "…" * (before != start) + before + edited + after + "…" * (after != end)
    return " ".join(quoted.split())


def _differing(
    before: ScorerSpec | None, after: ScorerSpec | None
) -> Iterator[tuple[str, _Setting | None, _Setting | None]]:
    old, new = (dict(_settings(side)) if side else {} for side in (before, after))
    for name in new | old:
        own = name.rpartition(".")[0] + "." * ("." in name)
        # Two different scorers are bound to have different revisions.
        same_scorer = old.get(f"{own}name") == new.get(f"{own}name")
        if old.get(name) != new.get(name) and (same_scorer or name != f"{own}revision"):
            yield name, old.get(name), new.get(name)


def _settings(spec: ScorerSpec, prefix: str = "") -> Iterator[tuple[str, _Setting]]:
    """Flatten a scorer. The settings of one beside the primary scorer start with its metric."""
    if others := spec.others:
        yield from _settings(spec.primary, prefix)
        for metric, other in others.items():
            yield from _settings(other, f"{prefix}{metric}.")
        return
    if spec.extractor:
        yield from _settings(spec.rule, prefix)
        yield from _flatten(f"{prefix}extractor", spec.arguments["model"])
        return
    yield f"{prefix}name", _Setting(spec.name)
    yield f"{prefix}revision", _Setting(str(spec.revision))
    arguments: dict[str, Any] = spec.arguments
    for key, value in arguments.items():
        if key in CODE_HASHES and isinstance(value, dict):
            for name, digest in value.items():
                text = f"hash {short(str(digest))}"
                yield prefix + name, _Setting(text, is_hash=True, file=(name, str(digest)))
        elif key == "prompt" and spec.judge_ids:
            yield prefix + key, _Setting(f"hash {short(value)}", is_hash=True)
        elif key == "parts" and spec.name == PER_ITEM:
            for number, part in enumerate(value, 1):
                yield from _settings(ScorerSpec(**part["scorer"]), f"{prefix}part {number}.")
                yield from _flatten(f"{prefix}part {number}.items", part["items"])
        else:
            yield from _flatten(prefix + key, value)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, _Setting]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}", inner)
    elif isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        for number, inner in enumerate(value, 1):
            yield from _flatten(f"{name}.{number}", inner)
    elif isinstance(value, list):
        parts = list(map(_as_text, value))
        line = f"[{', '.join(parts)}]"
        yield name, _Setting(line if fits_one_line(line, line) else "\n".join(parts))
    else:
        yield name, _Setting(_as_text(value))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value, ensure_ascii=False)
