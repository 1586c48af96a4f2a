"""Reads programming problems, such as HumanEval's and MBPP's, whose tests are their target."""

import re
import warnings
from ast import literal_eval
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from benchledger.formats import cells
from benchledger.formats.json_files import parse_json_cell
from benchledger.formats.tables import Table, name_key

REFERENCE = "reference_solution"
"""The key under which an item's metadata holds a program that passes its tests."""

_SHOWN_TESTS = "test_list"
"""MBPP's column. Its tests are shown to the model, since nothing else names the function."""
_TESTS = ("test", "tests", "test_code", "unit_tests", "test_cases", "assertion", _SHOWN_TESTS)
_SET_UP = ("test_imports", "test_setup_code", "test_setup")
_INPUTS = ("prompt", "question", "instruction", "input", "problem", "text")
_OTHER_INPUTS = ("task", "description")
"""Names that mean the input only in a table of programming problems."""
_TARGETS = ("target", "answer", "expected", "expected_output", "ideal", "output", "completion")
_SOLUTIONS = (REFERENCE, "canonical_solution", "solution", "reference", *_TARGETS, "code")

_Find = Callable[[Iterable[str]], list[int]]

ASSERTION = re.compile(r"^[ \t]*+(?:assert\b.*[(=]|[\w.]+\.assert\w+\()|: assert ", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:async )?(?:def|class) (\w+)", re.MULTILINE)
_PROGRAM = re.compile(
    r"^[ \t]*+(?:(?:def|function|func|fn) \w++ ?\(|class \w++ ?[:({]|#include ?[<\"]"
    r"|import [\w.]++(?:;|$| as )|from [\w.]++ import |public (?:static|class) |print\()",
    re.MULTILINE,
)
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_PRINTED_LIST = re.compile(rf"\[(?:(?:{_STRING}),?\s*)*+\]")


def with_tests_as_target(
    table: Table, columns: Mapping[str, str], scorer: str | None, listed: Collection[str] = ()
) -> Table:
    """Rewrites a table of programming problems to have a `target`. Other tables stay as they are.

    The target is the tests with their set-up and entry point, and the reference solution goes into
    the metadata. The input, and a column that `columns` names, keep their names. So do the columns
    whose keys are `listed`.
    """
    if scorer not in (None, "code"):
        return table
    keys = [name_key(name) for name in table.header]
    named = {name_key(column) for field, column in columns.items() if field != "target"}

    def find(names: Iterable[str]) -> list[int]:
        return [keys.index(key) for key in map(name_key, names) if key in keys and key not in named]

    tests = _tests_column(table, find, columns.get("target"), scorer)
    chosen = name_key(columns.get("input", ""))
    inputs = [keys.index(chosen)] if chosen and chosen in keys else find(_INPUTS)
    prompt = next(iter(inputs or find(_OTHER_INPUTS)), None)
    if tests is None or prompt is None:
        return table
    solution = next((i for i in find(_SOLUTIONS) if i != tests and _is_code(table, i)), None)
    answers = [i for i in find(_TARGETS) if i not in (tests, solution)]
    if answers and scorer is None and "target" not in columns:
        return table  # It has expected answers that are not programs.

    set_up = find(_SET_UP)
    shown = next((i for i in find([_SHOWN_TESTS]) if keys[i] not in listed), None)
    entry, notes = (next(iter(find([name])), None) for name in ("entry_point", "metadata"))
    used = {prompt, tests, solution, shown, entry, notes, *set_up}
    kept = [i for i, key in enumerate(keys) if i not in used or (key in listed and i != prompt)]
    rows = []
    for row, given in enumerate(table.rows):
        try:
            preparation = [_source(given[i]) for i in set_up]
            question, function = given[prompt], cells.text(_cell(given, entry))
            target = _target(preparation, _source(given[tests]), function, question)
            reference = _reference(question, _cell(given, solution))
            if isinstance(question, str) and question.strip():
                function = function or _tested_function(reference, target)
                question = _prompt(question, preparation, _source(_cell(given, shown)), function)
        except ValueError as error:
            raise table.error(str(error), row) from error
        metadata = _with_reference(_cell(given, notes), reference)
        rows.append([question, target, metadata, *(given[i] for i in kept)])
    header = [table.header[prompt] if inputs else "input", columns.get("target", "target")]
    header.append("metadata")
    header += [f"given {table.header[i]}" if keys[i] == "target" else table.header[i] for i in kept]
    return replace(table, header=header, rows=rows)


