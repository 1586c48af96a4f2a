"""Works out which column of a dataset holds which field."""

from collections.abc import Collection, Mapping
from typing import NoReturn

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import input_made_of
from benchledger.formats import item_fields
from benchledger.formats.candidates import candidate_and_label, ways_to_read
from benchledger.formats.columns import (
    CHATS,
    FIELDS,
    FIRST_INDEX,
    LAST_RESORTS,
    DatasetColumn,
    Layout,
    TargetNeed,
    UnsettledError,
    Wanted,
    display_name,
    is_prose,
    keys_by_rank,
    known_keys,
    name_keys,
    names_of,
    squeezed,
)
from benchledger.formats.declared import read_declared
from benchledger.formats.hints import missing_column_error, require_header, suggests_a_question
from benchledger.formats.nested import column_at, follow_path, open_objects
from benchledger.formats.options import find_scored_options
from benchledger.formats.promptfoo import find_assertions
from benchledger.formats.tables import Field, Table, name_key
from benchledger.formats.targets import find_final_answer, find_last_reply

_PASSAGES = name_keys(
    "body story article paragraph paragraphs passages passage_text premise narrative "
    "flores_passage ctx"
)
_TEXTS_TO_WORK_ON = name_keys("message source source_text")
_CLASSES = name_keys("intent class category")
_OTHER_THAN_ANSWERS = name_keys("label correct output completion solution")
"""Synonyms of the target that may as well hold a model's own answer, or a verdict on it."""
_NEED_NO_TARGET = name_keys("rubric rubrics tools functions function")
_SYSTEM_PROMPTS = name_keys("system_prompt system_message system_instruction system")
_SHARED_TEXTS = {
    **dict.fromkeys(name_keys("context passage story article"), "context"),
    **dict.fromkeys(name_keys("system_prompt system_message"), "system"),
    "taskprefix": "instruction",
}


def find_layout(
    table: Table,
    named: Mapping[str, str],
    variables: Collection[str],
    scorer: str | None,
    wanted: Wanted,
) -> Layout:
    """Finds each field's column: the one that the user named, or else the one that fits."""
    layout = Layout.of(table, named, scorer, wanted)
    open_objects(layout)
    _add_shared_texts(layout)
    # Before the fields, since a path to one of those may open the object that a listed column is.
    for name in wanted.model_variables:
        found = column_at(layout, name)
        layout.model_variables[name] = found or no_column(layout, name, "`variables`")
    for name in wanted.references:
        found = column_at(layout, name) or follow_path(layout, name)
        # An authored dataset holds whole items, each with its references in one object.
        found = found or follow_path(layout, f"references.{name}")
        layout.references[name] = found or no_column(layout, name, "`references` or a scorer")
    for name, column in named.items():
        if column:
            # Without its punctuation, the path `answers[*]` would be the name of a column.
            is_path = "[" in column and column not in table.header
            first, second = (follow_path, column_at) if is_path else (column_at, follow_path)
            found = first(layout, column) or second(layout, column)
            layout.fields["target" if name in FIRST_INDEX else name] = found or no_column(
                layout, column, f"columns: {{{name}: {column}}}"
            )
    for name in variables:
        if variable := column_at(layout, name):
            layout.variables[name] = variable
        elif name != "choices":  # The options may be in columns of their own.
            no_column(layout, name, "the benchmark's prompt or settings")
    find_assertions(layout)
    _find_chat(layout)
    instruction = _find_instruction(layout)
    for field in FIELDS.values():
        if layout.is_open(field.name):
            _find_by_name(layout, field, instruction)
    _find_tools(layout)
    _find_input(layout, instruction)
    _find_target(layout)
    _find_passage(layout)
    _find_system_prompt(layout)
    _find_group_in_ids(layout)
    return layout


def _add_shared_texts(layout: Layout) -> None:
    """Makes columns of a passage or an instruction that stands once, beside the list of rows."""
    table = layout.table
    if not table.wrapper or layout.code_reads_columns:
        return
    for name, text in table.wrapper.items():
        key = name_key(str(name))
        field = _SHARED_TEXTS.get(key)
        if not field or not isinstance(text, str) or not text.strip():
            continue
        if layout.is_open(field) and not layout.find([key, field], layout.columns):
            sources = table.sources or [table] * len(table.rows)
            cells = [(source.wrapper or {}).get(name) for source in sources]
            layout.fields[field] = DatasetColumn(name, cells)
            layout.note_inference(f"The file's {name} is shown with each question", field)


def no_column(layout: Layout, name: str, named_by: str) -> NoReturn:
    require_header(layout)
    hint = suggestion(name, map(display_name, layout.columns))
    raise InputError(
        f"{layout.table.path} has no column {name}, which {named_by} names "
        f"({layout.describe_header()}).\nAdd the column, or correct the name."
        + (f" {hint}" if hint.endswith("?") else "")
    )


def _not_fields(layout: Layout, field: str) -> list[DatasetColumn]:
    """Returns the spare columns, and those variables and aliases that may be this field too."""
    taken = {*(each for name, each in layout.fields.items() if name != "aliases"), *layout.used}
    return [each for each in layout.columns if each not in taken and layout.may_guess(each, field)]


