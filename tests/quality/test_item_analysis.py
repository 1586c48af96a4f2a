import pytest

import benchledger
from benchledger.domain.audits import Audit
from benchledger.quality.item_analysis import analyse_items
from benchledger.quality.suspects import summarise_items
from benchledger.storage.store import Store
from tests.support.cli import write_rows


def results(models=6):
    """Stronger models solve more, and slip now and then, each in its own way."""
    rows = []
    for m in range(models):
        for n in range(60):
            right = n < 35 + 4 * m and (n == 0 or (n + 5 * m) % 17 > 0)
            rows.append(
                {"model": f"m{m}", "item": f"q{n}", "score": int(right), "answer": f"{m}/{n}"}
            )
    return rows


def examined(rows, examine=analyse_items):
    with benchledger.open("ledger.db") as ledger:
        run, *_ = ledger.import_results(write_rows("quiz.jsonl", rows))
    with Store("ledger.db") as store:
        return examine(store, "quiz", run.benchmark_version)


def test_items_are_dead_saturated_or_graded_by_difficulty():
    rows = results()
    rows[1]["score"], rows[2]["score"] = None, 0.5
    found = examined(rows)
    items = {item.id: item for item in found.items}
    assert found.summary.dead == tuple(f"q{n}" for n in range(55, 60))
    assert {"q0", "q1"} <= set(found.summary.saturated)
    assert "q2" not in found.summary.saturated
    assert (items["q1"].models, items["q1"].score) == (5, 1)
    assert items["q0"].difficulty < items["q44"].difficulty < items["q59"].difficulty
    assert max(found.models, key=lambda model: model.ability).run.model == "m5"
    assert found.summary.flaky is None


@pytest.mark.parametrize("column", [{"repeat": (0, 1)}, {"date": ("2024-01-01", "2024-01-02")}])
def test_one_model_shows_flaky_items_and_is_told_to_run_more(column):
    [(name, values)] = column.items()
    rows = [
        {"model": "m", "item": item, "score": scores[n], name: values[n]}
        for item, scores in {"steady": (1, 1), "flaky": (1, 0), "failing": (0, 0)}.items()
        for n in (0, 1)
    ]
    found = examined(rows)
    assert found.summary.flaky == ("flaky",)
    assert "this version has 1" in found.summary.skipped
    assert "benchledger run quiz --model" in found.summary.skipped
    assert found.items[0].difficulty is None


@pytest.mark.parametrize("score", [0, 1])
def test_models_that_all_score_alike_give_no_reliability_and_no_suspects(score):
    summary, suspects = examined([row | {"score": score} for row in results()], summarise_items)
    assert (summary.reliability, suspects) == (None, ())


def test_a_refusal_that_is_given_everywhere_is_no_agreement():
    rows = [row | {"answer": "I don't know."} for row in results()]
    assert examined(rows, summarise_items)[1] == ()


def test_the_audit_names_the_item_on_which_models_agree_against_the_reference(cli, ledger):
    spellings = ["Canberra", "canberra.", "**Canberra**"] * 2
    rows = results() + [
        {"model": f"m{m}", "item": "capital", "score": 0, "answer": answer}
        for m, answer in enumerate(spellings)
    ]
    cli("import", write_rows("quiz.jsonl", rows))
    found = cli("audit", "quiz", "--json")
    assert found.json["suspects"] == ["capital"]
    assert found.json["item_analysis"]["failed_by_all"][0]["answers"]["m0"] == "Canberra"
    assert "6 of 6 models give the same other answer" in cli("audit", "quiz").out


def test_an_audit_stored_without_item_analysis_still_loads():
    stored = {"benchmark": "b", "benchmark_version": "v", "passed": True, "checks": []}
    audit = Audit.model_validate(stored | {"item_analysis": {}, "predictions": []})
    assert audit.item_analysis.models == 0
