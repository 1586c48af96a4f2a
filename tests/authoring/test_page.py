from tests.authoring.studio import single
from tests.dashboards.answered import HOSTILE, markdown, table, texts
from tests.dashboards.pages import open_page


def test_the_page_shows_the_funnel_and_each_rejection(studio, cli):
    studio.plants = {
        "r1-0001": single(1, f"vague {HOSTILE}"),
        "r1-0002": single(2, answer=7),
        "r1-0003": single(3, "obvious"),
    }
    studio.author()
    app = open_page("benchmark", benchmark="jars")
    assert "2 of 12 candidates (17%) were rejected" in texts(app)
    rows = table(app, "Fault")
    assert rows[["Role", "Action", "Fault"]].to_numpy().tolist() == [
        ["validator", "rejected", "ambiguous"],
        ["validator", "rejected", "wrong answer"],
        ["adversary", "returned", "no reasoning"],
    ]
    assert HOSTILE in rows["Question"][0]
    assert "hostile" not in markdown(app)

    assert cli("redact", "--containing", "hostile", "--reason", "unwanted", "--yes").code == 0
    assert table(open_page("benchmark", benchmark="jars"), "Fault")["Question"][0] == "(redacted)"


def test_an_authoring_of_which_nothing_survived_is_shown_too(studio):
    studio.overrides["generator"] = lambda _: "No."
    studio.author(size=4, limits={"budget_usd": 1, "rounds": 1})
    app = open_page("benchmark")
    assert "nothing survived" in app.selectbox(key="work").options[0]
    assert set(table(app, "Fault")["Fault"]) == {"invalid output"}
