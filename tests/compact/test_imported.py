from pathlib import Path

import numpy as np
import pytest
from scipy.stats import pearsonr, somersd

from benchledger.domain.events import BenchmarkCompacted, SealedTargetRead
from tests.compact.field import check, filed, ids, load, results
from tests.support.cli import write_rows

QUICK = ("--size", 12, "--method", "item_response", "--json")


def weighted(rows, report, model):
    weights = {item["id"]: item["weight"] for item in report["items"]}
    own = [row for row in rows if row["model"] == model and row["item_id"] in weights]
    return np.average([r["score"] for r in own], weights=[weights[r["item_id"]] for r in own])


def test_it_freezes_a_weighted_version_that_beats_random_and_says_so(cli):
    rows = results(models=36, items=80)
    load(cli, "big", rows)
    report = cli("compact", "big", "--size", 16, "--json").json
    [target] = report["targets"]
    assert (report["benchmark"], report["method"]) == ("big-compact", "item_response")
    assert len(set(ids(report))) == 16
    assert len({item["weight"] for item in report["items"]}) > 1
    assert (report["tested_on"], target["models"], report["cost_usd"]) == ("folds", 36, None)
    assert target["gain"] == pytest.approx(
        target["compact"]["pairwise"] - target["random"]["pairwise"]
    )
    assert target["gain"] > 0.03
    assert report["selection_helps"] == (target["gain_interval"][0] > 0)
    carried = [r for r in cli("runs", "--json").json if r["benchmark"] == "big-compact"]
    assert len(carried) == 36
    assert all(
        run["score"] == pytest.approx(weighted(rows, report, run["model"])) for run in carried
    )
    assert cli("verify").code == cli("leaderboard", "big-compact").code == 0


def test_on_pure_noise_it_claims_no_gain(cli):
    """Items that were chosen on all models would rank those very models far better than chance."""
    tosses = np.random.default_rng(1).integers(0, 2, 24 * 300)
    rows = [row | {"score": int(toss)} for row, toss in zip(results(24, 300), tosses, strict=True)]
    load(cli, "noise", rows)
    report = cli("compact", "noise", *QUICK).json
    models = report["selection_models"]
    totals = [sum(row["score"] for row in rows if row["model"] == model) for model in models]
    on_seen = (1 + somersd(totals, [weighted(rows, report, m) for m in models]).statistic) / 2
    assert report["targets"][0]["compact"]["pairwise"] < 0.7 < 0.8 < on_seen
    assert report["selection_helps"] is False
    assert any("nothing" in note for note in report["notes"])


def test_held_out_models_give_the_figures_and_never_touch_the_choice(cli, monkeypatch):
    rows = results()
    load(cli, "big", rows)
    report = cli("compact", "big", *QUICK, "--hold-out", 0.4, "--pick", "q0, q1,q2").json
    unseen, [target] = report["held_out_models"], report["targets"]
    assert len(unseen) == 5
    assert not set(unseen) & set(report["selection_models"])
    totals = [sum(row["score"] for row in rows if row["model"] == model) for model in unseen]
    own = {"items": [{"id": f"q{n}", "weight": 1} for n in range(3)]}
    for key, chosen in (("compact", report), ("pick", own)):
        scores = [weighted(rows, chosen, model) for model in unseen]
        assert target[key]["pairwise"] == pytest.approx((1 + somersd(totals, scores).statistic) / 2)
        assert target[key]["correlation"] == pytest.approx(pearsonr(totals, scores).statistic)

    monkeypatch.setenv("BENCHLEDGER_LEDGER", "other.db")
    load(cli, "big", [r | {"score": 1 - r["score"]} if r["model"] in unseen else r for r in rows])
    assert cli("compact", "big", *QUICK, "--hold-out", 0.4).json["items"] == report["items"]


def test_sealed_targets_are_read_after_freezing_and_each_look_shows(cli):
    load(cli, "big", results())
    load(cli, "secret", results(seed=1, prefix="s"))
    blind = cli("compact", "big", *QUICK, "--name", "blind").json
    first, again = (cli("compact", "big", *QUICK, "--sealed", "secret").json for _ in range(2))
    assert first["items"] == again["items"] == blind["items"]
    assert filed(BenchmarkCompacted)[1].seq < filed(SealedTargetRead)[0].seq
    source, sealed = again["targets"]
    assert (sealed["kind"], sealed["looks"], sealed["versions_tried"]) == ("sealed", 2, 1)
    assert sealed["ceiling"] == sealed["all_items"]
    assert 0.7 < source["ceiling"]["pairwise"] < 1

    peek = cli("compact", "big", "--size", 9, "--method", "anchors", "--sealed", "secret")
    assert "secret (sealed, look 3)" in peek.out
    assert "read 3 times, for 2 different versions" in peek.out
    turned = cli("compact", "secret", *QUICK, "--sealed", "big").json
    assert any("with big, a source of an earlier" in note for note in turned["notes"])


def test_a_failed_check_freezes_nothing_and_breaks_no_seal(cli):
    """Only three items differ between the models, so these decide every comparison."""
    rows = [r if r["item_id"] in ("q0", "q2", "q4") else r | {"score": 1} for r in results()]
    load(cli, "narrow", rows)
    load(cli, "secret", results(seed=1))
    refused = cli("compact", "narrow", *QUICK, "--sealed", "secret", "--strict")
    assert (refused.code, refused.json["frozen"]) == (1, False)
    assert check(refused.json, "dominance")["status"] == "fail"
    assert not filed(BenchmarkCompacted) + filed(SealedTargetRead)
    assert "narrow-compact" not in cli("benchmarks").out
    warned = cli("compact", "narrow", *QUICK)
    assert (warned.code, check(warned.json, "dominance")["status"]) == (0, "warn")


