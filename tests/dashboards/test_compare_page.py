from benchledger.config.project import Project
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from tests.dashboards.answered import HOSTILE, ask, blocks, figures, markdown, table, texts
from tests.dashboards.compared import old_decisions, prose
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.support import server as chat


def test_with_no_run_or_one_the_page_names_the_command(store):
    assert "benchledger run" in open_page("compare").code[0].value
    record(store, 0)
    assert "benchledger run" in open_page("compare").info[0].value


def test_the_latest_run_is_compared_with_its_baseline_and_the_url_says_so(store):
    first, _, last = record(store, 0), record(store, 1, 28), record(store, 2, 18, id="openai/new")
    record(store, 3, trial=True)
    promote(store, [first])
    app = open_page("compare")
    assert [box.value for box in app.selectbox] == [first.run, last.run, "score", "18"]
    assert {"baseline", "candidate", "measure"} == set(app.query_params)
    assert "Regression" in app.error[0].value
    assert "not recorded" in app.error[0].value
    assert figures(app)["Change (points)"] == "-30.0"
    assert "openai/small  →  openai/new" in texts(app)
    assert len(table(app, "Item")) == 12
    assert "failed score 75.0% → 45.0% -30.0 points (90% interval -" in prose(app)
    assert "The drop is larger than chance explains." in prose(app)
    assert "Only the score was imported" in markdown(app)


def test_the_recorded_verdict_stands_where_the_pair_alone_would_pass(store):
    pool = [record(store, 0, 38), record(store, 1, 38), record(store, 2, 26)]
    candidate = record(store, 3, 25)
    promote(store, pool)
    [recorded] = gate(store, Project.find(), [candidate.run]).comparisons
    app = open_page("compare")
    assert "pool of 3" in app.error[0].value
    assert "would give: pass" in app.error[0].value
    assert figures(app)["Change (points)"] == f"{100 * recorded.delta:+.1f}"

    other = record(store, -1, 25, imported=True)
    app = open_page("compare", baseline=other.run[:6], candidate="sums:prod")
    assert "Pass" in app.success[0].value
    assert "regression" in app.get("page_link")[0].proto.label


def test_a_harder_benchmark_is_not_blamed_on_the_model(store):
    record(store, 0), record(store, 1, benchmark=sums(60))
    shown = figures(open_page("compare"))
    assert (shown["Due to the model (points)"], shown["Due to the benchmark"]) == ("+0.0", "-25.0")


def test_a_stale_link_and_runs_with_nothing_in_common_get_a_message(store):
    record(store, 0), record(store, 1, 20)
    said = texts(open_page("compare", baseline="gone", candidate="lost", item="never"))
    assert all(f"not here: {name}" in said for name in ("gone", "lost", "never"))
    empty = record(store, 2, 0, status="stopped")
    app = open_page("compare", candidate=empty.run)
    assert "Inconclusive" in app.warning[0].value
    assert "no scored item in common" in markdown(app)


def test_a_lost_item_shows_both_answers_as_text_until_one_is_redacted(cli, server):
    rows = [row | {"id": HOSTILE + row["id"], "category": HOSTILE} for row in chat.sums(12)]
    ask(cli, server, "good", rows=rows)
    server.script = lambda _: HOSTILE
    worse = ask(cli, server, "worse", rows=rows)
    app = open_page("compare")
    assert blocks(app)[:3] == ["What is 11 + 2?", "13", "ANSWER: 13"]
    assert HOSTILE in blocks(app)
    assert "hostile" not in markdown(app)
    assert HOSTILE in prose(app)
    assert app.dataframe[-1].value.iloc[0].tolist()[1:] == [0, 12]

    app.selectbox(key="item").select(rows[1]["id"]).run()
    assert "ANSWER: 51" in blocks(app)

    cli("redact", "--run", worse, "--item", rows[0]["id"], "--reason", "private", "--yes")
    after = blocks(open_page("compare"))
    assert "[redacted]" in after
    assert HOSTILE not in after


def test_an_old_decision_is_dated_and_kept_apart_from_todays_figures(store):
    old, new = record(store, 0), record(store, 1, 10)
    gate(store, Project.find(), [new.run], [old.run], rules={"tolerance": 0.9})
    app = open_page("compare")
    assert "**Pass.** As the gate recorded it on 20" in app.success[0].value
    assert "Today's policy differs in `tolerance`" in app.success[0].value
    assert old_decisions(app) == []

    promote(store, [new])
    app = open_page("compare")
    assert not app.success
    assert "has not recorded" in app.error[0].value
    [label] = old_decisions(app)
    assert label.startswith("Old decision of 20")
    assert label.endswith("UTC: **pass**. The run has been promoted to the baseline.")


def test_a_run_whose_process_died_says_how_to_go_on(store):
    record(store, 0)
    dead = record(store, 1, 5, status="running")
    said = f"Its process died, with 35 answers to come. To go on: benchledger resume {dead.run}"
    assert said in prose(open_page("compare"))


def test_an_override_is_neither_green_nor_a_plain_regression(store):
    old, new = record(store, 0), record(store, 1, 10)
    for reason in (None, HOSTILE):
        gate(store, Project.find(), [new.run], [old.run], override=reason)
    app = open_page("compare")
    assert [*app.success, *app.error] == []
    assert "Regression, overridden" in app.warning[0].value
    assert f"let it through: {HOSTILE}" in texts(app)
    assert "hostile" not in markdown(app)
    assert "decided on this run again" in old_decisions(app)[0]


def test_a_regression_that_a_fresh_run_withdrew_says_whose_figures_these_are(store):
    old, new, fresh = record(store, 0), record(store, 1, 10), record(store, 2, trial=True)
    gate(store, Project.find(), [new.run], [old.run], confirmations={new.run: fresh.run})
    app = open_page("compare")
    assert "would give: regression" in app.success[0].value
    assert f"These figures are from that, {fresh.run}" in texts(app)
    assert figures(app)["Change (points)"] == "+0.0"
    assert "These are the first run's answers" in markdown(app)
    assert fresh.run in app.get("page_link")[0].proto.query_string


def test_a_run_that_died_says_so_here_and_in_the_command(store, cli):
    old, dead = record(store, 0), record(store, 1, 25, status="running")
    said = prose(open_page("compare"))
    assert f"died, with 15 answers to come. To go on: benchledger resume {dead.run}" in said
    assert "Still running" not in said
    assert "its process died" in cli("compare", old.run, dead.run).out


def test_an_older_run_leads_to_the_newest(store):
    old, new = record(store, 0), record(store, 1)
    assert "newer run" not in prose(open_page("compare"))
    record(store, 2), record(store, 3, trial=True)
    assert "newer run, of 2025-03-03" in prose(open_page("compare", candidate=new.run))
    assert open_page("compare", baseline=old.run, candidate=old.run).warning
