"""Finds scorers, models, importers and checks through the entry points of installed packages.

The built-in ones are benchledger's own entry points. They are looked up first, so no package can
replace one. `refuse_clash` tells a user who names a built-in one that a package claims it too.
"""

import sys
from contextlib import redirect_stdout, suppress
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, distribution, distributions
from pathlib import Path
from typing import Any, Literal

from benchledger.domain.errors import InputError

Group = Literal["scorers", "models", "importers", "checks"]


@cache
def built_in(group: Group) -> dict[str, EntryPoint]:
    """benchledger's own entry points in a group, by name."""
    own = distribution("benchledger").entry_points.select(group=f"benchledger.{group}")
    if not own:
        raise InputError(f"The installed benchledger lists no {group}. Install it again.")
    return {entry.name: entry for entry in own}


def installed(group: Group) -> list[EntryPoint]:
    """The entry points that other packages have in a group, ordered by name."""
    own = built_in(group)
    entries = _all_entry_points(_search_path_state()).get(f"benchledger.{group}", [])
    others = (entry for entry in entries if entry.name not in own or entry != own[entry.name])
    return sorted(others, key=lambda entry: entry.name)


def find(group: Group, name: str) -> EntryPoint | None:
    """The entry point of that name. A name that two other packages claim is refused."""
    if entry := built_in(group).get(name):
        return entry
    found = [entry for entry in installed(group) if entry.name == name]
    if len(found) > 1:
        packages = " and ".join(package_of(entry) for entry in found)
        raise InputError(f"{packages} each add {name} to the {group}. Uninstall all but one.")
    return found[0] if found else None


def refuse_clash(group: Group, name: str) -> None:
    """Raise `InputError` if another package claims a built-in name, which the user may mean."""
    if name in built_in(group):
        for entry in installed(group):
            if entry.name == name:
                raise InputError(
                    f"{package_of(entry)} adds {name} to the {group}, and benchledger has its own "
                    f"{name}. Uninstall that package, or give its entry point another name."
                )


def names(group: Group) -> list[str]:
    """Every name in a group, the built-in ones first."""
    return list(dict.fromkeys([*built_in(group), *(entry.name for entry in installed(group))]))


def load(entry: EntryPoint) -> Any:
    """Import what an entry point names. Another package's failure is an error that names it."""
    if entry.module.partition(".")[0] == "benchledger":
        return entry.load()
    try:
        # What a package prints must not get into the output of --json.
        with redirect_stdout(sys.stderr):
            return entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{entry.name} of the package {package_of(entry)} cannot be loaded: "
            f"{type(error).__name__}: {error}. Mend or uninstall that package."
        ) from error


def package_of(entry: EntryPoint) -> str:
    """The name and version of the package that declares an entry point."""
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


def _search_path_state() -> tuple[tuple[str, int], ...]:
    """The folders that hold packages, with the times that change when one is installed there."""
    state = []
    for folder in sys.path:
        with suppress(OSError):
            state.append((folder, Path(folder).stat().st_mtime_ns))
    return tuple(state)


@lru_cache(maxsize=1)
def _all_entry_points(state: object) -> dict[str, list[EntryPoint]]:
    """By group. It parses only the packages that mention benchledger, since every run asks."""
    groups: dict[str, list[EntryPoint]] = {}
    seen = set()
    for package in distributions():
        if "[benchledger." in (package.read_text("entry_points.txt") or ""):
            # Of two installed copies, Python imports the first.
            if package.name not in seen:
                for entry in package.entry_points:
                    groups.setdefault(entry.group, []).append(entry)
            seen.add(package.name)
    return groups
