from benchledger.config.project import Project
from benchledger.queries.answers import read_answers
from benchledger.queries.grounding import mark_claims
from tests.dashboards.ledgers import sums
from tests.support.recorded_answers import record_answers


def marked(text, details):
    fields = {"text": text, "details": details}
    with Project.find().open() as store:
        run = record_answers(store, 0, lambda _: fields, benchmark=sums(1))
        return mark_claims(read_answers(store, run)[0])


def test_claims_are_marked_where_they_stand_as_whole_words():
    for text, claims, expected in [
        ("It takes 15 days, or 5 days.", ["5 days"], "It takes 15 days, or [5 days]."),
        ("It takes 2.5 days and costs 4.50", ["5 days", "costs 4"], None),
        ("It is unpaid.", ["paid"], None),
        ("One two three four", ["One two", "two three"], "[One two three] four"),
        ("退货免费退款需要五天。", ["退款需要五天"], "退货免费[退款需要五天]。"),
        ("a.* (b)", ["a.*", "a.*"], "[a.*] (b)"),
    ]:
        answer = marked(text, {"unsupported": claims})
        shown = "".join(f"[{piece}]" if mark else piece for piece, mark in answer.pieces)
        assert shown == (expected or text)
        assert answer.missing == ([] if expected else claims)
        assert not answer.repeated


def test_a_claim_that_is_reworded_or_stands_twice_is_listed():
    details = {"scorers": {"faithful": {"unsupported": ["is free", "It costs nothing"]}}}
    answer = marked("Shipping is free, and a return is free.", details)
    assert [piece for piece, mark in answer.pieces if mark] == ["is free", "is free"]
    assert (answer.repeated, answer.missing) == (["is free"], ["It costs nothing"])


def test_details_of_another_shape_mark_nothing():
    for details in ({"unsupported": "a"}, {"unsupported": [1, " "]}):
        assert marked("a 1", details) is None
