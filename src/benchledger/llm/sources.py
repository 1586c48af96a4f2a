"""Hashes the files of a user's code, and imports exactly the bytes that were hashed."""

import glob
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from hashlib import file_digest, sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from benchledger.domain.errors import InputError

_INSTALLED = {"site-packages", "dist-packages"}
_libraries: dict[str, ModuleType] = {}
"""The modules that are known not to be a user's. There are thousands, so each is examined once."""
_installed: dict[str, ModuleType] = {}
"""The modules whose files are known to lie in a folder of installed packages."""


class SourceImporter:
    """An import hook that loads a user's code from the bytes it hashed, past Python's two caches.

    `sys.modules` keeps a module after its file is edited, and a .pyc file passes for fresh after an
    edit of the same size within the same second. Either would run old code under a new hash.
    """

    def __init__(self, module: str, folder: Path, patterns: Sequence[str]) -> None:
        self._module = module
        self._folder = folder
        files = {file for pattern in patterns for file in _matches(folder, pattern)}
        self._code = {file: file.read_bytes() for file in files if file.suffix == ".py"}
        self._data = {file: digest(file) for file in files if file.suffix != ".py"}
        self._listed = set(self._code)
        self._modules: dict[str, ModuleType] = {}

    def hashes(self, module: ModuleType) -> dict[str, str]:
        """Hash the module and the listed files, by names that don't depend on the checkout."""
        listed = self._data | {file: sha256(self.read(file)).hexdigest() for file in self._listed}
        hashes = {self._name(file): value for file, value in listed.items()}
        if file := _file(module):
            inside = self._is_in_folder(file) or file in listed
            name = self._name(file) if inside else self._module.replace(".", "/") + file.suffix
            hashes[name] = sha256(self.read(file)).hexdigest()
        return dict(sorted(hashes.items()))

    def edited_data(self) -> list[str]:
        """List the data files that changed since they were hashed. The code reads those itself."""
        return [
            self._name(file)
            for file, hashed in self._data.items()
            if not file.is_file() or digest(file) != hashed
        ]

    def read(self, file: Path) -> bytes:
        """Return the file's bytes as they were when it was first read."""
        if file not in self._code:
            self._code[file] = file.read_bytes()
        return self._code[file]

    def attach(self) -> None:
        """Install the hook, so that imports of the user's code get this object's copy of it."""
        importlib.invalidate_caches()
        self._refuse_taken_name()
        for name in self._stale_names():
            _forget(name)
        sys.modules.update(self._modules)
        # New lists, since another thread may be in the middle of searching the old ones.
        sys.path, sys.meta_path = [str(self._folder), *sys.path], [self, *sys.meta_path]

    def detach(self) -> None:
        """Remove the hook, and keep the modules that it loaded for the next `attach`."""
        if self in sys.meta_path:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            if str(self._folder) in sys.path:
                ours = sys.path.index(str(self._folder))
                sys.path = sys.path[:ours] + sys.path[ours + 1 :]
            for name, module in _users_modules().items():
                if _owner(module) is self:
                    self._modules[name] = module

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, SourceImporter))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None or type(spec.loader) is not SourceFileLoader:
            return spec
        file = Path(spec.origin).resolve()
        if name == self._module or file in self._code or self._is_in_folder(file):
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def _stale_names(self) -> list[str]:
        """List the loaded modules that may be older copies of this code, or another project's."""
        names = {*_users_modules(), self._module}
        if self._listed:
            names |= _loaded_from(self._listed)
        return [
            name
            for name in sys.modules.copy()
            if name in names and name != "__main__" and name.partition(".")[0] != "benchledger"
        ]

    def _refuse_taken_name(self) -> None:
        top = self._module.partition(".")[0]
        ours = PathFinder.find_spec(top, [str(self._folder)])
        if ours is None or ours.origin is None:
            return
        loaded = sys.modules.get(top)
        file = _file(loaded) if loaded and not _owner(loaded) else None
        if top in sys.stdlib_module_names or (file and _is_installed(file)):
            raise InputError(f"{ours.origin} has the name of another module, {top}. Rename it.")

    def _is_in_folder(self, file: Path) -> bool:
        # A virtual environment, a whole Python or benchledger itself may lie in the folder too.
        foreign = (Path(os.__file__).resolve().parent, Path(__file__).resolve().parents[1])
        return (
            file.is_relative_to(self._folder)
            and not _is_installed(file)
            and not any(map(file.is_relative_to, foreign))
        )

    def _name(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._folder)).as_posix()


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, sources: SourceImporter) -> None:
        super().__init__(name, path)
        self.sources = sources

    def get_code(self, fullname: str) -> CodeType:
        source = self.sources.read(Path(self.path).resolve())
        return compile(source, self.path, "exec", dont_inherit=True)


