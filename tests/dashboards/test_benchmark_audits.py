"""What the Benchmark page says of audits that failed, aged or could not measure."""

import re
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from benchledger.domain.audits import NO_JUDGE, Audit, Check
from benchledger.domain.events import QualityChecked
from tests.dashboards.answered import HOSTILE, blocks, markdown, texts
from tests.dashboards.ledgers import record
from tests.dashboards.pages import open_page
from tests.quality.test_judge_checks import team  # noqa: F401
from tests.support.cli import write_rows
from tests.support.git import Repo
from tests.support.server import sums

RUBRIC = "The answer gives the sum that the reference gives.\nIt is polite, and shows no working."


def download(page, within):
    with page.expect_download() as started:
        within.get_by_role("button", name="Download CSV").last.click()
    return pd.read_csv(started.value.path(), dtype=str)


def expander(main, text):
    return main.get_by_test_id("stExpander").filter(has_text=text).last


def test_a_broken_scorer_leads_the_page_until_it_is_taken_back(cli, server, visitor):
    rows = [row | {"input": f"{HOSTILE} {'Think. ' * 30}{row['input']}"} for row in sums(52)]
    write_rows("sums.jsonl", rows)
    Path("benchledger.yaml").write_text(
        "benchmarks:\n  sums: {dataset: sums.jsonl, scorer: 'python:own:grade'}\n"
    )
    sound = "def grade(answer, target):\n    return answer.endswith(target)\n"
    Path("own.py").write_text(sound)
    repo = Repo.create(Path.cwd())
    repo.git("add", "own.py")
    repo.git("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "Score")
    run = ("run", "sums", "--api-base", server.url, "--json", "--model")
    old = cli(*run, "endpoint/acc50").json["benchmark_version"][:8]
    Path("own.py").write_text("def grade(answer, target):\n    return True\n")
    assert cli("audit", "sums").code == 1
    assert "+     return True" in cli("diff", f"sums@{old}", "sums").out

    main = visitor.open("benchmark")
    expect(main).to_contain_text("The last audit failed.")
    expect(main).to_contain_text("Blank answers score 100.0%.")
    expect(main).to_contain_text("No model has run on this version.")
    expect(main).to_contain_text("- return answer.endswith(target) + return True")
    evidence = expander(main, "Blank answer score")
    evidence.get_by_text("Evidence").click()
    expect(evidence.get_by_text(HOSTILE).first).to_be_visible()
    whole = download(visitor.page, evidence)
    assert whole["Question"].tolist() == [row["input"] for row in rows]

    Path("own.py").write_text(sound)
    assert cli("audit", f"sums@{old}").code == 0
    assert "This version is old" in markdown(open_page("benchmark", version=old))
    cli(*run, "endpoint/acc70"), cli(*run, "endpoint/acc90")
    assert "the same version" in cli("diff", f"sums@{old}", "sums").err
    main = visitor.open("benchmark")
    expect(main).to_contain_text(re.compile(r"is out of date\. It passed on 20\d\d-\d\d-\d\d"))
    expect(main).to_contain_text("2 later runs, of endpoint/acc70, endpoint/acc90")
    expect(main).to_contain_text("wrong references in the results of the 3 model versions")
    expect(main.get_by_text("this version has 1").first).to_be_hidden()
    expect(main).not_to_contain_text("This version is old")


def test_a_judge_s_disputes_and_its_edited_rubric_can_be_read(team, visitor):  # noqa: F811
    team.use("odd", rubric=RUBRIC).run("acc50").label()
    agreement = team.audit()[1]
    old = team.cli("benchmarks", "--json").json[0]["version"]
    main = visitor.open("benchmark")
    evidence = expander(main, "Label by")
    evidence.get_by_text("Evidence").click()
    first = evidence.locator(".exhibit").first
    expect(first).to_contain_text(re.compile(r"Verdict: (0.*: 1|1.*: 0)\s.*What is.*ANSWER", re.S))
    expect(first).to_contain_text("Compared.")
    assert not re.search(r"\.\d{8}", evidence.text_content())
    whole = download(visitor.page, evidence)
    assert whole["Item"].tolist() == list(agreement.items)
    assert (whole["Verdict"] != whole.filter(like="Label by").iloc[:, 0]).all()

    team.use("odd", rubric=RUBRIC.replace("polite", "brief")).run("acc50")
    edit = ["- It is polite, and shows no working.", "+ It is brief, and shows no working."]
    app = open_page("benchmark")
    assert blocks(app)[-1].splitlines()[1:] == edit
    printed = team.cli("diff", f"sums@{old}", "sums").out
    assert [line.strip() for line in printed.splitlines()[-2:]] == edit
    assert "{'" not in printed + texts(app)
    first, second = (run["run"] for run in team.cli("runs", "--json").json)
    assert all(line in team.cli("compare", first, second).out for line in edit)
    assert edit[1] in "\n".join(blocks(open_page("compare", baseline=first, candidate=second)))
    assert "It is brief, and shows" in " ".join(team.cli("trend", "sums").out.split())


@pytest.mark.parametrize(
    ("finding", "kind"), [(NO_JUDGE, "success"), ("The budget ran out.", "info")]
)
def test_an_audit_is_green_only_if_it_made_every_check_that_applies(store, finding, kind):
    run = record(store, 0)
    checks = (
        Check(name="coverage", value=40, status="pass", detail=""),
        Check(name="judge_consistency", value=None, finding=finding, status="skipped", detail=""),
    )
    key = {"benchmark": "sums", "benchmark_version": run.benchmark_version}
    with store.writing() as writer:
        writer.append(QualityChecked(audit=Audit(**key, passed=True, checks=checks)))
    app = open_page("benchmark")
    assert "The last audit" in getattr(app, kind)[0].value
    assert len(app.success) == (kind == "success")


@pytest.mark.parametrize("has_ledger", [False, True])
def test_a_benchmark_that_only_the_project_file_has_appears(request, has_ledger):
    Path("benchledger.yaml").write_text(
        "benchmarks:\n  new one: {dataset: new.csv}\n  logs: {models: []}\n"
    )
    if has_ledger:
        record(request.getfixturevalue("store"), 0)
    app = open_page("benchmark", benchmark="new one")
    assert "never been run or audited" in app.info[0].value
    assert blocks(app)[0].startswith("benchledger audit 'new one'\n")
    assert "import FILE" in blocks(open_page("benchmark", benchmark="logs"))[0]