def is_program(cell: Any) -> bool:
    """Whether a cell holds a program or a list of programs, and not tests or prose with code."""
    value = parse_json_cell(cell)
    source = value[0] if isinstance(value, list) and value else value
    if not isinstance(source, str) or "```" in source or ASSERTION.search(source):
        return False
    return bool(_PROGRAM.search(source))


def _tests_column(table: Table, find: _Find, target: str | None, scorer: str | None) -> int | None:
    """Finds the column of tests. It must evidently hold some, unless the scorer is `code`."""
    usual = find(_TESTS)
    if target is not None:
        candidates = [i for i in find([target]) if i in usual or scorer]
    else:
        candidates = [*usual, *(find(_TARGETS) if scorer else ())]
    evident = next((i for i in candidates if _mostly(table, i, ASSERTION)), None)
    if evident is None and scorer and target is None:
        return next(iter(usual), None)
    return evident


def _is_code(table: Table, column: int) -> bool:
    """Whether a column holds solutions, which may be given for only some of the rows."""
    return "solution" in name_key(table.header[column]) or _mostly(table, column, _DEFINITION)


def _mostly(table: Table, column: int, pattern: re.Pattern[str]) -> bool:
    def matches(cell: Any) -> bool:
        try:
            return bool(pattern.search(_source(cell)))
        except ValueError:
            return False

    found = [matches(cell) for cell in table.cells(column) if not cells.is_blank(cell)]
    return sum(found) > len(found) / 2


def _cell(row: list[Any], column: int | None) -> Any:
    return None if column is None else row[column]


def _source(cell: Any) -> str:
    """Reads code, or a list of statements, which in a CSV file is JSON or as pandas prints it."""
    value = parse_json_cell(cell)
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value.strip()):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = [literal_eval(each) for each in re.findall(_STRING, value)]
        except SyntaxError as error:
            raise ValueError("a list of tests cannot be read. Write it as JSON") from error
    return "\n".join(map(cells.text, value)) if isinstance(value, list) else cells.text(value)


def _target(set_up: list[str], tests: str, function: str, prompt: Any) -> str:
    """Joins an item's tests to their set-up, and calls HumanEval's `check` with the entry point."""
    if not tests:
        raise ValueError("the tests are empty. Fill them in, or remove the row")
    defined = _DEFINITION.findall(prompt) if isinstance(prompt, str) else []
    function = function or (defined[-1] if defined else "")
    call = ""
    if function and "check" in _DEFINITION.findall(tests):
        call = "" if re.search(r"^check\(", tests, re.MULTILINE) else f"check({function})"
    elif function and re.search(r"\bcandidate\(", tests):
        set_up = [*set_up, f"candidate = {function}"] if function != "candidate" else set_up
    # HumanEval's tests start with their authors' notes, which would hide them where cut short.
    tests = re.sub(r"\AMETADATA = \{[^{}]*+\}\s*+(?!.*METADATA)", "", tests, flags=re.DOTALL)
    return "\n\n".join(filter(None, [*set_up, tests, call]))


def _tested_function(reference: str, tests: str) -> str:
    called = set(re.findall(r"\b(\w++) ?\(", tests))
    return next((name for name in reversed(_DEFINITION.findall(reference)) if name in called), "")


def _prompt(question: str, set_up: list[str], shown: str, function: str) -> str:
    """Tells the model what its function is called, unless the question does."""
    if shown:
        tests = "\n".join(filter(None, [*set_up, shown]))
        return f"{question.strip()}\nYour Python code should pass these tests:\n\n{tests}"
    name = re.escape(function.rpartition(".")[2])
    if function and not re.search(rf"\b{name}[(:`'\"]", question):
        return f"{question.strip()}\nName the function `{function}`."
    return question


def _reference(prompt: Any, solution: Any) -> str:
    """Returns a solution as a whole program. HumanEval's are bodies that continue the prompt."""
    if not isinstance(solution, str) or not solution.strip():
        return ""
    is_body = solution.lstrip("\r\n")[0].isspace() and isinstance(prompt, str)
    whole = is_body and _DEFINITION.search(prompt)
    return f"{prompt.strip()}\n{solution.rstrip()}" if whole else solution.rstrip()


def _with_reference(cell: Any, reference: str) -> Any:
    if not reference:
        return cell
    own = parse_json_cell(cell)
    notes = own if isinstance(own, dict) else {} if cells.is_blank(own) else {"metadata": own}
    return {**notes, REFERENCE: reference}
