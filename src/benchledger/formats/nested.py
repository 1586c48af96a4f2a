"""Reaches into nested rows: lists of questions, objects such as `inputs`, and users' paths."""

import re
from array import array
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.formats.cells import is_blank, to_plain_json
from benchledger.formats.columns import (
    FIELDS,
    LAST_RESORTS,
    DatasetColumn,
    Layout,
    keys_by_rank,
    known_keys,
    name_keys,
)
from benchledger.formats.files import check_bytes, check_shape
from benchledger.formats.item_fields import chat_turns
from benchledger.formats.printed import parse_structure
from benchledger.formats.tables import Table, name_key

INPUT_OBJECTS = name_keys("inputs input vars question request")
TARGET_OBJECTS = name_keys("expectations reference_outputs expected_output expected outputs output")
"""In order of preference: beside `expectations`, MLflow's `outputs` are a model's own answers."""
ROW_OBJECTS = name_keys("item row doc data")
_ID_KEYS, _TARGET_KEYS = FIELDS["id"].keys(), FIELDS["target"].keys()
_FLATTENED = re.compile(r"(inputs?|vars|outputs?|expectations|reference_outputs?)[._](.+)", re.I)
_DEEPEST_QUESTIONS = 3
_LONGEST_PATH = 1000


def with_a_row_per_question(
    table: Table, input_keys: Collection[str], whole: Collection[str] = ()
) -> Table:
    """Unfolds rows that each hold a list of questions, as SQuAD's paragraphs do.

    Each question's row also has the values of the objects around it. The columns whose keys are in
    `whole` are not unfolded.
    """
    table = _with_parallel_lists_zipped(table)
    for index, name in enumerate(table.header):
        key = name_key(name)
        # Answers that are not within the questions could not be told apart by question.
        if key in _TARGET_KEYS or (
            key in input_keys
            and not any(_way_to_questions({name: cell}, input_keys) for cell in table.cells(index))
        ):
            return table
    places = {name: i for i, name in enumerate(table.header) if name_key(name) not in whole}
    rows = ({name: row[index] for name, index in places.items()} for row in table.rows)
    way = next(filter(None, (_way_to_questions(row, input_keys) for row in rows)), None)
    if not way:
        return table
    records, origins, characters = [], [], 0
    for index, row in enumerate(table.rows):
        try:
            for record in _unfold(dict(zip(table.header, row, strict=True)), way):
                records.append(record)
                origins.append(index)
                # A passage is stored anew with each of its questions.
                characters += sum(len(str(value)) for value in record.values())
                check_bytes(table.path, characters)
        except ValueError as error:
            raise table.error(str(error), index) from error
    header = list(dict.fromkeys(key for record in records for key in record))
    check_shape(table.path, len(records), len(header))
    return replace(
        table,
        header=[str(name) for name in header],
        rows=[[record.get(name) for name in header] for record in records],
        numbers=array("I", (table.numbers[index] for index in origins)),
        sources=[table.sources[index] for index in origins] if table.sources else (),
    )


def _with_parallel_lists_zipped(table: Table) -> Table:
    """Makes one list of objects from a list of questions and the lists that run along with it.

    RACE's own files have `questions`, `options` and `answers` in this form.
    """
    places = {name_key(name): index for index, name in enumerate(table.header)}
    asked = places.get("questions", places.get("question"))
    answered = next((places[key] for key in keys_by_rank("target") if key in places), None)
    if asked is None or answered is None:
        return table

    def runs_along(index: int) -> bool:
        pairs = zip(table.cells(asked), table.cells(index), strict=True)
        return all(
            isinstance(a, list) and isinstance(b, list) and len(a) == len(b) for a, b in pairs
        )

    if not runs_along(answered) or any(
        not isinstance(q, str) for c in table.cells(asked) for q in c
    ):
        return table
    inner = list(filter(runs_along, range(len(table.header))))
    outer = [index for index in range(len(table.header)) if index not in inner]
    rows = [
        [
            *(row[index] for index in outer),
            [
                {table.header[index]: row[index][n] for index in inner}
                for n in range(len(row[asked]))
            ],
        ]
        for row in table.rows
    ]
    return replace(
        table, header=[*(table.header[i] for i in outer), table.header[asked]], rows=rows
    )


