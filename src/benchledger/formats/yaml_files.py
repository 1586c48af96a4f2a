"""Reads YAML, which is checked for size and depth before anything is built from it."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from benchledger.domain.errors import InputError
from benchledger.formats.cells import BooleanCell, Number, quoted
from benchledger.formats.files import MAX_BYTES, MAX_DEPTH, MEGABYTE, TOO_DEEP, read_text
from benchledger.formats.tables import Required, Table, from_records, unwrap_rows, with_wrapper

if TYPE_CHECKING or yaml.__with_libyaml__:
    from yaml import CSafeLoader as SafeLoader
else:
    from yaml import SafeLoader

MAX_YAML_BYTES = 32 * MEGABYTE
MAX_YAML_VALUES = 2_000_000


def load_yaml(path: Path) -> Any:
    """Loads the file's one document with YAML's ordinary types, or None if it is empty."""
    with _checked_text(path) as text:
        return yaml.load(text, _Loader)


def parse_core_yaml(text: str, path: Path) -> Any:
    """Parses one document as YAML 1.2 does, where `no` and `1:30` are text. So are dates."""
    with _checked(text, path):
        return yaml.load(text, _CoreLoader)


def read_yaml(path: Path, required: Required) -> Table:
    """Reads a table from a list of mappings, a mapping around one, or a document for each row."""
    with _checked_text(path) as text:
        records = [each for each in yaml.load_all(text, _AsTypedLoader) if each is not None]
    wrapper = None
    if len(records) == 1 and (rows := unwrap_rows(path, records[0], required)) != records:
        wrapper, records = records[0], rows
    if all(isinstance(record, _LocatedMapping) for record in records):
        table = from_records(path, ((record.line, record) for record in records), "line")
    else:
        table = from_records(path, enumerate(records, 1), "row")
    return with_wrapper(table, wrapper)


class _Loader(SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            # PyYAML lets these out for a date such as 2024-13-45, or a tag that does not fit.
            kind = node.tag.rpartition(":")[2]
            raise _yaml_error(f"this is not a valid {kind}. Put it in quotes", node) from error


class _LocatedMapping(dict[Any, Any]):
    line: int


class _AsTypedLoader(_Loader):
    """A loader that knows only JSON's types, so `no`, `007`, `1:30` and `2024-01-01` stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012  (PyYAML declares it so)

    def located_mapping(self, node: yaml.MappingNode) -> _LocatedMapping:
        mapping = _LocatedMapping(self.construct_mapping(node, deep=True))
        mapping.line = node.start_mark.line + 1
        return mapping


_TAG = "tag:yaml.org,2002:"
for _tag, _pattern in {
    f"{_TAG}merge": "<<",
    f"{_TAG}null": "null|~|",
    "!truth": "true|True|TRUE|false|False|FALSE",
    "!number": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
}.items():
    _AsTypedLoader.add_implicit_resolver(_tag, re.compile(rf"({_pattern})\Z"), None)
_AsTypedLoader.add_constructor("!truth", lambda _, node: BooleanCell(node.value))
_AsTypedLoader.add_constructor("!number", lambda _, node: Number(node.value))
_AsTypedLoader.add_constructor(f"{_TAG}map", _AsTypedLoader.located_mapping)


class _CoreLoader(_Loader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012  (PyYAML declares it so)


for _tag, _pattern in {
    "merge": "<<",
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
}.items():
    _CoreLoader.add_implicit_resolver(_TAG + _tag, re.compile(rf"({_pattern})\Z"), None)
_CoreLoader.add_constructor(
    f"{_TAG}int", lambda _, node: int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)
)


def _checked_text(path: Path) -> AbstractContextManager[str]:
    return _checked(read_text(path, MAX_YAML_BYTES), path)


