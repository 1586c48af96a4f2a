"""Models whose answers a test dictates, and a judge that chooses between two of them."""

import json
import re
from pathlib import Path

import pytest

from tests.support.cli import write_rows


def shown(body):
    """The two answers in a request to the judge, in their order."""
    prompt = body["messages"][-1]["content"]
    return [re.search(rf"<answer_{x}-\w+>\n(.*?)\n</answer_", prompt, re.S)[1] for x in "ab"]


def verdict(word, reason="It is clearer."):
    return json.dumps({"reason": reason, "verdict": word})


def fair(a, b):
    """Prefers an answer that says "good", and quotes the winner."""
    if ("good" in a) == ("good" in b):
        return verdict("tie")
    return verdict("A", f"I liked {a}") if "good" in a else verdict("B", f"I liked {b}")


class Contest:
    """A benchmark `tips` without a score, the models `old` and `new`, and the judge `strict`."""

    def __init__(self, cli, server):
        self.cli, self.server, self.judge = cli, server, fair
        self.answers = {"old": lambda n: f"good {n}", "new": lambda n: f"poor {n}"}
        server.script = self._reply
        self.items(8)
        self.configure()

    def _reply(self, body):
        if body["model"].startswith("referee"):
            return self.judge(*shown(body))
        number = re.search(r"Tip (\d+)", str(body["messages"]))[1]
        return self.answers[body["model"]](int(number))

    def items(self, count, start=0, **columns):
        rows = ({"id": f"t{n}", "input": f"Tip {n}", **columns} for n in range(start, count))
        write_rows("tips.jsonl", rows)

    def configure(self, gate=None, judge=None, new=None, **benchmark):
        reach = {"api_base": self.server.url, "max_attempts": 1}
        settings = {
            "models": {
                "old": {"id": "endpoint/old", **reach},
                "new": {"id": "endpoint/new", "baseline": "old", **reach, **(new or {})},
            },
            "judges": {"strict": {"id": "endpoint/referee", **reach, **(judge or {})}},
            "benchmarks": {"tips": {"dataset": "tips.jsonl", "scorer": "none", **benchmark}},
            "gate": gate or {},
        }
        Path("benchledger.yaml").write_text(json.dumps(settings))

    def run(self, *arguments):
        return self.cli("run", "tips", "-m", "old", "-m", "new", *arguments)

    def compare(self, *arguments, runs=("tips:old", "tips:new")):
        return self.cli("compare", *runs, "--judge", "strict", *arguments)

    def preference(self, *arguments, **options):
        return self.compare("--json", *arguments, **options).json["preference"]

    @property
    def asked(self):
        """The prompts that the judge has been sent."""
        calls = (each for each in self.server.requests if each["model"].startswith("referee"))
        return [each["messages"][-1]["content"] for each in calls]


@pytest.fixture
def contest(cli, server):
    return Contest(cli, server)


def counts(preference):
    return preference["wins"], preference["losses"], preference["ties"]
