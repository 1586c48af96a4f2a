"""Whether an authoring covers its spec, which draft it freezes, and what it says of both."""

import json
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchledger.authoring.card import render_card, write_files
from benchledger.authoring.coverage import Coverage, SectionCoverage
from benchledger.authoring.drafts import DraftStanding, best_draft, weakness_of
from benchledger.authoring.passage_choice import PassageChooser
from benchledger.authoring.spec import Spec
from benchledger.cli.author import _print_authoring
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.items import Item
from benchledger.domain.passages import DocumentPassage
from benchledger.storage.runs import list_runs
from tests.authoring.studio import CATEGORIES, help_page, product, template
from tests.dashboards.answered import HOSTILE, markdown, table, texts
from tests.dashboards.pages import open_page

ANY = {"low": 0, "high": 1}
BROKEN = "A crate is broken."


def orders(studio):
    return [[*batch] for _, batch in studio.record.batches]


def card_of(studio, result, **changes):
    return render_card(Spec(**studio.settings(**changes)), result)


def from_documents(studio, **changes):
    """Settings without a difficulty, and a designer whose categories are no topics."""
    settings = studio.settings(documents="help", shortcuts=[], **changes)
    del settings["difficulty"]
    studio.settings = lambda **_: settings


def reads_the_passage(text):
    return f"It has {product(text)} jars." if product(text) else "I do not know."


@pytest.mark.slow
def test_pilots_that_score_nothing_retire_nothing_and_end_the_rounds(studio, capsys):
    studio.overrides = dict.fromkeys(("strong", "weak"), lambda _: "ANSWER: 1")
    result = studio.author(size=6, shortcuts=[])
    assert (result.outcome, result.limit, result.items) == ("incomplete", "pilots", 6)
    assert (len(result.rounds), result.funnel.retired, studio.prompts("analyst")) == (1, 0, [])
    _print_authoring(result)
    for text in (card_of(studio, result), " ".join(capsys.readouterr().out.split())):
        assert "The pilots are too weak to tell anything" in text
        assert "name stronger pilot.models" in text
        assert "Add easier items: the best" not in text
    calls = len(studio.server.requests)
    assert (result.calls_per_item, result.tokens_per_item) == (
        round(calls / 6, 1),
        round(result.tokens / 6),
    )


@pytest.mark.slow
def test_pilots_that_answered_an_earlier_draft_do_show_that_a_later_one_is_too_hard(studio):
    studio.tricky_from = ("hard",)
    fails = dict.fromkeys(("strong", "weak"), lambda t: "ANSWER: 1" if "tricky" in t else None)
    studio.overrides = fails
    result = studio.author(size=4, shortcuts=[], limits={"budget_usd": 5, "rounds": 2})
    assert [each.strongest.score for each in result.rounds] == [1, 0]
    assert (result.limit, "too weak" in " ".join(result.notes)) == ("rounds", False)


def run(score, truncated=0, unreadable=0):
    return SimpleNamespace(score=score, truncated=truncated, unreadable=unreadable, scored=20)


@pytest.mark.parametrize(
    ("runs", "answers", "weakness"),
    [
        ([run(0), run(0.1)], range(20), "guessing"),
        ([run(0), run(0.15)], range(20), None),
        ([run(0.55)], ["yes", "no"] * 10, "guessing"),
        ([run(0.7)], ["yes", "no"] * 10, None),
        ([run(0), run(0.3, truncated=12)], range(20), "cut_off"),
        ([run(0.2, unreadable=15)], range(20), "unreadable"),
        ([run(0.3, truncated=12), run(0.2)], range(20), None),
        ([run(1, truncated=20)], [7], None),
    ],
)
def test_pilots_tell_nothing_only_if_none_does(runs, answers, weakness):
    items = [Item(input=f"Q{n}", target=str(each)) for n, each in enumerate(answers)]
    assert weakness_of(runs, items) == weakness


def draft(number, scenarios=9, gaps=0, miss=-0.4, weakness=None, passed=True):
    coverage = Coverage(
        scenarios=scenarios, missing_categories=(), missing_edge_cases=(), sections=()
    )
    audit = SimpleNamespace(passed=passed, suspects=())
    return SimpleNamespace(
        round=number,
        draft=SimpleNamespace(items=range(9)),
        audit=audit,
        audit_of_runs=audit,
        standing=DraftStanding(coverage, gaps, 0, miss, weakness),
    )


