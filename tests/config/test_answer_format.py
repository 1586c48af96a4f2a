"""`answer_format: true`: what the model is shown, and what it does to the version."""

import json
from pathlib import Path

import pytest

from benchledger.config.answer_format import HOW_TO_DECLINE, prompt_with_format
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.items import Item
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Response
from benchledger.llm.notices import collecting_warnings
from benchledger.llm.prompts import PromptBuilder
from benchledger.scoring.numeric import Numeric
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.registry import build_scorer, load_scorer
from tests.support.cli import write_rows
from tests.support.server import sums

ROWS = [{"input": "What is 2 + 3?", "target": "5"}]
INSTRUCTION = Numeric().answer_format([Item(**ROWS[0])])


def resolve(rows=ROWS, **settings):
    write_rows("set.jsonl", rows)
    source = {} if "suite" in settings else {"dataset": "set.jsonl"}
    entry = {**source, "answer_format": True, **settings}
    Path("benchledger.yaml").write_text(json.dumps({"benchmarks": {"set": entry}}))
    return resolve_benchmark(Project.find(), "set")


def shown(benchmark, index=0):
    prompts = PromptBuilder(benchmark.prompt, ModelSpec(name="m", id="endpoint/m"))
    return [each.content for each in prompts.request(benchmark.items[index]).messages]


def test_the_instruction_follows_the_question_and_makes_a_new_version():
    benchmark = resolve()
    assert shown(benchmark) == [f"What is 2 + 3?\n\n{INSTRUCTION}"]
    assert benchmark.version != resolve(answer_format=False).version


@pytest.mark.parametrize("prompt", ["Q: {{ input }}", "Q: {{ input }}\n", "Q: {{ input -}}"])
def test_it_follows_the_users_prompt_and_the_context(prompt):
    benchmark = resolve([ROWS[0] | {"context": "Sums."}], prompt=prompt)
    assert shown(benchmark) == [f"Q: Sums.\n\nWhat is 2 + 3?\n\n{INSTRUCTION}"]


def test_in_a_conversation_it_ends_the_last_question():
    turns = [("user", "Hi."), ("assistant", "Hello."), ("user", "2 + 3?")]
    rows = [{"input": [{"role": role, "content": text} for role, text in turns], "target": "5"}]
    assert shown(resolve(rows)) == ["Hi.", "Hello.", f"2 + 3?\n\n{INSTRUCTION}"]


@pytest.mark.parametrize(
    "settings",
    [
        {"scorers": ["numeric", "contains"]},
        {"scorers": [{"name": "judge", "model": "a/b"}, {"name": "numeric", "primary": True}]},
        {"scorer": {"name": "numeric", "extractor": "a/b"}},
    ],
)
def test_it_is_that_of_the_rule_that_gives_the_score(settings):
    assert resolve(**settings).prompt == resolve().prompt


def test_a_suite_keeps_its_own_prompt_before_it():
    own = resolve(suite="economics", size=8, answer_format=False)
    [before], [after] = shown(own), shown(resolve(suite="economics", size=8))
    assert after.startswith(f"{before}\n\n")


def test_it_costs_no_variants_and_each_is_shown_it():
    variants = {"kinds": ["typos", "distractors", "injection", "constraints"]}
    rows = [row | {"input": f"Please tell me about this. {row['input']}"} for row in sums(6)]
    benchmark = resolve(rows, variants=variants)
    without = resolve(rows, variants=variants, answer_format=False)
    assert [item.id for item in benchmark.items] == [item.id for item in without.items]
    assert len(benchmark.items) > 12
    assert all(shown(benchmark, n)[0].endswith(INSTRUCTION) for n in range(len(benchmark.items)))
    assert not any(i.constraints and i.constraints.format == "one_line" for i in benchmark.items)


@pytest.mark.parametrize("name", ["{{ 7 * 7 }}", "{% endraw %}{{ x }}", "{# a", "{{{%"])
def test_a_class_name_stays_text(name):
    rows = [{"input": f"Ticket {n}", "target": (name, "other")[n % 2]} for n in range(4)]
    assert name in shown(resolve(rows, scorer="label"))[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"scorer": {"name": "label", "extractor": "a/b"}},
        {"scorers": ["label", "exact"]},
    ],
)
def test_classes_are_filled_in_within_other_scorers(settings):
    rows = [{"input": f"Ticket {n}", "target": ("refund", "other")[n % 2]} for n in range(4)]
    assert resolve(rows, **settings).scorer.primary.rule == resolve(rows, scorer="label").scorer
    assert "refund" in str(resolve(rows, scorer="label").scorer)


def test_classes_are_filled_in_beside_an_environment():
    benchmark = resolve(suite="support_agent", size=8, scorer="label", answer_format=False)
    filled = build_scorer("label").for_items(benchmark.items)
    assert benchmark.scorer.others == {"label": filled.spec}


def test_where_an_item_is_unanswerable_all_are_told_how_to_decline():
    assert HOW_TO_DECLINE == (
        'If the information given is not enough, end with "ANSWER: cannot be determined" instead.'
    )
    benchmark = resolve([*ROWS, {"input": "What is 2 + x?", "target": "UNANSWERABLE"}])
    assert all(shown(benchmark, n)[0].endswith(f"{INSTRUCTION} {HOW_TO_DECLINE}") for n in (0, 1))
    declined = Response(text="With x = 5 it would be 7.\nANSWER: cannot be determined")
    scorer = load_scorer(benchmark.scorer)
    assert [scorer.score(item, declined).value for item in benchmark.items] == [0, 1]


def test_it_is_added_once():
    benchmark = resolve()
    assert resolve(prompt=benchmark.prompt).version == benchmark.version


def test_scorers_of_single_items_share_it_only_if_they_agree():
    items = [Item(id=name, input="q", target="1") for name in "ab"]

    def prompt(other):
        spec = PerItem.spec_of({"a": Numeric().spec, "b": other.spec})
        return prompt_with_format(None, load_scorer(spec), items)

    assert prompt(Numeric(absolute_tolerance=1)) == resolve().prompt
    assert prompt(build_scorer("regex")) is None


@pytest.mark.parametrize("scorer", [{"name": "judge", "model": "a/b"}, {"name": "python:own:fine"}])
def test_a_scorer_without_an_instruction_is_warned_of(scorer):
    Path("own.py").write_text("def fine(answer):\n    return 1\n")
    warnings = []
    with collecting_warnings(warnings.append):
        assert resolve(scorer=scorer).prompt is None
    [warning] = warnings
    assert f"the {scorer['name']} scorer has no instruction" in warning
