"""Uses the fixture project through the command line, and notes exit codes and JSON keys."""

import csv
import io
import json
import os
import shutil
import sqlite3
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import yaml

from tests.compatibility.interface import json_keys
from tests.support.cli import Outcome, main, write_rows
from tests.support.inboxes import Webhook

HERE = Path(__file__).parent
PROJECT = HERE.parent / "fixtures" / "project"
LEDGER = Path(".benchledger/ledger.db")
RELEASES = sorted(path.stem for path in HERE.glob("releases/*.json"))
COMPACT = "per_item"
"""A stored benchmark without a dataset file, named for the scorer that `compact` gives it."""
BENCHMARKS = [*yaml.safe_load((PROJECT / "benchledger.yaml").read_text())["benchmarks"], COMPACT]


def copy_project(release=None):
    """Into the current folder, with the ledger that `release` wrote."""
    shutil.copytree(PROJECT, ".", ignore=shutil.ignore_patterns("*.db"), dirs_exist_ok=True)
    if release:
        LEDGER.parent.mkdir(exist_ok=True)
        shutil.copyfile(PROJECT / f"ledger-{release}.db", LEDGER)


def call(line):
    """Run a command in this process. Unlike the `cli` fixture, it works outside a test too."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main(line.split())
        except SystemExit as ended:
            code = int(ended.code or 0)
    return Outcome(code, out.getvalue(), err.getvalue())


def accepted_settings():
    """The exit code of a dry run of each benchmark in every_argument.yaml, or else the error."""
    text = Path(shutil.copyfile(HERE / "every_argument.yaml", "benchledger.yaml")).read_text()
    names = yaml.safe_load(text)["benchmarks"]
    return _exit_codes({name: f"run {name} --model app --dry-run" for name in names})


def accepted_choices():
    """The same for the flags that take one of a few words."""
    choices = {
        "run economics --model app --size 2 --dry-run --difficulty": "easy medium hard mixed",
        "run exact --model app --dry-run --variants": (
            "typos distractors format constraints injection name_swap gender_swap none"
        ),
        "trend environment --measure": (
            "cost latency input_tokens output_tokens errors truncated steps tool_calls"
        ),
        "compact numeric --size 4 --method": "stratified anchors item_response",
    }
    lines = [f"{line} {word}" for line, words in choices.items() for word in words.split()]
    return _exit_codes({line: line for line in lines})


def _exit_codes(lines):
    outcomes = {name: call(line) for name, line in lines.items()}
    return {name: {"exit": each.code and each.err} for name, each in outcomes.items()}


def command_outputs():
    """Each step's exit code and JSON keys, in a copy of the project with a release's ledger."""
    found = {}

    def step(name, line):
        outcome = call(f"{line} --json")
        value = outcome.json if outcome.out else None
        found.update(json_keys(value, name) | {name: {"exit": outcome.code}})
        return value

    _measure_and_decide(step)
    _check_benchmarks(step)
    with Webhook() as hook, patch.dict(os.environ, BENCHLEDGER_ALERTS=hook.url):
        step("alerts test", "alerts test")
    _maintain(step)
    return found


def _measure_and_decide(step):
    step("run --dry-run", "run judge --model app --dry-run")
    step("run --gate (pass)", "run several --model app --gate --tag release=next")
    broken = step("run", "run several --model broken --as app")["run"]
    step("run --gate (regression)", "run exact --model broken --as app --gate")
    step("run --variants", "run exact --model app --variants typos,format --repeats 2 --trial")
    step("run (episodes)", "run environment --model app")
    step("run (bad input)", "run absent.csv --model app")
    step("run (bad usage)", "run exact --absent")
    failed = step("run (errors)", "run exact --model app --as new --param skill=x")["run"]
    step("resume", f"resume {failed}")
    step("gate (regression)", f"gate {broken}")
    step("gate --override", f"gate {broken} --override accepted")
    step("gate (no baseline)", "gate numeric:skill20")
    step("rescore", "rescore numeric:app --scorer exact")
    step("promote", "promote choice:skill20")
    step("compare", "compare numeric:skill70 several:app")
    step("compare (gains)", "compare choice:skill20 choice:skill70")
    step("runs", "runs")
    step("show", f"show {broken}")
    step("show --items", f"show {broken} --items")
    step("show --items (calls)", "show tool_call:app --items")
    step("show --item (episode)", "show environment:app --item q1")
    step("trend", "trend contains")
    step("trend (a drop)", "trend several")
    step("trend --measure", "trend several --measure exact")
    step("leaderboard", "leaderboard choice")


def _check_benchmarks(step):
    step("predict", "predict choice --model next --low 0.5 --high 0.9 --rank 1")
    step("label", "label choice --size 4 --output sample.csv")
    with Path("sample.csv").open(encoding="utf-8-sig") as sample:
        write_rows("labels.jsonl", [{"id": r["id"], "label": 1} for r in csv.DictReader(sample)])
    step("label --from", "label choice --from labels.jsonl --by tester")
    step("audit", "audit choice")
    step("audit (failed)", "audit judge --strict")
    # Alone, `choice` is a sound guard, for which nothing is proposed.
    step("analyze", "analyze choice several:app")
    step("analyze (one run)", "analyze several:app")
    rows = [
        {"model": f"m{model}", "item": f"q{item}", "score": int(item * 7 % 12 <= 2 * model)}
        for model in range(6)
        for item in range(12)
    ]
    step("import", f"import {write_rows('wide.jsonl', rows)} {write_rows('held.jsonl', rows)}")
    step("compact", "compact wide --size 4 --method stratified --sealed held --pick q1,q2,q3,q4")

    [old] = (each for each in step("benchmarks", "benchmarks") if each["benchmark"] == "regex")
    lines = Path("sums.csv").read_text().replace(",12,", ",13,").splitlines()
    Path("sums.csv").write_text("\n".join([*lines[:-1], "added,What is 1 + 1?,2,small"]))
    step("run (new version)", "run regex --model app --scorer exact --reason corrected")
    step("diff", f"diff regex@{old['version']} regex")
    step("trend (new version)", "trend regex")


def _maintain(step):
    step("export --baseline", "export bundle.gz --baseline --benchmark exact")
    with patch.dict(os.environ, BENCHLEDGER_LEDGER="elsewhere.db"):
        step("restore", "restore bundle.gz")
        step("redact", "redact --run exact:app --item q1 --reason private --yes")
        step("export", "export ledger.gz")
        step("verify", "verify")
        with closing(sqlite3.connect("elsewhere.db")) as connection, connection:
            connection.execute("DELETE FROM scores")
        step("verify (damaged)", "verify")
        step("rebuild", "rebuild")
        with closing(sqlite3.connect("elsewhere.db")) as connection, connection:
            connection.execute("UPDATE runs SET header = ?", [json.dumps("no header")])
        step("runs (unexpected)", "runs")


SECTIONS = {
    "accepted_settings": accepted_settings,
    "accepted_choices": accepted_choices,
    "outputs": command_outputs,
}
