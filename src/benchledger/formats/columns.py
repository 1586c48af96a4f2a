"""Names the fields of a dataset, and keeps track of which column is read as which of them."""

import re
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from benchledger.domain.errors import InputError, format_list
from benchledger.formats.cells import is_blank, quoted
from benchledger.formats.tables import Field, Table, name_key

T = TypeVar("T")

_END_OF_TEXT = re.compile(r"(?: ?<[^<> ]{1,24}>){1,3}$")
"""A chat template's closing tokens, such as `</s>` and `<|im_end|>`."""

FIELDS = {
    each.name: each
    for each in (
        Field(
            "input",
            "the input",
            usual="question prompt messages inputs questions prompts input_text question_text "
            "user_input user_prompt user_message",
            loose="problem query instruction text customer_question user_question",
        ),
        Field(
            "target",
            "the expected answer",
            usual="answer ideal expected targets answers expected_answer expected_output "
            "expected_response expected_result ideal_answer correct_answer reference_answer "
            "gold_answer accepted_answers ground_truth answer_key",
            loose="reference gold label solution output completion correct",
        ),
        Field(
            "id",
            "the id",
            usual="item_id",
            loose="question_id sample_id task_id example_id case_id test_id problem_id uid",
        ),
        Field("choices", "the choices", usual="options"),
        Field("context", "the context", usual="contexts passage"),
        Field("tools", "the tools", usual="functions"),
        Field("rubric", "the rubric", usual="rubrics"),
        Field("constraints", "the constraints"),
        Field("category", "the category", usual="subject", loose="topic"),
        Field("group", "the group", usual="group_id"),
        Field("weight", "the weight"),
        Field("difficulty", "the difficulty"),
        Field("reasoning", "the reasoning", usual="rationale", loose="explanation"),
        Field("metadata", "the metadata"),
    )
}
FIRST_INDEX = {"target_from_0": 0, "target_from_1": 1}
"""The fields for a target that is an option's index, with the index of the first option."""
INFERRED_FIELDS = ("instruction", "system", "aliases", "assertions", *FIRST_INDEX)
"""Fields that `columns` may name, and for which a column's name alone is not enough."""

_NEVER_SHOWN = ("id", "category", "group", "weight", "difficulty", "rubric", "constraints")
"""The fields that a listed column may be as well, since they are no answer and reach no model."""


class TargetNeed(Enum):
    """How much a benchmark's scorers depend on expected answers. A rubric counts as one."""

    EVERY_ITEM = auto()
    SOME_ITEM = auto()
    """Only a secondary scorer needs them, and an item without one lacks that metric."""
    OPTIONAL = auto()
    """They are looked for as usual, but the dataset may have none."""
    ONLY_IF_NAMED = auto()
    """As `OPTIONAL`, but a column such as `response` or `label` is not taken for them."""


class Wanted(NamedTuple):
    """What a benchmark wants of its dataset, apart from the columns that its prompt shows."""

    model_variables: Sequence[str] = ()
    references: Sequence[str] = ()
    target: TargetNeed = TargetNeed.EVERY_ITEM

    @property
    def needs_target(self) -> bool:
        return self.target in (TargetNeed.EVERY_ITEM, TargetNeed.SOME_ITEM)

    @property
    def keys(self) -> set[str]:
        """The `name_key`s of the listed columns, which must stay whole."""
        return set(map(name_key, (*self.model_variables, *self.references)))


def name_keys(names: str) -> tuple[str, ...]:
    return tuple(map(name_key, names.split()))


FINAL_ANSWERS = name_keys("final_answer short_answer answer_number numeric_answer final_decision")
CHATS = name_keys("messages conversations conversation chat")
LAST_RESORTS = {
    "input": name_keys("question_stem stem ctx startphrase goal sentence utterance request"),
    "target": FINAL_ANSWERS
    + name_keys(
        "best_answer correct_answers right_answer gold_answers golden_answers possible_answers "
        "reference_answers expected_answers ground_truths references gold_label true_label "
        "correct_option correct_choice correct_letter answer_letter answer_index answer_idx "
        "correct_index correct_label correct_answer_num gold_index cop answers_spans "
        "preferred_output reference_output outputs response"
    ),
    "rubric": name_keys("expected_facts guidelines"),
}
"""Names that count only if no other is found, in order of preference."""


