"""The analyst on real runs: what it is shown, and what becomes of its claims and opinions."""

import json
import re
from pathlib import Path

import pytest

from benchledger.analysis import Analysis, briefing
from tests.support.cli import write_rows
from tests.support.server import sums

CATEGORIES = ("refunds", "billing", "shipping", "accounts")
WRONG = {
    # Of 1,000 items, item n is in category n % 4. There are 500 failures, and one is `declined`.
    "ada": {*range(0, 600, 4), *range(1, 253, 4)},
    "bob": {*range(0, 600, 4), *range(2, 274, 4)},
    "eve": set(range(0, 276, 4)),
}


def claim(kind, model=None, other_model=None, **more):
    return {"kind": kind, "model": model, "other_model": other_model, **more}


TRUE = [
    (claim("better", "eve", "ada"), "`eve` is better than `ada`: 93.1% against 78.7% on 1,000"),
    (claim("better", "bob", "ada", category="billing"), "100.0% against 74.8% on 250 shared"),
    (
        claim("no_difference", "ada", "bob"),
        "No difference was shown between `ada` and `bob`: 78.7%",
    ),
    (claim("weaker", category="refunds"), "50.8% on 250 items against 94.2% on 750"),
    (claim("stronger", "ada", category="shipping"), "100.0% on 250 items against 71.6% on 750"),
    (claim("most_failures", cause="wrong_answer"), "most of the failures: 499 of 500 (99.8%)"),
    (claim("most_failures", category="refunds"), "369 of 500 (73.8%), with 25.0% of the items"),
    (claim("most_failures", "bob", category="refunds"), "failures of `bob`: 150 of 218 (68.8%)"),
    (claim("failed", items=["q0", "q4"]), "Every model (3 in all) fails `q0`, `q4`"),
    (claim("failed", "`ada`", items=["q1", "q5"]), "`ada` fails `q1`, `q5`"),
]
FALSE = [
    (claim("most_failures", cause="declined", share="99.8%"), "failures: 1 of 500 (0.2%)"),
    (claim("better", "ada", "bob"), "78.7% against 78.2% on 1,000 shared items (+0.5 points"),
    (claim("better", "bob", "eve"), "do not point that way"),
    (claim("better", "ada", "bob", category="refunds"), "40.0% against 40.0%"),
    (claim("better", "eve", "gpt-9"), "names a model that these runs do not have"),
    (claim("no_difference", "ada", "eve"), "does tell apart"),
    (claim("weaker", "ada", category="billing"), "Chance can explain"),
    (claim("stronger", category="refunds"), "do not point that way"),
    (claim("most_failures", category="billing"), "63 of 500 (12.6%)"),
    (claim("failed", items=["q0", "q1"]), "not so that every model fails `q1`."),
]


@pytest.fixture
def ask(cli, server):
    """`ask("sums", findings=[...])` analyzes those runs with an analyst who replies so."""

    def call(*arguments, **reply):
        server.script = lambda _: json.dumps({"findings": [], **reply})
        return cli("analyze", *arguments, "--model", "endpoint/analyst", "--api-base", server.url)

    return call


@pytest.fixture
def small(cli):
    """Scores `ada` and `bob` on 12 items with one long policy. Both fail q0, and `bob` q1 too."""
    policy = " ".join(f"Rule {n} of the shop holds for every order." for n in range(60))
    rows = [
        {
            "id": f"q{n}",
            "model": model,
            "input": f"{policy} Customer {n} has a 30-day pass. What is {n} + 100?",
            "target": str(n + 100),
            "output": f"So says {model} of q{n}: {n + 100 + 50 * (n < wrong)}",
        }
        for model, wrong in (("ada", 1), ("bob", 2))
        for n in range(12)
    ]
    assert cli("import", write_rows("shop.jsonl", rows), "--scorer", "numeric").code == 0


def prompt_of(server):
    return server.requests[-1]["messages"][-1]["content"]


