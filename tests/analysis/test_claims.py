from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, fisher_exact

from benchledger.analysis import Claim
from benchledger.analysis.claims import TypedClaim, verify
from benchledger.analysis.tables import AnalysisTable
from benchledger.domain.items import ItemEntry
from perf.analysis_accuracy import EQUAL, kept_rates, worlds

BETTER = {"kind": "better", "model": "m0", "other_model": "m1"}


def table_of(*rows, category=lambda n: None, group=lambda n: None, **more):
    entries = [
        ItemEntry(id=f"i{n}", hash=str(n), category=category(n), group=group(n))
        for n in range(len(rows[0]))
    ]
    models = [f"m{n}" for n in range(len(rows))]
    table = AnalysisTable("exam", models, entries, np.array(rows, float), {}, {}, {})
    return replace(table, **more)


def duel(wins, losses, ties=40, others=0, **more):
    first, second = [1] * wins + [0] * losses + [1] * ties, [0] * wins + [1] * (losses + ties)
    return table_of(first, second, *[first] * others, **more)


def outcome(*tables, **claim):
    found = verify(TypedClaim(**claim), tables)
    return ("kept", found.text) if isinstance(found, Claim) else (found.status, found.reason)


@pytest.mark.parametrize(("models", "pairs"), [(2, 1), (6, 15)])
def test_better_is_mcnemars_exact_test_corrected_for_the_pairs(models, pairs):
    for wins in range(3, 24):
        p_value, table = binomtest(wins, wins + 3).pvalue, duel(wins, 3, others=models - 2)
        assert (outcome(table, **BETTER)[0] == "kept") == (p_value * pairs <= 0.05)
        unshown = outcome(table, **BETTER | {"kind": "no_difference"})
        assert (unshown[0] == "kept") == (p_value > 0.05)


def test_weaker_is_fishers_exact_test_corrected_for_the_categories():
    for right in range(5, 30, 2):
        row = [n < right for n in range(30)] + [n < 48 for n in range(60)]
        table = table_of(row, category=lambda n: f"c{n // 30}")
        p_value = 2 * fisher_exact([[right, 30 - right], [48, 12]], alternative="less").pvalue
        assert (outcome(table, kind="weaker", category="c0")[0] == "kept") == (p_value * 3 <= 0.05)


def test_the_largest_of_many_chance_gaps_is_seldom_kept_and_a_real_one_is():
    assert kept_rates(worlds(replace(EQUAL, items=100), 20))[-1] <= 0.05
    assert kept_rates(worlds(replace(EQUAL, items=100, planted="weak_model", effect=2), 5))[0] == 1


def test_each_further_benchmark_is_a_further_choice():
    table = duel(6, 0)
    both = table, replace(table, benchmark="other")
    assert outcome(table, **BETTER)[0] == "kept"
    _, reason = outcome(*both, **BETTER, benchmark="exam")
    assert (reason[:7], "picked from many" in reason) == ("`exam`:", True)
    assert "none of these benchmarks" in outcome(*both, **BETTER)[1]


@pytest.mark.parametrize("kind", ["better", "no_difference"])
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (duel(9, 0, ties=0), "and has 9."),
        (duel(40, 0, group=lambda n: f"g{n % 4}"), "and has 4."),
        (table_of([1] * 40, [0] * 30 + [np.nan] * 10), "`m1` has a score for only 30 of 40"),
        (duel(20, 0, absent=[ItemEntry(id="x", hash="x")] * 9), "only 60 of 69"),
        (table_of([1] * 40, unscored={"m1": 40}), "only 0 of 40"),
    ],
)
def test_too_little_evidence_is_not_checked(kind, table, reason):
    status, said = outcome(table, **BETTER | {"kind": kind})
    assert (status, reason in said) == ("not_checked", True)


def test_a_name_may_differ_in_case_unless_it_could_be_two():
    table = duel(30, 0, category=lambda n: ("Who", "who")[n % 2])
    assert outcome(table, **BETTER | {"model": "M0"}) == outcome(table, **BETTER)
    assert "`m1` in `Who`" in outcome(table, **BETTER, category="`Who`")[1]
    assert outcome(table, **BETTER, category="WHO")[0] == "refused"


def test_no_difference_is_one_finding_in_either_order():
    table, turned = duel(3, 2), {"model": "m1", "other_model": "m0"}
    claim = BETTER | {"kind": "no_difference"}
    assert outcome(table, **claim) == outcome(table, **claim | turned)


def test_a_missing_score_is_no_failure():
    table = table_of([0, 0, 0], [0, np.nan, 1])
    statuses = [outcome(table, kind="failed", items=[f"i{n}"])[0] for n in range(3)]
    assert statuses == ["kept", "not_checked", "refused"]
    unanswered = replace(table, unscored={"m2": 3})
    assert outcome(unanswered, kind="failed", items=["i0"])[0] == "not_checked"


@pytest.mark.parametrize(
    ("refused", "other", "status"), [(6, 0, "kept"), (5, 5, "refused"), (2, 0, "not_checked")]
)
def test_most_means_over_half_of_all_failures_even_those_without_a_cause(refused, other, status):
    failures = [("m0", f"i{n}") for n in range(10)]
    causes = {"refused": failures[:refused], "empty": failures[refused : refused + other]}
    table = table_of([0] * 10, failures=failures, causes=causes)
    assert outcome(table, kind="most_failures", cause="refused")[0] == status


@pytest.mark.parametrize(
    "claim",
    [
        BETTER | {"other_model": None},
        BETTER | {"other_model": "m0"},
        BETTER | {"category": "99% PLANTED"},
        BETTER | {"benchmark": "PLANTED"},
        BETTER | {"cause": "PLANTED"},
        BETTER | {"kind": "stronger", "category": "c0"},
        {"kind": "most_failures"},
        {"kind": "most_failures", "cause": "PLANTED"},
        {"kind": "most_failures", "category": "c0"},
        {"kind": "failed", "model": "m1", "items": ["i0", "PLANTED"]},
        {"kind": "failed", "model": "m1", "items": [""]},
        {"kind": "failed", "model": "m1", "items": ["i0", "i1"], "category": "c0"},
    ],
)
def test_a_malformed_claim_is_refused_without_repeating_its_words(claim):
    status, reason = outcome(duel(30, 0, category=lambda n: f"c{n % 2}"), **claim)
    assert (status, "PLANTED" in reason) == ("refused", False)
