import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import expect

from benchledger.domain.bisections import BisectionEnded, BisectionStarted
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch
from tests.dashboards.ledgers import record, sums
from tests.dashboards.visitor import WIDTHS
from tests.support.cli import write_rows

LONG_NAME = "a-model-with-a-deployment-name-that-is-as-long-as-a-phone-is-wide"
_BACKGROUND = "app => getComputedStyle(app).backgroundColor"
SPAM_FILTER = """
from pathlib import Path

def judge(prompt):
    first = prompt.split("<answer_a-")[-1].split("</answer_")[0]
    return '{"reason": "<b>Plain</b>", "verdict": "%s"}' % ("B" if "Hm." in first else "A")

def answer(prompt):
    n = int(prompt.split()[1])
    if not Path("swapped").exists():
        return "spam" if n % 2 else "<i>ham</i>"
    if n % 3 == 0:
        raise ValueError("Quota of <b>acme</b> is spent")
    return {1: "Hm.", 2: "spam", 4: "spam"}.get(n, "SPAM" if n % 2 else "<i>HAM</i>")
"""
ASSISTANT = """
import json

def answer(prompt):
    passages = [{"id": id, "text": f"<b>{id}</b> text"} for id in ("returns", "jobs", "refunds")]
    return {"text": "Returns are free. Refunds take <b>5 days</b>.", "passages": passages}

def judge(prompt):
    said = ["Returns are free", "refunds take <b>5 days", "Money comes back soon"]
    claims = [{"claim": claim, "supported": claim == said[0]} for claim in said]
    return json.dumps({"claims": claims, "answerable": True})
"""
WAITING_MODEL = """
import time
from pathlib import Path

def answer(prompt):
    n = int(prompt.split()[0])
    while n >= int(Path("allowed").read_text() or 0):
        time.sleep(0.05)
    return str(n + 100 if n % 2 else 0)
"""


def figure(main, label):
    return main.get_by_test_id("stMetric").filter(has=main.page.get_by_text(label, exact=True))


def download(main, name):
    with main.page.expect_download() as started:
        main.locator(f"[class*=st-key-download-{name}] button").click()
    text = Path(started.value.path()).read_bytes().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def wait_for_scores(store, process, count):
    while [run.scored for run in list_runs(store)] != [count]:
        assert process.poll() is None
        time.sleep(0.1)


def record_culprit(store, commit):
    batch = Batch()
    finding = {"culprit": batch.text(commit), "message": batch.text("It is <b>Be brief</b>.")}
    batch.add(BisectionStarted(bisection="b", question="q", benchmark="mail", model=LONG_NAME))
    figures = {"confidence": 0.97, "calls": 38, "is_final": True}
    batch.add(BisectionEnded(bisection="b", outcome="culprit", **figures, **finding))
    with store.writing() as writer:
        writer.write(batch)


def test_a_classifier_that_broke_leads_from_its_comparison_to_its_items(cli, store, visitor):
    Path("spam_filter.py").write_text(SPAM_FILTER)
    classes = ["<i>ham</i>", "spam"]
    rows = [{"id": f"m{n}", "input": f"Mail {n}", "target": classes[n % 2]} for n in range(60)]
    model = "--model", "python:spam_filter:answer", "--as", LONG_NAME
    command = "run", write_rows("mail.jsonl", rows), *model, "--scorer", "label", "--json"
    for _ in range(2):  # Drift needs to know how much the model varies.
        old = cli(*command).json["run"]
    Path("swapped").touch()
    new = cli(*command).json["run"]
    cli("compare", old, new, "--judge", "python:spam_filter:judge")
    record_culprit(store, "c" * 40)

    visitor.page.emulate_media(color_scheme="dark")
    main = visitor.open("compare", baseline=old, candidate=new)
    checks = main.get_by_role("list", name="Checks")
    expect(checks).to_contain_text("20 of 60 results are errors")
    expect(main.get_by_text(f"git show {'c' * 40}")).to_be_visible()
    expect(main.get_by_text("It is <b>Be brief</b>.")).to_be_visible()
    expect(main.get_by_role("row", name="<i>ham</i> spam 0 → 2")).to_be_visible()
    expect(main.get_by_text("The results changed under the same model version")).to_be_visible()
    main.get_by_role("link", name="Read the answers that it compared").click()
    expect(main.get_by_text("Item m1", exact=True)).to_be_in_viewport()
    expect(main.get_by_test_id("stColumn").filter(has_text="Preferred")).to_contain_text("Baseline")
    expect(main.get_by_text("<b>Plain</b>")).to_be_visible()
    visitor.expect_readable()

    main.get_by_role("link", name=f"Run {new}").click()
    for width in (*WIDTHS, 900):
        visitor.resize(width, 800)
        expect(figure(main, "Score")).to_be_in_viewport(ratio=1)
        expect(figure(main, "Errors")).to_be_in_viewport(ratio=1)
        visitor.page.wait_for_function(
            """[...document.querySelectorAll("[data-testid=stMain], [data-testid=stMetricValue] *")]
            .every(each => each.scrollWidth <= each.clientWidth)"""
        )
    expect(main.get_by_text("20 of 60 answers ended in an error")).to_be_visible()
    expect(main.get_by_role("row", name="macro_f1")).to_be_visible()

    main.get_by_role("link", name="Read the errors").click()
    expect(main.get_by_text("The error of 20 answers")).to_be_in_viewport()
    expect(main.get_by_text("Quota of <b>acme</b> is spent").first).to_be_in_viewport()

    matrix = main.get_by_role("region", name="Confusion matrix")
    background = visitor.page.get_by_test_id("stApp").evaluate(_BACKGROUND)
    expect(matrix.get_by_role("rowheader").first).to_have_css("background-color", background)
    expect(matrix.get_by_title("spam → unreadable: 1 of 20")).to_have_text("1")
    matrix.get_by_title("<i>ham</i> → spam: 2 of 20").click()
    expect(main.get_by_text("2 of 60 items")).to_be_in_viewport()
    visitor.drawn()
    assert [row["item"] for row in download(main, "results")] == ["m2", "m4"]


