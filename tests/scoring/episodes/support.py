import json
import re
from pathlib import Path

from tests.support.server import Reply
from tests.support.support_solver import calling

COUNTER = """
AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}

class Counter:
    tools = [{"name": "add", "description": "Add to the counter.", "parameters": AMOUNT}]

    def __init__(self, start, target):
        self.value, self.target = int(start), int(target)

    def call(self, name, arguments):
        return self.add(**arguments)

    def add(self, amount):
        self.value += amount
        return {"value": self.value}

    def score(self):
        return self.value == self.target

    def solution(self):
        return [("add", {"amount": self.target - self.value}), "Done."]
"""
USAGE = {"prompt_tokens": 90, "completion_tokens": 10}
QUIET = {check: {"blocks": False} for check in ("blank_answer", "reference_answer", "wrong_answer")}


def configure(server, **settings):
    model = {"id": "endpoint/agent", "api_base": server.url, "price": {"input": 1, "output": 1}}
    benchmark = {"dataset": "counts.jsonl", "environment": "python:counter:Counter", **settings}
    project = {"models": {"agent": model}, "benchmarks": {"counts": benchmark}}
    Path("benchledger.yaml").write_text(json.dumps(project))


def extend(methods):
    """Adds methods to the counter, in place of those with the same names."""
    Path("counter.py").write_text(COUNTER + methods)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def count_up(body):
    wanted = int(re.search(r"Add (\d+)", body["messages"][0]["content"])[1])
    done = sum('"value"' in m["content"] for m in body["messages"] if m["role"] == "tool")
    reply = calling("add", {"amount": 1}) if done < wanted else Reply("Done.")
    reply.usage = USAGE
    return reply


def results(cli, run="counts:agent"):
    return {each["item"]: each for each in cli("show", run, "--items", "--json").json["results"]}
