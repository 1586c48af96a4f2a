"""What differs between two versions of a model, in a few words each."""

from benchledger.domain.hashing import short
from benchledger.domain.models import ModelVersion


def model_changes(old: ModelVersion, new: ModelVersion) -> tuple[str, ...]:
    before, after = (
        {"id": side.id, "revision": side.revision, **side.parameters} for side in (old, new)
    )
    changes = [
        f"{name}: {_setting(before.get(name))} → {_setting(after.get(name))}"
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


def _setting(value: object) -> object:
    return "unset" if value is None else value