def known_keys(name: str) -> set[str]:
    """Returns the `name_key`s by which a field's column may be found."""
    return {*FIELDS[name].keys(), *LAST_RESORTS.get(name, ()), *(CHATS if name == "input" else ())}


def keys_by_rank(name: str) -> list[str]:
    """Returns a field's own names and synonyms, in order of preference."""
    return [key for rank in FIELDS[name].ranks() for key in sorted(rank)]


@dataclass(eq=False)
class DatasetColumn:
    """A column of a file, a member of a column of objects, or one that is derived from others."""

    name: str
    cells: list[Any]
    key: str = ""
    """The `name_key` by which it is recognised. A member's is that of its own name."""
    is_model_input: bool = False
    """Whether the file says that it is meant for the model, as a member of `inputs` is."""
    is_expected: bool = False
    """Whether the file says that it belongs to the answer, as a member of `outputs` does."""

    @cached_property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if not is_blank(cell)]

    def mostly(self, holds: Callable[[Any], object]) -> bool:
        """Whether over half of the filled cells pass a test."""
        return sum(map(bool, map(holds, self.filled))) > len(self.filled) / 2


class UnsettledError(InputError):
    """The file does not show how it is to be read, but one of the `remedies` may settle that.

    A remedy is an addition to `columns`. `advice` is for the case that none of them works.
    """

    def __init__(
        self, problem: str, remedies: Sequence[Mapping[str, str]] = (), advice: str = ""
    ) -> None:
        super().__init__(problem)
        self.remedies, self.advice = remedies, advice


