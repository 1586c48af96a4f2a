"""Stored ledgers hold these hashes. A golden value here must never change."""

from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import GENESIS, event_hash
from benchledger.domain.items import Item, contentless_hash
from benchledger.domain.models import ModelAccess, ModelSpec

NUMERIC = ScorerSpec(name="numeric", revision=1)
PLAIN = Item(id="a", input="What is 2 + 2?", target="4")
FULL = Item(
    id="b",
    input=[{"role": "system", "content": "Sei kurz."}, {"role": "user", "content": "Größe? 🙂"}],
    target=["7", "seven"],
    context="A table.",
    variables={"unit": "cm"},
    tools=[{"name": "measure", "strict": True}],
    rubric="Gives the size.",
    category="sizes",
    group="table",
    weight=2.5,
)
MODEL = ModelSpec(name="m", id="openai/x", parameters={"temperature": 0}, system="Be brief.")


def version(*items, name="sums", scorer=NUMERIC, prompt=None):
    return Benchmark(name, items, scorer, prompt).version


def changed(item, **fields):
    return Item(**item.model_dump() | fields)


def digest(text):
    return sha256(text.encode()).hexdigest()


def test_hashes_are_sha256_of_the_documented_json():
    request = digest('{"input":"What is 2 + 2?","kind":"request","scheme":1}')
    item = digest(f'{{"kind":"item","request":"{request}","scheme":1,"target":["4"]}}')
    benchmark = digest(
        f'{{"items":[{{"hash":"{item}","id":"a"}}],"kind":"benchmark","scheme":1,'
        '"scorer":{"name":"numeric","revision":1}}'
    )
    assert (PLAIN.request_hash(), PLAIN.entry().hash, version(PLAIN)) == (request, item, benchmark)


def test_golden_hashes():
    scorer = ScorerSpec(name="numeric", revision=1, arguments={"absolute_tolerance": 0.5})
    found = {
        "request": FULL.request_hash(),
        "item": FULL.entry().hash,
        "imported item": contentless_hash("sums", "a"),
        "benchmark": version(PLAIN, FULL, scorer=scorer, prompt="Q: {{ input }}"),
        "model": MODEL.version({"app.py": "00ff"}).hash(),
        "event": event_hash(GENESIS, 1, "2026-01-01T00:00:00.000000+00:00", "x", 1, "{}"),
    }
    assert found == {
        "request": "3950ca4c19b90f3980105c070ad15b37c233d3d214ba59dfb80e0e3b1da3c305",
        "item": "504ae0bc02a5e24df212d625794226b405238d2f60c713269ae43f1ecbe59b30",
        "imported item": "d7c4276350373dd719999016b202abf4c82993eaa783c1a27265713f392f9bcb",
        "benchmark": "1dbb50fbebd990f75830e80f4015a79e60f9c66e7faf4de3a9a09c9288fadf75",
        "model": "3eed9a294efa7de42d51a32446889f159fa60d328931a46aeb8bfe205b6a44d0",
        "event": "76774d6dff84ed925f05d842065411a8d3e70158abfa4a0146ddf7568760c187",
    }


def test_name_order_notes_and_spelled_out_defaults_do_not_count():
    noted = changed(PLAIN, difficulty="easy", reasoning="2+2", metadata={"by": "x"}, weight=1)
    reordered = changed(FULL, target=["seven", "7"])
    assert version(PLAIN, FULL) == version(reordered, noted, name="other")


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "z"},
        {"input": "What is 2 + 3?"},
        {"target": ["4", "four"]},
        {"context": "c"},
        {"variables": {"v": "1"}},
        {"tools": [{"name": "t"}]},
        {"rubric": "r"},
        {"category": "c"},
        {"group": "g"},
        {"weight": 2},
    ],
)
def test_whatever_can_move_a_score_makes_a_new_benchmark_version(fields):
    assert version(changed(PLAIN, **fields)) != version(PLAIN)


def test_prompt_and_scorer_make_a_new_benchmark_version():
    versions = {
        version(PLAIN),
        version(PLAIN, prompt="Q: {{ input }}"),
        version(PLAIN, scorer=ScorerSpec(name="exact", revision=1)),
        version(PLAIN, scorer=ScorerSpec(name="numeric", revision=2)),
        version(PLAIN, scorer=ScorerSpec(name="numeric", revision=1, arguments={"a": 1})),
    }
    assert len(versions) == 5


def test_a_corrected_target_changes_the_item_but_not_its_request_or_default_id():
    before, after = Item(input="Q", target="1"), Item(input="Q", target="2")
    assert before.id == after.id == before.request_hash()[:12]
    assert before.entry().hash != after.entry().hash


def test_a_model_version_ignores_its_name_and_how_it_is_reached():
    access = ModelAccess(api_base="http://127.0.0.1:1/v1", api_key_env="KEY", timeout=3, folder="x")
    fields = {"name": "n", "access": access, "parameters": {"temperature": 0.0}}
    assert MODEL.model_copy(update=fields).version({}).hash() == MODEL.version({}).hash()


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "openai/y"},
        {"parameters": {}},
        {"system": "Be kind."},
        {"prompt": "{{ input }}!"},
        {"revision": "2"},
    ],
)
def test_whatever_can_move_a_score_makes_a_new_model_version(fields):
    assert MODEL.model_copy(update=fields).version({}).hash() != MODEL.version({}).hash()


def test_a_number_too_large_for_json_is_a_clear_error():
    with pytest.raises(InputError, match="Write it as text"):
        ModelSpec(name="m", id="a/b", parameters={"seed": 2**60}).version({}).hash()


@given(st.text(st.characters()), st.text(st.characters()))
def test_any_item_survives_storing_with_its_hashes(question, target):
    item = Item(input=question + "\x00\ud83d", target=target)
    assert Item.model_validate_json(item.stored()).entry() == item.entry()
