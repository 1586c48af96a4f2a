"""A project: its file, its folder and its ledger."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchledger.config.settings import Settings
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.thresholds import Limits
from benchledger.domain.values import validated
from benchledger.llm.settings import FromFile
from benchledger.storage.store import Store

PROJECT_FILE = "benchledger.yaml"
_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|jinja2?|prompt)", re.IGNORECASE)
LEDGER_VARIABLE = "BENCHLEDGER_LEDGER"


@dataclass(frozen=True)
class Project:
    folder: Path
    """That of the project file, or the current one where there is none."""
    settings: Settings
    ledger: str
    """A file or a database URL. A URL may hold a password, so it is never shown or stored."""

    @classmethod
    def find(
        cls,
        start: Path | None = None,
        ledger: str | Path | None = None,
        *,
        sections: Collection[str] | None = None,
    ) -> Self:
        """The project of `start` (by default the current folder) or of a folder above it.

        Given `sections`, the rest of its file is ignored.
        """
        start = (start or Path.cwd()).absolute()
        folder = next((f for f in (start, *start.parents) if (f / PROJECT_FILE).is_file()), None)
        settings = _read_settings(folder / PROJECT_FILE, sections) if folder else Settings()
        folder = folder or start
        default = folder / ".benchledger" / "ledger.db"
        location = str(ledger or os.environ.get(LEDGER_VARIABLE) or default)
        if "://" not in location:
            location = str(Path(location).expanduser().absolute())
        return cls(folder, settings, location)

    @property
    def workspace(self) -> Path:
        """The folder for all that benchledger writes."""
        return self.folder / ".benchledger"

    def open(self, *, create: bool = True) -> Store:
        if create and Path(self.ledger).parent == self.workspace:
            self.make_workspace()
        return Store(self.ledger, create=create)

    def make_workspace(self) -> Path:
        try:
            if not self.workspace.is_dir():
                self.workspace.mkdir(exist_ok=True)
                (self.workspace / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(f"Cannot make {self.workspace}: {error.strerror}.") from error
        return self.workspace

    def quality(self, benchmark: str) -> dict[str, Limits]:
        """The user's changes to the thresholds: those for all benchmarks, then for this one."""
        own = self.settings.benchmarks.get(benchmark)
        return self.settings.quality | (own.quality if own else {})

    def baseline_names(self) -> dict[str, str]:
        """For each model that borrows another's baseline, that other's name."""
        models = self.settings.models
        return {name: model.baseline for name, model in models.items() if model.baseline}

    def text(self, setting: str | FromFile | None) -> str | None:
        """A prompt's text. An editor's line endings and last newline make no new version."""
        if isinstance(setting, str) and _FILE_NAME.fullmatch(name := setting.strip()):
            raise InputError(
                f"The model would be sent the name {name}, and not what that file holds. Write "
                f"{{file: {name}}} in {PROJECT_FILE}, or use --system-file for a system prompt."
            )
        if isinstance(setting, FromFile):
            path = self.folder / setting.file
            try:
                setting = path.read_text(encoding="utf-8-sig")
            except OSError as error:
                raise InputError(f"Cannot read the prompt {path}: {error.strerror}.") from error
            except UnicodeDecodeError as error:
                raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
            if not setting.strip():
                raise InputError(f"{path} is empty. Write the prompt in it, or remove the setting.")
        return (setting or "").rstrip("\n") or None


def _read_settings(path: Path, sections: Collection[str] | None) -> Settings:
    from benchledger.formats.yaml_files import load_yaml

    given = {} if sections == () else load_yaml(path)
    if sections and isinstance(given, dict):
        given = {name: given.get(name) for name in sections}
    settings = validated(Settings, given, str(path))
    for name, benchmark in settings.benchmarks.items():
        for model in benchmark.models or ():
            if model not in settings.models:
                hint = suggestion(model, settings.models)
                raise InputError(
                    f"{path}: benchmarks.{name} names an unknown model {model}. {hint}"
                )
    return settings