@dataclass
class Layout:
    """A table's columns, with the field that each is read as and what the user is to be told."""

    table: Table
    named: Mapping[str, str]
    """The user's `columns`."""
    scorer: str | None
    columns: list[DatasetColumn]
    wanted: Wanted
    fields: dict[str, DatasetColumn] = field(default_factory=dict)
    variables: dict[str, DatasetColumn] = field(default_factory=dict)
    model_variables: dict[str, DatasetColumn] = field(default_factory=dict)
    references: dict[str, DatasetColumn] = field(default_factory=dict)
    used: set[DatasetColumn] = field(default_factory=set)
    """The columns from which a field's column was derived."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, table: Table, named: Mapping[str, str], scorer: str | None, wanted: Wanted
    ) -> "Layout":
        columns = [
            DatasetColumn(name, list(table.cells(index)), name_key(name))
            for index, name in enumerate(table.header)
        ]
        return cls(table, named, scorer, columns, wanted)

    @property
    def code_reads_columns(self) -> bool:
        """Whether the scorer may read any column, so that none is put to a use by inference."""
        return self.scorer in ("sql", "environment") or ":" in (self.scorer or "")

    def is_open(self, name: str) -> bool:
        """Whether a field has no column yet, and the user has not switched it off."""
        return name not in self.fields and name not in self.named

    @property
    def listed(self) -> list[DatasetColumn]:
        """The columns under the benchmark's `variables` and `references`."""
        return [*self.model_variables.values(), *self.references.values()]

    def may_guess(self, column: DatasetColumn, name: str) -> bool:
        """Whether a column may be taken for a field although the user has not said so."""
        if name in _NEVER_SHOWN or column not in self.listed:
            return True
        return name == "input" and column not in self.references.values()

    def spare(self) -> list[DatasetColumn]:
        """Returns the columns that no field, variable or reference has taken."""
        taken = {*self.fields.values(), *self.variables.values(), *self.listed, *self.used}
        return [column for column in self.columns if column not in taken]

    def find(
        self, keys: Iterable[str], among: Collection[DatasetColumn] | None = None
    ) -> DatasetColumn | None:
        """Returns the filled column with the first of `keys`, by default among the spare ones."""
        among = self.spare() if among is None else among
        return next((c for key in keys for c in among if c.key == key and c.filled), None)

    def derive(self, name: str, cells: list[Any], *sources: DatasetColumn) -> None:
        """Gives a field a column that was computed from `sources`, and is named after the first."""
        self.used.update(sources)
        if name in self.fields:
            self.used.add(self.fields[name])
        self.fields[name] = DatasetColumn(sources[0].name, cells)

    def keep(self, rows: Sequence[int]) -> None:
        """Leaves out all other rows."""
        table = self.table
        self.table = replace(
            table,
            rows=[table.rows[row] for row in rows] if isinstance(table.rows, list) else [],
            numbers=array("I", (table.numbers[row] for row in rows)),
            sources=[table.sources[row] for row in rows] if table.sources else (),
        )
        for column in {
            *self.columns,
            *self.fields.values(),
            *self.variables.values(),
            *self.listed,
        }:
            column.cells = [column.cells[row] for row in rows]
            vars(column).pop("filled", None)

    def gives_away(self, column: DatasetColumn) -> bool:
        """Whether a column mostly restates the answer, works it out, or is the whole example.

        A passage that merely has the answer somewhere in it does not.
        """
        if column.is_expected or column.mostly(lambda cell: "\\boxed{" in str(cell)):
            return True
        if "target" not in self.fields:
            return False
        parts = [self.fields[n] for n in ("target", "input", "instruction") if n in self.fields]
        rows = zip(column.cells, *(part.cells for part in parts), strict=True)
        return sum(_restates(*map(squeezed, row)) for row in rows) > len(column.filled) / 2

    def read(self, column: DatasetColumn | None, read: Callable[[Any], T]) -> list[T]:
        """Applies `read` to each cell, and adds the place to any ValueError.

        The cells of a column that the table lacks all read as None.
        """
        if column is None:
            return [read(None)] * len(self.table.rows)
        values: list[T] = []
        try:
            for cell in column.cells:
                values.append(read(cell))
        except ValueError as error:
            raise self.table.error(str(error), len(values), column=column.name) from error
        return values

    def note_inference(self, sentence: str, switch: str) -> None:
        """Notes an inference, with the field whose empty name switches it off."""
        self.notes.append(f'{sentence}. To switch that off, set columns: {{{switch}: ""}}.')

    def describe_header(self) -> str:
        return f"found: {names_of(self.columns, most=20)}"


def squeezed(cell: Any) -> str:
    """Returns a cell as text to search in, without differences of spacing and case."""
    return "" if is_blank(cell) else " ".join(str(cell).split()).casefold()


def _restates(cell: str, answer: str, *question: str) -> bool:
    if not answer or answer not in cell:
        return False
    return 2 * len(answer) > len(cell) or (
        any(part in cell for part in question)
        and any(
            each.rstrip(".").endswith(answer.rstrip("."))
            for each in (cell, _END_OF_TEXT.sub("", cell))
        )
    )


def display_name(column: DatasetColumn) -> str:
    name = column.name
    return name if name.isprintable() and len(name) < 60 else quoted(name)


def variable_name(column: DatasetColumn) -> str:
    """Returns the name by which a prompt can show a column."""
    return re.sub(r"\W+", "_", column.name.rpartition(".")[2])


def names_of(columns: Iterable[DatasetColumn], most: int = 5) -> str:
    return format_list(filter(None, map(display_name, columns)), most)


def is_prose(cell: Any) -> bool:
    """Whether a cell holds sentences, and not a name, a code or a path."""
    if isinstance(cell, list):
        return any(isinstance(each, str) and is_prose(each) for each in cell)
    if not isinstance(cell, str):
        return False
    words = len(cell.split(maxsplit=4))
    ends_sentence = cell.rstrip().endswith((".", "?", "!", ":", "。", "？", "！"))
    return words > 3 or (ends_sentence and (words > 1 or not cell.isascii()))
