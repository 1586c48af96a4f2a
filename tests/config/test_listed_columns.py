"""A benchmark's `variables` and `references`, and datasets that have no expected answers."""

from pathlib import Path

import pytest
import yaml
from openpyxl import Workbook

from benchledger.config.benchmarks import resolve_benchmark, resolve_with_variants
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.quality.checks.items import duplicate_pairs, leaks_answer
from tests.support.cli import write_rows

CODE = """
def reply(prompt):
    return "It is blue."

def short(answer):
    return 0 < len(answer) < 20

def same(answer, target):
    return answer == target

class Room:
    tools = []
    def __init__(self, input): ...
    def call(self, name, arguments): ...
    def score(self): return 1
"""
SHORT = "python:listed_code:short"
JUDGE = {"name": "judge", "model": "python:listed_code:reply", "rubric": "It is polite."}


def project(data, **settings):
    """A project whose benchmark `b` has `data`: the text of a CSV file, or rows of JSON."""
    if isinstance(data, str):
        (path := Path("b.csv")).write_text(data)
    else:
        path = data if isinstance(data, Path) else write_rows("b.jsonl", data)
    Path("listed_code.py").write_text(CODE)
    models = {"bot": "python:listed_code:reply"}
    written = {"models": models, "benchmarks": {"b": {"dataset": str(path), **settings}}}
    Path("benchledger.yaml").write_text(yaml.safe_dump(written))
    return Project.find()


def read(data, **settings):
    return resolve_benchmark(project(data, **settings), "b")


def refusal(data, **settings):
    with pytest.raises(InputError) as error:
        read(data, **settings)
    return str(error.value)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("007", "007"),
        ("12", "12"),
        ("", None),
        ("[]", []),
        ('"[""a"", 1]"', ["a", 1]),
        ("\"{'a': [True, None]}\"", {"a": [True, None]}),
        ("[1 2 3]", [1, 2, 3]),
        ("[10-12]", "[10-12]"),
        ("[draft] notes", "[draft] notes"),
    ],
)
def test_a_text_cell_is_text_unless_it_holds_a_list_or_an_object(cell, value):
    (item,) = read(
        f"question,answer,v,r\nQ?,A,{cell},{cell}\n", variables="v", references="r"
    ).items
    assert (item.model_variables, item.references, item.metadata) == (
        {"v": value},
        {"r": value},
        {},
    )


def test_a_typed_format_keeps_its_types():
    values = [3, 1.5, True, "007", "[1]", {"a": [0]}, None, 0, False]
    rows = [{"question": f"Q{n}?", "answer": "A", "v": each} for n, each in enumerate(values)]
    rows.append({"question": "Long?", "answer": "A", "v": [2**60]})
    found = [item.model_variables["v"] for item in read(rows, variables=["v"]).items]
    assert repr(found) == repr([*values, [str(2**60)]])


@pytest.mark.parametrize(
    "name", ["context", "passage", "story", "options", "system_prompt", "instruction", "tools"]
)
def test_a_reference_is_not_guessed_to_be_anything_that_the_model_sees(name):
    rows = [{"question": "Who?", "answer": "Ann", name: "The secret is that Ann did it."}]
    benchmark = read(rows, references=[name])
    (item,) = benchmark.items
    assert "secret" not in item.model_dump_json(exclude={"references"})
    assert "secret" in item.references[name]
    assert benchmark.reading.unused == benchmark.reading.warnings == ()


def test_a_reference_is_shown_only_if_asked_for_and_never_in_silence():
    data = "question,answer,doc\nWho?,Ann,d1\n"
    assert "is a reference" in refusal(data, references="doc", prompt="{{ doc }} {{ input }}")
    for more in ({"variables": "doc"}, {"columns": {"context": "doc"}}):
        assert "also give it" in read(data, references="doc", **more).reading.warnings[0]


def test_a_listed_column_is_the_target_only_if_it_is_named():
    data = "question,answer\nWho?,Ann\n"
    assert "columns: {target: answer}" in refusal(data, variables="answer")
    named = read(data, variables="answer", columns={"target": "answer"})
    assert "gives it to the model" in named.reading.warnings[0]


def test_a_variable_may_be_the_category_or_the_input_too():
    (item,) = read("question,answer,topic\nWho?,Ann,law\n", variables=["topic", "question"]).items
    assert (item.input, item.category) == ("Who?", "law")
    assert item.model_variables == {"question": "Who?", "topic": "law"}


