import re
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from benchledger.authoring.card import write_files
from benchledger.authoring.spec import Spec, read_spec
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.events import AgentReplied
from benchledger.queries.overview import read_overview
from benchledger.services.authoring import author
from benchledger.storage.event_index import read_indexed_events
from tests.authoring.studio import single
from tests.support.cli import finish, start, write_rows
from tests.support.prefect import recorded
from tests.support.server import Reply
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


def write_spec(settings):
    Path("spec.yaml").write_text(yaml.safe_dump(settings))
    return "spec.yaml"


def test_a_killed_flow_resumes_without_paying_again(studio, cli, prefect_home, store):
    spec, stuck = write_spec(studio.settings(name=None)), threading.Event()
    studio.plants = {"r1-0001": single(1, "vague"), "r1-0002": "not JSON"}

    def hangs(text):
        if "r1-0002" in text and "number 2" in text:
            stuck.set()
            return Reply("never", delay=3600)
        return None

    studio.overrides["generator"] = hangs
    process = start("author", spec)
    try:
        wait_until(lambda: stuck.is_set() or process.poll() is not None)
        wait_until(lambda: len(read_indexed_events(store, AgentReplied)) == 1 + 11 + 2)
    finally:
        process.kill()
    assert finish(process).code == -9
    del studio.overrides["generator"]

    outcome = cli("author", spec)
    assert outcome.code == 0, outcome.err
    asked = studio.prompts("designer") + studio.prompts("generator")
    assert len(asked) - len(set(asked)) == 1  # The call that never got its reply.
    version = resolve_benchmark(Project.find(), "spec").version
    assert f"DONE  spec@{version[:8]}: 24 of 24 items" in outcome.out
    card = Path("spec.card.md").read_text()
    Path("benchledger.yaml").write_text(re.search(r"(?m)^(    .*\n)+", card)[0])
    assert "spec" in Project.find().settings.benchmarks
    assert resolve_benchmark(Project.find(), "spec").version == version
    for part in (version, "2 of 12 candidates (17%)", "| validator | ambiguous | 1 |", "Passed."):
        assert part in card
    assert outcome.out.partition("Cost: ")[2].partition(",")[0] + " |" in card
    tasks = {name for (name,) in recorded(prefect_home, "SELECT name FROM task_run")}
    assert {"generate round 1", "validate round 1", "attack round 1", "pilot round 1"} <= tasks
    assert cli("verify").code == 0
    assert not read_overview(store, datetime.now(UTC)).night_runs


