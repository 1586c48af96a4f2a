import asyncio
from pathlib import Path

import pytest

import benchledger
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, failed_scorers
from benchledger.llm.base import CallError
from benchledger.scoring.composite import Several
from benchledger.scoring.registry import build_scorer, load_offline_scorer, rebuild_scorer
from benchledger.scoring.run_metrics import run_metrics

FORMAT = "{name: json, schema: {type: object}, as: format}"
ITEM = Item(input="q", target="2")


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BENCHLEDGER_LEDGER", raising=False)
    Path("sums.csv").write_text("input,target\n" + "".join(f"{n}+9,{n + 9}\n" for n in range(4)))
    Path("adding.py").write_text(
        "def add(prompt):\n"
        "    n = int(prompt[0]) + 9\n"
        "    return str(n) if n == 9 else '{\"answer\": %d}' % n\n"
        "def fragile(answer): return 1 / (len(answer) > 1)\n"
    )

    def configured(scorers, key="scorers", more=""):
        text = f"benchmarks:\n  sums: {{dataset: sums.csv, {key}: {scorers}{more}}}"
        Path("benchledger.yaml").write_text(text)
        return resolve_benchmark(Project.find(), "sums")

    return configured


def test_a_run_scores_by_the_primary_and_averages_the_others(configured):
    configured(f"[numeric, {FORMAT}, 'python:adding:fragile']")
    with benchledger.open() as ledger:
        run = ledger.run("sums", model="python:adding:add")
    assert (run.score, run.errors, run.metrics) == (1, 0, {"format": 0.75, "fragile": 1})


def test_a_secondary_failure_is_noted_and_keeps_the_score(configured):
    scorer = rebuild_scorer(configured("[numeric, 'python:adding:fragile', exact]").scorer)
    score = scorer.score(ITEM, Response(text="2"))
    assert (score.value, score.metrics) == (1, {"exact": 1})
    assert "ZeroDivisionError" in score.details["scorers"]["fragile"]["error"]


def test_the_version_depends_on_the_primary_and_not_on_the_order(configured):
    first = configured("[numeric, exact, contains]").version
    assert configured("[contains, exact, {name: numeric, primary: true}]").version == first
    assert configured("[exact, numeric, contains]").version != first
    assert configured("[numeric]").version == configured("numeric", "scorer").version


@pytest.mark.parametrize(
    ("scorers", "more", "message"),
    [
        ("[]", "", "list"),
        ("numeric", "", "list"),
        ("[numeric]", ", scorer: exact", "not both"),
        ("[numeric, exact, exact]", "", "as: NAME"),
        ("[{name: exact, primary: true}, {name: numeric, primary: true}]", "", "only one"),
    ],
)
def test_a_mistake_is_named(configured, scorers, more, message):
    with pytest.raises(InputError, match=message):
        configured(scorers, more=more)


def test_a_judge_keeps_its_address_and_its_failure_keeps_the_score(configured):
    judge = "{name: judge, model: {id: endpoint/j, api_base: 'http://127.0.0.1:%d/v1'}}"
    benchmark = configured(f"[numeric, {judge % 1}]")
    assert configured(f"[numeric, {judge % 2}]").version == benchmark.version
    scorer = rebuild_scorer(benchmark.scorer)
    assert [model.spec.access.api_base for model, _ in scorer.judges] == ["http://127.0.0.1:1/v1"]

    async def ask(model, request):
        raise CallError("server", "It is down.")

    score = asyncio.run(scorer.grade(ITEM, Response(text="2"), ask))
    assert (score.value, score.metrics) == (1, {})
    assert "It is down" in score.details["scorers"]["judge"]["error"]
    assert load_offline_scorer(benchmark.scorer).spec.name == "numeric"


def test_only_the_primary_objects_to_an_item():
    scorer = Several(build_scorer("exact"), {"amount": build_scorer("numeric")})
    item = Item(input="q", target="Paris")
    score = scorer.score(item, Response(text="Paris"))
    assert (scorer.validate_item(item), score.value, score.metrics) == (None, 1, {})


def several(*scorers):
    return build_scorer("several", {"scorers": list(scorers)})


def test_plain_metric_names_get_a_prefix_only_to_tell_two_scorers_apart():
    scorer = several("label", "label", "chrf", {"name": "chrf", "as": "other"})
    whole = {"macro_f1", "label.macro_f1", "corpus_chrf", "other.corpus_chrf"}
    assert set(scorer.metrics([])) == whole | {"label", "chrf", "other"}
    assert scorer.score(ITEM, Response(text="2")).statistics.keys() == whole
    assert run_metrics(scorer.spec).keys() == whole


def test_a_failure_names_the_plain_metrics_that_the_answer_lacks():
    ranked = {"name": "retrieval", "relevant": "relevant"}
    item = Item(input="q", target="2", references={"relevant": ["d1"]})
    score = several("exact", ranked, ranked | {"as": "other"}).score(item, Response(text="2"))
    lacking = {"retrieval", "recall", "precision", "mrr", "ndcg", "other"}
    assert (score.value, set(failed_scorers(score.details))) == (1, lacking)


def test_two_metrics_of_one_name_are_refused_when_the_scorers_are_built():
    with pytest.raises(InputError, match="Two scorers give the metric corpus_chrf"):
        several("exact", "chrf", {"name": "contains", "as": "corpus_chrf"})


def test_a_functions_own_metric_cannot_pass_for_one_of_the_whole_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("def grade(): return dict(value=1, metrics={'macro_f1': 1})")
    score = several("python:mine:grade", "label").score(ITEM, Response(text="2"))
    assert failed_scorers(score.details) == ["label", "macro_f1"]
