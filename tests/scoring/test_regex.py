import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import build_scorer

VERDICT = r"\[(Yes|No)\]"


def test_the_last_capture_is_compared_with_the_target(score):
    result = score("regex", "[No]. On reflection, [Yes]", "yes", pattern=VERDICT)
    assert (result.value, result.extracted) == (1, "Yes")
    assert score("regex", "[No]. On reflection, [Yes]", "no", pattern=VERDICT).value == 0


@pytest.mark.parametrize("pattern", [r"\d+", r"#(\d+)|no\. (\d+)"])
def test_takes_the_group_that_matched_or_else_the_whole_match(score, pattern):
    assert score("regex", "order no. 42", "42", pattern=pattern).value == 1


def test_no_match_is_unreadable(score):
    assert score("regex", "Yes", "yes", pattern=VERDICT).unreadable


def test_without_a_pattern_each_target_is_one(score):
    assert score("regex", "Call 555-0100.", ["^never$", r"\d{3}-\d{4}"]).extracted == "555-0100"
    assert score("regex", "Call me.", r"\d{3}-\d{4}").value == 0


@pytest.mark.parametrize(
    ("pattern", "target", "reference"),
    [
        (VERDICT, "yes", "[Yes]"),
        (r"(?i)^total:\s*(\d+)$", "42", "total: 42"),
        (r"\d+", "42", "42"),
        (r"(?:sum|total)\W+(\d+)", "42", None),
        (None, r"^refund\.$", "refund."),
        (None, r"\d+", None),
    ],
)
def test_a_reference_is_derived_where_the_pattern_spells_one_out(score, pattern, target, reference):
    scorer = build_scorer("regex", {"pattern": pattern})
    assert scorer.reference(Item(input="q", target=target)) == reference
    assert reference is None or score("regex", reference, target, pattern=pattern).value == 1


def test_the_reference_fails_when_the_pattern_cannot_capture_the_target(score):
    reference = build_scorer("regex", {"pattern": VERDICT}).reference(Item(input="q", target="?"))
    assert score("regex", reference, "?", pattern=VERDICT).value == 0


@pytest.mark.parametrize(
    "pattern", ["(", "((a{999}){999}){999}", "(" * 4000 + ")" * 4000, "(?au)x"]
)
def test_a_bad_or_huge_pattern_is_refused_before_a_run(pattern):
    with pytest.raises(InputError, match="pattern"):
        build_scorer("regex", {"pattern": pattern})
    assert "pattern" in build_scorer("regex").validate_item(Item(input="q", target=pattern))


def test_a_catastrophic_pattern_is_a_failure_to_measure(score):
    with pytest.raises(ScoringError, match="could not finish"):
        score("regex", "a" * 80 + "!", "a", pattern="^(a|aa)+$")
