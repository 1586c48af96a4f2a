from pathlib import Path

from benchledger.authoring.card import render_card
from benchledger.authoring.spec import Spec
from benchledger.config.project import Project
from benchledger.storage.runs import list_runs
from tests.authoring.studio import CATEGORIES, product, single, template, words
from tests.support.cli import write_rows
from tests.support.server import Reply


def formula(text):
    return {"kind": "expression", "formula": text}


def test_each_planted_fault_is_caught_by_its_role(studio):
    public = single("public", a=12, b=14)["item"]
    write_rows("gsm.jsonl", [{"input": f"{public['context']} How many jars?", "target": "168"}])
    plants = [
        (single(1, answer=438), "validator", "wrong_answer"),
        (template(2, computation=formula("a + b")), "validator", "wrong_answer"),
        (single(3, computation=formula("23 * 18")), "validator", "wrong_answer"),
        (single(4, "vague"), "validator", "ambiguous"),
        (single(5, context="The depot has some crates."), "validator", "underspecified"),
        (single(6, a=31), "adversary", None),
        (single(6, a=33), "adversary", "duplicate"),
        (single("public", a=41), "adversary", "public_overlap"),
        (single(9, "obvious", a=43), "adversary", "no_reasoning"),
        (single(10, a=10, b=45, question="How many, famously 449ish?"), "adversary", "no_context"),
        (single(11, a=1, b=61), "adversary", "copied"),
        ('{"item": {"question": "cut', "generator", "invalid_output"),
        (template(13, computation=formula("__import__('os')")), "generator", "invalid_output"),
        (template(14, computation=formula("a / 101 / b")), "generator", "invalid_output"),
        *[(single(n, a=16, b=64), "adversary", None) for n in range(20, 24)],
        (single(24, a=32, b=32), "adversary", "commonest_answer"),
    ]
    names = [f"r1-{n:04d}" for n in range(1, len(plants) + 1)]
    studio.plants = {name: plant[0] for name, plant in zip(names, plants, strict=True)}
    result = studio.write(size=40, per_template=2, public_sets=["gsm.jsonl"])

    last = [studio.record.entries[name].verdicts[-1] for name in names]
    assert [(v.role, v.code) for v in last] == [plant[1:] for plant in plants]
    assert "gsm.jsonl" in last[7].reason
    assert "its computation gives 414" in last[2].reason
    assert {item.category for item in studio.record.accepted_items()} == set(CATEGORIES)
    assert result.unusable_replies == {"generator": 9}
    funnel = result.funnel
    assert (funnel.rejected, funnel.returned, funnel.undecided) == (10, 4, 0)
    assert [n for _, n in funnel.stages()][:4] == [funnel.proposed - n for n in (0, 3, 8, 10)]
    assert not any(
        "Multiplies" in text or " times " in text for text in studio.prompts("validator")
    )
    piloted = " ".join(studio.prompts("strong"))
    assert ("tricky" in piloted, "vague" in piloted, "obvious" in piloted) == (True, False, False)


def test_a_cracked_candidate_is_strengthened_once_or_dropped(studio):
    studio.plants = {name: template(name, "obvious") for name in ("r1-0001", "r1-0002", "r1-0002b")}
    result = studio.write()
    assert studio.fate("r1-0001") == ("adversary", "returned", "no_reasoning")
    assert studio.fate("r1-0001b") == ("adversary", "passed", None)
    assert studio.fate("r1-0002b") == ("adversary", "rejected", "no_reasoning")
    [asked] = [text for text in studio.prompts("generator") if "r1-0001b" in text]
    assert "got 3 of 3 right at once" in asked
    assert any(words("r1-0001b") in item.context for item in studio.record.accepted_items())
    assert result.funnel.reasons == {"adversary/no_reasoning": 1}


def test_a_template_loses_only_the_instances_that_can_be_copied(studio):
    few = [{"name": "a", "choices": [1, 6, 7]}, {"name": "b", "choices": [53]}]
    studio.plants = {"r1-0001": template(1, parameters=few)}
    studio.write()
    entry = studio.record.entries["r1-0001"]
    assert studio.fate("r1-0001") == ("adversary", "passed", "copied")
    assert sorted(item.target[0] for item in entry.items) == ["318", "371"]


