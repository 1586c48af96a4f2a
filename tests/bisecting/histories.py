"""A repository whose model adds up, and loses items according to the words of its prompt."""

import json

from tests.support.reports import number_of
from tests.support.server import Reply, add_up, sums

ITEMS = 24
LOSSES = {"sloppy": range(8), "hasty": range(8, 16)}


def dataset(items=ITEMS):
    return "id,input,target\n" + "".join(
        f"{row['id']},{row['input']},{row['target']}\n" for row in sums(items)
    )


def script(body):
    said = str(body["messages"])
    if "explode" in said:
        return Reply("It exploded.", status=400)
    is_lost = any(word in said and number_of(body) in items for word, items in LOSSES.items())
    is_lost |= "left" in said and "right" in said and number_of(body) < 8
    return "ANSWER: 0" if is_lost else add_up(body)


class History:
    def __init__(self, repo, server, cli):
        self.repo, self.server, self.cli = repo, server, cli
        server.script = script
        files = {"sums.csv": dataset(), "prompt.txt": "Add.", "benchledger.yaml": self.project()}
        self.good = repo.commit(files)

    def project(self, benchmark=None, **model):
        bot = {"id": "endpoint/m", "api_base": self.server.url, "system": {"file": "prompt.txt"}}
        benchmarks = {"sums": {"dataset": "sums.csv"} | (benchmark or {})}
        return json.dumps({"models": {"bot": bot | model}, "benchmarks": benchmarks})

    def prompts(self, *texts):
        return [self.repo.commit({"prompt.txt": text}) for text in texts]

    def run(self, *, promote=False):
        run = self.cli("run", "sums", "--model", "bot", "--json").json["run"]
        assert not promote or self.cli("promote", run).code == 0
        return run

    def bisect(self, *arguments, good=True):
        ends = ("--good", self.good) if good is True else ("--good", good) if good else ()
        return self.cli("bisect", "sums", "--model", "bot", "--json", *ends, *arguments)

    def asked(self):
        """The system prompt of each request so far."""
        return [body["messages"][0]["content"] for body in self.server.requests]
