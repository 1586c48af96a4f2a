import pytest

from benchledger.domain.audits import Audit, ItemSummary
from benchledger.quality.suspects import summarise_items
from benchledger.storage.decisions import latest_audit
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Store
from tests.support.cli import write_rows

SENTENCES = (
    "{}",
    "The highest mountain in Africa is Mount {}, which rises above the plains of Tanzania and is "
    "climbed by many thousands of people in each year.",
    "I think that it is {} [1].",
    "That would be **{}**.",
    "{} is the highest.",
)


def answers(peaks, *, weak=False):
    """Each model names its peak against a wrong key, and gets some of 12 other items right."""
    rows = []
    for m, peak in enumerate(peaks):
        asked = {"item_id": "peak", "input": "What is the highest mountain in Africa?"}
        rows.append(
            asked | {"model": f"m{m}", "target": "Kenya", "output": SENTENCES[m].format(peak)}
        )
        for n in range(12):
            is_right = n % 3 == m % 3 if weak else n != m
            asked = {"item_id": f"q{n}", "input": f"Which code has room {n}?", "target": f"{n}07"}
            rows.append(asked | {"model": f"m{m}", "output": f"{n}07" if is_right else f"9{n}{m}"})
    return rows


def summarised(cli, rows, name="quiz", scorer="contains"):
    cli("import", write_rows("quiz.jsonl", rows), "--scorer", scorer, "--benchmark", name)
    with Store(".benchledger/ledger.db") as store:
        return summarise_items(store, name, list_runs(store, name)[0].benchmark_version)


def test_the_audit_suspects_a_key_that_sentences_contradict_and_stores_no_answer(cli):
    assert summarised(cli, answers(["Kilimanjaro"] * 5))[1] == ("peak",)
    found = cli("audit", "quiz", "--json").json
    [failed] = found["item_analysis"]["failed_by_all"]
    assert (failed["item"], failed["agreeing"], failed["reference"]) == ("peak", 5, ["Kenya"])
    assert failed["answers"]["m1"] == SENTENCES[1].format("Kilimanjaro")
    with Store(".benchledger/ledger.db") as store:
        stored = latest_audit(store, "quiz", found["benchmark_version"]).model_dump_json()
    assert "Kilimanjaro" not in stored
    assert "Kenya" not in stored


def test_two_models_make_no_suspect(cli):
    summary, suspects = summarised(cli, answers(["Kilimanjaro"] * 2))
    assert (suspects, summary.failed_by_all[0].agreeing) == ((), 2)


def test_models_that_fail_each_in_its_own_way_leave_the_item_listed(cli):
    summary, suspects = summarised(cli, answers(["Meru", "Kibo", "Elgon"]))
    assert (suspects, [each.item for each in summary.failed_by_all]) == ((), ["peak"])


@pytest.mark.parametrize(
    ("name", "weak", "suspects"),
    [("quiz", False, ("peak",)), ("quiz", True, ()), ("quiz.draft", False, ())],
)
def test_a_majority_counts_unless_the_models_are_weak_or_pilots(cli, name, weak, suspects):
    rows = answers(["Kibo", "Kibo", "Elgon"], weak=weak)
    assert summarised(cli, rows, name)[1] == suspects


def test_weak_models_count_when_they_all_agree(cli):
    rows = [row for row in answers(["Kibo"] * 3, weak=True) if row["item_id"] in ("peak", "q0")]
    assert summarised(cli, rows)[1] == ("peak",)


@pytest.mark.parametrize(("last", "suspects"), [("Oku", ("peak",)), ("Batian", ())])
def test_two_of_five_suffice_unless_an_answer_resembles_the_key(cli, last, suspects):
    rows = answers(["Kibo", "Meru", "Kibo", "Elgon", last])
    rows = [row | {"target": "Point Batian"} if row["item_id"] == "peak" else row for row in rows]
    assert summarised(cli, rows)[1] == suspects


def test_a_scorer_that_rejects_every_sentence_hides_no_wrong_key(cli):
    rows = answers(["Kibo", "Kibo", "Elgon"])
    rows = [row | {"output": f"I would say {row['output']}"} for row in rows]
    summary, suspects = summarised(cli, rows, scorer="exact")
    assert (suspects, len(summary.failed_by_all)) == (("peak",), 13)


@pytest.mark.parametrize(
    ("summary", "said"),
    [
        (ItemSummary(models=3), "No reference is in doubt."),
        (ItemSummary(models=3, dead=("a",)), "Every model fails 1 item. Read"),
        (ItemSummary(models=2, skipped="It takes 3."), "Too few models"),
        (ItemSummary(), "Too few models"),
    ],
)
def test_references_are_cleared_only_by_enough_models_and_no_failed_item(summary, said):
    audit = Audit(
        benchmark="b", benchmark_version="v", passed=True, checks=(), item_analysis=summary
    )
    assert audit.state_of_references.startswith(said)
