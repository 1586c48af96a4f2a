from pathlib import Path

from tests.dashboards.answered import markdown, table, texts
from tests.dashboards.pages import open_page
from tests.quality.test_suspects import answers
from tests.support.cli import write_rows


def test_an_item_that_two_models_fail_is_listed_with_its_answers(cli):
    cli("import", write_rows("quiz.jsonl", answers(["Meru", "Kibo"])), "--scorer", "contains")
    printed = cli("audit", "quiz").out
    assert "Too few models have run to tell whether a reference is wrong" in printed
    assert "Mount Kibo, which rises" in printed
    app = open_page("benchmark")
    [row] = table(app, "Why").to_dict("records")
    assert (row["Item"], row["Reference"], row["Why"]) == ("peak", "Kenya", "all 2 models fail")
    assert row["Answers"].startswith("Meru | The highest")
    assert "Too few models have run to tell" in markdown(app)
    assert "No reference is in doubt" not in markdown(app)

    Path("benchledger.yaml").write_text("benchmarks: {quiz: {models: [], purpose: guard}}")
    app = open_page("benchmark")
    assert "High scores are no fault" in markdown(app)
    assert "`purpose` has changed since" in texts(app)
