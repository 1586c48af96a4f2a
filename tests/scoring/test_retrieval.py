import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, failed_scorers
from benchledger.scoring.base import ScoringError
from benchledger.scoring.grading import with_failure_mode
from benchledger.scoring.registry import build_scorer, rebuild_scorer

REFUNDS = "Refunds take five days, at most."
SHIPPING = "We ship to every country in Europe."
HOURS = "The shop opens at nine; it closes at six."
DOCUMENTS = st.sampled_from([f"d{n}" for n in range(12)])


def item(relevant, **fields):
    return Item(id="a", input="q", references={"relevant": relevant}, **fields)


def with_ids(*ids):
    return [{"id": each} for each in ids]


def score(relevant, passages, **arguments):
    response = Response(text="", passages=passages)
    return build_scorer("retrieval", arguments).score(item(relevant), response)


@given(
    st.dictionaries(DOCUMENTS, st.integers(0, 3)).filter(lambda grades: any(grades.values())),
    st.lists(DOCUMENTS, min_size=1, max_size=15),
    st.none() | st.integers(1, 12),
)
def test_the_metrics_are_those_of_trec_eval(grades, retrieved, k):
    # trec_eval has no cut-off for the reciprocal rank, and takes each document once.
    run = {name: -float(place) for place, name in enumerate([*dict.fromkeys(retrieved)][:k])}
    names = (f"recall_{k}", f"P_{k}", "recip_rank", f"ndcg_cut_{k}")
    names = names if k else ("set_recall", "set_P", "recip_rank", "ndcg")
    expected = pytrec_eval.RelevanceEvaluator({"q": grades}, set(names)).evaluate({"q": run})["q"]
    result = score(grades, with_ids(*retrieved), k=k)
    assert list(result.metrics) == ["recall", "precision", "mrr", "ndcg"]
    assert list(result.metrics.values()) == pytest.approx([expected[name] for name in names])
    assert result.value == result.metrics["recall"]


@pytest.mark.parametrize(
    "cell",
    [
        ["d1", "d2"],
        ["d1", "d2", "d1", None, ""],
        *("d1,d2", " d1, d2, ", "d1;d2", "d1 | d2", "d1\r\nd2", "d1 d2", "d1,\nd2", "[d1, d2]"),
        *('["d1", "d2"]', "['d1', 'd2']", "['d1' 'd2']", '{"d1": 1, "d2": 1}'),
        {"d1": 2, "d2": "1", "d3": 0, "d4": None, "d5": -1},
        [{"id": "d1", "text": REFUNDS}, {"id": "d2", "grade": 3}, {"id": "d3", "relevance": 0}],
    ],
)
def test_reads_ids_as_users_write_them(cell):
    result = score(cell, with_ids("d3", "d1"))
    assert (result.value, result.details["missed"]) == (0.5, ["d2"])


@pytest.mark.parametrize("cell", [12, 12.0, "12", "12.0", [12], {"12": 1}, "[12]", {"id": 12}])
def test_a_number_matches_the_id_that_spells_it(cell):
    assert [score(cell, with_ids(each)).value for each in ("12", "120")] == [1, 0]


@pytest.mark.parametrize(
    ("cell", "retrieved", "recall"),
    [
        ("Smith, John", ["Smith, John"], 1),
        ("Smith, John; Doe, Jane", ["Smith, John"], 0.5),
        ("Refund policy, FAQ", ["FAQ", "Refund"], 0.5),
        ("How to get a refund", ["How to pay"], 0),
        ("How to get a refund, How to pay", ["How to pay"], 0.5),
        ("d1, d2; d3 d4", ["d1"], 0.25),
    ],
)
def test_the_retrieved_ids_show_what_separates_ids(cell, retrieved, recall):
    assert score(cell, with_ids(*retrieved)).value == recall


@pytest.mark.parametrize(
    ("cell", "passages", "advice"),
    [
        ("d1", None, "reports no passages. Set `reply"),
        ("d1", [REFUNDS, SHIPPING], "are ids, such as 'd1', but the passages have only texts"),
        ("d1, d2, d3", [REFUNDS], "the passages have only texts"),
        (REFUNDS, with_ids("d1"), "the passages have only ids"),
        ([REFUNDS], ["d1"], "the passages have only ids"),
        ("d1", [{"id": "d1"}, {"text": REFUNDS}], "Only some"),
        ("d1", [{}, {}], "neither ids nor texts"),
        ("Chapter 1", with_ids("1"), "not clear whether"),
        ("a, b", with_ids("a", "Smith, John"), "not clear whether"),
        ("Smith, John Paul; FAQ", with_ids("FAQ"), "not clear whether"),
        (f"{REFUNDS}\n{SHIPPING}", [SHIPPING], "not clear whether"),
        ("How to get a refund, How to pay", ["How to pay"], "not clear whether"),
        (7, with_ids("007"), "leading zeros"),
        ("DOC-1", with_ids("doc-1"), "letter case"),
    ],
)
def test_what_cannot_be_matched_is_an_error_and_no_zero(cell, passages, advice):
    with pytest.raises(ScoringError, match=advice):
        score(cell, passages)


