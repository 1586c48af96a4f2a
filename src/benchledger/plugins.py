"""Finds scorers, models, importers and checks through the entry points of installed packages.

The built-in ones are benchledger's own entry points. They are looked up first, so no package can
replace one, and other packages' metadata is read only for a name that is not built in.
"""

from functools import cache
from importlib.metadata import EntryPoint, distribution, entry_points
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
    entries = entry_points(group=f"benchledger.{group}")
    others = [entry for entry in entries if entry not in built_in(group).values()]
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


def names(group: Group) -> list[str]:
    """Every name in a group, the built-in ones first."""
    return list(dict.fromkeys([*built_in(group), *(entry.name for entry in installed(group))]))


def load(entry: EntryPoint) -> Any:
    """Import what an entry point names. Another package's failure is an error that names it."""
    if entry.module.partition(".")[0] == "benchledger":
        return entry.load()
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{entry.name} of the package {package_of(entry)} cannot be loaded: "
            f"{type(error).__name__}: {error}. Mend or uninstall that package."
        ) from error


def package_of(entry: EntryPoint) -> str:
    """The name and version of the package that declares an entry point."""
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module
