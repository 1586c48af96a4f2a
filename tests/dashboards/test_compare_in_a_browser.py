"""An alert's link, opened on a phone."""

import csv
from pathlib import Path

from playwright.sync_api import expect

from tests.dashboards.ledgers import sums
from tests.support import server as chat
from tests.support.cli import write_rows
from tests.support.recorded_answers import record_answers

MODEL = "a-production-model-with-a-very-long-name-that-has-to-wrap-on-a-phone"


def test_a_resumed_run_with_errors_and_a_corrected_reference(cli, server, visitor):
    def ask(*options):
        model = "--model", "endpoint/m", "--api-base", server.url, "--as", MODEL
        return cli("run", "sums.jsonl", *model, "--json", *options).json["run"]

    def worse(body):
        if "What is 2" in str(body):
            return chat.Reply("The prompt is too long.", status=400)
        return "ANSWER: 99" if "11 + 2" in str(body) else chat.add_up(body)

    rows = chat.sums(30)
    write_rows("sums.jsonl", [rows[0] | {"target": "99"}, *rows[1:]])
    old = ask()
    write_rows("sums.jsonl", rows)
    server.script = worse
    new = ask("--budget-tokens", 100, "--param", "max_tokens=5")
    assert "is stopped" in cli("gate", new, "--baseline", old).out
    cli("resume", new, "--budget-tokens", 100_000)

    visitor.resize(390, 800)
    main = visitor.open("compare", baseline=old, candidate=new, item=rows[0]["id"])
    expect(main.get_by_text("Item sum-0000: ▼ lost")).to_be_in_viewport()
    baseline = main.get_by_test_id("stColumn").filter(has_text="Baseline's answer")
    expect(baseline).to_contain_text("Right")
    expect(baseline).not_to_contain_text("Wrong")
    expect(baseline).to_contain_text("Its own run scored it 0")

    expect(main.get_by_test_id("stAlert")).to_contain_text("as they are now")
    expect(main.get_by_test_id("stExpander")).to_contain_text("UTC: inconclusive. The run has been")
    expect(main.get_by_text("is stopped").filter(visible=True)).to_have_count(0)
    errors = main.get_by_test_id("stMetric").filter(has_text="Candidate's errors")
    expect(errors).to_contain_text("10")
    visitor.expect_readable()

    main.get_by_role("link", name="10 errors").click()
    expect(visitor.main.get_by_text("The prompt is too long.").first).to_be_in_viewport()


def test_a_metrics_download_has_every_item_with_its_whole_answers(visitor, store):
    long, benchmark = "word " * 60, sums(510)
    for day in (0, 1):
        answer = {"text": f"{long}{day}", "metrics": {"recall": 1 - day}}
        record_answers(store, day, lambda _, answer=answer: answer, benchmark=benchmark, repeats=2)
    main = visitor.open("compare")
    visitor.choose("Measure", "recall")
    visitor.page.wait_for_url("**measure=recall*")
    expect(main.get_by_text("The table shows 500 of 510")).to_be_attached()
    visitor.drawn().get_by_role("link", name="Go to the answers").click()
    expect(main.get_by_role("heading", name="510 lost, 0 gained")).to_be_in_viewport()

    with visitor.page.expect_download() as download:
        main.locator(".st-key-download-flipped-items button").click()
    lines = Path(download.value.path()).read_text(encoding="utf-8-sig").splitlines()
    rows = list(csv.DictReader(lines))
    assert len({(row["Item"], row["Candidate's repeat"]) for row in rows}) == len(rows) == 1020
    answers = {(row["Baseline's answer"], row["Candidate's answer"]) for row in rows}
    assert answers == {(f"{long}0", f"{long}1")}
