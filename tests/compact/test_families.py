import numpy as np
import pytest
from numpy.random import default_rng

from benchledger.compact.families import ModelFamilies, ModelIdentity
from benchledger.compact.rank_agreement import agreement, interval, pairwise
from benchledger.compact.subset_choice import Limit, choose, cross_validate, train_test_split
from benchledger.compact.subsets import Pool
from tests.compact.field import load, results
from tests.support.cli import write_rows


def tosses(models, items=200, seed=0):
    return default_rng(seed).integers(2, size=(models, items)).astype(float)


def pool_of(scores, families=None):
    every = np.ones(scores.shape[1], dtype=bool)
    return Pool(scores, every / len(every), every * 0, every, family_labels=families)


def grouped(scores, *models):
    """Each model is a name, or a name and an id."""
    pairs = [(each, each) if isinstance(each, str) else each for each in models]
    return ModelFamilies.of([ModelIdentity((name,), id) for name, id in pairs], scores)


def test_copies_of_models_earn_no_interval_and_no_hold_out(cli):
    rows = results(models=5)
    load(cli, "big", rows + [row | {"model": "x" + row["model"]} for row in rows])
    report = cli("compact", "big", "--size", 12, "--json").json
    [target] = report["targets"]
    assert (len(report["selection_models"]), report["method"]) == (10, "stratified")
    assert (target["models"], target["gain_interval"]) == (5, None)
    assert "10 model versions count as 5 models" in str(report["notes"])
    assert "m00 = xm00 (same results)" in str(report["notes"])
    unsplit = cli("compact", "big", "--size", 12, "--hold-out", 0.5, "--json").json
    assert (unsplit["held_out_models"], unsplit["tested_on"]) == ([], "folds")
    assert "No model was held out" in str(unsplit["notes"])


def test_the_prompts_of_one_model_are_ranked_if_the_user_says_so(cli):
    cli("import", write_rows("big.jsonl", results(models=7, items=30)), "--as", "bot")
    command = ("compact", "big", "--size", 8, "--hold-out", 0.5, "--json")
    together, apart = (cli(*command, *more).json for more in ([], ["--ungrouped"]))
    assert (together["frozen"], together["tested_on"]) == (True, None)
    assert "give --ungrouped" in str(together["notes"])
    assert (apart["tested_on"], apart["targets"][0]["models"]) == ("held_out", 4)
    assert "hold only for further versions" in str(apart["notes"])


def test_versions_under_one_name_are_held_out_together(cli):
    rows = results(models=12, items=30)
    for number in range(6):
        own = [row for row in rows if int(row["model"][1:]) % 6 == number]
        cli("import", write_rows("big.jsonl", own), "--as", f"bot{number}")
    report = cli("compact", "big", "--size", 8, "--hold-out", 0.5, "--json").json
    assert (len(report["held_out_models"]), report["targets"][0]["models"]) == (6, 3)
    assert not set(report["held_out_models"]) & set(report["selection_models"])
    assert "bot0 (2 versions: same name)" in str(report["notes"])


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (("bot", "openai/a"), ("bot", "openai/b"), "same name"),
        (("warm", "openai/a"), ("cold", "openai/a"), "same id"),
        ("gpt-4-0314", "gpt-4-0613", "but for a date"),
        (("old", "openai/gpt-4o-2024-05-13"), ("new", "openai/gpt-4o"), "but for a date"),
        ("20240920_solver", "20241028_solver", "but for a date"),
        ("large-2402-FC", "large-2407-FC", "but for a date"),
        ("phi-2_t0.2", "phi-2 (Temperature=0.8)", "but for a temperature"),
        ("flan-t5", "flan", "names or results are alike"),
        (("search", "http"), ("chat", "http"), None),
        (("a", "callable:<lambda>"), ("b", "callable:<lambda>"), None),
        ("llama-70b", "llama-405b", None),
        ("m0101", "m0102", None),
        ("ctx-4096", "ctx-8192", None),
        ("model-1001", "model-1002", None),
        ("gpt-4-0125-preview", "gpt-4-1106-preview", "but for a date"),
        ("gpt-4o", "gpt-4o-mini", "names or results are alike"),
        ("claude-3-5-sonnet-20240620", "claude-3-opus-20240229", None),
        (("a", "endpoint/qwen"), ("b", "endpoint/llama"), None),
        (("a", "python:app:route"), ("b", "python:app:route"), None),
    ],
)
def test_what_makes_two_versions_one_model_is_said(one, other, reason):
    families = grouped(tosses(3), one, other, "third")
    assert families.labels.tolist() == (
        [0, 0, 1] if reason and "alike" not in reason else [0, 1, 2]
    )
    assert [reason in note for note in families.notes()] == [True] * bool(reason)