def test_the_tool_outranks_a_slip_that_two_models_share(studio):
    def slips(text):
        for mark, answer, worked in (("shared", 438, "23 * 19"), ("own", 1, "29 * 19")):
            if f"The {mark} " in text:
                return {"verdict": "answerable", "answer": answer, "computation": formula(worked)}
        return "no JSON" if "garbled" in text else None

    studio.overrides["validator"] = slips
    planted = single(1, "shared", answer=438), single(2, "own", a=29), single(3, "garbled")
    studio.plants = {f"r1-000{n}": each for n, each in enumerate(planted, 1)}
    studio.write()
    assert studio.fate("r1-0001") == ("validator", "rejected", "wrong_answer")
    assert studio.fate("r1-0002") == ("adversary", "passed", None)
    assert studio.fate("r1-0003") == ("validator", "rejected", "no_verdict")


def test_unanswerable_items_pass_only_where_they_were_asked_for(studio):
    studio.plants = {"r1-0002": single(2)}
    studio.write(unanswerable=0.25)
    assert studio.fate("r1-0002") == ("validator", "rejected", "answerable")
    lacking = [item for item in studio.record.accepted_items() if item.is_unanswerable]
    assert len(lacking) == 2
    assert all(product(item.context) is None for item in lacking)


def test_candidates_go_through_in_parallel(studio):
    studio.overrides["validator"] = lambda _: Reply('{"verdict": "ambiguous"}', delay=0.2)
    studio.write(limits={"budget_usd": 5, "rounds": 1})
    assert studio.server.peak > 4


def test_an_invented_figure_reaches_neither_the_card_nor_the_designer(studio):
    studio.tricky_from = ()
    studio.overrides["weak"] = lambda _: "ANSWER: 1"
    studio.overrides["analyst"] = lambda _: {
        "findings": [{"kind": "better", "model": "weak", "other_model": "strong"}],
        "proposals": [{"facts": ["F1"], "text": "The model `strong` gets 73.4% here."}],
    }
    result = studio.author(size=4, limits={"budget_usd": 5, "rounds": 1})
    studio.write(2, size=4)
    assert [each.status for each in result.analysis.narrative.removed] == ["not_checked"]
    briefed = next(text for text in studio.prompts("designer") if "<report-" in text)
    for text in (briefed, render_card(Spec(**studio.settings()), result)):
        [line] = [line for line in text.splitlines() if "gets [number]% here" in line]
        assert line.lstrip("- ").startswith("Opinion")
        assert "73.4" not in text


def test_a_reply_that_is_mended_costs_no_candidate_and_a_mute_designer_is_reported(studio):
    studio.overrides = {
        "generator": lambda text: None if "could not be used" in text else "Sure! Here it is:",
        "designer": lambda _: Reply('{"categ', finish_reason="length"),
        "analyst": lambda _: "{}",
    }
    result = studio.author()
    assert (result.funnel.rejected, result.categories) == (0, {"general": 24})
    assert result.unusable_replies["generator"] == result.funnel.proposed
    assert "One category stood in" in result.notes[0]
    assert "by rule alone" in result.notes[1]
    assert (result.held_out.prediction.low, result.held_out.prediction.high) == result.target


def test_under_a_judge_answers_in_other_words_agree(studio):
    def validator(text):
        if "You compare an answer" in text:
            return {"agree": "four hundred" in text}
        return {"verdict": "answerable", "answer": "four hundred" if "spelt" in text else "none"}

    studio.overrides["validator"] = validator
    studio.plants = {"r1-0001": single(1), "r1-0002": single(2, "spelt", a=20, b=20)}
    studio.write(size=1, scorer={"name": "judge", "model": "analyst"})
    assert studio.fate("r1-0001") == ("validator", "rejected", "wrong_answer")
    assert studio.fate("r1-0002") == ("adversary", "passed", None)


def test_a_paid_scorer_is_called_only_in_the_runs(studio):
    source = (
        "def mark(answer, target):\n"
        "    with open('calls', 'a') as calls:\n"
        "        calls.write('.')\n"
        "    return target in answer\n"
    )
    Path("marking.py").write_text(source)
    studio.overrides["validator"] = lambda text: (
        {"agree": False} if "You compare an answer" in text else None
    )
    result = studio.author(size=2, scorer={"name": "python:marking:mark", "paid": True})
    with Project.find().open() as store:
        assert len(Path("calls").read_text()) == sum(run.scored for run in list_runs(store))
    assert (result.outcome, result.limit) == ("incomplete", "audit")
