"""What the compare page shows of bisections and drift."""

import pytest

from benchledger.domain.bisections import BisectionStarted
from benchledger.storage.leases import acquire_lease
from tests.bisecting.conftest import history  # noqa: F401
from tests.dashboards.answered import blocks, markdown, texts
from tests.dashboards.compared import headings, prose
from tests.dashboards.ledgers import record
from tests.dashboards.pages import open_page
from tests.flows.conftest import hook  # noqa: F401
from tests.flows.support import whole_night
from tests.flows.test_bisections import HARM, search_in_this_process, team  # noqa: F401
from tests.flows.test_drift import nights  # noqa: F401


@pytest.mark.slow
def test_a_search_by_hand_goes_from_its_command_to_its_culprit(history, cli):  # noqa: F811
    history.run(promote=True)
    _, culprit, _ = history.prompts("Add up.", "Be sloppy.", "Be sloppy!")
    bad = history.run()
    assert blocks(open_page("compare"))[0].startswith("benchledger bisect sums --model bot --good")

    assert history.bisect("--max-calls", 2).json["outcome"] == "undecided"
    app = open_page("compare")
    assert "is undecided, and names no culprit" in markdown(app)
    assert "confidence" not in markdown(app)
    assert blocks(app)[0].startswith("benchledger bisect")

    found = history.bisect().json
    app = open_page("compare")
    assert blocks(app)[0] == f"git show {culprit}"
    assert f"% confidence · {found['calls']} calls" in markdown(app)
    assert "By hand" in markdown(app)
    first = found["answers"][0]
    assert f"{first['input']} Before {first['before']} After ANSWER: 0" in prose(app)

    cli("redact", "--containing", first["before"], "--reason", "private", "--yes")
    assert f"{first['input']} Before [redacted]" in prose(open_page("compare"))

    history.prompts("Add.")
    mended = history.run()
    assert "Cause" not in headings(open_page("compare"))
    assert "Cause" in headings(open_page("compare", baseline=mended, candidate=bad))


@pytest.mark.slow
def test_a_nights_culprit_holds_while_its_regression_stands(team, repo, monkeypatch):  # noqa: F811
    search_in_this_process(monkeypatch)
    repo.write({"system.txt": f"Add.\n{HARM}\nBe brief.\n"})
    for _ in range(2):
        whole_night()
        app = open_page("compare")
        assert (blocks(app)[0], "By the night" in markdown(app)) == (HARM, True)
    assert "not between exactly these two" in texts(app)

    for text in ("Add.\n", f"Add.\n{HARM}\n"):
        repo.write({"system.txt": text})
        whole_night()
    app = open_page("compare")
    assert "The only edit" in texts(app)
    assert not app.expander


def test_a_search_without_an_end_is_under_way_only_while_its_process_lives(store):
    record(store, 0), record(store, 1, 10, id="openai/new")
    assert "No bisection has looked" in markdown(open_page("compare"))
    for name, model in (("a", "other"), ("b", "prod")):
        store.append(BisectionStarted(bisection=name, question="q", benchmark="sums", model=model))
        assert ("cut short" in markdown(open_page("compare"))) == (model == "prod")
    with store.writing() as writer:
        acquire_lease(writer, "bisection b")
    assert "under way" in markdown(open_page("compare"))


@pytest.mark.slow
def test_drift_that_a_night_confirmed_is_shown_with_its_items(nights):  # noqa: F811
    nights.begin(promoted=False)
    nights(1)
    [found] = nights.last.drift
    app = open_page("compare", baseline=found.drift.reference[-1], candidate=found.run)
    assert "Drift" in headings(app)
    assert "A fresh run confirmed it" in markdown(app)
    assert f"Read their answers: {found.drift.examples[0]}" in prose(app)
    assert f"made to confirm {found.run}" in prose(
        open_page("compare", candidate=found.confirmation)
    )
