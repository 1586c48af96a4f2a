"""Scripted roles and pilots for a benchmark of products, in which a test can plant faults."""

import json
import re
import zlib
from random import Random

from benchledger.authoring.pipeline import author
from benchledger.authoring.spec import ROLES, Spec
from benchledger.authoring.state import AuthoringState
from benchledger.config.project import Project
from tests.support.server import Reply

CATEGORIES = ["stock", "freight", "packing", "returns"]
SKILL = {"strong": 50, "weak": 20, "unseen": 40}
"""The share of tricky items that each gets right. All get the others right."""
PRICE = {"input": 1, "output": 2}
_NUMBERS = re.compile(r"has (\d+) crates of (\d+)")
_QUESTIONS = re.compile(r"<question\d+-\w+>\n(.*?)\n</question", re.DOTALL)


def words(seed, count=12):
    random = Random(seed)
    return " ".join("".join(random.choices("bdfgklmnaeiou", k=6)) for _ in range(count))


def template(seed, mark="tricky", **changes):
    written = {
        "parameters": [{"name": name, "low": 11, "high": 97} for name in "ab"],
        "context": f"The {mark} depot {words(seed)} has {{a}} crates of {{b}} jars.",
        "question": f"How many jars does {words(seed, 1)} hold?",
        "computation": {"kind": "expression", "formula": "a * b"},
        "reasoning": "{a} times {b} is {answer}.",
    }
    return {"template": written | changes, "rubric": "Multiplies.", "difficulty": "hard"}


def single(seed, mark="tricky", a=23, b=19, **changes):
    context = f"The {mark} depot {words(seed)} has {a} crates of {b} jars."
    item = {"context": context, "question": "How many jars?", "answer": a * b, "reasoning": "x"}
    return {"item": item | changes, "rubric": "Multiplies."}


def help_page(*depots):
    """Returns Markdown with a section on each depot, whose name fixes its numbers."""
    numbers = {name: Random(name).sample(range(11, 98), 2) for name in depots}
    return "".join(
        f"## Depot {name}\n\nIt opens at dawn. The depot {name} has {a} crates of {b} jars.\n\n"
        for name, (a, b) in numbers.items()
    )


def from_passage(passage, seed, unanswerable=False):
    if not (fact := re.search(r"depot (\S+) has \d+ crates of \d+ jars", passage)):
        return {"declined": "nothing_to_ask", "why": "It names no depot."}
    question = f"How many {'lids' if unanswerable else 'jars'} are at {fact[1]}, {words(seed, 5)}?"
    item = {"question": question, "quote": fact[0], "answer": product(fact[0])}
    return {"item": item, "rubric": "Multiplies."}


def solve_from_passages(text):
    asked = re.search(r"How many jars are at (\S+),", text)
    passages = re.findall(r"<passage\d*-\w+>\n(.*?)\n</passage", text, re.DOTALL)
    pattern = rf"{asked[1]} has \d+ crates of \d+" if asked else "no such words"
    facts = {n: m[0] for n, each in enumerate(passages, 1) if (m := re.search(pattern, each))}
    answers = set(map(product, facts.values()))
    if len(answers) != 1:
        return {"verdict": "contradicted" if answers else "underspecified", "problem": "No count."}
    found = {"evidence": list(facts.values()), "sufficient": list(facts)}
    return {"verdict": "answerable", "answer": answers.pop(), **found}


def product(text):
    found = _NUMBERS.search(text)
    return int(found[1]) * int(found[2]) if found else None