@contextmanager
def _checked(text: str, path: Path) -> Iterator[str]:
    """Yields a file's checked text, and turns YAML errors in the block into `InputError`."""
    try:
        _check_structure(text)
        yield text
    except yaml.MarkedYAMLError as error:
        mark, opened = error.problem_mark, error.context_mark
        place = f"{path}, line {mark.line + 1}" if mark else path
        since = f" ({error.context} from line {opened.line + 1})" if opened else ""
        is_syntax = isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        advice = ". Check the indentation, and quote text that has a colon" if is_syntax else ""
        if error.problem == "found unhashable key":
            advice = '. Put a template in quotes, as in "{{ input }}"'
        elif mark and is_syntax and (word := _unquoted_symbol(text, opened or mark)):
            advice = f'. Put text that starts with {word[0]} in quotes, as in "{word}"'
        raise InputError(f"{place}: {error.problem}{since}{advice}.") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise InputError(
            f"{path}, line {line}: YAML does not allow the character U+{error.character:04X}. "
            "Remove it."
        ) from error


def _unquoted_symbol(text: str, mark: Any) -> str | None:
    """Returns the word at `mark` if it starts with a symbol that YAML keeps for itself."""
    rest = "".join(text.splitlines()[mark.line : mark.line + 1])[mark.column :]
    word = re.match(r"[*@][^\s,\]}]{0,80}", rest)
    return word and word[0]


@dataclass(slots=True)
class _ExpandedSize:
    """The size and depth that a value has once its aliases are expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 0

    def add(self, inner: "_ExpandedSize") -> None:
        self.values += inner.values
        self.characters += inner.characters
        self.depth = max(self.depth, inner.depth + 1)


@dataclass(slots=True)
class _Collection:
    """A list or mapping whose end the parser has not reached yet."""

    anchor: str | None
    is_mapping: bool
    extent: _ExpandedSize = field(default_factory=_ExpandedSize)
    children: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)

    def add(self, event: Any, extent: _ExpandedSize) -> None:
        if self.is_mapping and self.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            self._note_key(event)
        self.children += 1
        self.extent.add(extent)

    def _note_key(self, key: Any) -> None:
        if first := self.key_lines.get(key.value):
            raise _yaml_error(f"the key {quoted(key.value)} is also on line {first}. Keep one", key)
        self.key_lines[key.value] = key.start_mark.line + 1


def _check_structure(text: str) -> None:
    """Refuses repeated keys, deep nesting and alias bombs, from the parser's flat event stream."""
    anchors: dict[str | None, _ExpandedSize] = {}
    aliased = _ExpandedSize()
    inside = [_Collection(None, is_mapping=False)]
    values = 0
    for event in yaml.parse(text, SafeLoader):
        if (values := values + isinstance(event, yaml.NodeEvent)) > MAX_YAML_VALUES:
            raise _yaml_error(
                f"YAML has a limit of {MAX_YAML_VALUES:,} values. Use JSON Lines", event
            )
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            inside.append(_Collection(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            if len(inside) > MAX_DEPTH + 1:
                raise _yaml_error(TOO_DEEP, event)
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = inside.pop()
            anchors[closed.anchor] = closed.extent
            inside[-1].add(event, closed.extent)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = _ExpandedSize(characters=len(event.value))
            inside[-1].add(event, anchors[event.anchor])
        elif isinstance(event, yaml.AliasEvent):
            if not (extent := anchors.get(event.anchor)):
                problem = f"*{event.anchor} names no finished anchor. If it is text, quote it"
                raise _yaml_error(problem, event)
            inside[-1].add(event, extent)
            aliased.add(extent)
            if len(inside) + extent.depth > MAX_DEPTH + 1:
                raise _yaml_error(TOO_DEEP, event)
            if aliased.values > MAX_YAML_VALUES or aliased.characters > MAX_BYTES:
                limit = f"{MAX_YAML_VALUES:,} values or {MAX_BYTES // MEGABYTE} MB"
                raise _yaml_error(f"aliases expand past the limit of {limit}. Use fewer", event)


def _yaml_error(problem: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)