def hash_sources(folder: Path, patterns: Sequence[str]) -> dict[str, str]:
    """Hash the files that `sources` lists, for code that runs in another process."""
    folder = folder.resolve()
    files = sorted({file for pattern in patterns for file in _matches(folder, pattern)})
    try:
        return {Path(os.path.relpath(file, folder)).as_posix(): digest(file) for file in files}
    except OSError as error:
        raise InputError(f"Cannot read a file under sources: {error}") from error


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return file_digest(stream, "sha256").hexdigest()


def _matches(folder: Path, pattern: str) -> list[Path]:
    names = [pattern] if (folder / pattern).exists() else _glob(folder, pattern)
    files = [file.resolve() for name in names for file in _files(folder / name)]
    if not files:
        raise InputError(f"sources names {pattern}, and no file in {folder} matches. Correct it.")
    return files


def _files(path: Path) -> Iterator[Path]:
    """List a file, or a folder's files without hidden ones such as .git, .env and the ledger."""
    inside = [path / name for name in _glob(path, "**/*")] if path.is_dir() else [path]
    return (file for file in inside if file.is_file() and "__pycache__" not in file.parts)


def _glob(folder: Path, pattern: str) -> list[str]:
    return glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207


def _attribute(module: object, name: str) -> object:
    # Not getattr, which would wake lazily loaded modules.
    return object.__getattribute__(module, "__dict__").get(name) if _is_module(module) else None


def _is_module(module: object) -> bool:
    return issubclass(type(module), ModuleType)


def _file(module: ModuleType) -> Path | None:
    file = _attribute(module, "__file__")
    if not isinstance(file, str):
        return None
    return _resolved(file) if file.startswith(os.sep) else Path(file).resolve()


@cache
def _resolved(file: str) -> Path:
    """Resolve a path once, since loading users' code looks at thousands of modules each time."""
    return Path(file).resolve()


def _loaded_from(files: set[Path]) -> set[str]:
    """Return the names of the modules that were loaded from these files, by any importer."""
    skipped = {} if any(map(_is_installed, files)) else _installed
    names = set()
    for name, module in sys.modules.copy().items():
        if skipped.get(name) is not module and (file := _file(module)):
            if file in files:
                names.add(name)
            elif _is_installed(file):
                _installed[name] = module
    return names


def _is_installed(file: Path) -> bool:
    return not _INSTALLED.isdisjoint(file.parts)


def _users_modules() -> dict[str, ModuleType]:
    """Return the loaded modules that some `SourceImporter` has imported."""
    loaded = sys.modules.copy().items()
    unknown = {name: module for name, module in loaded if _libraries.get(name) is not module}
    _libraries.update((name, module) for name, module in unknown.items() if not _owner(module))
    return {name: module for name, module in unknown.items() if _owner(module)}


def _owner(module: ModuleType) -> SourceImporter | None:
    loader = _attribute(module, "__loader__")
    return loader.sources if isinstance(loader, _Loader) else None


def _forget(name: str) -> None:
    """Remove a module from `sys.modules`, and from its package, where `from ... import` looks."""
    module = sys.modules.pop(name)
    package, _, child = name.rpartition(".")
    parent = sys.modules.get(package)
    if _attribute(parent, child) is module and parent is not None and not _owner(parent):
        delattr(parent, child)