@pytest.mark.parametrize("cell", ["d1", ["d1"], REFUNDS])
def test_finding_nothing_is_a_zero(cell):
    result = score(cell, [], k=3)
    assert set(result.metrics.values()) == {0}
    assert (
        with_failure_mode(result, Response(text="", passages=[])).failure_mode == "missed_passage"
    )


def test_the_chunks_of_a_document_count_once_and_empty_ranks_count_against_precision():
    metrics = score(["a", "b"], with_ids("x", "x", "a", "a", "b"), k=4).metrics
    assert (metrics["recall"], metrics["precision"], metrics["mrr"]) == (1, 0.5, 0.5)


@pytest.mark.parametrize(
    ("cell", "passages", "recall"),
    [
        ("d1, d2", ["d2", "d3"], 0.5),
        (REFUNDS, [SHIPPING, REFUNDS.upper()], 1),
        (REFUNDS, [SHIPPING, HOURS], 0),
        (HOURS, [HOURS], 1),
        (f"{REFUNDS} | {HOURS}", [HOURS], 0.5),
        (REFUNDS, [{"id": "d1", "text": REFUNDS}], 1),
        (REFUNDS, [{"id": "d1", "text": HOURS}], 0),
        ([REFUNDS, HOURS], [f"Hello. {REFUNDS}\n{SHIPPING}"], 0.5),
        ([f"{REFUNDS} {SHIPPING}", HOURS], [REFUNDS, SHIPPING], 0.5),
        ([REFUNDS, HOURS], [f"{REFUNDS} {HOURS}"], 1),
        ("退款将在五个工作日内退回到您的账户", ["您好。退款将在五个工作日内退回到您的账户。"], 1),
    ],
)
def test_compares_texts_where_there_are_no_ids(cell, passages, recall):
    result = score(cell, passages)
    assert result.value == recall
    assert max(result.metrics.values()) <= 1


def test_a_heading_finds_no_relevant_text():
    relevant = ["Acme Help Center. Error E7 means that valve 7 is blocked, so rinse it with water."]
    assert [score(relevant, [relevant[0][:end]]).value for end in (16, 56)] == [0, 1]


@pytest.mark.parametrize("cell", [None, "", " , ", [], "[]", {}, {"d1": 0}])
def test_an_item_without_a_relevant_document_has_no_recall(cell):
    assert "no relevant document" in build_scorer("retrieval").validate_item(item(cell))
    both = build_scorer("several", {"scorers": ["contains", "retrieval"]})
    result = both.score(item(cell, target="x"), Response(text="x", passages=[]))
    assert (result.value, result.metrics, failed_scorers(result.details)) == (1, {}, [])


def test_as_a_secondary_scorer_its_metrics_keep_their_names_and_fail_together():
    both = build_scorer("several", {"scorers": ["contains", {"name": "retrieval", "k": 1}]})
    both, asked = rebuild_scorer(both.spec), item("d1", target="x")
    found = both.score(asked, Response(text="x", passages=with_ids("d1")))
    assert found.metrics == dict.fromkeys(["retrieval", "recall", "precision", "mrr", "ndcg"], 1)
    assert failed_scorers(both.score(asked, Response(text="x")).details) == [*found.metrics]


@pytest.mark.parametrize("cell", [True, [["d1"]], {"d1": "high"}, [{"doc": "d1"}], "{d1: 2}"])
def test_refuses_an_unreadable_cell_even_as_a_secondary_scorer(cell):
    both = build_scorer("several", {"scorers": ["contains", "retrieval"]})
    with pytest.raises(InputError, match="cannot score a: in its column relevant"):
        both.for_items([item(cell)])


@pytest.mark.parametrize("arguments", [{"k": 0}, {"k": True}, {"top": 3}, {"relevant": ["a"]}])
def test_refuses_bad_settings(arguments):
    with pytest.raises(InputError, match="The retrieval scorer"):
        build_scorer("retrieval", arguments)


def test_each_passage_is_matched_as_the_score_counts_it():
    def match(relevant, passages, **arguments):
        response = Response(text="", passages=passages)
        return build_scorer("retrieval", arguments).match(item(relevant), response.passages)

    chunks = match(["a", "b", "c"], with_ids("x", "x", "a", "b", "a"), k=2)
    assert chunks.states == [None, None, "relevant", "late", "relevant"]
    assert (chunks.missed, chunks.total) == (["b", "c"], 3)
    texts = match([REFUNDS, HOURS], [REFUNDS, SHIPPING, HOURS, f"Note. {REFUNDS}", SHIPPING], k=2)
    assert texts.states == ["relevant", None, "late", "relevant", None]
    assert texts.missed == [HOURS]
