from pathlib import Path

import pytest

from tests.support.cli import write_rows
from tests.support.distributions import install  # noqa: F401

ACME = """
def offered(path):
    if path.suffix != ".acme":
        return None
    print("reading", path)
    lines = [line.split() for line in path.read_text().splitlines()[1:]]
    return [{"model": model, "item_id": item, "score": score} for model, item, score in lines]
"""
ROW = {"model": "a", "item_id": "q1", "score": 1}


@pytest.fixture
def plugin(install):  # noqa: F811
    Path("night.acme").write_text('{"not JSON\na q1 pass\na q2 fail\na q3 0.5\n')
    return lambda source, name="acme": install("importers", name, source)


def test_its_rows_make_the_same_run_as_a_csv_of_them(cli, plugin):
    plugin(ACME)
    Path("night.csv").write_text("model,item_id,score\na,q1,1\na,q2,0\na,q3,0.5\n")
    done = cli("import", "night.acme", "--benchmark", "b", "--json")
    assert "Read by the importer acme of the package acme-plugin 1.0" in done.err
    assert done.json
    assert cli("import", "night.csv", "--benchmark", "b").code == 0
    assert [run["score"] for run in cli("runs", "--json").json] == [0.5]


def test_it_is_offered_a_folders_files_but_not_the_hidden_ones(cli, plugin):
    plugin(ACME)
    Path("logs/.trash").mkdir(parents=True)
    Path("logs/.trash/old.acme").write_text("\nold q1 1\n")
    Path("logs/notes.txt").write_text("Nobody's.")
    assert "promptfoo or acme" in cli("import", "logs").err
    Path("night.acme").rename("logs/night.acme")
    assert cli("import", "logs").code == 0
    assert [run["model"] for run in cli("runs", "--json").json] == ["a"]


def test_a_generator_of_numpy_values_is_read_with_the_users_metric_and_scale(cli, plugin):
    plugin("""
    import numpy as np

    def offered(path):
        return ({"model": "a", "item_id": np.int64(n), "stars": np.float64(n)} for n in (2, 5))
    """)
    assert cli("import", "night.acme", "--metric", "stars", "--scale", "1..5").code == 0
    assert [run["score"] for run in cli("runs", "--json").json] == [0.625]


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("raise KeyError('cases')", "failed on night.acme (KeyError: 'cases')"),
        ("raise SystemExit(0)", "SystemExit"),
        (f"return ({ROW} if n else 1 / 0 for n in (1, 0))", "ZeroDivisionError"),
        ("return False", "a value of type bool"),
        ("return 'a,q1,1'", "a value of type str"),
        (f"return {ROW}", "a value of type dict"),
        ("return []", "returned no rows"),
        ("return [1]", "row 1: a row should be an object"),
        ("return [{'model': 'a', 'item_id': 'q1'}]", "the score"),
        (f"return [{ROW | {'score': 7}}]", "7 is not a score from 0 to 1"),
        (f"return [{ROW} | {{'score': object()}}]", "it should be text"),
        (f"return [{ROW}, {ROW}]", "rows 1 and 2: both score a"),
    ],
)
def test_a_failure_or_nonsense_names_the_package_and_stores_nothing(cli, plugin, body, told):
    plugin(f"def offered(path):\n    if path.suffix == '.acme':\n        {body}")
    done = cli("import", write_rows("good.jsonl", [ROW]), "night.acme")
    assert (done.code, told in done.err, "acme-plugin 1.0" in done.err) == (2, True, True)
    assert not Path(".benchledger").exists()


def test_a_plugin_that_cannot_be_loaded_is_named(cli, plugin):
    plugin("import absent_library")
    assert "acme-plugin 1.0 cannot be loaded" in cli("import", "night.acme").err


def test_a_file_that_two_plugins_claim_is_refused(cli, plugin):
    plugin(ACME)
    plugin(ACME, "zeta")
    done = cli("import", "night.acme")
    assert "acme of the package acme-plugin 1.0, zeta of the package zeta-plugin 1.0" in done.err
    assert (done.code, Path(".benchledger").exists()) == (2, False)


def test_a_plugin_cannot_take_a_built_in_importers_log(cli, plugin):
    plugin(f"def offered(path): return [{ROW}]")
    Path("log.json").write_text('{"eval": {"task": "t", "model": "m"}}')
    assert "the built-in inspect, acme of the package" in cli("import", "log.json").err


def test_a_missing_file_is_not_blamed_on_a_plugin(cli, plugin):
    plugin(ACME)
    assert "gone.acme does not exist" in cli("import", "gone.acme").err