class Studio:
    """A model's name is its role. Words in an item, such as "vague", tell it of a fault."""

    def __init__(self, server):
        self.server, server.script = server, self
        self.plants = {}
        """The generator's reply, by candidate."""
        self.overrides = {}
        """By model, a function of the prompt. None leaves the reply as it is."""
        self.tricky_from = ("medium", "hard")
        self.findings = []
        self.salt = ""

    def __call__(self, body):
        model, text = body["model"], body["messages"][-1]["content"]
        if model == "validator" and (questions := _QUESTIONS.findall(text)):
            reply = self._validate_several(text, questions)
        else:
            reply = self._reply(model, text)
        return json.dumps(reply) if isinstance(reply, dict) else reply

    def _reply(self, model, text):
        reply = self.overrides.get(model, lambda _: None)(text)
        if reply is None:
            reply = self._pilot(model, text) if model in SKILL else getattr(self, f"_{model}")(text)
        return reply

    def _validate_several(self, text, questions):
        """Scripts see one question at a time. A reply that is no solution stands for them all."""
        solutions = [self._reply("validator", question) for question in questions]
        if "Do not solve them" in text:
            faulty = [
                {"number": number, "fault": each["verdict"], "problem": each["problem"]}
                for number, each in enumerate(solutions, 1)
                if isinstance(each, dict) and each["verdict"] in ("implausible", "edge_case_missed")
            ]
            return {"faulty": faulty}
        return next((s for s in solutions if not isinstance(s, dict)), {"solutions": solutions})

    def prompts(self, model):
        asked = (body for body in self.server.requests if body["model"] == model)
        return [body["messages"][-1]["content"] for body in asked]

    def settings(self, provider="endpoint", **changes):
        reach = {"api_base": self.server.url, "price": PRICE, "max_tokens": 300, "max_attempts": 1}
        return {
            "name": "jars",
            "capability": "Counting stock.",
            "success": "The right product.",
            "failure": "A sum in its place.",
            "size": 24,
            "difficulty": {"low": 0.2, "high": 0.8},
            "models": {name: {"id": f"{provider}/{name}", **reach} for name in (*ROLES, *SKILL)},
            "roles": {role: role for role in ROLES},
            "pilot": {"models": ["strong", "weak"], "held_out": "unseen"},
            "limits": {"budget_usd": 5},
        } | changes

    def author(self, base=None, **changes):
        project = Project.find()
        with project.open() as store:
            result = author(project, store, Spec(**self.settings(**changes)), base=base)
            self.record = AuthoringState(store, result.work)
        return result

    def write(self, rounds=1, **changes):
        """Only up to the pilot of the last round, since audits are what takes time."""
        down = Reply("down", status=500)
        self.overrides["strong"] = lambda _: (
            None if len(self.prompts("analyst")) + 1 < rounds else down
        )
        return self.author(**changes)

    def fate(self, candidate):
        return self.record.entries[candidate].verdicts[-1][:3]

    def _designer(self, text):
        if "predict each" in text:
            names = re.findall(r"^- (\w+) \(", text, re.MULTILINE)
            return {"predictions": [{"model": name, "low": 0.05, "high": 0.9} for name in names]}
        categories = [
            {"name": name, "description": "Jars.", "variations": ["by day", "by night"]}
            for name in CATEGORIES
        ]
        return {"categories": categories, "guidance": "Use large numbers."}

    def _generator(self, text):
        name, level = re.search(r"Candidate: (\S+)\nDifficulty: (.+)", text).groups()
        if name in self.plants:
            return self.plants[name]
        if passage := re.search(r"<passage-\w+>\n(.*?)\n</passage", text, re.DOTALL):
            return from_passage(passage[1], name, "must be unanswerable" in text)
        if "must be unanswerable" in text:
            return single(name, context=f"The depot {words(name)} has some crates.")
        mark = "tricky" if level in self.tricky_from else "plain"
        if '"template"' in text:
            return template(self.salt + name, mark)
        return single(self.salt + name, mark, *Random(name).sample(range(11, 98), 2))

    def _validator(self, text):
        if "You compare an answer" in text:
            return {"agree": False}
        if "<passage" in text:
            return solve_from_passages(text)
        if "vague" in text:
            return {"verdict": "ambiguous", "problem": "Jars could mean two things."}
        if product(text) is None:
            return {"verdict": "underspecified", "problem": "No count is given."}
        return {"verdict": "answerable", "answer": product(text)}

    def _adversary(self, text):
        if questions := _QUESTIONS.findall(text):
            return {"answers": [self._adversary(each)["answer"] for each in questions]}
        if given := re.search(r"famously (\d+)ish", text):
            return {"answer": int(given[1]) + 1}
        return {"answer": product(text) if "obvious" in text else 0}

    def _analyst(self, _):
        return {"findings": self.findings}

    def _pilot(self, model, text):
        text = text.partition("\n\nEnd your reply")[0]  # Its skill is the same in any format.
        fails = "tricky" in text and zlib.crc32(text.encode()) % 100 >= SKILL[model]
        if product(text) is None:
            return "It cannot be determined."
        return f"ANSWER: {product(text) + fails * len(model)}"