def test_a_listed_object_stays_whole_and_a_member_of_another_can_be_listed():
    rows = [{"inputs": {"question": "Who?", "tenant": "t"}, "outputs": {"a": "x"}, "m": {"k": [1]}}]
    (item,) = read(rows, variables=["outputs", "tenant"], references="m.k", scorer=SHORT).items
    assert item.model_variables == {"outputs": {"a": "x"}, "tenant": "t"}
    assert (item.references, item.target) == ({"m.k": [1]}, ())


def test_a_variable_is_in_the_request_hash_and_a_reference_only_in_the_item_hash():
    data = "id,question,answer,v,r\n1,Who?,A,C++,x\n2,Who?,A,C#,x\n3,Who?,A,C++,y\n"
    benchmark = read(data, variables="v", references="r")
    first, other_variable, other_reference = benchmark.entries
    assert other_variable.request != first.request == other_reference.request
    assert first.hash != other_reference.hash
    assert [(a.id, b.id) for a, b in duplicate_pairs(benchmark.items)] == [("1", "3")]


def test_rows_that_differ_only_in_a_variable_are_independent():
    data = "question,answer,v\nWho?,Ann,1\nWho?,Bob,2\n"
    benchmark = read(data, variables="v")
    assert len({entry.cluster for entry in benchmark.entries}) == 2
    assert benchmark.reading.warnings == ()
    assert len({entry.cluster for entry in read(data).entries}) == 1


def test_an_answer_in_a_variable_leaks_and_one_in_a_reference_does_not():
    data = "question,answer,hint\nWhich city?,Paris,Paris\n"
    assert leaks_answer(*read(data, variables="hint").items)
    assert not leaks_answer(*read(data, references="hint").items)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": "tennant"}, "Did you mean tenant?"),
        ({"references": "tennant"}, "Did you mean tenant?"),
        ({"variables": "Product Name"}, "Write product_name,"),
        ({"variables": "2024"}, "Write _2024,"),
        ({"variables": "system"}, "list it as system_"),
        ({"variables": {"tenant": "x"}}, "give a list"),
        ({"variables": "tenant", "dataset": None, "suite": "economics"}, "a suite has no columns"),
    ],
)
def test_a_name_that_cannot_work_is_refused_with_one_that_can(settings, message):
    data = "question,answer,tenant,Product Name,system,2024\nWho?,Ann,t,p,s,y\n"
    assert message in refusal(data, **settings)
    (item,) = read(data, variables=["product_name", "system_", "_2024"]).items
    assert item.model_variables == {"product_name": "p", "system_": "s", "_2024": "y"}


def test_without_an_input_column_the_variables_are_the_input_and_get_no_variants():
    data = "city,month,answer\nIs the old city of Rome warm,in the month of May,yes\n"
    found = resolve_with_variants(
        project(data, variables=["month", "city"]), "b", variants=["typos"]
    )
    (item,) = found.benchmark.items
    assert item.input == "city: Is the old city of Rome warm\nmonth: in the month of May"


def test_variables_do_not_silently_replace_a_question_with_an_unknown_name():
    data = "{},tenant,answer\nWhere is my new card?,t,here\n"
    assert "columns: {input: Frage}" in refusal(data.format("Frage"), variables="tenant")
    assert "is in Anliegen" in read(data.format("Anliegen"), variables="tenant").reading.warnings[0]


def test_the_preview_shows_them_and_a_stored_version_keeps_them(cli):
    found = project(
        "question,answer,v,r\nWhat colour?,blue,007,[1]\n", variables="v", references="r"
    )
    outcome = cli("run", "b", "--model", "bot", "--json")
    assert 'Variable v: "007"' in outcome.err
    assert "Reference r: [1]" in outcome.err
    stored = f"b@{outcome.json['benchmark_version'][:8]}"
    assert resolve_benchmark(found, stored).items == resolve_benchmark(found, "b").items
    with pytest.raises(InputError, match="comes from the ledger"):
        resolve_benchmark(found, stored, variables=["v"])


@pytest.mark.parametrize(
    "settings",
    [
        {"scorer": SHORT},
        {"scorer": JUDGE},
        {"scorer": {"name": "json", "schema": {"type": "object"}}},
        {"environment": "python:listed_code:Room"},
    ],
)
def test_questions_alone_are_enough_if_no_scorer_needs_a_target(settings):
    items = read("question\nWho?\nWhy?\n", **settings).items
    assert [(item.input, item.target) for item in items] == [("Who?", ()), ("Why?", ())]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "judge with a `rubric`, grounded, retrieval"),
        ({"scorer": JUDGE | {"rubric": None}}, "give the judge a `rubric`"),
        ({"scorer": "python:listed_code:same"}, "Add one"),
        ({"scorers": [SHORT, "exact"]}, "Only a secondary scorer"),
        ({"environment": "python:listed_code:Room", "scorer": "exact"}, "Only a secondary scorer"),
    ],
)
def test_questions_alone_are_refused_if_any_scorer_needs_a_target(settings, advice):
    assert advice in refusal("question\nWho?\n", **settings)


