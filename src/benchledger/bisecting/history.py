"""Reads a line of commits from git, with their files and changes, without checking any out."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

from benchledger.domain.errors import InputError, excerpt
from benchledger.domain.hashing import short
from benchledger.domain.keys import mask_possible_keys
from benchledger.git import SYMLINK, Repository
from benchledger.llm.keys import Scrubber

_DIFF_LINES, _DIFF_FILES, _DIFF_WIDTH = 60, 12, 400
_DIFF_HEADERS = ("diff --git ", "index ", "new file mode ", "deleted file mode ")


@dataclass(frozen=True)
class CommitLine:
    """Commits from the oldest to the newest, each a parent of the next."""

    repository: Repository
    commits: Sequence[str]

    @classmethod
    def between(cls, repository: Repository, good: str, bad: str) -> Self | None:
        """Go back from `bad` by the first parent that leads to `good`. None if none does."""
        listed = repository.read("rev-list", "--ancestry-path", "--parents", f"{good}..{bad}", "--")
        parents = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
        if bad != good and bad not in parents:
            return None
        commits = [bad]
        while commits[-1] != good:
            commits.append(next(p for p in parents[commits[-1]] if p == good or p in parents))
        return cls(repository, commits[::-1])

    @cached_property
    def changes(self) -> dict[str, dict[str, tuple[str, str]]]:
        """The files that each commit but the first changed, with their states before and after."""
        pairs = [f"{commit} {parent}" for parent, commit in pairwise(self.commits)]
        command = "diff-tree", "--stdin", "-r", "-z", "--no-renames", "--ignore-submodules=none"
        fields = iter(self.repository.read(*command, lines=pairs).split("\0")[:-1])
        found: dict[str, dict[str, tuple[str, str]]] = {commit: {} for commit in self.commits[1:]}
        files: dict[str, tuple[str, str]] = {}
        for field in fields:
            if field.startswith(":"):
                old_mode, new_mode, old, new, _ = field[1:].split()
                files[next(fields)] = old_mode + old, new_mode + new
            else:
                files = found[field]
        return found

    @cached_property
    def changed(self) -> set[str]:
        return {name for files in self.changes.values() for name in files}

    def files(self) -> dict[str, bool]:
        """Map every file that one of the commits has to whether it is ever a symbolic link."""
        listed = self.repository.read("ls-tree", "-r", "-z", self.commits[0]).split("\0")[:-1]
        states = [(name, state) for state, name in (entry.split("\t", 1) for entry in listed)]
        states += [(n, after) for each in self.changes.values() for n, (_, after) in each.items()]
        links = {name for name, state in states if state.startswith(SYMLINK)}
        return {name: name in links for name, _ in states}

    def read(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bytes]:
        """Read files, each given by a commit and a name. One that the commit lacks is left out."""
        wanted = [place for place in dict.fromkeys(places) if "\n" not in place[1]]
        command = "cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks"
        output = os.fsencode(self.repository.read(*command, lines=list(map(":".join, wanted))))
        found, at = {}, 0
        for place in wanted:
            end = output.index(b"\n", at)
            kind, _, size = output[at:end].rpartition(b" ")
            at = end + 1
            if size.isdigit():
                if kind == b"blob":
                    found[place] = output[at : at + int(size)]
                at += int(size) + 1
        return found

    def every_version(self, names: Collection[str]) -> Iterable[tuple[str, bytes]]:
        """Yield each content that these files have had along the line, with the file's name."""
        places = [(self.commits[0], name) for name in names]
        places += [
            (c, name) for c, files in self.changes.items() for name in files if name in names
        ]
        return ((name, content) for (_, name), content in self.read(places).items())

    def parent(self, commit: str) -> str:
        return self.commits[self.commits.index(commit) - 1]

    def merged_branches(self, commit: str) -> list[Self]:
        """Return a line for each branch that a commit merged, from its fork up to that commit."""
        parent, lines = self.parent(commit), []
        for tip in self.repository.read("rev-parse", f"{commit}^@").split():
            fork = common_ancestor(self.repository, parent, tip) if tip != parent else None
            if fork and (branch := self.between(self.repository, fork, tip)):
                lines.append(type(self)(self.repository, [*branch.commits, commit]))
        return lines

    def diff(self, commit: str, names: Sequence[str]) -> str:
        """Return the start of a commit's diff of these files, in their order and without keys."""
        parent, lines = self.parent(commit), list[str]()
        command = "diff-tree", "-p", "--no-renames", "--no-ext-diff", "--no-textconv"
        for name in names[:_DIFF_FILES]:
            patch = self.repository.read(*command, parent, commit, "--", f":(literal){name}")
            text = os.fsencode(patch).decode(errors="replace").replace("\r\n", "\n")
            lines += [line for line in text.split("\n")[:-1] if not line.startswith(_DIFF_HEADERS)]
            if len(lines) > _DIFF_LINES:
                break
        # Keys are masked before lines are cut, since a part of one would go unnoticed.
        masked = mask_possible_keys(Scrubber().text("\n".join(lines[:_DIFF_LINES]))).split("\n")
        shown = [line[:_DIFF_WIDTH] + "…" * (len(line) > _DIFF_WIDTH) for line in masked]
        if shown != masked or len(lines) > _DIFF_LINES or len(names) > _DIFF_FILES:
            shown.append(f"… For all of it: git diff {short(parent)} {short(commit)}")
        return "\n".join(shown)


def line_between(repository: Repository, good: str, bad: str) -> CommitLine:
    """Return the line between two refs, or raise an `InputError` that says why there is none.

    If `good` has moved on since the two parted, the line begins where they did.
    """
    first, last = repository.commit(good), repository.commit(bad)
    if line := CommitLine.between(repository, first, last):
        return line
    fork = common_ancestor(repository, first, last)
    if fork == last:
        raise InputError(
            f"The good commit, {good}, comes after the bad one, {bad}. --good is the older of the "
            "two, from before the drop."
        )
    if fork and (line := CommitLine.between(repository, fork, last)):
        return line
    if repository.is_shallow():
        raise InputError(
            f"This shallow clone lacks the commits between {good} and {bad}. Run `git fetch "
            "--unshallow`. On GitHub Actions, set `fetch-depth: 0` on actions/checkout."
        )
    raise InputError(f"{good} and {bad} share no history. Give a --good that {bad} descends from.")


def common_ancestor(repository: Repository, one: str, other: str) -> str | None:
    try:
        return repository.read("merge-base", one, other).strip()
    except InputError:
        return None


def describe(repository: Repository, commit: str) -> str:
    """Name a commit by its hash, subject, author and date."""
    shown = repository.read(
        "rev-list", "-1", "--encoding=UTF-8", "--format=%an%n%as%n%s", commit, "--"
    )
    _, author, date, subject = (*os.fsencode(shown).decode(errors="replace").split("\n"), "")[:4]
    return f'{short(commit)} "{excerpt(mask_possible_keys(subject), 100)}" ({author}, {date})'


def files_between(repository: Repository, one: str, other: str) -> list[str] | None:
    """List the files in which two commits differ. None if the repository lacks one of them."""
    try:
        command = "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--end-of-options"
        return repository.read(*command, one, other).split("\0")[:-1]
    except InputError:
        return None
