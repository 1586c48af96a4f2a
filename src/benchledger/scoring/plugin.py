"""A scorer that another package adds: a function, identified by the package's name and version."""

import re
import sys
from importlib.metadata import EntryPoint
from typing import Self

from pydantic import Field

from benchledger import plugins
from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.values import FrozenModel, JsonObject, validated
from benchledger.llm.keys import quotable
from benchledger.scoring.base import Builder
from benchledger.scoring.own import CustomSettings, FunctionScorer

_imported_at: dict[object, str] = {}
"""The package version that each module was imported at. Python keeps a module after an upgrade."""


class _Recorded(FrozenModel):
    package: str
    version: str
    arguments: JsonObject = Field(default_factory=dict)


class PluginScorer(FunctionScorer):
    revision = 1

    @staticmethod
    def records(spec: ScorerSpec) -> bool:
        """Whether a spec is of such a scorer, whatever is installed under its name today."""
        return not spec.is_foreign and {"package", "version"} <= spec.arguments.keys()

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        entry = plugins.find("scorers", settings.name)
        assert entry is not None
        own = CustomSettings.of(f"scorer {entry.name}", settings.arguments)
        if own.sources:
            raise InputError(
                f"The scorer {entry.name} takes no sources: the version of its package, "
                f"{plugins.package_of(entry)}, stands for its code. Remove them."
            )
        return cls._of(entry, own)

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        where = f"The stored scorer {spec.name}"
        recorded = validated(_Recorded, spec.arguments, where)
        own = validated(CustomSettings, spec.access | {"arguments": recorded.arguments}, where)
        found = "No such scorer of that package is installed"
        for entry in plugins.installed("scorers"):
            if entry.name == spec.name:
                package, version = _package(entry)
                if (package, version) == (recorded.package, recorded.version):
                    return cls._of(entry, own)
                found = f"The installed one is of {package} {version}, and may score differently"
        raise InputError(
            f"This benchmark version uses the {spec.name} scorer of {recorded.package} "
            f"{recorded.version}. {found}. Install {recorded.package}=={recorded.version}, or run "
            "the benchmark from its dataset again, which makes a new version."
        )

    @classmethod
    def _of(cls, entry: EntryPoint, settings: CustomSettings) -> Self:
        package, version = _package(entry)
        whose = f"The scorer {entry.name} of {package} {version}"
        # The ledger reads a name with a slash as another tool's metric.
        if not re.fullmatch(r"[\w-]+", entry.name):
            raise InputError(f"{whose} needs a name of letters, digits, _ and -. Rename it there.")
        function = plugins.load(entry)
        if not callable(function) or isinstance(function, type):
            raise InputError(
                f"{whose} names {entry.value}, which is not a function. Mend its entry point."
            )
        imported = _imported_at.setdefault(sys.modules[entry.module], version)
        if imported != version:
            raise InputError(
                f"{whose} was installed after this process had loaded version {imported}. "
                "Start the process again."
            )
        source: JsonObject = {"package": package, "version": version}
        return cls(entry.name, function, source, settings, _describe)


def _package(entry: EntryPoint) -> tuple[str, str]:
    """Its name in the normal form, since build tools spell one name in several ways."""
    name, version = (entry.dist.name, entry.dist.version) if entry.dist else (None, None)
    if not name or not version:
        raise InputError(
            f"The package that adds the scorer {entry.name} ({entry.value}) states no name or no "
            "version. Install it again."
        )
    return re.sub(r"[-_.]+", "-", name).lower(), version


def _describe(error: BaseException) -> str:
    return quotable(f"{type(error).__name__}: {error}".removesuffix(": "))
