"""The controls of scorers that read more than a text, or compare it with no target."""

from functools import partial
from pathlib import Path

import pytest

from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.domain.thresholds import DEFAULTS, apply_thresholds
from benchledger.quality.checks.scorer import preflight
from benchledger.quality.controls import Controls
from benchledger.scoring.item_rules import ItemRules
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.retrieval import Retrieval
from benchledger.sessions.model_session import score_without_judges
from tests.support.cli import write_rows

TEXT = "the shop sends every parcel within three days and takes returns at any branch"
WORDS = TEXT.split()
SENTENCES = [" ".join(WORDS[(n + m * m) % 14] for m in range(1, 5)) for n in range(14)]
WITH_TARGETS = [Item(input=f"Case {n}?", target=each) for n, each in enumerate(SENTENCES)]
WITHOUT = [
    Item(id=f"q{n}", input=f"Case {n}?", references={"relevant": f"d{n}, d{n + 1}"})
    for n in range(30)
]


def checks(scorer, items):
    controls = Controls(scorer, partial(score_without_judges, scorer), items)
    measured = (controls.blank_answer, controls.reference_answer, controls.wrong_answer)
    return apply_thresholds((each(items) for each in measured), DEFAULTS)


def statuses(scorer, items):
    return " ".join(check.status for check in checks(scorer, items))


def write_function(parameters, result):
    imports = "from difflib import SequenceMatcher"
    Path("own.py").write_text(f"{imports}\ndef mark({parameters}):\n    return {result}\n")
    return "python:own:mark"


@pytest.mark.parametrize(
    ("parameters", "result", "items", "expected"),
    [
        ("data, target", "data['intent'] == target", WITH_TARGETS, "skipped skipped skipped"),
        ("data, target", "data.get('intent') == target", WITH_TARGETS, "pass skipped skipped"),
        ("response, target", "response.data == target", WITH_TARGETS, "pass skipped skipped"),
        ("passages", "len(passages) > 0", WITHOUT, "pass skipped skipped"),
        ("passages", "all(p['id'] for p in passages)", WITHOUT, "skipped skipped warn"),
        ("answer", "'[1]' in answer", WITHOUT, "pass skipped pass"),
        ("answer", "'[1]' in answer", WITH_TARGETS, "pass skipped pass"),
        ("answer", "len(answer) < 99", WITHOUT, "skipped skipped warn"),
        ("answer, item", "item.id in answer", WITHOUT, "pass skipped pass"),
        ("answer, references", "references['relevant'] in answer", WITHOUT, "pass skipped pass"),
        ("answer, target", "(answer == target) * 0.99999994", WITH_TARGETS, "pass pass pass"),
        ("answer", "True", WITHOUT, "fail skipped warn"),
        ("data, passages, references", "bool(references)", WITHOUT, "fail skipped warn"),
        ("**given", "True", WITHOUT, "fail skipped warn"),
        ("answer, target", "answer in target", WITH_TARGETS, "fail pass pass"),
        ("response, target", "response.text != target", WITH_TARGETS, "fail fail warn"),
        ("answer, item", "answer in item.target[0]", WITH_TARGETS, "fail pass pass"),
    ],
)
def test_a_function_fails_only_controls_whose_result_is_known(parameters, result, items, expected):
    scorer = build_scorer(write_function(parameters, result))
    assert statuses(scorer, items) == expected
    skipped = [each.detail for each in checks(scorer, items) if each.status == "skipped"]
    assert all(detail.startswith("Not made.") for detail in skipped)


@pytest.mark.parametrize("name", ["chrf", "bleu", "rouge_l", "function"])
def test_a_similarity_may_give_wrong_answers_partial_credit(name):
    if name == "function":
        name = write_function(
            "answer, target", "SequenceMatcher(None, answer, target).ratio() ** 2"
        )
    *_, wrong = checks(build_scorer(name), WITH_TARGETS)
    assert statuses(build_scorer(name), WITH_TARGETS) == "pass pass pass"
    assert "Partial credit up to 50% is not counted" in wrong.detail
    alike = [Item(input=f"Order {n}?", target=f"{TEXT} {n}") for n in range(14)]
    assert statuses(build_scorer(name), alike) == "pass pass warn"


def test_retrieval_gets_real_controls(monkeypatch):
    scorer = build_scorer("retrieval", {"k": 2})
    assert statuses(scorer, WITHOUT) == "pass pass pass"
    assert statuses(build_scorer("retrieval", {"k": 1}), WITHOUT) == "pass skipped skipped"
    monkeypatch.setattr(Retrieval, "score", lambda _, __, given: Score(value=bool(given.passages)))
    assert statuses(scorer, WITHOUT) == "pass pass warn"
    monkeypatch.setattr(Retrieval, "score", lambda _, __, given: Score(value=not given.passages))
    assert statuses(scorer, WITHOUT) == "fail fail pass"


@pytest.mark.parametrize(("result", "count"), [("True", 1), ("'@' not in answer", 0)])
def test_a_broken_secondary_scorer_warns_before_a_run(result, count):
    listed = ["exact", write_function("answer", result), "retrieval", "numeric"]
    scorer = ItemRules(build_scorer("several", {"scorers": listed}))
    found = preflight(Benchmark("set", tuple(WITH_TARGETS), scorer.spec), scorer, {})
    assert [check.status for check in found] == ["warn"] * count
    assert all("For the metric mark" in check.detail for check in found)


@pytest.mark.parametrize(("prefix", "recall"), [("d", 0.5), ("doc-", 0)])
def test_a_run_that_finds_no_relevant_id_at_all_says_how_ids_look(cli, prefix, recall):
    write_rows("set.jsonl", [{"input": str(n), "relevant": f"d{n}, x1"} for n in range(5)])
    reply = f"{{'text': '', 'passages': [{{'id': '{prefix}' + prompt}}]}}"
    Path("bot.py").write_text(f"def find(prompt):\n    return {reply}\n")
    run = cli("run", "set.jsonl", "-m", "python:bot:find", "--scorer", "retrieval", "--json")
    assert run.json["score"] == recall
    assert ("returned 'doc-" in run.err) == (recall == 0)
