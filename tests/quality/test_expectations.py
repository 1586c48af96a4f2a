"""A team's own expectations, in the project file."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.quality import tables
from benchledger.quality.audit import audit_benchmark, find_target
from tests.support.cli import write_rows
from tests.support.server import add_up, sums

ROWS = [row | {"source": "exam" if n != 3 else None} for n, row in enumerate(sums(10))]
HAS_SOURCE = {
    "table": "items",
    "type": "expect_column_values_to_not_be_null",
    "column": "metadata.source",
}
SHORT = {
    "table": "results",
    "type": "expect_column_value_lengths_to_be_between",
    "column": "answer",
    "max_value": 20,
}
SECRET = "Ada Example lives at 4 Hidden Lane"


def configure(quality, rows=ROWS, own=None):
    benchmark = {"dataset": str(write_rows("b.jsonl", rows)), "quality": own or {}}
    settings = {"quality": quality, "benchmarks": {"b": benchmark}}
    Path("benchledger.yaml").write_text(json.dumps(settings))


def audit(**options):
    project = Project.find()
    with project.open() as store:
        found = audit_benchmark(store, project, find_target(project, "b"), **options)
    return {check.name: check for check in found.checks}


def data_docs():
    return "".join(page.read_text() for page in Path(".benchledger/quality").rglob("*.html"))


@pytest.fixture
def run(cli, server):
    """Runs a model that gives away a secret on the second item."""
    server.script = lambda body: SECRET if ROWS[1]["input"] in str(body) else add_up(body)
    model = ["--model", "endpoint/m", "--api-base", server.url]
    return lambda *more: cli("run", "b", *model, "--json", *more).json["run"]


def test_a_failed_expectation_fails_the_audit_and_names_its_rows_everywhere(cli, run):
    configure({"has_source": HAS_SOURCE | {"blocks": False}}, own={"short": SHORT})
    made = run()
    outcome = cli("audit", "b", "--json")
    source, short = outcome.json["checks"][-2:]
    assert (outcome.code, source["status"], short["status"]) == (1, "warn", "fail")
    assert (source["items"], source["value"]) == (["sum-0003"], 0.1)
    row = {"run": made, "model": "endpoint/m", "item": "sum-0001", "repeat": 0}
    assert short["evidence"] == [row]
    assert f"run {made}, model endpoint/m, item sum-0001, repeat 0" in data_docs()
    shown = cli("audit", "b").out.partition("Results at fault in short")[2]
    assert made in shown
    assert "sum-0001" in shown


def test_a_changed_expectation_is_checked_anew_by_the_next_night_and_changes_no_version():
    configure({})
    version = find_target(Project.find(), "b").version
    configure({"has_source": HAS_SOURCE | {"mostly": 0.9}})
    assert audit(night="first")["has_source"].status == "pass"
    configure({"has_source": HAS_SOURCE | {"mostly": 0.9}}, own={"has_source": HAS_SOURCE})
    assert audit(night="second")["has_source"].status == "fail"
    assert find_target(Project.find(), "b").version == version


def test_an_expectation_that_raises_or_has_nothing_to_look_at_never_passes(capfd):
    between = {"table": "items", "type": "expect_column_values_to_be_between", "min_value": 0}
    configure(
        {
            "no_results": SHORT,
            "no_metric_yet": SHORT | {"column": "metrics.recall"},
            "all_null": SHORT | {"table": "items", "column": "context"},
            "raises": between | {"column": "input"},
            "raises_and_warns": between | {"column": "input", "blocks": False},
            "misspelt": HAS_SOURCE | {"column": "metadata.sorce"},
        }
    )
    found = list(audit().values())[-6:]
    assert [check.status for check in found] == [*["skipped"] * 3, "fail", "warn", "fail"]
    assert {check.value for check in found} == {None}
    assert "benchledger run b" in found[0].detail
    assert "Did you mean metadata.source?" in found[-1].detail
    assert capfd.readouterr() == ("", "")


def test_strict_makes_a_warning_fail_and_an_expectation_of_a_whole_column_gives_its_figure():
    mean = {"type": "expect_column_mean_to_be_between", "column": "weight", "min_value": 2}
    configure({"heavy": {"table": "items", "blocks": False, **mean}})
    found = audit(strict=True)["heavy"]
    assert (found.status, found.value, found.items) == ("fail", 1, ())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": "result"}, "Did you mean results?"),
        ({"table": None}, "needs `table: items`"),
        ({"type": None}, "needs a type"),
        ({"severity": "warning"}, "blocks: false"),
        ({"type": "expect_column_value_length_to_be_between"}, f"Did you mean {SHORT['type']}?"),
        ({"max_valu": 3}, "Did you mean max_value?"),
        ({"column": "anser"}, "Did you mean answer?"),
        ({"mostly": 2}, "mostly: "),
        ({"type": "expect_column_mean_to_be_between", "max_value": None}, "could never fail"),
        ({"result_format": "COMPLETE"}, "no argument result_format"),
        ({"row_condition": "score > 0", "condition_parser": "pandas"}, "could run code"),
        ({"type": "unexpected_rows_expectation"}, "needs SQL"),
        ({"type": "expect_query_results_to_match_comparison"}, "needs SQL"),
        ({"max_value": {"$PARAMETER": "most"}}, "refers outside"),
    ],
)
def test_a_wrongly_written_expectation_is_a_clear_error(cli, changes, message):
    configure({"mine": SHORT | changes})
    outcome = cli("audit", "b")
    assert outcome.code == 2
    assert message in " ".join(outcome.err.split())
    assert "mine" in outcome.err


def test_a_pattern_is_one_of_python_and_matches_letters_of_any_alphabet():
    words = {"type": "expect_column_values_to_match_regex", "column": "target", "regex": r"^\w+$"}
    rows = [ROWS[0] | {"target": "Größe"}, ROWS[1] | {"target": "two words"}]
    configure({"one_word": {"table": "items", **words}}, rows)
    assert audit()["one_word"].items == ("sum-0001",)


def test_a_json_schema_may_refer_to_its_own_parts_only(server):
    def schema(reference):
        kind = {"table": "items", "type": "expect_column_values_to_match_json_schema"}
        parts = {"allOf": [{"$ref": reference}], "$defs": {"number": {"type": "number"}}}
        return {"numbers": kind | {"column": "target", "json_schema": parts}}

    configure(schema("#/$defs/number"))
    assert audit()["numbers"].status == "pass"
    configure(schema(f"{server.url}/schema.json"))
    with pytest.raises(InputError, match="refers outside"):
        audit()


@pytest.mark.parametrize(("name", "message"), [("leakage", "already"), ("a.b", "cannot name")])
def test_an_expectation_needs_a_plain_name_of_its_own(name, message):
    configure({name: SHORT})
    with pytest.raises(InputError, match=message):
        Project.find()


def test_no_text_is_copied_out_of_reach_of_redact_and_ids_stay_text(cli, run):
    def of_answers(kind, **arguments):
        return {"table": "results", "type": f"expect_column_{kind}", "column": "answer"} | arguments

    rows = [ROWS[0], ROWS[1] | {"id": "<img src=x>$styling"}, *ROWS[2:]]
    expectations = {
        "short": SHORT,
        "distinct": of_answers("distinct_values_to_be_in_set", value_set=["<img src=y>"]),
        "last": of_answers("max_to_be_between", max_value=1),
        "banned": of_answers("values_to_not_be_in_set", value_set=[SECRET]),
        "column": HAS_SOURCE | {"column": "metadata.<img src=z>"},
    }
    configure(expectations, rows)
    run()
    found = audit()
    assert {found[name].status for name in expectations} == {"fail"}
    assert "Hidden Lane" not in data_docs() + str(found)
    assert "<img src=x" not in data_docs()
    assert "<img src=z" not in data_docs()
    assert "item &lt;img src=x&gt;&#36;styling" in data_docs()


def test_every_row_at_fault_is_counted_and_rows_left_out_are_told_of(run, monkeypatch):
    configure({"empty": SHORT | {"max_value": 0}}, sums(70))
    run("--repeats", "4")
    whole = audit()["empty"]
    assert (whole.value, len(whole.items), len(whole.evidence)) == (1, 70, 50)
    assert "280 of 280 results" in whole.finding
    assert "bound memory" not in whole.finding
    monkeypatch.setattr(tables, "MOST_RESULTS", 100)
    assert "only the newest 100 of 280 results" in audit()["empty"].finding
    monkeypatch.setattr(tables, "MOST_CHARACTERS", 1)
    monkeypatch.setattr(tables, "_ROWS_PER_READ", 30)
    assert "only the newest 30 of 280 results" in audit()["empty"].finding


def test_reading_the_project_file_does_not_load_great_expectations():
    configure({"short": SHORT})
    code = (
        "import sys; from benchledger.config.project import Project; "
        "print(Project.find().quality('b')['short'].table, *sys.modules)"
    )
    table, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert table == "results"
    assert not {"great_expectations", "pandas"} & set(loaded)
