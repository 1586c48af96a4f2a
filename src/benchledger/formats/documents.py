"""Reads text, Markdown and PDF files into passages, each under its headings or on its page."""

import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.hashing import text_hash
from benchledger.domain.passages import DocumentPassage
from benchledger.domain.values import storable
from benchledger.formats.files import MEGABYTE, damaged, read_bytes, read_text, too_large

MAX_FILES = 10_000
MAX_TEXT_BYTES = 5 * MEGABYTE
MAX_LINES = 100_000
MAX_PDF_BYTES = 100 * MEGABYTE
MAX_PAGES = 2_000
MAX_CHARACTERS = 20_000_000
"""In all the documents together."""
LONGEST_PASSAGE = 2_000

_LONGEST_HEADING = 200
_SCANNED_PAGE_CHARACTERS = 100
"""A scan may still have a page number or a stamp as text."""
_ERRORS_SHOWN = 10
_KINDS = "text, Markdown or PDF"
_FRONT_MATTER = re.compile(
    r"\n*(---|\+\+\+)\n(?!\n)((?:(?>[\w.-]+ *[:=].*|[ \t#\[\]].*|- .*|)\n)*?)(?:\1|\.\.\.)(?:\n|\Z)"
)
_TITLE = re.compile(r"""^title *[:=] *["']?([^>|\s].*?)["']? *$""", re.MULTILINE)
_UNDERLINED = re.compile(
    r"(?:\A\n{0,9}|\n\n)(?:[=~^*-]{3,200}\n)? {0,80}(\w.{0,99})(?<![.,;])\n([=~^*-])\2{2,}$",
    re.MULTILINE,
)
_ANCHOR = re.compile(r" \{#[\w-]+\}$")
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]{1,60};base64,[\w+/=]+")
_TABLE_HEADER = re.compile(r"^(?=.*\|).*\n(?=.*-)[ |:-]+\n", re.MULTILINE)
_PLAIN_CHARACTERS = str.maketrans(
    {"\xa0": " ", "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"}
)
# Where a long text is cut, from the best place to the worst.
_BREAKS = tuple(map(re.compile, (r"\n\s*\n", r"[.!?:|]\n", r"[.!?] |[。！？]", r"\n", r" ")))


