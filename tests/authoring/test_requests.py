"""What the generator and the validator are asked, and the validator's verdicts on values."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from benchledger.authoring.generator import is_right
from benchledger.authoring.generator_requests import GeneratorTask, instructions, reply_form
from benchledger.config.project import Project
from benchledger.config.scorers import resolve_scorer
from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.items import Item
from benchledger.scoring.registry import load_scorer
from benchledger.sessions.reply_forms import reply_outline
from tests.authoring.studio import single, template, words

ONE_ROUND = {"budget_usd": 5, "rounds": 1}


def crates(seed, *counts):
    return template(
        seed, parameters=[{"name": "a", "choices": counts}, {"name": "b", "choices": [53]}]
    )


def test_every_instance_is_looked_at_and_the_implausible_ones_are_dropped(studio):
    studio.overrides["validator"] = lambda text: (
        {"verdict": "implausible", "problem": "It is negative."} if "has -" in text else None
    )
    studio.plants = {
        "r1-0001": crates(1, -2, *range(2, 12), -3),
        "r1-0002": crates(2, -4, -5, 20),
        "r1-0003": crates(3, 21, 22, 23),
    }
    studio.write(size=20, per_template=12, limits=ONE_ROUND)
    assert studio.record.entries["r1-0001"].verdicts[0][1:3] == ("passed", "implausible")
    kept = [int(item.target[0]) // 53 for item in studio.record.entries["r1-0001"].items]
    assert sorted(kept) == list(range(2, 12))
    assert studio.fate("r1-0002") == ("validator", "rejected", "implausible")
    calls = [sum(words(seed) in text for text in studio.prompts("validator")) for seed in (1, 2, 3)]
    assert calls == [2, 1, 1]


def test_a_candidate_that_misses_its_edge_case_is_rejected(studio):
    def validator(text):
        if "<edge_case-" in text and "broken depot" not in text:
            return {"verdict": "edge_case_missed", "problem": "No jar is broken."}
        return None

    def generator(text):
        name = re.search(r"Candidate: (\S+)", text)[1]
        tries = sum("A jar is broken." in each for each in studio.prompts("generator"))
        mark = "broken" if tries > 1 and "A jar is broken." in text else "tricky"
        return single(name, mark, a=20 + int(name[3:7]))

    studio.overrides |= {"validator": validator, "generator": generator}
    studio.write(size=6, edge_cases=["A jar is broken."], limits=ONE_ROUND)
    aimed = [each for each in studio.record.in_order() if each.candidate.order.edge_case]
    assert aimed[0].verdicts[-1][1:3] == ("rejected", "edge_case_missed")
    assert any(each.is_accepted for each in aimed)
    assert sum("edge_case_missed" in text for text in studio.prompts("validator")) == len(aimed)


def test_under_a_judge_the_generator_writes_sentences_and_must_give_a_rubric(studio):
    studio.plants = {"r1-0001": single(1) | {"rubric": ""}}
    studio.write(size=1, scorer={"name": "judge", "model": "analyst"}, limits=ONE_ROUND)
    assert "needs a rubric" in studio.record.entries["r1-0001"].verdicts[-1].reason
    asked = studio.prompts("generator")[0]
    assert "one to four sentences" in asked
    assert not re.search("few words|template|computation", asked)


@pytest.mark.parametrize(
    ("task", "offered"),
    [
        (GeneratorTask(False, "numeric", False), {"template", "context", "computation"}),
        (GeneratorTask(False, "numeric", True), {"context"}),
        (GeneratorTask(True, "contains", False), {"quote", "computation", "declined"}),
        (GeneratorTask(True, "judge", False), {"quote", "declined"}),
        (GeneratorTask(True, "contains", True), {"declined"}),
    ],
)
def test_only_the_fields_that_apply_are_offered(task, offered):
    fields = set(re.findall(r'"(\w+)":', reply_outline(reply_form(task))))
    assert fields & {"template", "context", "computation", "quote", "declined"} == offered
    said = " ".join(instructions(task, False, ["failed"]))
    assert ('"template"' in said, '"failed"' in said) == ("template" in offered, True)
    assert '"written"' not in said


@pytest.mark.parametrize(
    ("scorers", "target", "answer", "right", "calls"),
    [
        (["judge"], "437", "438", False, 0),
        (["judge"], "Yes", "no.", False, 0),
        (["judge"], "437", " ", False, 0),
        (["judge"], "437", "437 jars in all", True, 1),
        (["judge"], "0.5", "50%", True, 1),
        (["numeric", "judge"], "437", "437 jars in all", True, 0),
        (["contains", "chrf", "retrieval"], "Leeds", "In York.", False, 0),
    ],
)
def test_no_comparer_is_asked_where_a_rule_decides(scorers, target, answer, right, calls):
    judge, asked = {"name": "judge", "model": "python:json:dumps"}, []
    listed = {"scorers": [judge if name == "judge" else name for name in scorers]}
    scorer = load_scorer(resolve_scorer(Project.find(), ScorerSettings.of("several", listed)))

    async def ask(*request, **_):
        asked.append(request)
        return SimpleNamespace(agree=True)

    item = Item(input="How many?", target=target)
    assert asyncio.run(is_right(SimpleNamespace(ask=ask), scorer, item, answer)) is right
    assert len(asked) == calls