def _find_by_name(layout: Layout, field: Field, but: DatasetColumn | None) -> None:
    """Takes the column with the best of a field's names. Two of equal rank are an error."""
    free = [column for column in _not_fields(layout, field.name) if column is not but]
    free = [column for column in free if column.key in known_keys(field.name)]
    if field.name == "target" and layout.wanted.target is TargetNeed.ONLY_IF_NAMED:
        free = [column for column in free if column.key not in _OTHER_THAN_ANSWERS]
    # An item with a rubric needs no target, and one with tools may expect no call.
    may_be_empty = (
        layout.find(_NEED_NO_TARGET, layout.columns)
        or layout.named.get("tools")
        or layout.named.get("rubric")
    )
    if field.name == "input" or (field.name == "target" and not may_be_empty):
        empty = [column for column in free if not column.filled]
        free = [column for column in free if column.filled]
        if empty and free:
            layout.notes.append(f"The empty {names_of(empty)} is not read as {field.meaning}.")
    for rank in field.ranks():
        candidates = [column for column in free if column.key in rank]
        if len(candidates) > 1:
            candidates = [column for column in candidates if column.filled] or candidates[:1]
        if len(candidates) > 1 and field.name == "target" and not layout.wanted.needs_target:
            return
        if pair := candidate_and_label(candidates):
            raise InputError(
                f"In {layout.table.path}, {display_name(pair[1])} seems to say whether "
                f"{display_name(pair[0])} is right.\n{ways_to_read(*pair)}"
            )
        if len(candidates) > 1:
            raise UnsettledError(
                f"{layout.table.path} has several columns that could hold {field.meaning}: "
                f"{names_of(candidates)}.",
                # Beside `ground_truth`, as in Ragas, a bare `answer` is a model's own.
                [{field.name: c.name} for c in sorted(candidates, key=lambda c: c.key == "answer")],
                f"Name one in benchledger.yaml: columns: {{{field.name}: COLUMN}}",
            )
        if candidates:
            layout.fields[field.name] = candidates[0]
            return


def _find_chat(layout: Layout) -> None:
    """Takes a chat as the input where nothing else can be the target, whatever is beside it."""
    has_target = "target" in layout.fields or layout.find(
        FIELDS["target"].keys() | FIELDS["rubric"].keys(), layout.columns
    )
    if layout.is_open("input") and not has_target and (chat := _chats(layout)):
        layout.fields["input"] = chat


def _chats(layout: Layout) -> DatasetColumn | None:
    column, in_text = layout.find(CHATS), layout.table.json_in_text
    return (
        column if column and column.mostly(lambda c: item_fields.chat_turns(c, in_text)) else None
    )


def _find_instruction(layout: Layout) -> DatasetColumn | None:
    """Returns a column `instruction` that stands beside the question, and is not the question."""
    instruction = layout.find(["instruction"], _not_fields(layout, "input"))
    others = [column for column in _not_fields(layout, "input") if column is not instruction]
    question = layout.fields.get("input") or layout.find(keys_by_rank("input"), others)
    if not instruction or not question:
        return None
    # Alpaca's `text` is the whole example, with its answer.
    if question.key == "text" and "input" not in layout.fields:
        pairs = zip(instruction.cells, question.cells, strict=True)
        if any(isinstance(part, str) and part and part in str(whole) for part, whole in pairs):
            layout.fields["input"] = instruction
            return None
    return instruction


def _find_tools(layout: Layout) -> None:
    # BFCL calls its tools `function`, a name that other data sets use for code.
    for column in _not_fields(layout, "tools") if layout.is_open("tools") else ():
        if column.name == "function" and all(layout.read(column, item_fields.holds_tools)):
            layout.fields["tools"] = column


def _find_input(layout: Layout, instruction: DatasetColumn | None) -> None:
    if "input" not in layout.fields:
        found = _chats(layout) or layout.find(LAST_RESORTS["input"], _not_fields(layout, "input"))
        if not found and not layout.code_reads_columns:
            # The prompt then makes up the question, so any of its variables will do as the input.
            shown = [
                each
                for each in layout.variables.values()
                if len(each.filled) == len(each.cells) and layout.may_guess(each, "input")
            ]
            found = min(shown, key=display_name, default=None)
        if not found and (text := layout.find(_TEXTS_TO_WORK_ON)) and text.mostly(is_prose):
            found = text
        if found and "input" not in layout.named:
            layout.fields["input"] = found
            layout.notes.append(f"The input is in {display_name(found)}.")
        else:
            _make_input_of_variables(layout)
    question = layout.fields["input"]
    if (
        instruction
        and instruction in layout.spare()
        and layout.is_open("instruction")
        and (not layout.code_reads_columns or len(question.filled) < len(question.cells))
        and _adds_to(instruction, question)
    ):
        layout.fields["instruction"] = instruction
        layout.note_inference(
            f"{display_name(instruction)} is shown before {display_name(question)}", "instruction"
        )


