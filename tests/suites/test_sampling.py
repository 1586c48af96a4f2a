import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.suites.sampling import SUITES, Draw, draw_items, generate
from tests.support.cli import write_rows
from tests.support.server import sums


def adding(random, level):
    return Item(input=f"Add {random.random()} ({level})", target="1")


def picky(random, level):
    number = random.randrange(10**6)
    return Item(input=f"Halve {number}", target="1") if number % 10 == 0 else None


def coin(random, level):
    return Item(input=random.choice(["Heads?", "Tails?"]), target="1")


def test_categories_templates_and_levels_take_turns():
    items = draw_items("toy", {"one": [adding, picky], "two": [adding]}, Draw(size=36))
    counts = Counter((item.category, item.id.split("-")[0], item.difficulty) for item in items)
    assert counts == {
        (category, template, level): count
        for category, template, count in [
            ("one", "adding", 3),
            ("one", "picky", 3),
            ("two", "adding", 6),
        ]
        for level in ("easy", "medium", "hard")
    }
    assert len({item.id for item in items}) == 36
    assert all(item.input.endswith("0") for item in items if item.id.startswith("picky"))


def test_a_changed_template_leaves_the_others_items_alone():
    before = draw_items("toy", {"one": [adding], "two": [adding]}, Draw(size=10))
    after = draw_items("toy", {"one": [picky], "two": [adding]}, Draw(size=10))
    assert before[1::2] == after[1::2]
    assert before[::2] != after[::2]


def test_a_template_that_runs_out_names_the_size_that_works():
    assert len(draw_items("toy", {"one": [coin]}, Draw(size=2))) == 2
    with pytest.raises(InputError, match="only 2 different items"):
        draw_items("toy", {"one": [coin]}, Draw(size=3))


@pytest.mark.parametrize("name", SUITES)
def test_a_larger_size_only_adds_items_and_another_seed_gives_others(name):
    def hashes(**draw):
        return [(item.id, item.entry().hash) for item in generate(name, Draw(**draw)).items]

    assert hashes(size=30)[:13] == hashes(size=13)
    assert not set(hashes(size=13)) & set(hashes(size=13, seed=1))


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_the_version_does_not_depend_on_pythons_hash_seed(name):
    code = (
        "from benchledger.suites.sampling import Draw, generate;"
        f"suite = generate({name!r}, Draw(size=60));"
        "print(suite.scorer, suite.prompt, [item.entry().hash for item in suite.items])"
    )
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert one == other


@pytest.fixture
def run(cli, server):
    model = ("--model", "endpoint/any", "--api-base", server.url, "--json")
    return lambda *arguments: cli("run", *arguments, *model)


def test_settings_and_flags_draw_the_same_version(run):
    flagged = run("economics", "--size", 8, "--seed", 4, "--difficulty", "hard").json
    Path("benchledger.yaml").write_text(
        "benchmarks: {money: {suite: economics, size: 8, seed: 4, difficulty: hard}}"
    )
    version = flagged["benchmark_version"]
    assert (flagged["items"], run("money").json["benchmark_version"]) == (8, version)
    for flag in [("--size", 9), ("--seed", 0), ("--difficulty", "easy")]:
        assert run("money", *flag).json["benchmark_version"] != version


def test_a_bare_name_is_the_default_draw_and_then_the_latest_version(run):
    assert run("economics").json["items"] == 100
    small = run("economics", "--size", 6, "--seed", 5).json
    assert run("economics").json["benchmark_version"] == small["benchmark_version"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("economics", "--size", 0), "size"),
        (("economics", "--size", 5001), "5000"),
        (("economics", "--size", "many"), "size"),
        (("economics", "--seed", "1.5"), "seed"),
        (("economics", "--difficulty", "brutal"), "medium"),
        (("economic",), "economics"),
        (("economic", "--size", 5), "economics"),
        (("sums.jsonl", "--size", 5), "only a suite has a size"),
    ],
)
def test_a_bad_flag_is_refused_before_any_call(run, server, flags, named):
    write_rows("sums.jsonl", sums(3))
    outcome = run(*flags)
    assert (outcome.code, server.requests) == (2, [])
    assert named in outcome.err


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("suite: econmics", "economics"),
        ("suite: ''", "suite"),
        ("suite: economics, dataset: sums.jsonl", "either a dataset"),
        ("size: 5", "either a dataset"),
        ("suite: economics, size: -1", "size"),
        ("suite: economics, size: 2.5", "size"),
        ("suite: economics, seed: lucky", "seed"),
        ("suite: economics, difficulty: 3", "difficulty"),
        ("suite: economics, columns: {target: a}", "no columns"),
        ("dataset: sums.jsonl, seed: 1", "only a suite has a seed"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(run, server, settings, named):
    Path("benchledger.yaml").write_text(f"benchmarks: {{money: {{{settings}}}}}")
    outcome = run("money")
    assert (outcome.code, server.requests) == (2, [])
    assert named in outcome.err