@pytest.mark.parametrize(
    ("first", "second", "best"),
    [
        ({}, {}, 2),
        ({}, {"scenarios": 3}, 1),
        ({}, {"gaps": 1}, 1),
        ({}, {"scenarios": 3, "gaps": 2, "miss": 0}, 1),
        ({}, {"scenarios": 3, "miss": 0}, 2),
        ({"weakness": "guessing"}, {"weakness": "guessing", "miss": -0.3, "scenarios": 8}, 1),
        ({"passed": False, "miss": 0}, {"gaps": 2}, 2),
    ],
)
def test_coverage_and_scenarios_count_in_the_choice_of_draft(first, second, best):
    assert best_draft([draft(1, **first), draft(2, **second)]).round == best


def test_a_full_draft_orders_what_it_lacks(studio):
    def generator(text):
        return template(text, "vague") if "r1-0002" in text else None

    studio.overrides["generator"] = generator
    studio.write(size=6, shortcuts=[])
    assert [[order.category.name for order in batch] for batch in orders(studio)] == [
        CATEGORIES,
        ["freight", "freight"],
    ]


def test_an_edge_case_comes_first_and_then_takes_turns_in_a_large_benchmark(studio):
    studio.write(size=75, edge_cases=[BROKEN], shortcuts=[])
    first, second, *_ = ([order.edge_case for order in batch] for batch in orders(studio))
    assert first == [BROKEN] + [None] * 11
    assert 1 <= second.count(BROKEN) <= 2


@pytest.mark.slow
def test_an_edge_case_that_keeps_failing_is_missing_and_the_work_is_not_done(studio, capsys):
    case = f"Broken {HOSTILE}"
    studio.overrides["generator"] = lambda t: template(t, "vague") if "<edge_case" in t else None
    settings = {"size": 6, "edge_cases": [case], "shortcuts": [], "difficulty": ANY}
    result = studio.author(**settings)
    assert (result.outcome, result.limit, result.items) == ("incomplete", "coverage", 6)
    assert (result.coverage.missing_edge_cases, set(result.categories)) == ((case,), {*CATEGORIES})
    assert sum(order.edge_case == case for batch in orders(studio) for order in batch) == 5
    assert len(result.rounds) == 1
    card = card_of(studio, result, **settings)
    assert re.search(r"- Missing edge case: `+ Broken", card)
    assert f"- Answer: ` {product(result.samples[0].question)} `" in card
    assert "Shortcuts tried, as the spec says: none." in card
    _print_authoring(result)
    assert "\nMissing edge case: Broken" in capsys.readouterr().out
    app = open_page("benchmark", benchmark="jars")
    for part in (f"Missing edge case: {case}", result.samples[0].question, "A new item took"):
        assert part in texts(app)
    assert "hostile" not in markdown(app)


@pytest.mark.slow
def test_a_later_round_keeps_a_dropped_category_and_pays_for_no_answer_twice(studio):
    def designer(text):
        if "Difficulty of this round: hard" in text:
            return {"categories": [{"name": n, "description": "."} for n in CATEGORIES[1:]]}
        return None

    def generator(text):
        if "r2-" in text and re.search(r"<category-\w+>\nstock", text):
            return template(text, "vague")
        return None

    studio.overrides = {"designer": designer, "generator": generator}
    studio.tricky_from = ("hard",)
    limits = {"budget_usd": 5, "rounds": 2}
    result = studio.author(
        size=12, shortcuts=[], limits=limits, difficulty={"low": 0.2, "high": 0.9}
    )
    assert (result.outcome, result.benchmark_version) == (
        "done",
        result.rounds[1].benchmark_version,
    )
    assert "stock" in {order.category.name for order in orders(studio)[1]}
    assert (result.categories["stock"], result.coverage.missing_categories) == (1, ())
    assert set(Counter(studio.prompts("strong")).values()) == {1}


def passages(sections, parts=1):
    return [
        DocumentPassage(id=f"{n}.{part}", document="d", section=f"d > {n}", text="Jars.")
        for n in range(sections)
        for part in range(parts)
    ]