def _make_input_of_variables(layout: Layout) -> None:
    """Lists the variables as the input, for a model whose template makes the question of them."""
    variables = layout.model_variables
    prose = [each for each in layout.spare() if each.mostly(is_prose) and layout.is_open("input")]
    if not variables or any(map(suggests_a_question, prose)):
        raise missing_column_error(layout, "input")
    inputs = list(map(input_made_of, read_declared(layout, variables)))
    layout.fields["input"] = DatasetColumn(names_of(variables.values()), inputs)
    said = f"No column is the input, so it is made of the variables: {', '.join(variables)}."
    if prose:
        layout.warnings.append(
            f"{said} If the question is in {names_of(prose)}, set columns: {{input: COLUMN}}. If "
            'not, set columns: {input: ""}.'
        )
    else:
        layout.notes.append(said)


def _adds_to(part: DatasetColumn, question: DatasetColumn) -> bool:
    """Whether a column has text that the question lacks, in some row."""
    pairs = zip(part.cells, question.cells, strict=True)
    return any(squeezed(cell) not in squeezed(whole) for cell, whole in pairs)


def _find_target(layout: Layout) -> None:
    find_final_answer(layout)
    if layout.is_open("target"):
        find_scored_options(layout)
    find_last_reply(layout)
    if "target" in layout.fields or "rubric" in layout.fields:
        return
    found = layout.find(LAST_RESORTS["target"], _not_fields(layout, "target"))
    found = found or _classes(layout)
    if layout.wanted.target is TargetNeed.ONLY_IF_NAMED:
        found = None
    elif not layout.wanted.needs_target and found and len(found.filled) < len(found.cells):
        found = found if "tools" in layout.fields else None
    facts = layout.find(LAST_RESORTS["rubric"]) if layout.is_open("rubric") else None
    # Beside MLflow's `expected_facts`, `response` is a model's own answer.
    if facts and (not found or found.key in ("response", "outputs")):
        layout.fields["rubric"] = facts
        layout.notes.append(f"The rubric is in {display_name(facts)}.")
    elif found and "target" not in layout.named:
        layout.fields["target"] = found
        layout.notes.append(f"The expected answer is in {display_name(found)}.")
    elif layout.wanted.needs_target:
        raise missing_column_error(layout, "target")
    elif layout.is_open("target"):
        keys = known_keys("target")
        if left := [each for each in layout.spare() if each.key in keys and each.filled]:
            layout.notes.append(
                f"No scorer needs an expected answer, so none is read from {names_of(left)}. To "
                "give the scorers one, set columns: {target: COLUMN}."
            )


def _classes(layout: Layout) -> DatasetColumn | None:
    """Returns a column such as Banking77's `category`, if the scorer is one of classes."""
    if layout.scorer != "label" or not layout.is_open("target"):
        return None
    guessed = layout.fields.get("category") if "category" not in layout.named else None
    free = [each for each in layout.columns if each is guessed or each in layout.spare()]
    found = layout.find(_CLASSES, [each for each in free if layout.may_guess(each, "target")])
    if found and found is guessed:
        del layout.fields["category"]
    return found


def _find_passage(layout: Layout) -> None:
    """Takes columns such as `Body` and `story` as the context, where they hold prose."""
    if not layout.is_open("context") or layout.code_reads_columns:
        return
    passage = layout.find(_PASSAGES)
    if (
        passage
        and passage.mostly(is_prose)
        and _adds_to(passage, layout.fields["input"])
        and not layout.gives_away(passage)
    ):
        layout.fields["context"] = passage
        layout.note_inference(f"{display_name(passage)} is shown as the context", "context")


def _find_system_prompt(layout: Layout) -> None:
    if not layout.is_open("system") or layout.code_reads_columns:
        return
    if not (column := layout.find(_SYSTEM_PROMPTS)):
        return
    # A bare `system` may as well name the software that a question is about.
    is_prompt = is_prose if column.key == "system" else lambda cell: isinstance(cell, str)
    if column.mostly(is_prompt) and _adds_to(column, layout.fields["input"]):
        layout.fields["system"] = column
        layout.note_inference(f"{display_name(column)} is sent as the system message", "system")


def _find_group_in_ids(layout: Layout) -> None:
    """Takes a column such as RACE's `example_id`, which names a passage, as the group."""
    ids, context = layout.fields.get("id"), layout.fields.get("context")
    if not ids or not context or "id" in layout.named or ids.key not in FIELDS["id"].ranks()[2]:
        return
    names = list(map(str, ids.cells))
    passages = set(zip(names, map(str, context.cells), strict=True))
    questions = set(zip(names, map(str, layout.fields["input"].cells), strict=True))
    if len(ids.filled) == len(names) and len(questions) > len(passages) == len(set(names)):
        del layout.fields["id"]
        if layout.is_open("group"):
            layout.fields["group"] = ids
            layout.note_inference(
                f"{display_name(ids)} is the same for all questions on a passage, so it is read "
                "as their group",
                "group",
            )
