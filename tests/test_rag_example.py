"""The example of a retrieval service is blocked on the part that is broken."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.gating.conftest import statuses
from tests.support.browser import running

EXAMPLE = Path(__file__).parents[1] / "examples" / "rag"


@pytest.fixture
def run(cli, monkeypatch):
    """`run(options, ...)` starts the service with these options, and runs the benchmark on it."""
    ignored = shutil.ignore_patterns(".benchledger")
    monkeypatch.chdir(shutil.copytree(EXAMPLE, "rag", ignore=ignored))
    settings = Path("benchledger.yaml").read_text()

    def call(options, *flags):
        with running([sys.executable, "service.py", "--port=0", *options]) as (_, url):
            Path("benchledger.yaml").write_text(settings.replace("http://127.0.0.1:8000/ask", url))
            return cli("run", "support", "--model", "bot", "--json", *flags)

    return call


@pytest.mark.parametrize(
    ("broken", "failed"), [("retriever", {"score", "recall"}), ("generator", {"grounded"})]
)
def test_the_report_names_the_broken_part(run, cli, broken, failed):
    cli("promote", run([]).json["run"])
    assert run([], "--gate").code == 0
    outcome = run(["--broken", broken], "--gate")
    assert {name for name, status in statuses(outcome).items() if status != "held"} == failed
    headline = cli("gate", "support:bot").out.splitlines()[0]
    assert headline.startswith(f"REGRESSION  support:bot in {min(failed)}")


def test_the_service_can_ask_a_model(run, server):
    server.script = lambda body: "Use citric acid."
    metrics = run(["--llm", server.url, "--model", "m"]).json["metrics"]
    assert (len(server.requests), metrics["recall"], metrics["grounded"] < 0.5) == (38, 1, True)


def test_a_made_up_answer_to_an_unanswerable_question_is_checked_too(run, cli):
    with Path("questions.csv").open("a") as questions:
        questions.write("odd,kettle,Who designed it?,UNANSWERABLE,\n")
    made = run(["--broken", "generator"]).json["run"]
    [answer] = cli("show", made, "--item", "odd", "--json").json["results"]
    assert (answer["score"], answer["metrics"]["grounded"]) == (0, 0.5)


def test_the_guide_shows_its_project_file():
    guide = (EXAMPLE.parents[1] / "docs" / "guides" / "gate-a-rag-service.md").read_text()
    assert (EXAMPLE / "benchledger.yaml").read_text() in guide
