"""Finds a project's folder, reads its benchledger.yaml, and opens its ledger."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchledger.config.settings import Settings
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Message
from benchledger.domain.thresholds import Limits
from benchledger.domain.values import validate_as
from benchledger.llm.chat_prompts import write_chat_prompt
from benchledger.llm.settings import FromFile, PromptMessage, read_messages
from benchledger.storage.store import Store

PROJECT_FILE = "benchledger.yaml"
_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|jinja2?|prompt)", re.IGNORECASE)
_DATA_FILE = (".yaml", ".yml", ".json")
_MESSAGE_LIST = re.compile(r"""(\s|#.*|---)*+(-[\s{]*|\[\s*\{\s*)["']?(role|content)["']?\s*:""")
LEDGER_VARIABLE = "BENCHLEDGER_LEDGER"


@dataclass(frozen=True)
class Project:
    folder: Path
    """The folder of the project file, or the one where the search began if there is none."""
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
        """Finds the project in `start` (by default the current folder) or in a folder above it.

        If `sections` is given, the rest of the project file is ignored.
        """
        start = (start or Path.cwd()).absolute()
        folder = next((f for f in (start, *start.parents) if (f / PROJECT_FILE).is_file()), None)
        defaults = Settings.model_construct  # It needs no validator, which is slow to build.
        settings = _read_settings(folder / PROJECT_FILE, sections) if folder else defaults()
        folder = folder or start
        default = folder / ".benchledger" / "ledger.db"
        location = str(ledger or os.environ.get(LEDGER_VARIABLE) or default)
        if "://" not in location:
            location = str(Path(location).expanduser().absolute())
        return cls(folder, settings, location)

    @property
    def workspace(self) -> Path:
        """The folder in which benchledger keeps its own files."""
        return self.folder / ".benchledger"

    def open(self, *, create: bool = True) -> Store:
        """Opens the ledger, which is created if it is missing and `create` is true."""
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
        """Returns the `quality` settings for a benchmark. Its own override the project's."""
        own = self.settings.benchmarks.get(benchmark)
        return self.settings.quality | (own.quality if own else {})

    def baseline_names(self) -> dict[str, str]:
        """Maps each model that is gated against another model's baseline to that model's name."""
        models = self.settings.models
        return {name: model.baseline for name, model in models.items() if model.baseline}

    def text(self, setting: str | FromFile | None) -> str | None:
        """Returns the text of a prompt that is written inline or as `{file: PATH}`.

        A file's line endings are normalised and final newlines are dropped, so that an editor's
        habits make no new version. An inline text that is only a file name is refused as a mistake.
        """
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

    def model_prompt(self, setting: str | FromFile | list[PromptMessage] | None) -> str | None:
        """Returns a model's prompt as one text. A YAML or JSON file may hold a list of messages."""
        if not isinstance(setting, list):
            text = self.text(setting)
            is_data = isinstance(setting, FromFile) and setting.file.lower().endswith(_DATA_FILE)
            if not (isinstance(setting, FromFile) and is_data and _MESSAGE_LIST.match(text or "")):
                return text
            setting = _read_message_file(self.folder / setting.file, text or "")
        return write_chat_prompt(
            Message(role=each.role, content=self._content(each.content)) for each in setting
        )

    def _content(self, setting: str | FromFile) -> str:
        """An example's answer may well be a file's name, which `text` would refuse."""
        return setting.rstrip("\n") if isinstance(setting, str) else self.text(setting) or ""


def _read_message_file(path: Path, text: str) -> list[PromptMessage]:
    from benchledger.formats.yaml_files import load_yaml

    try:
        given = json.loads(text)  # YAML takes neither JSON's tabs nor its escaped emoji.
    except (ValueError, RecursionError):
        given = load_yaml(path)
    return read_messages(given, f"{path}: ")


def _read_settings(path: Path, sections: Collection[str] | None) -> Settings:
    from benchledger.formats.yaml_files import load_yaml

    given = {} if sections == () else load_yaml(path)
    if sections and isinstance(given, dict):
        given = {name: given.get(name) for name in sections}
    settings = validate_as(Settings, given, str(path))
    for name, benchmark in settings.benchmarks.items():
        for model in benchmark.models or ():
            if model not in settings.models:
                hint = suggestion(model, settings.models)
                raise InputError(
                    f"{path}: benchmarks.{name} names an unknown model {model}. {hint}"
                )
    return settings
