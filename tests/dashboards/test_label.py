import json
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from benchledger.quality import labels
from benchledger.quality.labels import draw_sample, read_labels, record_labels
from tests.dashboards.ledgers import record
from tests.dashboards.pages import open_page
from tests.dashboards.releases import MARKUP, release
from tests.support.server import Reply

WRITABLE = """
from benchledger.dashboards.app import Access, main
main("label", Access(writes=True))
"""


def press(app, *labels):
    for label in labels:
        next(button for button in app.button if button.label == label).click().run()
        assert not app.exception
    return app


def page_for(name, **parameters):
    app = AppTest.from_string(WRITABLE, default_timeout=120)
    app.query_params.update(parameters)
    app.run().text_input[0].set_value(name).run()
    assert not app.exception
    return app


def question(app):
    return next(each.value for each in app.code if each.value.endswith("?"))


def count(app):
    return app.get("progress")[0].proto.text


def test_an_empty_page_names_the_commands_that_fill_it():
    assert "benchledger run" in open_page("label").code[0].value


def test_nothing_can_be_labelled_without_the_flag(cli):
    release(cli)
    app = open_page("label")
    assert "--allow-writes" in app.code[0].value
    assert not app.button


def test_on_a_phone_each_grade_is_kept_and_can_be_corrected(visitor, cli, store):
    release(cli, broken=10)
    visitor.resize(390, 600)
    main, page = visitor.open("label"), visitor.page
    main.get_by_label("Your name").fill("Zoë; O'Neil")
    page.keyboard.press("Enter")
    for number, grade in enumerate(("Pass", "Fail"), 1):
        main.get_by_role("button", name=grade).click()
        expect(main).to_contain_text(f"You have graded {number} answer")
        visitor.drawn()
    asked = main.get_by_test_id("stCode").first
    waiting = asked.inner_text()

    page.reload()
    expect(asked).to_have_text(waiting)
    visitor.resize(1280)
    page.get_by_role("link", name="Trends").click()
    expect(main.get_by_role("heading", name="Trends")).to_be_visible()
    page.get_by_role("link", name="Label").click()
    expect(main).to_contain_text("2 of the 20 answers")
    expect(asked).to_have_text(waiting)

    main.get_by_role("button", name="Previous").click()
    expect(main).to_contain_text("You graded this answer Fail")
    visitor.drawn().get_by_role("button", name="Partial").click()
    expect(main).to_contain_text("Corrected to Partial")
    expect(asked).to_have_text(waiting)
    assert list(read_labels(store, "sums").values()) == [{"Zoë; O'Neil": v} for v in (1, 0.5)]
    expect(main).not_to_contain_text("prod")


def test_a_skipped_answer_comes_round_again_and_any_grade_can_be_corrected(cli, store):
    release(cli, "--limit", 3)
    app = page_for("ann")
    skipped = question(app)
    first = question(press(app, "Skip"))
    assert question(press(app, "Pass", "Pass")) == skipped != first
    assert "every recent answer" in press(app, "Pass").info[0].value

    app = page_for("Ann")
    app.selectbox(key="reviewed").set_value(next(iter(read_labels(store, "sums")))).run()
    assert question(app) == first
    press(app, "Fail")
    assert list(read_labels(store, "sums").values()) == [{"ann": v} for v in (0, 1, 1)]
    assert "3 of the 20" in count(app)


def test_a_grade_that_cannot_be_saved_says_so_and_stays_on_the_page(cli, store):
    release(cli)
    app = page_for("two\nlines")
    asked = question(app)
    assert "not saved" in press(app, "Pass").error[0].value
    assert (question(app), read_labels(store, "sums")) == (asked, {})