def test_a_missed_audit_is_marked_and_exits_1(studio, cli, prefect_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test-only")
    Path("benchledger.yaml").write_text("quality: {coverage: {blocks: true}}")
    settings = studio.settings("openai", size=4, difficulty={"low": 0, "high": 1})
    outcome = cli("author", write_spec(settings), "--out", "made", "--json")
    assert (outcome.code, outcome.json["outcome"]) == (1, "failed_audit"), outcome.err
    assert outcome.json["roles"]["validator"] == "openai/validator"
    card = Path(outcome.json["card"]).read_text()
    assert "**FAILED AUDIT.**" in card
    assert "| coverage | fail |" in card
    assert len(Path("made/jars.jsonl").read_text().splitlines()) == 4


def test_a_revision_keeps_enough_to_link_the_trend(studio, cli, store):
    easy = [single(f"old{n}", "plain", a=n + 20)["item"] for n in range(30)]
    rows = [
        {"id": n, "input": item["question"], "context": item["context"], "target": item["answer"]}
        | {"category": "ab"[n % 2]}
        for n, item in enumerate(easy)
    ]
    before = write_rows("jars.jsonl", rows).read_text()
    model = "--model", "endpoint/strong", "--api-base", studio.server.url, "--json"
    old = cli("run", "jars.jsonl", *model).json
    project = Project.find()
    studio.plants = {"r1-0001": single("old29", "plain", a=77)}
    result = studio.author(resolve_benchmark(project, "jars"), size=40)
    assert (result.outcome, result.kept, result.revises) == ("done", 12, old["benchmark_version"])
    assert studio.fate("r1-0001") == ("adversary", "rejected", "duplicate")

    new = cli("run", "jars", *model).json
    assert (new["benchmark_version"], old["score"]) == (result.benchmark_version, 1)
    point = cli("trend", "jars", "--model", "endpoint/strong", "--json").json["points"][-1]
    assert (point["linked_to"], point["line_break"]) == (old["benchmark_version"], None)
    assert point["score"] < 0.8
    assert point["linked_score"] == pytest.approx(1)

    spec = Spec(**studio.settings(size=40))
    first = Path(write_files(project, store, spec, result, Path()).dataset)
    assert Path("jars.jsonl").read_text() == before
    assert resolve_benchmark(project, str(first)).version == result.benchmark_version
    assert Path(write_files(project, store, spec, result, Path()).dataset) == first
    first.write_text("edited")
    assert Path(write_files(project, store, spec, result, Path()).dataset) != first
    assert first.read_text() == "edited"

    calls = len(studio.server.requests)
    again = studio.author(resolve_benchmark(project, "jars"), size=40)
    assert (again.work, len(studio.server.requests)) == (result.work, calls)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"capabilty": "x"}, "unknown key capabilty. Did you mean capability?"),
        ({"size": "many"}, "size is not valid"),
        ({"limits": {"minutes": 5}}, "give budget_usd or budget_tokens"),
        ({"roles": {"designer": "designer"}}, "name a model for the generator"),
        ({"roles": "desiner"}, "There is no model desiner"),
        ({"roles": "endpoint/x"}, "api"),
        ({"pilot": {"models": "weak", "held_out": "weak"}}, "hold out one"),
        ({"difficulty": {"low": 40, "high": 60}}, "difficulty.low is not valid"),
        ({"public_sets": "nowhere.csv"}, "nowhere.csv"),
        ({"scorer": "numerik"}, "There is no scorer"),
        ({"scorer": "tool_call"}, "the tool_call scorer cannot grade"),
        ({"models": {"spare": {"id": "a/b", "parameters": {"api_key": "k"}}}}, "api_key_env"),
        ({"models": {"spare": {"id": "a/b", "api_base": "http://u:k@127.0.0.1"}}}, "api_key_env"),
        ({"name": "economics"}, "--from economics"),
        ({"name": "a.draft"}, "not ending in .draft"),
    ],
)
def test_a_bad_spec_is_explained_before_anything_is_spent(studio, cli, changes, message):
    outcome = cli("author", write_spec(studio.settings(**changes)))
    assert (outcome.code, studio.server.requests) == (2, [])
    assert message in outcome.err
    assert "Starting Prefect" not in outcome.err


def test_models_and_options_are_checked_first(studio, cli):
    def complaint(*options, **model):
        settings = studio.settings()
        settings["models"]["unseen"] |= model
        outcome = cli("author", write_spec(settings), *options)
        assert (outcome.code, studio.server.requests) == (2, [])
        return outcome.err

    write_rows("tiny.jsonl", [{"input": "Why?", "target": "So."}])
    assert "needs the price of unseen" in complaint(price=None)
    assert "would not be held out" in complaint(id="endpoint/weak")
    assert "Name another folder" in complaint("--out", "spec.yaml/x")
    assert "There is no benchmark gone" in complaint("--from", "gone")
    assert "Remove `name`" in complaint("--from", "tiny.jsonl")
    Path("spec.yaml").write_text("")
    assert "is empty" in cli("author", "spec.yaml").err
    assert cli("author", "absent.yaml").code == 2


def test_a_key_that_is_left_empty_has_its_default(studio):
    spec = read_spec(Path(write_spec(studio.settings(edge_cases=None, shortcuts=None))))
    assert (spec.edge_cases, "shortcuts" in spec.model_fields_set) == ((), False)


def test_the_example_is_a_valid_spec_and_the_manual_names_every_key():
    assert read_spec(ROOT / "examples" / "pricing.yaml").name == "pricing"
    manual = (ROOT / "docs" / "guides" / "write-a-benchmark.md").read_text()
    assert not [key for key in Spec.model_fields if f"`{key}`" not in manual]


@pytest.mark.filterwarnings("ignore:Item.*ReadOnly")
def test_a_retired_model_is_warned_of_before_anything_is_spent(studio):
    settings, said = studio.settings(), []
    for role in ("generator", "validator"):
        settings["models"][role]["id"] = "openai/gpt-4"

    def stop(store, resolved):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        author(Project.find(), Path(write_spec(settings)), stop, notify=lambda *n: said.append(n))
    ((message, level),) = said
    assert ("openai/gpt-4 was due to retire on" in message, level) == (True, "warning")
