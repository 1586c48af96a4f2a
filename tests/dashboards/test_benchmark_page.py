from dataclasses import replace
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect

from benchledger.quality.item_analysis import analyse_items
from tests.dashboards.answered import HOSTILE, ask, blocks, figures, markdown, table, texts
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.support import server as chat


def test_each_empty_section_names_its_command(store):
    assert "benchledger run" in blocks(open_page("benchmark"))[0]
    run = record(store, 0, 0, benchmark=sums(name="my sums"), status="stopped")
    app = open_page("benchmark")
    assert blocks(app) == [f"benchledger audit 'my sums@{run.benchmark_version[:8]}'"] * 2
    assert "benchledger run 'my sums'" in texts(app)
    assert "--reason" in markdown(app)
    assert not app.get("vega_lite_chart")


def test_difficulty_is_drawn_for_one_model_and_fitted_for_three(store):
    run = record(store, 0, 0)
    app = open_page("benchmark")
    assert app.get("vega_lite_chart")
    assert "Difficulty" not in table(app, "Item")
    for day, right in enumerate((20, 30), 1):
        record(store, day, right, id=f"openai/{right}")
    app = open_page("benchmark")
    fitted = analyse_items(store, "sums", run.benchmark_version).items
    assert table(app, "Item")["Difficulty"].tolist() == [item.difficulty for item in fitted]
    assert (figures(app)["Model versions"], figures(app)["Dead items"]) == ("3", "10")


def test_versions_show_their_reasons_and_differences_as_text(store):
    first = sums(10, name=HOSTILE)
    corrected = first.items[1].model_copy(update={"target": (HOSTILE,)})
    items = (corrected, *sums(12).items[2:])
    second = replace(first, items=items, prompt="Say: {{ input }}", reason=HOSTILE)
    record(store, 0, 5, benchmark=first), record(store, 1, 5, benchmark=second)
    app = open_page("benchmark")
    assert app.selectbox(key="version").value == second.version[:8]
    assert table(app, "Reason")["Reason"].fillna("").tolist() == [HOSTILE, ""]
    assert table(app, "Change")["Item"].tolist() == ["10", "11", "0"]
    assert f"target:  2  →  {HOSTILE}" in texts(app)
    assert "→  Say: {{ input }}" in texts(app)
    assert "hostile" not in markdown(app)

    older = open_page("benchmark", benchmark=HOSTILE, version=first.version)
    assert older.selectbox(key="version").value == first.version[:8]
    assert "2 added, 1 removed, 1 edited, 8 unchanged" in texts(older)
    assert "not here: zzz" in texts(open_page("benchmark", version="zzz"))


def test_an_audit_shows_its_remedies_and_the_answers_behind_a_suspect(cli, server, visitor):
    rows = [row | {"id": HOSTILE + row["id"], "category": HOSTILE} for row in chat.sums(30)]
    rows[4] |= {"target": "999", "input": "Think. " * 40 + rows[4]["input"]}

    def script(body):
        right = chat.add_up(body | {"model": ""})
        return right if chat.add_up(body) == right else f"ANSWER: -{body['model'][3:]}"

    server.script = script
    for accuracy in (60, 70, 80, 90, 100):
        ask(cli, server, f"acc{accuracy}", rows=rows)
    Path("benchledger.yaml").write_text("quality: {difficulty: {at_most: 0.9}}")
    audit = cli("audit", "sums", "--strict", "--json").json
    app = open_page("benchmark")
    assert "strict audit failed" in app.error[0].value
    assert all(check["finding"] in texts(app) for check in audit["checks"])
    assert "→ The maximum is 90%. The benchmark is saturated" in texts(app)
    assert any(list(each.value) == ["Category", "Items"] for each in app.dataframe)
    assert table(app, "Why")["Item"].tolist() == audit["suspects"] == [rows[4]["id"]]
    assert blocks(app)[:2] == [rows[4]["input"], "999"]
    assert table(app, "This item")["Answer"][0] == chat.sums(30)[4]["target"]
    assert "hostile" not in markdown(app)

    visitor.resize(390, 800)
    main = visitor.open("benchmark", item=rows[4]["id"])
    expect(main.locator("code", has_text=rows[4]["input"])).to_be_in_viewport()
    for name, column in (("suspects", "Question"), ("suspect-answers", "input")):
        with visitor.page.expect_download() as started:
            main.locator(f".st-key-download-{name} button").first.click()
        assert set(pd.read_csv(started.value.path())[column]) == {rows[4]["input"]}

    suspect, answers = visitor.page.url, main.locator("[class*=suspect-answers] .stDataFrame")
    visitor.click_row(answers, 0)
    expect(main.get_by_text(f"Item {rows[4]['id']}")).to_be_in_viewport()
    visitor.page.go_back()
    expect(answers).to_be_in_viewport()
    assert visitor.page.url == suspect
