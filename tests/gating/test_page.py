"""The HTML page has every changed answer, whole, and nothing in it can act."""

import re
from html import unescape
from pathlib import Path

from benchledger.domain.decisions import Decision
from benchledger.services.reports import decision_html
from tests.gating.test_metrics import configure
from tests.support.cli import write_rows
from tests.support.reports import FILES, HOSTILE, number_of
from tests.support.server import Reply, add_up, sums


def scripted(replies):
    return lambda body: replies.get(number_of(body)) or add_up(body)


def sections():
    """The ids of the items under each kind, which ends with + if it is unfolded."""
    parts = Path("gate.html").read_text().split('<details class="items ')[1:]
    return {
        re.match(r"\w+", part)[0] + "+" * (" open>" in part[:60]): re.findall(r"<h4>([\w-]+)", part)
        for part in parts
    }


def test_every_changed_answer_is_there_once_and_whole(reported):
    configure("{must_pass: [sum-0007]}")
    long, error = "very " * 30_000 + "ANSWER: -1", Reply("Out of order", status=400)
    old = {1: "ANSWER: -1", 5: error, 6: error, 7: "ANSWER: -1"}
    new = {0: long, 2: error, 3: "Surely ANSWER: 38", 4: "sloppy ANSWER: 76", 6: error, 7: old[7]}
    reported(scripted(old), scripted(new))
    assert sections() == {
        "lost+": ["sum-0000"],
        "error+": ["sum-0002", "sum-0006"],
        "metric+": ["sum-0004"],
        "required+": ["sum-0007"],
        "gained+": ["sum-0001"],
        "uncompared": ["sum-0005"],
        "reworded": ["sum-0003"],
    }
    html = Path("gate.html").read_text()
    assert "<mark>Surely </mark>" in html
    assert "score 1 → 1, precision 1 → 0" in html
    assert long in html
    assert html.count("Out of order") == 5


def test_an_unchanged_run_says_so(reported):
    write_rows("sums.jsonl", sums(10))
    reported(add_up, add_up)
    assert (sections(), "No answer changed." in Path("gate.html").read_text()) == ({}, True)


def test_without_a_baseline_every_answer_is_listed_the_worst_first(run, server):
    write_rows("sums.jsonl", sums(3))
    server.script = scripted({2: "ANSWER: -1"})
    run("m", *FILES)
    assert sections() == {"uncompared+": ["sum-0002", "sum-0000", "sum-0001"]}


def test_a_decision_alone_is_a_fragment_that_keeps_its_advice(gate):
    name = "<img src=zq> $zq$"
    outcome = gate([1] * 20, [0] * 20, category=[name] * 20)
    html = decision_html(Decision.model_validate(outcome.json))
    assert html.lstrip().startswith("<div")
    assert ("<img" in html, name in unescape(html)) == (False, True)
    assert "benchledger compare" in html
    assert all(check["name"] in html for check in outcome.json["comparisons"][0]["checks"])


def test_in_a_browser_text_stays_text_and_nothing_is_fetched(reported, page):
    name = "\"'><img src=zq.png>" + "w" * 150
    rows = [row | {"input": row["input"] + HOSTILE, "category": name} for row in sums(10)]
    write_rows("sums.jsonl", rows)
    replies = {0: HOSTILE, 1: Reply(HOSTILE, status=400), 2: "w" * 3000}
    prompt = HOSTILE[:-3].replace("{{ zq }}", "")
    reported(add_up, scripted(replies), "--as", name, after=("--system", prompt))
    url, requests, messages = Path("gate.html").absolute().as_uri(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(url)
    assert (requests, messages, page.title()) == ([url], [], "benchledger: inconclusive")
    assert page.locator("script, img, link, body meta, body style, [src], [onerror]").count() == 0
    shown = page.locator(".lost .sides > :last-child > .text").first.text_content()
    assert shown.startswith(HOSTILE.split("\r")[0] + "\\r    zq\\u202e\\x1b[31m")
    assert page.locator(".badge").first.evaluate("e => getComputedStyle(e).fontWeight") == "600"
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 4000})
        assert page.evaluate("document.documentElement.scrollWidth") == width

    # Had the escaping failed, the page's policy would still stop a script.
    html = Path("gate.html").read_text()
    Path("gate.html").write_text(html.replace("<h1>", "<script>document.title='ran'</script><h1>"))
    page.reload()
    assert (page.title(), "Content Security Policy" in messages[0]) == (
        "benchledger: inconclusive",
        True,
    )