def test_ten_false_claims_are_refused_and_ten_true_ones_kept(cli, server, ask):
    def answer(model, n):
        if (model, n) == ("ada", 1):
            return "It cannot be determined."
        return str(n + 7 + (n in WRONG[model]))

    rows = [
        {"id": f"q{n}", "input": f"What is {n} + 7?", "target": str(n + 7)}
        | {"category": CATEGORIES[n % 4], "model": model, "output": answer(model, n)}
        for model in WRONG
        for n in range(1000)
    ]
    assert cli("import", write_rows("support.jsonl", rows), "--scorer", "numeric").code == 0
    findings = [each for pair in zip(TRUE, FALSE, strict=True) for each, _ in pair]
    report = ask("support", "--json", "--markdown", "report.md", findings=findings).json
    narrative = report["narrative"]
    for kept, (sent, words) in zip(narrative["findings"], TRUE, strict=True):
        assert (kept["kind"], kept["checked"]) == (sent["kind"], True)
        assert words in kept["text"]
        assert kept["facts"]
    for removed, (sent, words) in zip(narrative["removed"], FALSE, strict=True):
        assert (json.loads(removed["text"])["kind"], removed["status"]) == (sent["kind"], "refused")
        assert words in removed["reason"]
    written = Path("report.md").read_text()
    assert "## Claims refused" in written
    assert "gpt-9" not in written
    assert len(server.requests) == 1

    shown = narrative["items_shown"]
    assert re.findall(r"^Item `(\w+)`", prompt_of(server), re.MULTILINE) == shown
    assert len(shown) == 10
    assert {CATEGORIES[int(each[1:]) % 4] for each in shown} == set(CATEGORIES[:3])
    assert "q1" in shown  # It is the one failure of its cause.
    assert set(re.findall(r"`(q\d+)`", prompt_of(server))) == set(shown)
    assert "F1: Models: 3." in prompt_of(server)
    assert len(prompt_of(server)) < 6000


def test_it_is_shown_what_differs_among_failed_items_in_a_fence(server, ask, small):
    ask("shop")
    _, fenced = re.search(r"<failed-(\w+)>\n(.*)\n</failed-\1>", prompt_of(server), re.S).groups()
    for text in ("Customer 1 has", "What is 1 + 100?", "Reference: 101", "So says bob of q1: 151"):
        assert text in fenced
    assert "Rule 20" not in fenced
    assert "q2" not in fenced
    assert "ada of q1" not in fenced
    assert "Item `q0`, failed by all" in fenced


@pytest.mark.parametrize(
    ("secret", "shown"), [("says bob of q0", ["q0", "q1"]), ("Customer 0 has", ["q1"])]
)
def test_redacted_text_is_not_sent(cli, server, ask, small, secret, shown):
    ask("shop")
    assert secret in prompt_of(server)
    assert cli("redact", "--containing", secret, "--reason", "private", "--yes").code == 0
    assert sorted(ask("shop", "--json").json["narrative"]["items_shown"]) == shown
    assert secret not in prompt_of(server)


def test_a_held_out_models_answers_and_failures_are_not_sent(cli, server, ask, small):
    held = cli("predict", "shop", "--model", "bob", "--low", 0, "--high", 1, "--held-out")
    assert held.code == 0, held.err
    assert ask("shop", "--json").json["narrative"]["items_shown"] == ["q0"]
    assert "says ada" in prompt_of(server)
    assert "says bob" not in prompt_of(server)
    alone = ask("shop:bob", proposals=[{"text": "Add items."}])
    assert "It saw no failed item" in alone.out
    assert "<failed-" not in prompt_of(server)


def test_opinions_are_marked_everywhere_and_hold_no_figure(ask, small):
    opinions = [
        {"kind": "shared", "items": ["q0", "q1"], "text": "Both have a `30-day` pass."},
        {"kind": "cause", "facts": ["F1"], "text": "`declined` is 99.8% of the failures."},
        {"kind": "shared", "items": ["q0", "q5"], "text": "Passed, and so never shown."},
        {"kind": "shared", "text": "Of no item."},
        {"kind": "cause", "text": "Of nothing."},
        {"kind": "cause", "facts": ["F99"], "text": "Of no fact."},
    ]
    reply = {"opinions": opinions, "proposals": [{"facts": [2], "text": "Raise it from 12.5%."}]}
    terminal = ask("shop", "--markdown", "report.md", **reply).out
    assert "[number] hides a figure" in terminal
    analysis = Analysis.model_validate(ask("shop", "--json", **reply).json)
    narrative = analysis.narrative
    texts = [
        "Both have a `30-day` pass.",
        "`declined` is [number]% of the failures.",
        "Raise it from [number]%.",
    ]
    kept = narrative.opinions + narrative.proposals
    assert [(each.text, each.checked) for each in kept] == [(text, False) for text in texts]
    assert [each.text for each in narrative.removed] == [each["text"] for each in opinions[2:]]
    for shown in (terminal, Path("report.md").read_text(), "\n".join(briefing(analysis))):
        lines = [line for line in shown.splitlines() if any(text in line for text in texts)]
        assert [line.lstrip("- ")[:7] for line in lines] == ["Opinion"] * 3
        assert not re.search(r"99\.8|12\.5|never shown", shown)


def test_claims_on_a_partial_run_are_not_checked(cli, server, ask):
    where = ("--model", "endpoint/acc0", "--api-base", server.url, "--limit", 12, "--json")
    run = cli("run", write_rows("sums.jsonl", sums(40)), *where).json["run"]
    shown = ask(run, findings=[claim("most_failures", cause="wrong_answer")]).out
    assert "Claims that these runs cannot check" in shown
    assert "ran only a part of the benchmark" in shown
    assert "It made no claim that could be confirmed." in shown
