"""Tells which of a repository's files a Python model may depend on, without running it.

A model's version covers only its module and its `sources`. To take two commits for one version,
every other file in which they differ must be ruled out. Only Python files and documents can be,
when nothing that the model's code reaches names them. A library may read any other kind of file
without being told its name. The reading errs towards a dependency, which only costs a few calls.
"""

import os
import re
from collections.abc import Collection
from pathlib import PurePosixPath

from benchledger.bisecting.history import CommitLine

_DOCUMENTS = {".md", ".mdx", ".rst", ".adoc", ".txt"}
_UNREAD = re.compile(
    r"(.*/)?(README|LICEN[CS]E|CHANGELOG|CHANGES|NOTICE|NOTES|AUTHORS|\.gitignore)|\.github/.*"
)
_WORD = re.compile(r"\w+")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]++(?:\.\w++)+")
_BARE_SUFFIX = re.compile(r"(?<!\w\.)\b(?:md|mdx|rst|adoc|txt)\b")
_LISTS_FOLDERS = {"glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk"}
_RUNS_ANYTHING = re.compile(
    r"subprocess|popen|\bos\.(system|exec|spawn)|import_module|__import__|spec_from_file|pkgutil"
    r"|runpy|entry_points|\bexec\("
)
_LARGEST_TEXT = 1_000_000


class CodeDependencies:
    """The files that a function's code names, directly or through the files that it names."""

    def __init__(self, line: CommitLine, home: str, given: str, unread: Collection[str]) -> None:
        """`home` is the project's folder. `given` has the module's name, and the arguments.

        `unread` are the files of benchledger's own, which count only if the code names them.
        """
        self.named: set[str] = set()
        self._home, self._unread = PurePosixPath(home), unread
        self._words: set[str] = set()
        self._file_names: set[str] = set()
        self._suffixes: set[str] = set()
        self._lists_folders = self._may_read_all = False
        self._take_in(given)
        is_link = line.files()
        left = set(is_link)
        while not self._may_read_all and (reached := set(filter(self._is_named, left))):
            self.named |= reached
            left -= reached
            for name, content in line.every_version(set(filter(_may_name_files, reached))):
                if name.endswith(".py"):
                    self._take_in_code(content.decode(errors="replace"))
                elif len(content) <= _LARGEST_TEXT:
                    self._take_in(content.decode(errors="replace"))
        # The code of an installed package is out of sight, and a link gives a file another name.
        self._may_read_all |= any(is_link[name] for name in self.named)
        self._may_read_all |= not any(name.endswith(".py") for name in self.named)

    def __contains__(self, name: str) -> bool:
        can_be_ruled_out = name.endswith(".py") or name in self._unread or _is_document(name)
        return self._may_read_all or not can_be_ruled_out or self._is_named(name)

    def _is_named(self, name: str) -> bool:
        path = PurePosixPath(name)
        if path.suffix == ".py":
            return self._has_words(path.parent.name if path.stem == "__init__" else path.stem)
        # The start of a file's name, or all but its suffix, may be computed.
        endings = (path.name[start:] for start in range(len(path.name)))
        if not self._file_names.isdisjoint(endings) or path.suffix[1:] in self._suffixes:
            return True
        if name in self._unread:
            return False
        folders = (each.name for each in path.parents if not self._home.is_relative_to(each))
        is_in_named_folder = any(map(self._has_words, folders))
        return self._lists_folders or is_in_named_folder or path.name in self._words

    def _has_words(self, name: str) -> bool:
        return self._words.issuperset(_WORD.findall(name))

    def _take_in(self, text: str) -> None:
        self._words.update(_WORD.findall(text))
        self._file_names.update(_FILE_NAME.findall(text))
        self._suffixes.update(_BARE_SUFFIX.findall(text))

    def _take_in_code(self, code: str) -> None:
        words = set(_WORD.findall(code))
        self._take_in(" ".join([code, *(os.environ[name] for name in words & os.environ.keys())]))
        self._lists_folders |= not words.isdisjoint(_LISTS_FOLDERS)
        self._may_read_all |= bool(_RUNS_ANYTHING.search(code))


def _is_document(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _DOCUMENTS or bool(_UNREAD.fullmatch(name))


def _may_name_files(name: str) -> bool:
    settings = (
        ".py",
        ".json",
        ".yaml",
        ".yml",
        ".toml",
        ".ini",
        ".cfg",
        ".j2",
        ".jinja",
        ".jinja2",
    )
    return name.endswith(settings) or _is_document(name)