def _way_to_questions(
    record: dict[Any, Any], input_keys: Collection[str], depth: int = _DEEPEST_QUESTIONS
) -> list[Any]:
    """Returns the keys of the nested lists that lead to objects with a question, if any do."""
    for key, value in record.items() if depth else ():
        if isinstance(value, list) and value and isinstance(first := value[0], dict):
            if way := _way_to_questions(first, input_keys, depth - 1):
                return [key, *way]
            names = {name_key(str(name)) for name in first} - {"text"}
            if not names.isdisjoint(input_keys) and not chat_turns(value, json_in_text=False):
                return [key]
    return []


def _unfold(record: dict[Any, Any], way: list[Any]) -> Iterator[dict[Any, Any]]:
    if not way:
        yield record
        return
    inner = record.get(way[0]) or []
    if not isinstance(inner, list) or not all(isinstance(each, dict) for each in inner):
        raise ValueError(f"{way[0]} should be a list of objects, as in the other rows")
    # The id of a passage is not that of its questions.
    outer = {
        f"{way[0]} of {key}" if name_key(str(key)) in _ID_KEYS else key: value
        for key, value in record.items()
        if key != way[0]
    }
    for each in inner:
        yield from _unfold(outer | each, way[1:])


def open_objects(layout: Layout) -> None:
    """Replaces objects such as `inputs`, `vars` and `expectations` with their members.

    An object that is itself the expected answer, or a text that is the question, stays whole. So
    does a column under the benchmark's `variables` or `references`.
    """
    listed = layout.wanted.keys

    def has(name: str) -> bool:
        return name in layout.named or any(c.key in FIELDS[name] for c in layout.columns)

    def holds_objects(column: DatasetColumn, in_text: bool) -> bool:
        cells = map(parse_structure, column.filled) if in_text else column.filled
        is_named = column.name in layout.named.values() or name_key(column.name) in listed
        return not is_named and all(isinstance(c, dict) for c in cells)

    row = layout.columns[0] if len(layout.columns) == 1 else layout.find(ROW_OBJECTS)
    if row and row.key not in INPUT_OBJECTS and not has("input") and holds_objects(row, True):
        open_column(layout, row)
    lacks_target = not has("target") and not has("rubric")
    opened = False
    for column in layout.spare():
        if column.key not in INPUT_OBJECTS or not column.filled:
            continue
        # Beside a target, an object in a text cell is the question itself, unless it has a stem.
        first = parse_structure(column.filled[0])
        if holds_objects(column, lacks_target or (isinstance(first, dict) and "stem" in first)):
            own, usual, loose = FIELDS["input"].ranks()
            rivals = own | usual | (set() if column.key in FIELDS["input"] else loose)
            is_only_input = not any(c.key in rivals for c in layout.columns if c is not column)
            if is_only_input:
                _recognise_inputs(open_column(layout, column), is_question=column.key == "question")
                opened = True
    outer = layout.find(TARGET_OBJECTS)
    if outer and (lacks_target or opened) and layout.scorer != "json":
        if holds_objects(outer, True) and (
            outer.key not in FIELDS["target"] or _has_answer_member(outer)
        ):
            for other in layout.spare():
                other.key = "" if other.key in ("outputs", "output") else other.key
            _recognise_targets(open_column(layout, outer))
    elif lacks_target and not opened:
        _recognise_flattened(layout, has("input"))


def _has_answer_member(column: DatasetColumn) -> bool:
    members = (parse_structure(cell) for cell in column.filled)
    keys = known_keys("target") | {"message", "messages"}
    return all(len(each) == 1 and name_key(str(*each)) in keys for each in members)


def _recognise_flattened(layout: Layout, has_input: bool) -> None:
    """Recognises members that an export has flattened, such as LangSmith's `output_answer`."""
    sides: dict[bool, list[DatasetColumn]] = {True: [], False: []}
    for column in layout.columns:
        if parts := _FLATTENED.fullmatch(column.name):
            sides[name_key(parts[1]) in INPUT_OBJECTS].append(column)
    if not (sides[True] and sides[False]):
        return
    expectations = [each for each in sides[False] if each.key.startswith("expectations")]
    for column in (*(() if has_input else sides[True]), *(expectations or sides[False])):
        column.key = name_key(_FLATTENED.sub(r"\2", column.name))
    _recognise_inputs(sides[True], is_question=has_input)
    _recognise_targets(expectations or sides[False])