def test_a_long_history_is_graded_from_its_end_and_counted_whole(cli, store, monkeypatch):
    monkeypatch.setattr(labels, "RECENT_RESULTS", 20)
    release(cli, broken=20)
    release(cli)
    sample = draw_sample(store, "sums", 50)
    old = [each.id for each in sample if each.answer == MARKUP]
    record_labels(store, "sums", dict.fromkeys(old, 0), "bo")
    app = page_for("ann")
    assert "20 answers, but nearly all have one grade" in count(app)
    for _ in range(3):
        assert MARKUP not in [each.value for each in app.code]
        press(app, "Pass")
    assert "23 answers, and the audit needs 20" in count(app)
    assert app.get("progress")[0].proto.value == 100


def test_scores_without_answers_get_a_plain_message(store):
    record(store, 0)
    assert "holds no answers" in page_for("ann").text[0].value


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "runs_again"), [(None, False), ("tone", True)])
def test_after_a_rubrics_edit_the_pages_commands_bring_the_labels_back(
    cli, server, store, metric, runs_again
):
    server.script = lambda _: json.dumps({"reason": "Fine.", "verdict": "correct"})
    judge = {"name": "judge", "model": "endpoint/j", "api_base": server.url}
    judge["rubric"] = {"file": "rubric.txt"}
    scorers = {"scorers": ["contains", judge | {"as": metric}]} if metric else {"scorer": judge}
    settings = {"benchmarks": {"sums": {"dataset": "sums.csv", **scorers}}}
    Path("benchledger.yaml").write_text(json.dumps(settings))
    Path("sums.csv").write_text("question,answer\n1 + 1?,2\n2 + 2?,4\n")
    Path("rubric.txt").write_text("Is it right?")
    Path("bots.py").write_text("".join(f"def {n}(prompt):\n    return '{n}'\n" for n in "abc"))
    link = {"metric": metric} if metric else {}
    for model in "ab":
        assert cli("run", "sums", "--model", f"python:bots:{model}").code == 0
    app = press(page_for("ann", **link), *["Pass"] * 4)
    assert ("4 of the 20" in count(app), list(app.warning)) == (True, [])

    Path("benchledger.yaml").write_text(json.dumps(settings).replace("endpoint/j", "endpoint/k"))
    assert "0 of the 20" in count(app.run())
    Path("benchledger.yaml").write_text(json.dumps(settings))
    Path("rubric.txt").write_text("Is it right, and polite?")
    assert "0 of the 20" in count(app.run())
    assert "rubric was edited" in app.warning[0].value
    commands = app.code[0].value
    if runs_again:
        assert cli("run", "sums", "--model", "python:bots:c").code == 0
    assert "have not scored 4 labelled answers" in app.run().warning[0].value
    assert app.code[0].value == commands
    assert cli("label", "sums").err.count("benchledger rescore") == 2

    advised = re.findall(
        r"benchledger rescore \w+ --to \w+@\w+", cli("audit", "sums", "--json").out
    )
    assert {each.partition(" --to")[0] for each in advised} == set(commands.splitlines())
    for command in advised if runs_again else commands.splitlines():
        assert cli(*shlex.split(command)[1:]).code == 0
    assert ("4 of the 20" in count(app.run()), list(app.warning)) == (True, [])
    assert "4 scored answers have a person's label" in cli("audit", "sums", "--json").out

    Path("sums.csv").write_text("question,answer\n1 + 1?,two\n2 + 2?,4\n")
    cli("audit", "sums")
    assert "leaves out 2 labelled answers" in app.run().warning[0].value
    assert "0 of the 20" in count(app)
    assert cli("run", "sums", "--model", "python:bots:a").code == 0
    assert "leaves out 2 labelled answers" in app.run().warning[0].value
    assert "1 of the 20" in count(app)


def test_a_label_of_a_tool_call_counts_too(cli, server, store):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    server.script = lambda _: Reply(None, "tool_calls", message={"tool_calls": [call]})
    Path("sums.csv").write_text("question,answer\n1 + 1?,2\n")
    cli("run", "sums.csv", "--model", "endpoint/m", "--api-base", server.url)
    app = page_for("ann")
    assert "add" in app.code[-1].value
    assert "1 of the 20" in count(press(app, "Fail"))