def test_results_are_imported_against_it_and_gated_by_its_weights(cli):
    load(cli, "big", results())
    report = cli("compact", "big", "--size", 24, "--method", "anchors", "--json").json
    rows = results(seed=0)
    for model, day in (("m11", "2025-01-01"), ("m00", "2025-01-02")):
        own = [row | {"date": day} for row in rows if row["model"] == model]
        file = write_rows("night.jsonl", own)
        [run] = cli("import", file, "--benchmark", "big-compact", "--as", "prod", "--json").json
        assert (run["benchmark_version"], run["items"]) == (report["benchmark_version"], 24)
        assert run["score"] == pytest.approx(weighted(rows, report, model))
        if model == "m11":
            cli("promote", run["run"])
    gated = cli("gate", "big-compact:prod", "--json")
    assert (gated.code, gated.json["verdict"]) == (1, "regression")
    strange = cli(
        "import", write_rows("x.jsonl", results(prefix="z")), "--benchmark", "big-compact"
    )
    assert strange.code == 2
    assert "is a compact benchmark" in strange.err


def test_several_sources_count_alike_and_shared_ids_stay_apart(cli):
    load(cli, "a", results(items=90))
    load(cli, "b", results(models=13, items=30, seed=1))
    sample = ("--size", 20, "--method", "stratified", "--json")
    report = cli("compact", "b", "a", *sample).json
    assert [item["benchmark"] for item in report["items"]] == ["a"] * 10 + ["b"] * 10
    assert all(i["compact_id"] == f"{i['benchmark']}/{i['id']}" for i in report["items"])
    assert [row["target"] for row in report["targets"]] == ["all sources", "a", "b"]
    assert report["selection_helps"] is False
    assert any("1 model versions lack" in note for note in report["notes"])
    assert (
        cli("compact", "a", "b", *sample).json["benchmark_version"] == report["benchmark_version"]
    )
    assert "write BENCHMARK/ID" in cli("compact", "a", "b", *sample, "--pick", "q1").err


def test_runs_on_other_versions_count_if_they_have_most_items(cli):
    rows = results(models=6)
    for day, (model, items) in enumerate({"m00": 20, "m01": 55}.items(), 1):
        own = [row | {"date": f"2020-01-0{day}"} for row in rows if row["model"] == model]
        load(cli, "big", own[:items])
    load(cli, "big", rows[120:])
    report = cli("compact", "big", *QUICK).json
    assert report["selection_models"] == ["m01", "m02", "m03", "m04", "m05"]
    assert any(note.startswith("Left out") and "m00" in note for note in report["notes"])


def test_one_model_and_a_size_beyond_the_items_still_freeze(cli):
    load(cli, "tiny", results(models=1, items=8))
    done = cli("compact", "tiny", "--size", 50)
    assert done.code == 0
    assert "8 items" in done.out
    assert "nothing to select" in done.out
    assert "Nothing shows that it ranks" in done.out


def test_a_pick_reads_alike_however_it_is_saved(cli):
    load(cli, "big", results(models=6))
    Path("a.txt").write_bytes(b"\xef\xbb\xbfq0\r\n\r\nq2 \r\nq4\r\nq0\r\n")
    Path("b.csv").write_text("My pick\n\nNote;Item ID\nx;q0\ny;q2\nz;q4\n")
    picks = ("q0,q2,q4", "big/q0,q2,q4,", "a.txt", "b.csv")
    found = [cli("compact", "big", *QUICK, "--pick", p).json["targets"][0]["pick"] for p in picks]
    assert found[0]
    assert found == found[:1] * 4


def test_bad_input_is_refused_and_nothing_is_stored(cli):
    load(cli, "big", results(models=4, items=20))
    load(cli, "apart", [row | {"model": "x" + row["model"]} for row in results(4, 20)])
    for arguments, message in {
        "big": "--size N, --max-cost USD",
        "big --size 0": "size",
        "bog --size 5": "Did you mean big?",
        "big --size 5 --sealed big": "named twice",
        "big --size 5 --sealed nope": "no benchmark nope",
        "big --size 5 --name apart": "benchmark apart already",
        "big --size 5 --name economics": "benchmark economics already",
        "big --size 5 --name a:b": "cannot name",
        "big --size 5 --name a.csv": "dataset file",
        "big --size 5 --method anchor": "Did you mean anchors?",
        "big --size 5 --pick q1,nope": "no item nope",
        "big --size 5 --pick ,": "names no item",
        "big --size 5 --pick gone.txt": "gone.txt",
        "big --size 5 --hold-out 0.5": "There are 4",
        "big --max-cost 1": "what the items cost",
        "big --max-cost nan": "max_cost",
        "big apart --size 5": "No model version has results on all",
        "big --size 5 --budget 1": "--max-cost",
        "big --size 5 --model openai/gpt-4o": "has to stop",
    }.items():
        done = cli("compact", *arguments.split())
        assert (done.code, message in done.err) == (2, True), (arguments, done.err)
    assert not filed(BenchmarkCompacted)