def test_a_link_opens_at_its_item_with_claims_and_passages_marked(cli, visitor):
    Path("assistant.py").write_text(ASSISTANT)
    relevant = ["returns", "refunds", "vouchers"]
    write_rows("faq.jsonl", [{"id": n, "input": f"Why {n}?", "relevant": relevant} for n in "abc"])
    judge = {"name": "grounded", "model": "python:assistant:judge"}
    faq = {"dataset": "faq.jsonl", "scorers": [judge, {"name": "retrieval", "k": 2}]}
    Path("benchledger.yaml").write_text(json.dumps({"benchmarks": {"faq": faq}}))
    run = cli("run", "faq", "--model", "python:assistant:answer", "--json").json["run"]
    cli("gate", run)
    cli("promote", run)
    visitor.resize(390, 800)
    main = visitor.open("run", run=run, item="b")
    expect(main.get_by_text("Why b?", exact=True).last).to_be_in_viewport()
    expect(main.locator("mark")).to_have_text(["Refunds take <b>5 days"])
    expect(main.locator(".claims li")).to_have_text(["Money comes back soon"])
    expect(main.locator(".passage")).to_have_text(
        [
            "1. returns · ✓ relevant <b>returns</b> text",
            "2. jobs <b>jobs</b> text",
            "3. refunds · relevant, but not in the top 2 <b>refunds</b> text",
            "✗ Missed refunds",
            "✗ Missed vouchers",
        ],
        use_inner_text=True,
    )
    expect(main.get_by_text("Gate:")).to_contain_text("out of date")


def test_a_download_goes_past_the_rows_of_the_table(store, visitor):
    question = "=" + "long " * 60
    benchmark = sums(1100)
    items = tuple(item.model_copy(update={"input": question + item.id}) for item in benchmark.items)
    record(store, 0, 50, benchmark=type(benchmark)("sums", items, benchmark.scorer))
    main = visitor.open("run", score="wrong")
    expect(main.get_by_text("The table shows 1,000 of 1,050")).to_be_visible()
    inputs = [row["input"] for row in download(main, "results")]
    assert inputs == [f"'{question}{n}" for n in range(50, 1100)]


def test_a_live_run_keeps_its_table_in_place_and_says_when_it_dies(store, visitor):
    Path("waiting.py").write_text(WAITING_MODEL)
    Path("allowed").write_text("60")
    rows = [{"id": f"q{n}", "input": f"{n} + 100?", "target": str(n + 100)} for n in range(100)]
    model = "--model", "python:waiting:answer", "--scorer", "exact"
    command = [sys.executable, "-m", "benchledger", "run", write_rows("sums.jsonl", rows), *model]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for_scores(store, process, 60)
            main = visitor.open("run", state="scored")
            grid = main.locator(".dvn-scroller").first
            grid.evaluate("grid => grid.scrollTop = 20 * 35")
            expect(main.get_by_test_id("glide-cell-1-21")).to_be_attached()
            visitor.click_row(main.get_by_test_id("stDataFrame").first, 21, top_row=20)
            expect(main.get_by_text("Item q42", exact=True)).to_be_visible()

            Path("allowed").write_text("80")
            expect(main.get_by_text("Still running, with 20 answers to come")).to_be_visible()
            expect(main.get_by_text("Rows have kept their places")).to_be_visible()
            visitor.drawn()
            assert grid.evaluate("grid => grid.scrollTop") == 20 * 35
            expect(main.locator("td[aria-selected=true]")).to_have_text("q42")
            expect(main.get_by_text("Item q42", exact=True)).to_be_visible()
            main.get_by_role("button", name="Sort again").click()
            expect(main.get_by_text("80 of 100 items: errors first")).to_be_visible()
        finally:
            process.kill()
    [run] = list_runs(store)
    expect(main.get_by_text("This run died with 20 answers to come")).to_be_visible()
    expect(main.get_by_text(f"benchledger resume {run.run}")).to_be_visible()
