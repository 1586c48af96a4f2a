"""`bisect --prompt` through the command, against a server that obeys some lines of its prompt."""

import json
import zlib
from pathlib import Path

import pytest

from tests.support.cli import write_rows
from tests.support.server import add_up, sums

BASE = "You add numbers.\nAnswer in English.\nCheck your work."
HARMFUL = "Round every answer down."
EDITED = f"You add two numbers.\nAnswer in English.\nBe polite.\n{HARMFUL}\nKeep it short."


def failing(*rules):
    """A script that gets an item wrong if a rule holds of the request's text and the item's lot."""

    def script(body):
        right = add_up(body)
        text = "\n".join(each["content"] for each in body["messages"])
        lot = zlib.crc32(right.encode()) % 100
        return "ANSWER: 0" if any(rule(text, lot) for rule in rules) else right

    return script


class Bot:
    def __init__(self, cli, server):
        self.cli, self.server = cli, server
        write_rows("sums.jsonl", sums(30))
        server.script = failing(lambda text, lot: HARMFUL in text and lot < 60)

    def configure(self, benchmark=None, **model):
        settings = {
            "models": {"bot": {"id": "endpoint/bot", "api_base": self.server.url, **model}},
            "benchmarks": {
                "sums": {"dataset": "sums.jsonl", "scorer": "numeric", **(benchmark or {})}
            },
        }
        Path("benchledger.yaml").write_text(json.dumps(settings))

    def promote(self, **settings):
        self.configure(**settings)
        run = self.cli("run", "sums", "-m", "bot", "--json").json["run"]
        assert self.cli("promote", run).code == 0
        return run

    def bisect(self, *flags):
        return self.cli("bisect", "sums", "--model", "bot", "--prompt", *flags)


@pytest.fixture
def bot(cli, server):
    return Bot(cli, server)


def test_prints_the_harmful_line_alone_with_answers_from_before_and_after(bot):
    bot.promote(system=BASE)
    bot.configure(system=EDITED)
    shown = bot.bisect()
    assert shown.code == 0, shown.err
    assert "1 of the 5 edits" in shown.out
    assert f"+{HARMFUL}" in shown.out
    assert "Be polite" not in shown.out
    assert "after:  ANSWER: 0" in shown.out


def test_a_limit_ends_it_undecided_and_the_same_command_pays_only_for_new_calls(bot):
    bot.promote(system=BASE)
    bot.configure(system=EDITED)
    bot.cli("run", "sums", "-m", "bot")
    bot.server.requests.clear()
    stopped = bot.bisect("--max-calls", 8, "--json").json
    assert (stopped["outcome"], stopped["culprit"], stopped["calls"]) == ("undecided", None, 8)
    assert "Suspect, at" in stopped["message"]
    assert bot.server.requests[0]["messages"][0]["content"] == BASE

    found = bot.bisect("--json").json
    assert (found["culprit"], found["bisection"]) == (HARMFUL, stopped["bisection"])
    assert found["confidence"] >= 0.95
    assert found["calls"] == len(bot.server.requests) < 40


def test_reports_a_pair_across_the_benchmarks_prompt_and_a_chat_message(bot):
    bot.server.script = failing(lambda text, lot: "Be bold." in text and HARMFUL in text)
    bot.promote(prompt="Sum: {{ input }}", benchmark={"prompt": "{{ input }}\nThink."})
    messages = [
        {"role": "system", "content": "Be kind.\nBe bold."},
        {"role": "user", "content": "{% if input %}\nSum: {{ input }}\n{% endif %}"},
    ]
    bot.configure(prompt=messages, benchmark={"prompt": f"{{{{ input }}}}\nThink.\n{HARMFUL}"})
    found = bot.bisect("--json").json
    assert found["culprit"] == f"Be bold.\n{HARMFUL}"
    assert "only together" in found["message"]


def test_a_command_that_lacks_the_runs_typed_prompt_is_refused_and_no_drop_is_claimed(bot):
    bot.promote(system=BASE)
    bot.cli("run", "sums", "-m", "bot", "--system", EDITED)
    bot.configure(system=f"{BASE}\nBe polite.")
    refused = bot.bisect()
    assert refused.code == 2
    assert "Add the same --system." in " ".join(refused.err.split())
    assert bot.bisect("--system", EDITED, "--json").json["culprit"] == HARMFUL


def test_blames_no_line_for_another_model(bot):
    bot.server.script = add_up
    bot.promote(system=BASE)
    bot.configure(system=EDITED, id="endpoint/acc40")
    found = bot.bisect("--json").json
    assert (found["outcome"], found["culprit"]) == ("outside", None)
    assert "id: endpoint/bot → endpoint/acc40" in found["message"]


def test_finds_the_line_although_a_harmless_setting_changed_too(bot):
    bot.promote(system=BASE)
    bot.configure(system=EDITED, max_tokens=99)
    found = bot.bisect("--json").json
    assert found["culprit"] == HARMFUL
    assert "max_tokens: unset → 99" in found["notes"][0]


def test_harmless_edits_are_no_drop(bot):
    bot.promote(system=BASE)
    bot.configure(system=f"{BASE}\nBe polite.")
    found = bot.bisect("--json").json
    assert (found["outcome"], found["culprit"], found["calls"]) == ("no_drop", None, 0)


def test_says_why_there_is_nothing_to_search_before_any_call(bot):
    def refusal(**settings):
        bot.configure(**settings)
        bot.server.requests.clear()
        refused = bot.bisect()
        assert (refused.code, bot.server.requests) == (2, [])
        return " ".join(refused.err.split())

    assert "has no baseline" in refusal(system=BASE)
    bot.promote()
    assert "takes no prompt from benchledger" in refusal()
    assert "the limit is 100" in refusal(system="\n".join(f"Rule {n}." for n in range(101)))
    bot.promote(system=BASE)
    assert "same as the baseline's" in refusal(system=BASE, temperature=0.5)
    assert (
        bot.cli("redact", "--containing", "Check your work", "--reason", "private", "--yes").code
        == 0
    )
    assert "was redacted" in refusal(system=EDITED)
