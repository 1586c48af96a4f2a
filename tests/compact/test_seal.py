import pytest

from benchledger.compact.overlap import BenchmarkContent
from benchledger.compact.targets import read_target
from benchledger.config.project import Project
from benchledger.domain.events import SealedTargetRead
from benchledger.queries.versions import find_version
from tests.compact.field import load, results

SECRET = results(models=8, seed=1, prefix="s")


@pytest.fixture
def look(cli):
    load(cli, "big", results(models=8))

    def call(target, *more):
        sample = ("--size", 8, "--method", "stratified", "--hold-out", 0.5)
        report = cli("compact", "big", *sample, "--sealed", target, *more, "--json").json
        return report["targets"][1], " ".join(report["notes"])

    return call


def renumbered(rows):
    return [row | {"item_id": f"z{int(row['item_id'][1:]) * 7 % 61}"} for row in rows]


def test_trying_picks_in_turn_is_warned_of_also_on_a_copy(cli, look):
    load(cli, "secret", SECRET)
    look("secret", "--pick", "q0,q2")
    row, notes = look("secret", "--pick", "q2,q0")
    assert (row["looks"], row["versions_tried"], row["seen_items"]) == (2, 1, 0)
    assert "sealed" not in notes
    load(cli, "fresh", renumbered(SECRET))
    row, notes = look("fresh", "--pick", "q0,q4")
    assert (row["looks"], row["versions_tried"]) == (3, 2)
    assert "read 3 times, counting its copies (secret), for 2 different" in notes
    load(cli, "unrelated", results(models=8, seed=2, prefix="s"))
    assert look("unrelated")[0]["looks"] == 1


def test_a_look_that_recorded_no_pick_still_counts(cli, look):
    [run, *_] = load(cli, "secret", SECRET)
    sample = ("--size", 8, "--method", "stratified", "--hold-out", 0.5, "--json")
    ours = cli("compact", "big", *sample).json["benchmark_version"]
    old = {"version": run["benchmark_version"], "compact": "big-compact", "compact_version": ours}
    with Project.find().open() as store, store.writing() as writer:
        writer.append(SealedTargetRead(benchmark="secret", **old))
    row, notes = look("secret")
    assert (row["looks"], "no longer a sealed test" in notes) == (2, True)


def test_another_seed_for_the_same_items_is_warned_of(cli):
    load(cli, "big", results(models=4))
    load(cli, "secret", SECRET)
    command = ("compact", "big", "--size", 8, "--method", "item_response", "--sealed", "secret")
    assert "no longer" not in cli(*command).out
    assert "with different seeds" in cli(*command, "--seed", 1).out


def test_a_copy_of_a_source_is_not_sealed(cli, look):
    load(cli, "twin", results(models=8))
    row, notes = look("twin")
    assert row["seen_items"] == 60
    assert "twin is not sealed: it shares 60 of its 60 items with the source big" in notes
    assert "twin (not sealed, look 2)" in cli("compact", "big", "--size", 8, "--sealed", "twin").out


def test_with_few_models_a_renumbered_part_is_known_by_its_order(cli, look):
    rows = results(models=4, items=100, seed=1, prefix="s")
    load(cli, "secret", rows)
    part = [r | {"item_id": "x" + r["item_id"]} for r in rows if int(r["item_id"][1:]) >= 30]
    load(cli, "part", part)
    assert [look(name)[0]["looks"] for name in ("secret", "part")] == [1, 2]


def test_copies_are_known_by_their_questions_ids_or_results(cli):
    rows = results(models=12, seed=1, prefix="s")
    kept = [row for row in rows if int(row["item_id"][1:]) < 45]
    other = results(models=12, seed=2, prefix="s")

    def with_text(rows, shape, target):
        return [r | {"input": shape.format(r["item_id"]), "target": target} for r in rows]

    def by_others(rows):
        return [row | {"model": "x" + row["model"][::-1]} for row in rows]

    asked = with_text(other[:3], "WHAT  is {}?", "b")
    copies = {
        "rerun": ([r | {"score": r["score"] ^ (n % 23 == 0)} for n, r in enumerate(rows)], 60),
        "other_models": (by_others(kept), 45),
        "part": (renumbered(kept), 45),
        "all_renamed": (by_others(renumbered(rows)), 60),
        "rekeyed": (renumbered(asked), 3),
        "same_ids": (other, 0),
    }
    load(cli, "secret", with_text(rows, "What is {}?", "a"))
    for name, (copy, _) in copies.items():
        load(cli, name, copy)
    with Project.find().open() as store:
        secret, *found = (
            BenchmarkContent.read(store, read_target(store, find_version(store, name)))
            for name in ("secret", *copies)
        )
    assert [secret.overlap(each).items for each in found] == [n for _, n in copies.values()]
