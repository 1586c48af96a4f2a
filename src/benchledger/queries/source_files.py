"""Finds the text of a user's file by its hash, in the working tree or in git's history.

The ledger keeps only the hash, since code may hold a secret of any shape. A text with that hash is
the very one that was used, whichever commit it comes from.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from pathlib import Path

from benchledger.domain.errors import InputError
from benchledger.domain.keys import mask_possible_keys
from benchledger.git import Repository
from benchledger.llm.keys import Scrubber

_REVISIONS, _LARGEST_FILE = 100, 200_000


def find_source(folder: Path, name: str, digest: str) -> str | None:
    """Return the file's text as it was when it had this hash, with any keys masked."""
    file = folder / name
    with suppress(InputError, OSError, ValueError):
        if file.resolve().is_relative_to(folder.resolve()):
            for content in _contents(folder, file):
                # Git may have changed the line ends at checkout.
                forms = content, content.replace(b"\n", b"\r\n")
                if any(sha256(each).hexdigest() == digest for each in forms):
                    text = content.decode("utf-8-sig").replace("\r\n", "\n")
                    return mask_possible_keys(Scrubber().text(text))
    return None


def _contents(folder: Path, file: Path) -> Iterator[bytes]:
    """Yield what the file holds now, and then what it held at its last commits on any branch."""
    if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
        yield file.read_bytes()
    repository = Repository.find(folder)
    if (name := repository.name(file)) is None:
        return
    path = name.as_posix()
    commits = repository.read("rev-list", "--all", f"-{_REVISIONS}", "--", f":(literal){path}")
    asked = [f"{commit}:{path}" for commit in commits.split()]
    listed = map(str.split, repository.read("cat-file", "--batch-check", lines=asked).splitlines())
    blobs = [id_ for id_, *rest in listed if rest[0] == "blob" and int(rest[1]) <= _LARGEST_FILE]
    stream = BytesIO(os.fsencode(repository.read("cat-file", "--batch", lines=blobs)))
    for header in stream:
        yield stream.read(int(header.split()[-1]) + 1)[:-1]