def test_passages_are_spread_evenly_and_each_section_comes_before_any_second():
    assert [p.id for p in PassageChooser(passages(100), []).spread(4)] == [
        "12.0",
        "37.0",
        "62.0",
        "87.0",
    ]
    chosen = PassageChooser(passages(3, 4), [("0.0", 1)]).spread(12)
    assert [each.section for each in chosen[:2]] == ["d > 1", "d > 2"]
    assert len({each.id for each in chosen[:11]} - {"0.0"}) == 11
    after_a_failure = PassageChooser(passages(2), [("0.0", 1), ("1.0", 0.5)])
    assert after_a_failure.spread(1)[0].id == "1.0"


@pytest.mark.slow
def test_closed_book_help_pages_are_piloted_with_their_passages_as_a_guard(studio, store):
    Path("help").mkdir()
    Path("help/a.md").write_text(help_page(*(f"a{n}" for n in range(11))))
    broken = "## Damage\n\nA broken crate is replaced. The depot z has 13 crates of 17 jars.\n"
    Path("help/b.md").write_text(f"{broken}\n## Contents\n\nSee the other pages for each topic.\n")
    studio.overrides = dict.fromkeys(("strong", "weak", "unseen"), reads_the_passage)
    from_documents(studio, size=8, closed_book=True, edge_cases=[BROKEN])
    result = studio.author()
    assert (result.outcome, result.target, result.funnel.retired) == ("done", (0, 1), 0)
    assert (result.rounds[0].strongest.score, result.held_out.score) == (1, 1)
    assert (len(result.rounds), studio.prompts("analyst")) == (1, [])
    assert len(orders(studio)[0]) == 8
    sections = {each.section.partition(" > ")[2]: each.items for each in result.coverage.sections}
    assert (sections["Damage"], max(sections.values()), len(sections)) == (1, 1, 13)
    assert not list_runs(store, "jars")
    assert [part.tokens > 0 for part in result.spending] == [True] * 3
    assert (result.audit.purpose, result.settings["purpose"]) == ("guard", "guard")

    written = write_files(Project.find(), store, Spec(**studio.settings()), result, Path())
    card, rows = Path(written.card).read_text(), Path(written.dataset).read_text().splitlines()
    assert not any("context" in json.loads(row) for row in rows)
    for part in ("no difficulty target", "shown each item's passage", "- Quote: ", "8 of 13"):
        assert part in card
    assert not re.search("harder|Replace items", card)
    Path("benchledger.yaml").write_text(re.search(r"(?m)^(    .*\n)+", card)[0])
    assert resolve_benchmark(Project.find(), "jars").version == result.benchmark_version
    assert len(table(open_page("benchmark", benchmark="jars"), "Section without an item")) == 5

    many = [
        SectionCoverage(document=f"{n}.md", section=f"{n}.md > {m}", items=0, nothing_to_ask=n < 99)
        for n in range(500)
        for m in range(20)
    ]
    large = result.coverage.model_copy(update={"sections": tuple(many)})
    long_card = card_of(studio, result.model_copy(update={"coverage": large}))
    assert "And 7,780 sections of 389 more documents." in long_card
    assert len(long_card) < len(card) + 3000


@pytest.mark.slow
def test_a_declined_passage_is_not_ordered_again_and_no_answer_earns_no_pass(studio):
    Path("help").mkdir()
    Path("help/a.md").write_text(help_page("x") + "## Contents\n\nSee the other pages for more.\n")
    studio.overrides = dict.fromkeys(("strong", "weak", "unseen"), lambda _: "ANSWER: 1")
    from_documents(studio, size=2)
    result = studio.author()
    first, *later = orders(studio)
    assert {order.passage for batch in later for order in batch} == {first[0].passage}
    assert [(s.items, s.nothing_to_ask) for s in result.coverage.sections] == [
        (2, False),
        (0, True),
    ]
    assert "found nothing to ask, and was not asked again" in card_of(studio, result)
    assert (result.outcome, result.limit) == ("incomplete", "pilots")


def test_documents_with_nothing_to_ask_end_the_work_at_once(studio):
    Path("help").mkdir()
    Path("help/a.md").write_text("## Contents\n\nSee the other pages for more.\n")
    from_documents(studio, size=20)
    result = studio.author()
    assert (result.outcome, result.limit, len(studio.record.plans)) == ("empty", "documents", 1)
    assert "nothing more to ask in the documents" in result.notes[0]