def test_a_name_that_moved_between_models_does_not_join_them():
    models = [("prod", "openai/a"), ("a", "openai/a"), ("prod", "openai/b"), ("b", "openai/b")]
    assert grouped(tosses(4), *models).labels.tolist() == [0, 0, 1, 1]


def test_names_that_are_only_alike_are_pointed_out_and_left_apart():
    families = grouped(tosses(3), "gpt", "gpt+cot", "gpt2")
    [note] = families.notes()
    assert families.labels.tolist() == [0, 1, 2]
    assert "are alike: gpt and gpt+cot. " in note


def test_results_group_only_where_they_are_no_chance():
    scores = tosses(8)
    scores[1] = np.r_[1 - scores[0, :6], np.nan, scores[0, 7:]]
    scores[2] = scores[3] = np.arange(200) < 2
    families = grouped(scores, *"abcdefgh")
    assert families.labels.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]
    assert "a = b (nearly the same results)" in next(families.notes())
    scores[1, :30] = 1 - scores[0, :30]
    assert "are alike: a and b." in next(grouped(scores, *"abcdefgh").notes())
    nested = (np.arange(200) < np.arange(96, 104)[:, None]).astype(float)
    assert not grouped(nested, *"abcdefgh").reasons
    assert not grouped(tosses(1, 12).repeat(2, axis=0), "a", "b").reasons


def test_a_model_with_many_versions_has_one_say_in_the_pairs_and_the_selection():
    rows = np.r_[np.zeros(20, dtype=int), np.arange(7)]
    ours, theirs = np.array([9.0, 1, 2, 3, 4, 5, 6]), np.arange(7.0)
    alone = agreement([(np.arange(7), [ours])], theirs)
    many = agreement([(np.arange(27), [ours[rows]])], theirs[rows], rows)
    assert many[:2] == pytest.approx(alone[:2])
    assert many.pairwise == pairwise(ours[rows], theirs[rows], rows) == pytest.approx(15 / 21)
    assert interval(many.credits) is None
    picks = (
        choose(pool, Limit(10), default_rng(0), "item_response").subset.items.tolist()
        for pool in (pool_of(tosses(7)), pool_of(tosses(7)[rows], rows))
    )
    assert next(picks) == next(picks)


def test_no_split_or_fold_parts_a_family():
    labels, everyone = np.arange(27) % 9, np.arange(27)
    pool, random = pool_of(tosses(27), labels), default_rng(0)
    _, held_out = train_test_split(pool, everyone, 0.4, [0], random)
    folds = cross_validate(pool, Limit(5), "stratified", everyone, everyone, random)
    assert 0 not in labels[held_out]
    for unseen in (held_out, *(fold.unseen for fold in folds)):
        assert len(unseen) == 3 * len(set(labels[unseen])) > 0


def test_on_noise_the_versions_of_a_model_do_not_vouch_for_each_other():
    labels, everyone, figures = np.arange(24) // 3, np.arange(24), []
    for families in (None, labels):
        pool = pool_of(tosses(8, 300)[labels], families)
        folds = cross_validate(pool, Limit(8), "item_response", everyone, everyone, default_rng(0))
        scores = [(rows, [pool.scores[np.ix_(rows, s.items)] @ s.weights]) for rows, s in folds]
        figures.append(agreement(scores, pool.targets, families).pairwise)
    assert figures[1] < 0.7 < 0.85 < figures[0]
