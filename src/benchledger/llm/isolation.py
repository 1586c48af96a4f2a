"""Keeps a process that runs a commit's code away from the working tree's code and files.

The search path, the environment and imports are led to the checkout. A file that is opened by its
own path cannot be, so one that differs from the commit's is noted, and the answers do not count.
"""

import filecmp
import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import source_from_cache, spec_from_file_location
from pathlib import Path
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from benchledger.git import Checkout
from benchledger.llm.sources import SourceImporter

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)")
_OWN_PACKAGE = Path(__file__).resolve().parents[1]
_READS = {"open", "sqlite3.connect", "shutil.copyfile"}
_LISTINGS = {"os.listdir", "os.scandir"}
_COMMANDS = {"subprocess.Popen": 3, "os.posix_spawn": 2, "os.system": 1}
"""How many of each event's arguments name the program, its arguments and its folder."""
_ABSOLUTE_PATH = re.compile(r"/[^\s'\",;]+")


def redirect(checkout: Checkout, path: str) -> str:
    """Return the commit's counterpart of an absolute path, unless both sides are to share it."""
    name = checkout.name(path) if Path(path).is_absolute() else None
    if name is None or checkout.is_shared(path):
        return path
    # A virtual environment that git does not ignore may lie in the tree, and so may benchledger.
    place = checkout.tree / name
    foreign = (_OWN_PACKAGE, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())
    if any(place.is_relative_to(each) and each.is_relative_to(checkout.tree) for each in foreign):
        return path
    return str(checkout.folder / name)


def search_path(checkout: Checkout) -> list[str]:
    """Return `sys.path` for the commit, on which an editable install has put the working tree."""
    return [redirect(checkout, str(Path(entry).absolute())) for entry in sys.path]


def environment_at(checkout: Checkout) -> dict[str, str]:
    """Return the environment, in which each path of the working tree is now the commit's."""

    def moved(path: str) -> str:
        with suppress(OSError, RuntimeError):  # Any text may begin with a slash.
            if Path(there := redirect(checkout, path)).exists():
                return there
        return path

    variables = {
        name: os.pathsep.join(map(moved, value.split(os.pathsep)))
        for name, value in os.environ.items()
    }
    # A Python that the model starts must find the commit's code before an editable install.
    own = [each for each in search_path(checkout) if Path(each).is_relative_to(checkout.folder)]
    if entries := list(filter(None, [*own, variables.get("PYTHONPATH")])):
        variables["PYTHONPATH"] = os.pathsep.join(entries)
    return variables


class TreeGuard:
    """Leads this process's imports to the checkout, and watches what else it reads.

    It stays in place until the process ends.
    """

    def __init__(self, checkout: Checkout, ledger: str) -> None:
        """`ledger` may lie in the working tree, and is read from there."""
        self.breach: str | None = None
        """Says which of the working tree's files was used in place of the commit's."""
        self._checkout = checkout
        self._unreported = SimpleQueue[str]()
        self._seen = {("read", os.path.realpath(ledger))}
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        for name in checkout.files:
            self._by_file_name[name.rpartition("/")[2]].append(name)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._on_event)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module as the other finders do. An editable install may have added one."""
        others = (f for f in sys.meta_path if not isinstance(f, TreeGuard | SourceImporter))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.origin is None or _INSTALLED.match(spec.origin):
            return spec
        if (file := redirect(self._checkout, spec.origin)) == spec.origin:
            return spec
        if not Path(file).is_file():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, file)

    def loaded_code(self) -> list[str]:
        """List the commit's Python files that were read."""
        modules = (name for name in self._checkout.files if name.endswith(".py"))
        return [n for n in modules if ("read", str(self._checkout.folder / n)) in self._seen]

    def newly_read(self) -> list[str]:
        """List the files in the checkout that were read since the last call."""
        return [self._unreported.get() for _ in range(self._unreported.qsize())]

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _COMMANDS:
            use, paths = "ran", _ABSOLUTE_PATH.findall(str(arguments[: _COMMANDS[event]]))
        elif event in _LISTINGS:
            # Python lists a folder to look for a module there, and `find_spec` sees to those.
            is_import = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            use, paths = "listed", [] if is_import else [arguments[0]]
        elif event in _READS and not (event == "open" and arguments[2] & os.O_WRONLY):
            use, paths = "read", [arguments[0]]
        else:
            return
        for given in paths:
            with suppress(OSError, TypeError, ValueError, RuntimeError):  # It is no file's name.
                path = os.path.realpath(os.fsdecode(given))
                if (use, path) not in self._seen:  # That also ends the events of our own reading.
                    self._seen.add((use, path))
                    self.breach = self.breach or self._check(use, path)
                    if use == "read" and path.startswith(own := f"{self._checkout.folder}{os.sep}"):
                        self._unreported.put(Path(path.removeprefix(own)).as_posix())

    def _check(self, use: str, path: str) -> str | None:
        if "/__pycache__/" in path:
            path = source_from_cache(path)
        if installed := _INSTALLED.match(path):
            return self._check_installed(path, installed[1])
        checkout = self._checkout
        if not Path(path).is_relative_to(checkout.tree) or redirect(checkout, path) == path:
            return None
        name = Path(path).relative_to(checkout.tree)
        if use == "listed":
            sides = (checkout.folder / name, checkout.tree / name)
            old, new = ({each.name for each in side.glob("[!._]*")} for side in sides)
            differs = old != new
        else:  # What another program goes on to read there cannot be seen.
            differs = use == "ran" or checkout.differs(name)
        if not differs or name.parts[:1] == (".git",):
            return None
        return (
            f"It {'ran a command with' if use == 'ran' else use} {name} from the working tree. "
            "Have the code find its files from `__file__` or from the current folder."
        )

    def _check_installed(self, path: str, module: str) -> str | None:
        """Notice a copy of an edited file that `pip install .` made, which both sides would run."""
        checkout = self._checkout
        for name in self._by_file_name.get(module.rpartition("/")[2], ()):
            if f"/{name}".endswith(f"/{module}") and checkout.differs(name):
                sides = (side / name for side in (checkout.folder, checkout.tree))
                if "/" in module or any(s.is_file() and filecmp.cmp(s, path, False) for s in sides):
                    return (
                        f"It used an installed copy of {name}, as the working tree's model does. "
                        "Install the project with `pip install -e`."
                    )
        return None
