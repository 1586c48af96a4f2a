"""Finds a commit of the user's repository, and copies its files to a temporary folder.

Nothing is written to the repository, and none of its hooks runs. The copy is made through an index
of its own, since `git worktree` leaves an entry behind after a crash and `git archive` leaves out
what is marked `export-ignore`.
"""

import filecmp
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Self

from benchledger.domain.errors import InputError, format_list

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
)
_SET_BY_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SUBMODULE, SYMLINK = "160000", "120000"
_NEVER_LINKED = {".git", ".benchledger", "__pycache__"}
_LFS_POINTER, _LARGEST_POINTER = b"version https://git-lfs.", 1024
_REMOVE_LATER = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], True)"


@dataclass
class Checkout:
    """A commit's files in `folder`, which stands in for the working tree at `tree`.

    What git ignores, and what lies beside the repository, is linked in from the working tree.
    """

    tree: Path
    folder: Path
    commit: str
    files: list[str] = field(default_factory=list)
    """The commit's files, with those of its submodules."""
    ignored: list[str] = field(default_factory=list)
    """The ignored files and folders that are linked in."""

    def name(self, path: str | Path) -> Path | None:
        return Repository(self.tree).name(path)

    def path(self, path: str | Path) -> Path:
        """Return where a path of the working tree is in the checkout. Any other stays as it is."""
        name = self.name(path)
        return Path(path) if name is None else self.folder / name

    def is_shared(self, path: str | Path) -> bool:
        """Whether the checkout has the very file that the working tree has, and no copy of it."""
        return self.path(path).resolve() == Path(path).resolve()

    def differs(self, name: str | Path) -> bool:
        """Whether a file was edited, added or removed since the commit."""
        old, new = self.folder / name, self.tree / name
        if old.is_file() and new.is_file():
            return not filecmp.cmp(old, new, shallow=False)
        return old.is_file() or new.is_file()

    @cached_property
    def edited(self) -> list[str]:
        """The files that differ from the commit's, apart from those that git ignores."""
        now = _names(
            _git(self.tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        )
        return [name for name in sorted({*self.files, *now}) if self.differs(name)]


@dataclass(frozen=True)
class Repository:
    tree: Path
    """The top folder of the working tree."""

    @classmethod
    def find(
        cls,
        folder: Path,
        advice: str = "Commit the project to one, or promote a run and use --gate.",
    ) -> Self:
        """Find the repository that a folder is in. `advice` ends the error if there is none."""
        try:
            return cls(Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve())
        except InputError as error:
            if "not a git repository" not in str(error):
                raise
            raise InputError(
                f"{folder} is not in a git repository, so there is no earlier version to compare "
                f"with. {advice}"
            ) from None

    def commit(self, ref: str) -> str:
        """Return the full hash of the commit that a branch, a tag or a hash names."""
        if commit := self._find_commit(ref):
            return commit
        problem = f"This repository has no commit, branch or tag {ref!r}."
        if not ref.strip() or ref.startswith("-"):
            raise InputError(f"{problem} Name one, such as main or origin/main.")
        if self._find_commit(f"origin/{ref}"):
            raise InputError(f"{problem} Did you mean origin/{ref}?")
        if self.is_shallow():
            raise InputError(
                f"{problem} It is a shallow clone, which has only part of the history. "
                f"{_how_to_fetch(ref)} On GitHub Actions, `fetch-depth: 0` on actions/checkout "
                "fetches everything."
            )
        raise InputError(
            f"{problem} `git branch --all` lists the branches, such as origin/main, and "
            "`git fetch` brings new ones."
        )

    def name(self, path: str | Path) -> Path | None:
        """Return a path's name within the working tree, or None if it lies outside.

        Links are followed only up to the tree, since a commit may have other ones inside it.
        """
        path = Path(os.path.abspath(path))  # noqa: PTH100
        for start in (*reversed(path.parents), path):
            if (real := start.resolve()).is_relative_to(self.tree):
                return real.relative_to(self.tree) / path.relative_to(start)
        return None

    def is_shallow(self) -> bool:
        return self.read("rev-parse", "--is-shallow-repository").strip() == "true"

    def uncommitted_files(self) -> list[str]:
        """List the tracked files that were edited since HEAD."""
        listed = self.read("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return [entry[3:] for entry in _names(listed)]

    def read(self, *arguments: str, lines: Sequence[str] = ()) -> str:
        """Return the output of a git command that changes nothing. `lines` are its input."""
        return _git(self.tree, *arguments, given="".join(f"{line}\n" for line in lines))

    @contextmanager
    def checkout(self, commit: str) -> Iterator[Checkout]:
        """Copy a commit's files to a folder that lasts for this block."""
        with _temporary_folder() as temporary:
            checkout = Checkout(self.tree, temporary / "beside" / (self.tree.name or "_"), commit)
            try:
                _copy(checkout, Path(), commit, temporary / "index")
                with suppress(PermissionError):
                    _link_missing(self.tree.parent, checkout.folder.parent, merge=False)
            except OSError as error:
                raise InputError(f"Cannot copy commit {commit} to {temporary}: {error}") from error
            yield checkout

    def _find_commit(self, ref: str) -> str | None:
        with suppress(InputError, ValueError):
            found = _git(self.tree, "rev-parse", "--verify", "--end-of-options", ref).strip()
            if found.isalnum():  # `^main` is a range's end, and no commit.
                return _git(self.tree, "rev-parse", "--verify", f"{found}^{{commit}}").strip()
        return None


def _how_to_fetch(ref: str) -> str:
    if re.search(r"[~^]", ref) or re.fullmatch(r"[0-9a-f]{4,39}", ref):
        return "To fetch the rest: `git fetch --unshallow`."
    if re.fullmatch(r"[0-9a-f]{40,}", ref):
        return f"To fetch it: `git fetch --depth=1 origin {ref}`."
    branch = ref.removeprefix("origin/")
    refspec = quote(f"{branch}:refs/remotes/origin/{branch}")
    return f"Run `git fetch --depth=1 origin {refspec}`, and then name origin/{branch}."


def _copy(checkout: Checkout, inside: Path, commit: str, index: Path) -> None:
    """Copy a commit of the repository, or of the submodule that is at `inside`."""
    tree, folder = checkout.tree / inside, checkout.folder / inside
    folder.mkdir(parents=True, exist_ok=True)
    git_dir = _git(tree, "rev-parse", "--absolute-git-dir").rstrip("\n")
    own = {"GIT_DIR": git_dir, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
    _git(folder, "read-tree", commit, **own)
    _git(folder, "checkout-index", "--all", GIT_LFS_SKIP_SMUDGE="1", **own)
    entries = [line.split("\t", 1) for line in _names(_git(folder, "ls-files", "-sz", **own))]
    files = [name for stage, name in entries if not stage.startswith(_SUBMODULE)]
    checkout.files += [(inside / name).as_posix() for name in files]
    # A large file that the working tree has not fetched is not needed at the commit either.
    if large := [n for n in files if _is_pointer(folder / n) and not _is_pointer(tree / n)]:
        _fetch_large_files(folder, large, commit, own)
    for stage, name in entries:
        mode, content, _ = stage.split()
        if mode == _SUBMODULE:
            _copy_submodule(checkout, inside / name, content, index)
        elif mode == SYMLINK and (link := folder / name).is_symlink():
            target = checkout.path((tree / name).parent / link.readlink())
            link.unlink()
            link.symlink_to(target)
    ignored = ("--others", "--ignored", "--exclude-standard", "--directory")
    for name in _names(_git(tree, "ls-files", "-z", *ignored)):
        is_wanted = _NEVER_LINKED.isdisjoint(Path(name).parts)
        if is_wanted and _link(tree / name, folder / name, merge=True):
            checkout.ignored.append((inside / name).as_posix())


def _copy_submodule(checkout: Checkout, inside: Path, commit: str, index: Path) -> None:
    tree = checkout.tree / inside
    if tree.is_dir() and not any(tree.iterdir()):
        return  # It is not initialised, and so is empty on both sides.
    if not (tree / ".git").exists():
        raise InputError(
            f"Commit {checkout.commit[:12]} has the submodule {inside}, and the working tree has "
            "none there from which to copy it. Clone it to that path, or leave an empty folder "
            "there if the model does not need it."
        )
    if not Repository(tree)._find_commit(commit):
        raise InputError(
            f"The submodule {inside} lacks the commit that it had at {checkout.commit[:12]}. To "
            f"fetch it: git -C {quote(str(tree))} fetch origin {commit}"
        )
    _copy(checkout, inside, commit, index)


def _is_pointer(file: Path) -> bool:
    is_small = not file.is_symlink() and file.is_file() and file.stat().st_size < _LARGEST_POINTER
    return is_small and file.read_bytes().startswith(_LFS_POINTER)


def _fetch_large_files(
    folder: Path, names: Sequence[str], commit: str, variables: dict[str, str]
) -> None:
    for name in names:
        (folder / name).unlink()
    with suppress(InputError):
        _git(folder, "checkout-index", "--", *names, GIT_LFS_SKIP_SMUDGE="0", **variables)
    if lacking := [n for n in names if not (folder / n).exists() or _is_pointer(folder / n)]:
        raise InputError(
            f"Git LFS cannot give {format_list(lacking)} as of commit {commit[:12]}. Run `git lfs "
            f"install` and `git lfs fetch origin {commit}`."
        )


def _link(real: Path, place: Path, *, merge: bool) -> bool:
    """Link `real` in at `place`, unless the commit has a file there. Returns whether it did."""
    if real.name in _NEVER_LINKED or real.suffix == ".pyc":
        return False
    if os.path.lexists(place):
        is_folder = merge and real.is_dir() and place.is_dir() and not place.is_symlink()
        return is_folder and _link_missing(real, place, merge=True)
    # Through a link, the new one would be made in the user's own folders.
    if place.parent.resolve() != place.parent or any(each.is_file() for each in place.parents):
        return False
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(real)
    return True


def _link_missing(real: Path, place: Path, *, merge: bool) -> bool:
    return sum(_link(each, place / each.name, merge=merge) for each in real.iterdir()) > 0


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Make a folder that a second process removes when this one is done with it, or is killed."""
    folder = Path(tempfile.mkdtemp(prefix="benchledger-")).resolve()
    command = [sys.executable, "-I", "-S", "-c", _REMOVE_LATER, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as remover:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            remover.kill()  # A fork of this process may keep its input open.


def _names(output: str) -> list[str]:
    return output.split("\0")[:-1]


def _git(folder: Path, *arguments: str, given: str = "", **variables: str) -> str:
    """Run git in a folder, and return its output. Raises `InputError` with what it said."""
    inherited = {name: value for name, value in os.environ.items() if name not in _SET_BY_HOOKS}
    try:
        done = subprocess.run(
            ["git", *(word for each in _SETTINGS for word in ("-c", each)), *arguments],
            cwd=folder,
            env=inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"} | variables,
            input=os.fsencode(given),
            capture_output=True,
        )
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            "git is needed to read an earlier version, and is not on the PATH. Install it."
        ) from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise InputError(f"git {arguments[0]} failed: {said}")
    return os.fsdecode(done.stdout)
