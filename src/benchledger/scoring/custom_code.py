"""Finds, hashes and imports a user's own function or class, for a scorer or an environment."""

import importlib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.llm.keys import sanitize_message
from benchledger.llm.sources import SourceImporter
from benchledger.llm.threads import IMPORT_FAILURES
from benchledger.scoring.base import HOW_TO_RENEW

PREFIX = "python:"
_FORMS = {
    "scorer": "python:MODULE:FUNCTION. "
    "For grade() in checks/tone.py, write python:checks.tone:grade",
    "environment": "python:MODULE:CLASS. For Shop in worlds/shop.py, write python:worlds.shop:Shop",
}


class CustomCode:
    """A user's function or class in the project's folder, with the hashes of its source files.

    Constructing this only reads the files. None of the user's code runs until `load_callable`.
    """

    def __init__(
        self, name: str, folder: Path, patterns: Sequence[str], role: str = "scorer"
    ) -> None:
        self._module, _, self._function = name.removeprefix(PREFIX).partition(":")
        parts = self._module.split(".")
        if not all(part.isidentifier() for part in (*parts, self._function)) or parts[-1] == "py":
            raise InputError(f"The {role} {name} is not {_FORMS[role]}")
        self._name, self._folder, self._role = name, folder.resolve(), role
        try:
            self._sources = SourceImporter(
                self._module, self._folder, [*self._own_files(), *patterns]
            )
        except OSError as error:
            raise InputError(f"Cannot read the sources of {name}: {error}") from error
        self.hashes = self._sources.hashes(ModuleType(self._module))
        if outside := [file for file in self.hashes if file.startswith("../")]:
            raise _outside_folder_error(f"{role} {name}", outside, self._folder)

    @classmethod
    def as_recorded(
        cls, name: str, folder: Path, hashes: Mapping[str, str], role: str = "scorer"
    ) -> "CustomCode":
        """Finds the code that a spec records. Raises `InputError` if its files have changed."""
        folder = folder.resolve()
        if outside := [f for f in hashes if not (folder / f).resolve().is_relative_to(folder)]:
            raise _outside_folder_error(f"{role} {name}", outside, folder)
        changed = [file for file in hashes if not (folder / file).is_file()]
        if not changed:
            code = cls(name, folder, list(hashes), role)
            changed = sorted({file for file, _ in code.hashes.items() ^ hashes.items()})
            if not changed:
                return code
        raise InputError(
            f"The source of the {role} {name} has changed since this benchmark version was made: "
            f"{format_list(changed)} in {folder}. Restore it, or {HOW_TO_RENEW}."
        )

    @classmethod
    def as_edited(
        cls, name: str, folder: Path, hashes: Mapping[str, str], role: str = "scorer"
    ) -> "CustomCode":
        """Finds the code that a spec records, with those of its files that are left as they are."""
        try:
            return cls(name, folder, [file for file in hashes if (folder / file).is_file()], role)
        except InputError as error:
            if role != "scorer":
                raise
            raise InputError(
                f"{error} If the function has moved, put a copy back, or give the benchmark a "
                "`scorer`."
            ) from None

    def load_callable(self) -> Callable[..., Any]:
        """Imports the function or class, which must be defined in one of the hashed files."""
        members = vars(self._import_module())
        function: Callable[..., Any] | None = members.get(self._function)
        if not callable(function):
            hint = suggestion(self._function, (k for k, v in members.items() if callable(v)))
            kind = "function" if self._role == "scorer" else "class"
            raise InputError(f"{self._module} has no {kind} {self._function}. {hint}".strip())
        home = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None)
        if not self._is_hashed(home):
            raise InputError(
                f"{self._name} is defined in another file, which the benchmark version would not "
                f"cover. Define it in {self._module}, or list that file in sources."
            )
        return function

    def describe(self, error: BaseException) -> str:
        """Formats an error, with the last line of the user's own files that it passed through."""
        frames = traceback.extract_tb(error.__traceback__)
        message = format_error(error)
        own = next((frame for frame in reversed(frames) if self._is_hashed(frame.filename)), None)
        return f"{message} ({Path(own.filename).name}, line {own.lineno})" if own else message

    def _own_files(self) -> list[str]:
        """Returns the module's file, and the __init__.py of its packages, which run before it."""
        path = Path(*self._module.split("."))
        choices = (path / "__init__.py", path.with_suffix(".py"))
        module = next((file for file in choices if (self._folder / file).is_file()), None)
        if module is None:
            raise InputError(
                f"The {self._role} {self._name} needs {choices[1]} in {self._folder}. To use a "
                "function of an installed package, call it from a file there."
            )
        packages = (package / "__init__.py" for package in path.parents[:-1])
        return [str(file) for file in (module, *packages) if (self._folder / file).is_file()]

    def _import_module(self) -> ModuleType:
        self._sources.attach()
        try:
            top = importlib.util.find_spec(self._module.partition(".")[0])
            if top and top.origin and not self._is_hashed(top.origin):
                raise ImportError(f"another module has the name {top.name}. Rename yours")
            with redirect_stdout(sys.stderr):
                return importlib.import_module(self._module)
        except IMPORT_FAILURES as error:
            raise InputError(f"Importing {self._module} raised {self.describe(error)}") from None
        finally:
            self._sources.detach()

    def _is_hashed(self, file: str | None) -> bool:
        return bool(file) and Path(file or "").resolve() in {self._folder / f for f in self.hashes}


def project_folder() -> Path:
    """Returns the nearest folder, here or above, with a project file, or else the current one."""
    here = Path.cwd()
    return next((f for f in (here, *here.parents) if (f / "benchledger.yaml").is_file()), here)


def _outside_folder_error(name: str, files: Sequence[str], folder: Path) -> InputError:
    return InputError(f"The {name} uses {format_list(files)}, outside {folder}. Move it inside.")


def tags_in_source(function: Callable[..., Any]) -> str:
    """Returns the tags, such as <reasoning>, that a function's or a class's file mentions."""
    try:
        source = Path(inspect.getfile(inspect.unwrap(function))).read_text(errors="replace")
    except (OSError, TypeError):
        return ""
    return " ".join(set(re.findall(r"</?\w{1,20}>", source)))


def format_error(error: BaseException) -> str:
    return sanitize_message(f"{type(error).__name__}: {error}".removesuffix(": "))
