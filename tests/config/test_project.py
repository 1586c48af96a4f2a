from pathlib import Path

import pytest

from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.domain.errors import InputError


def project(text):
    Path("benchledger.yaml").write_text(text)
    return Project.find()


def test_the_project_and_its_ledger_are_found_from_a_folder_below(tmp_path, monkeypatch):
    project("gate: {alpha: 0.01}")
    Path("a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    found = Project.find()
    assert found.settings.gate.alpha == 0.01
    assert found.ledger == str(tmp_path / ".benchledger" / "ledger.db")
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "mine.db")
    assert Project.find().ledger == str(tmp_path / "a" / "b" / "mine.db")


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "models:\nbenchmarks:\n"])
def test_an_empty_project_is_no_error(text):
    assert project(text).settings.models == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: {}", "unknown key modles. Did you mean models?"),
        ("models: {m: {id: a/b, temprature: 0}}", "in models.m. Did you mean temperature?"),
        ("models: {m: {id: a/b, price: {input: 1, outpt: 2}}}", "Did you mean output?"),
        ("models: {m: {id: a/b, system: {flie: x}}}", "in models.m.system. Did you mean file?"),
        ("models: {m: {temperature: 0}}", "the key id is missing in models.m"),
        ("models: {m: {model: a/b}}", "Did you mean id?"),
        ("models: {m: {id: a/b, system_file: p.txt}}", "write system: {file: PATH}"),
        ("benchmarks: {b: {file: x.csv}}", "Did you mean dataset?"),
        ("models: [a, b]", "models should hold keys with values"),
        ("benchmarks: {b: {datset: x.csv}}", "Did you mean dataset?"),
        ("benchmarks: {b: {dataset: x.csv, models: [m]}}", "unknown model m"),
        ("gate: {alpha: 5}", "gate.alpha is not valid: it should be less than 0.5"),
        ("just words", "the file should hold keys with values"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError) as raised:
        project(text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "setting", ["api_key: sk-secret", "api_key_env: sk-secret", "api_base: 'http://u:sk-secret@h'"]
)
def test_a_key_in_the_project_file_is_refused_and_not_repeated(setting):
    with pytest.raises(InputError, match="api_key_env") as raised:
        resolve_model(project(f"models: {{m: {{id: a/b, {setting}}}}}"), "m")
    assert "sk-secret" not in str(raised.value)


def test_how_a_prompt_file_was_saved_does_not_matter():
    found = project('models: {m: {id: a/b, system: {file: s.txt}}, n: {id: a/b, system: "a\\nb"}}')
    Path("s.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    assert resolve_model(found, "m").version({}) == resolve_model(found, "n").version({})


def test_what_is_given_overrides_the_file():
    found = project("models: {m: {id: a/b, temperature: 1, max_tokens: 5}}")
    spec = resolve_model(found, "m", name="n", parameters={"temperature": 0}, system=None)
    assert (spec.name, spec.parameters) == ("n", {"temperature": 0, "max_tokens": 5})