def test_an_item_may_lack_the_target_that_only_a_secondary_scorer_needs(cli):
    data = "question,answer\nWhat colour is the sky above?,blue\nWhy is that so?,\n"
    assert "line 3: the expected answer is empty" in refusal(data, scorers=["contains", SHORT])
    assert "every other row" in refusal("question,answer\nWho?,\n", scorers=[SHORT, "contains"])
    project(data, scorers=[SHORT, "contains"])
    outcome = cli("run", "b", "--model", "bot", "--json")
    assert (outcome.code, outcome.json["scored"], outcome.json["metrics"]["contains"]) == (0, 2, 1)
    assert "no expected answer for 1 item" in outcome.err


@pytest.mark.parametrize("name", ["response", "label"])
def test_a_leftover_column_is_the_target_only_where_stored_versions_have_it(name):
    data = f"question,{name},tenant\nWho?,Ann,t\n"
    assert read(data, scorer=SHORT).items[0].target == ("Ann",)
    benchmark = read(data, scorer=SHORT, variables="tenant")
    assert benchmark.items[0].target == ()
    assert f"none is read from {name}" in benchmark.reading.notes[0]


def test_two_candidates_for_a_target_that_is_not_needed_are_both_left():
    benchmark = read("question,answer,ground_truth\nWho?,Ann,Bob\n", scorer=SHORT)
    assert benchmark.reading.unused == ("answer", "ground_truth")


def test_constraints_alone_are_scored(cli):
    rows = [{"question": f"Say {n} words.", "constraints": {"max_words": n}} for n in (2, 3, 4, 5)]
    project(rows)
    outcome = cli("run", "b", "--model", "bot", "--json")
    assert (outcome.code, outcome.json["score"]) == (0, 0.75)
    assert "no column for the expected answer" in refusal([*rows, {"question": "Anything?"}])


def test_constraints_do_not_silently_replace_answers_with_an_unknown_name():
    data, limit = "question,Antwort\nWho?,Ann\n", {"max_words": 5}
    assert "the constraints alone" in refusal(data, constraints=limit)
    assert read(data, constraints=limit, columns={"target": ""}).scorer.name == "regex"


def test_one_of_two_sheets_of_questions_is_not_picked_in_silence():
    book = Workbook()
    for sheet in (book.active, book.create_sheet("More")):
        sheet.append(["question"])
        sheet.append(["Who?"])
    book.save("b.xlsx")
    assert "several sheets" in refusal(Path("b.xlsx"), scorer=SHORT)


def test_a_text_to_translate_is_the_input_and_the_name_of_a_source_is_not():
    assert read("source,reference\nThe sky is blue.,Blau\n").items[0].input == "The sky is blue."
    assert "no column for the input" in refusal("source,reference\nwiki,Blau\n")


def test_the_label_scorer_takes_a_category_as_the_target_only_for_want_of_another():
    data = "text,category\nWhere is my card?,card\nIs it free?,fees\n"
    named = read(data, scorer="label", columns={"target": "category"})
    assert read(data, scorer="label").version == named.version
    assert "columns: {target: category}" in refusal(data)
    other = read("text,category,response\nWhere?,card,a\nFree?,fees,b\n", scorer="label")
    assert (other.items[0].target, other.items[0].category) == (("a",), "card")


def test_a_models_template_can_make_the_whole_question(cli):
    project("thing,time,answer\nsky,noon,blue\nsky,dusk,red\n", variables=["thing", "time"])
    settings = yaml.safe_load(Path("benchledger.yaml").read_text())
    prompt = "Colour of the {{ thing }} at {{ time }}?"
    settings["models"]["bot"] = {"id": "python:listed_code:reply", "prompt": prompt}
    Path("benchledger.yaml").write_text(yaml.safe_dump(settings))
    outcome = cli("run", "b", "--model", "bot", "--json")
    assert (outcome.code, outcome.json["score"]) == (0, 0.5)
    assert "| Colour of the sky at noon?" in outcome.err
