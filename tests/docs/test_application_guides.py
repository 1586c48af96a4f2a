"""The guides to templates, classifiers and preferences, run as they are shown."""

import csv
from pathlib import Path

from tests.docs.test_reference import ROOT, blocks
from tests.docs.test_walkthroughs import commands
from tests.support.preferences import fair, shown
from tests.support.server import add_up, sums


def read(name):
    text = (ROOT / "docs" / "guides" / f"{name}.md").read_text()
    return blocks(text, "yaml"), list(map(commands, blocks(text, "sh"))), blocks(text, "python")


def write_csv(name, rows):
    with Path(name).open("w") as file:
        csv.writer(file).writerows(rows)


def test_a_harmless_edit_passes_and_a_fatal_one_is_blocked(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "a-test-key")
    rows = [(row["input"], row["target"], "kettle") for row in sums(20)]
    write_csv("support.csv", [("question", "answer", "product"), *rows])
    server.script = lambda body: add_up(body) if "kettle" in str(body["messages"]) else "No."
    (single, matrix), ((*before, gated), compared), _ = read("gate-a-prompt-template")

    Path("benchledger.yaml").write_text(single)
    Path("short.txt").write_text("About our {{ product }}: {{ input }}")
    assert [cli(*words).code for words in before] == [0, 0]
    Path("short.txt").write_text("On the {{ product }}: {{ input }}")
    assert cli(*gated).code == 0
    Path("short.txt").write_text("On it: {{ input }}")
    assert cli(*gated).code == 1

    Path("benchledger.yaml").write_text(matrix)
    Path("long.txt").write_text("All about our {{ product }}: {{ input }}")
    ran, board = (cli(*words) for words in compared)
    assert (ran.code, board.code) == (0, 0)
    assert "writer--openai-gpt-5.4-mini--long" in board.out


def test_a_classifier_that_loses_a_class_is_blocked(cli):
    classes = ["billing"] * 40 + ["login"] * 40 + ["fraud"] * 9
    rows = [(f"Ticket {n} is on {each}", each) for n, each in enumerate(classes)]
    write_csv("tickets.csv", [("input", "target"), *rows])
    (first, second), [(*before, gated)], [own] = read("gate-a-classifier")
    router = "def classify(prompt):\n    return prompt.split()[-1]"

    Path("benchledger.yaml").write_text(first)
    Path("router.py").write_text(router)
    assert [cli(*words).code for words in before] == [0, 0]
    Path("router.py").write_text(f"{router}.replace('fraud', 'billing')")
    blocked = cli(*gated)
    assert (blocked.code, '"fraud" as "billing" (0 -> 9)' in blocked.out) == (1, True)

    Path("own.py").write_text(own)
    Path("benchledger.yaml").write_text(first.partition("benchmarks:")[0] + second)
    assert "in balanced" in cli(*gated).out


def test_work_without_a_right_answer_is_compared_and_gated(cli, server, monkeypatch):
    def reply(body):
        if "<answer_a" in (asked := str(body["messages"])):
            return fair(*shown(body))
        return "good" if "kind" in asked and "mini" in body["model"] else "poor"

    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "a-test-key")
    server.script = reply
    write_csv("tickets.csv", [("input",), *((f"Order {n} is late",) for n in range(6))])
    assert "--scorer none" in cli("run", "tickets.csv", "--model", "openai/gpt-5.4").err
    [settings], ((ran, compared), (promoted, gated)), _ = read("compare-with-a-judge")

    Path("benchledger.yaml").write_text(settings)
    Path("system.txt").write_text("Be kind.")
    assert cli(*ran).code == 0
    assert "prefers the baseline" in cli(*compared).out
    assert (cli(*promoted).code, cli(*gated).code) == (0, 0)
    Path("system.txt").write_text("Be curt.")
    assert cli(*gated).code == 1