def _recognise_inputs(members: list[DatasetColumn], is_question: bool) -> None:
    for member in members:
        member.is_model_input = not is_question
        if member.key in known_keys("target") | {"metadata", "weight", "group", "id"}:
            member.key = name_key(member.name)
    if len(members) == 1 and not is_question:
        members[0].key = "input"


def _recognise_targets(members: list[DatasetColumn]) -> None:
    """Keeps the members of an expected output from being taken for anything that is shown."""
    for member in members:
        member.is_expected = True
        if member.key in LAST_RESORTS["rubric"] and not any(
            each.key == "rubric" for each in members
        ):
            member.key = "rubric"
        elif member.key not in known_keys("target") | {"rubric", "reasoning"}:
            member.key = "answer" if len(members) == 1 else name_key(member.name)


def open_column(layout: Layout, column: DatasetColumn) -> list[DatasetColumn]:
    """Replaces a column of objects with a column for each member, and returns those."""
    objects = [
        each if isinstance(each, dict) else {} for each in map(parse_structure, column.cells)
    ]
    keys = list(dict.fromkeys(key for each in objects for key in each))
    check_shape(layout.table.path, len(objects), len(layout.columns) + len(keys))
    members = [
        DatasetColumn(
            f"{column.name}.{key}", [each.get(key) for each in objects], name_key(str(key))
        )
        for key in keys
    ]
    place = layout.columns.index(column)
    layout.columns[place : place + 1] = members
    return members


def column_at(layout: Layout, name: str) -> DatasetColumn | None:
    """Finds a column by its name, by its name in any spelling, or as a member of an object."""
    key = name_key(name)
    for matches in (
        [each for each in layout.columns if each.name == name],
        [each for each in layout.columns if name_key(each.name) == key],
        [each for each in layout.columns if name_key(each.name.rpartition(".")[2]) == key],
    ):
        if len(matches) > 1:
            raise InputError(
                f"{layout.table.path} has several columns named {name}. Rename all but one."
            )
        if matches:
            return matches[0]
    return None


def follow_path(layout: Layout, path: str) -> DatasetColumn | None:
    """Evaluates a JMESPath expression on each row. Returns None if it finds nothing in any."""
    import jmespath
    from jmespath.exceptions import JMESPathError, JMESPathTypeError

    try:
        expression = jmespath.compile(path[:_LONGEST_PATH])
    except (JMESPathError, RecursionError):
        return None
    names = set(_names_in(expression.parsed))
    table = layout.table
    roots = {
        name: list(map(parse_structure, table.cells(index)))
        for index, name in enumerate(table.header)
        if name in names
    }

    def search(cells: tuple[Any, ...]) -> Any:
        row = dict(zip(roots, cells, strict=True))
        try:
            return expression.search(row)
        except JMESPathTypeError:  # Its functions know no numbers that keep their spelling.
            return expression.search(to_plain_json(row))

    rows = DatasetColumn(path, list(zip(*roots.values(), strict=True)))
    column = DatasetColumn(path, layout.read(rows, search))
    if all(map(is_blank, column.cells)):
        return None
    if not layout.code_reads_columns:
        _mark_as_used(layout, path, names)
    return column


def _mark_as_used(layout: Layout, path: str, names: set[str]) -> None:
    """Marks what a path reads. The other members of an object remain as unused columns."""
    for column in layout.spare():
        is_entered = column.name in names and f"{column.name}." in path
        if is_entered and all(isinstance(parse_structure(cell), dict) for cell in column.filled):
            for member in open_column(layout, column):
                member.key = name_key(member.name)
    for column in layout.spare():
        if set(column.name.split(".")) <= names:
            layout.used.add(column)


def _names_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "field":
            yield node["value"]
        for child in node["children"]:
            yield from _names_in(child)