@dataclass(frozen=True)
class Documents:
    passages: tuple[DocumentPassage, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences on what was left out or changed."""


class _Section(NamedTuple):
    place: str
    """The headings or the page. It is empty for text that has neither."""
    text: str


class _Content(NamedTuple):
    sections: list[_Section]
    scanned_pages: Sequence[int] = ()


def read_documents(paths: Sequence[Path], mask: Callable[[str], str] = str) -> Documents:
    """Reads files, and the files in folders at any depth. `mask` hides the keys in a text.

    A file of another kind in a folder is left out with a note. A document that cannot be read is
    an error, since mending it later would start the authoring over.
    """
    noted: dict[str, list[str]] = defaultdict(list)
    passages: dict[str, DocumentPassage] = {}
    errors, size = [], 0
    for name, file in _find_files(paths, noted).items():
        try:
            content = _READERS[file.suffix.lower()](file)
        except InputError as error:
            errors.append(str(error))
            continue
        if (size := size + sum(len(each.text) for each in content.sections)) > MAX_CHARACTERS:
            raise InputError(
                f"With {file}, the documents are past the limit of {MAX_CHARACTERS:,} characters. "
                "Name fewer of them."
            )
        if pages := content.scanned_pages:
            what = f"These pages of {name} have little or no text, and may be scans"
            noted[what] += map(str, pages)
        sections = [_Section(mask(place), mask(text)) for place, text in content.sections]
        if sections != content.sections:
            noted["What looks like a key was masked in these documents"].append(name)
        if not (own := list(_passages(name, sections))):
            noted["These documents have no text"].append(name)
        if [each for each in own if passages.setdefault(each.id, each).document != name]:
            noted["These documents repeat passages of others, which count once"].append(name)
    if errors:
        more = [f"{len(errors) - _ERRORS_SHOWN} more cannot be read."][
            : len(errors) > _ERRORS_SHOWN
        ]
        raise InputError("\n".join([*errors[:_ERRORS_SHOWN], *more]))
    notes = tuple(f"{what}: {format_list(names)}." for what, names in noted.items())
    if not passages:
        where = format_list(map(str, paths))
        raise InputError(" ".join([f"There is no text in {where}. Name {_KINDS} files.", *notes]))
    return Documents(tuple(passages.values()), notes)


def _find_files(paths: Sequence[Path], noted: dict[str, list[str]]) -> dict[str, Path]:
    """Returns the documents by their paths from the deepest folder that holds them all."""
    # Unlike pathlib's, these tests do not raise for a name that is too long or out of reach.
    folders = set(filter(os.path.isdir, paths))
    root = os.path.commonpath([path if path in folders else path.parent for path in paths])
    found: dict[str, Path] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist. `documents` start from the spec's folder.")
        if path not in folders and path.suffix.lower() not in _READERS:
            raise InputError(
                f"{path} is not a {_KINDS} file. Save it as one of {', '.join(_READERS)}."
            )
        count = len(found)
        for file, why_not in _walk(path) if path in folders else [(path, "")]:
            name = storable(file.relative_to(root).as_posix())
            if why_not:
                noted[f"These are skipped as {why_not}"].append(name)
            else:
                found[name] = file
            if (count := count + 1) > MAX_FILES:
                raise too_large(path, f"{MAX_FILES:,} files")
    return found


def _walk(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yields the files under `folder` in order, each with the reason to skip it, if any."""
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
        for entry in entries:
            if entry.name.startswith((".", "~$")) or entry.name == "__MACOSX":
                yield entry, "hidden"
            elif entry.is_dir():
                yield from [(entry, "links to folders")] if entry.is_symlink() else _walk(entry)
            elif entry.name.endswith(".card.md"):
                yield entry, "benchmark cards, which show answers"
            else:
                is_document = entry.suffix.lower() in _READERS and not entry.is_fifo()
                yield entry, "" if is_document else f"not {_KINDS}"
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error


def _passages(name: str, sections: Iterable[_Section]) -> Iterator[DocumentPassage]:
    for place, text in sections:
        parts = [part for part in _split(text) if re.search(r"[^\W_]", part)]
        for number, part in enumerate(parts, 1):
            where = place or (f"part {number}" if len(parts) > 1 else "")
            yield DocumentPassage(
                id=text_hash(storable(f"{place}\n{part}"))[:12],
                document=name,
                section=f"{name} > {where}" if where else name,
                text=part,
            )


def _split(text: str) -> Iterator[str]:
    """Cuts a text into passages of about equal length. A table that is cut keeps its header."""
    text, start, header = text.strip("\n").rstrip(), 0, ""
    while (rest := len(text) - start) > LONGEST_PASSAGE:
        even = rest // ceil(rest / LONGEST_PASSAGE)
        window = start + even // 2, start + LONGEST_PASSAGE
        breaks = ([match.end() for match in each.finditer(text, *window)] for each in _BREAKS)
        ends = next(filter(None, breaks), [start + even])
        _, end = min((abs(each - start - even), each) for each in ends)
        part = header + text[start:end]
        yield part.rstrip()
        table = _TABLE_HEADER.search(part.rpartition("\n\n")[2])
        start, header = end, table[0] if table and len(table[0]) < LONGEST_PASSAGE // 2 else ""
    yield header + text[start:]


def _read_lines(path: Path) -> str:
    text = read_text(path, MAX_TEXT_BYTES)
    if text.count("\n") > MAX_LINES:
        raise too_large(path, f"{MAX_LINES:,} lines")
    return _tidy(_EMBEDDED_FILE.sub("", text))


def _tidy(text: str) -> str:
    """Evens out what a reader cannot see, so that saving a file again changes no passage."""
    lines = normalize("NFC", text.translate(_PLAIN_CHARACTERS)).split("\n")
    return "\n".join(map(str.rstrip, lines))


def _read_plain(path: Path) -> _Content:
    """Splits text at its underlined headings, if it has any."""
    before, *parts = _UNDERLINED.split(_read_lines(path))
    return _Content([_Section("", before), *map(_Section, parts[0::3], parts[2::3])])


def _read_markdown(path: Path) -> _Content:
    """Splits Markdown at its headings. Front matter gives a title, and comments are dropped."""
    from markdown_it import MarkdownIt

    text, trail = _read_lines(path), dict[int, str]()
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        trail = {0: title[1][:_LONGEST_HEADING]} if (title := _TITLE.search(front[2])) else {}
    lines, sections, start = text.split("\n"), [], 0

    def close_section(end: int) -> None:
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines[start:end]))
        sections.append(_Section(" > ".join(dict.fromkeys(filter(None, trail.values()))), body))

    tokens = MarkdownIt().enable("table").disable("inline").parse(text)
    for token, following in pairwise([*tokens, *tokens[-1:]]):
        (first, end), heading = token.map or (0, 0), " ".join(following.content.split())
        if token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            if "-->" in token.content:
                lines[first:end] = [""] * (end - first - 1) + [token.content.partition("-->")[2]]
        # A paragraph with a rule right below it is a heading to the parser, but not to its writer.
        elif token.type == "heading_open" and not token.level and len(heading) <= _LONGEST_HEADING:
            close_section(first)
            level, start = int(token.tag[1]), end
            trail = {n: each for n, each in trail.items() if n < level}
            trail[level] = _ANCHOR.sub("", heading)
    close_section(len(lines))
    return _Content(sections)


def _read_pdf(path: Path) -> _Content:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    # It would print a line for each flaw that it works around.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    content, sections, scanned = read_bytes(path, MAX_PDF_BYTES), [], []
    try:
        pages = PdfReader(io.BytesIO(content)).pages
        if len(pages) > MAX_PAGES:
            raise too_large(path, f"{MAX_PAGES:,} pages")
        for number, page in enumerate(pages, 1):
            text = _tidy(page.extract_text()).strip()
            sections.append(_Section(f"page {number}", text))
            if not text or (len(text) < _SCANNED_PAGE_CHARACTERS and len(page.images)):
                scanned.append(number)
    except InputError:
        raise
    except FileNotDecryptedError:
        raise InputError(f"{path} needs a password. Save a copy without one.") from None
    except Exception as error:  # A damaged file can make pypdf raise any error.
        raise damaged(path, "PDF", error) from error
    if len(scanned) == len(sections):
        raise InputError(
            f"{path} has no page of text, so it may be a scan. Run OCR on it, or remove it."
        )
    return _Content(sections, scanned)


_READERS: dict[str, Callable[[Path], _Content]] = {
    **dict.fromkeys((".txt", ".text", ".rst"), _read_plain),
    **dict.fromkeys((".md", ".markdown", ".mdx"), _read_markdown),
    ".pdf": _read_pdf,
}
