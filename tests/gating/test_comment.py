"""The comment holds what a reviewer needs, keeps text as text, and fits GitHub's limit."""

import re
import subprocess
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchledger.config.project import Project
from benchledger.domain.decisions import Decision, Reason
from benchledger.domain.markup import code_block, code_span, code_span_cell
from benchledger.gating.comment import _STEPS, _prose, markdown
from benchledger.gating.evidence import read_evidence
from benchledger.queries.versions import Change
from tests.gating.conftest import first
from tests.gating.test_metrics import configure, saying
from tests.support import traffic
from tests.support.cli import write_rows
from tests.support.reports import FILES, HOSTILE, Rendered, comment, number_of
from tests.support.server import Reply, add_up, sums

OUR_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "code", "pre", "sub", "br", "blockquote"}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td", "details", "summary"}
LOCAL = "http://127.0.0.1:8501"


def wrong_on(numbers, reply="ANSWER: -1"):
    return lambda body: reply if number_of(body) in numbers else add_up(body)


def items_shown():
    return re.findall(r"^Item (\S+)", comment().text, re.MULTILINE)


def test_the_comment_has_the_verdict_the_diff_and_the_first_losses(reported):
    prompt = "Be kind. " * 300 + "Always {}. " + "Be brief. " * 300
    old, new = (("--system", prompt.format(word)) for word in ("check", "guess"))
    reported(add_up, wrong_on(range(3, 23)), before=old, after=(*new, "--param", "temperature=0.7"))
    text = comment().text
    assert text.startswith("❌ benchledger: regression")
    assert "-Always check. \n+Always guess. \n" in text
    assert "temperature: none → 0.7" in text
    assert "Items lost (5 of 20)" in text
    assert (
        "Item sum-0003 in plain: score 1 → 0\n\nQuestion: What is 14 + 24?\nTarget: 38\n"
        "Baseline's answer: ANSWER: 38\nCandidate's answer: ANSWER: -1\n"
    ) in text
    assert "127.0.0.1" not in text
    assert "leaves out" not in text
    assert text.index("Items lost") < text.index("latency_p50")
    assert "The drop is larger than chance explains." in comment().prose


def test_an_items_context_and_variables_are_shown_until_they_are_redacted(reported, cli):
    Path("benchledger.yaml").write_text(
        "benchmarks: {sums: {dataset: sums.jsonl, prompt: '{{ tier }} {{ context }} {{ input }}'}}"
    )
    write_rows("sums.jsonl", [row | {"context": "A <b>secret.", "tier": "gold"} for row in sums(9)])
    pair = first(reported(add_up, wrong_on([0])))
    assert "Context: A <b>secret.\nVariables: tier: gold\nTarget: 13" in comment().text
    assert re.search("(?s)A &lt;b&gt;secret.*tier: gold", Path("gate.html").read_text())
    assert cli("redact", "--containing", "secret", "--reason", "r", "--yes").code == 0
    cli("gate", pair["candidate"], *FILES)
    assert "secret" not in Path("gate.md").read_text() + Path("gate.html").read_text()


def test_edited_source_files_and_prompts_are_named(cli):
    write_rows("sums.jsonl", sums(10))
    for word in ("old", "new"):
        Path("commented.py").write_text(f"def answer(input):\n    return '{word}'\n")
        Path("benchledger.yaml").write_text(
            f"models: {{m: {{id: 'python:commented:answer', prompt: '{word} {{{{ input }}}}'}}}}\n"
            f"benchmarks: {{sums: {{dataset: sums.jsonl, prompt: '{{{{ input }}}} {word}'}}}}"
        )
        cli("promote", cli("run", "sums", "--model", "m", "--json", *FILES).json["run"])
    text = comment().text
    assert "Source files: commented.py" in text
    assert "model prompt: old {{ input }} → new {{ input }}" in text
    assert "benchmark prompt: {{ input }} old → {{ input }} new" in text


def test_a_metrics_regression_shows_the_items_lost_on_that_metric(reported):
    configure("{metrics: [precision]}")
    reported(add_up, lambda b: "ANSWER: -1" if number_of(b) == 50 else saying("sloppy", 15)(b))
    text = comment().text
    assert text.index("Items lost on precision (5 of 15)") < text.index("Items lost (1)")
    assert "precision 1 → 0" in text
    assert "Candidate's answer: sloppy ANSWER: 13" in text
    assert "The model's settings are the same." in text


def test_a_growth_shows_the_items_that_grew_most(reported):
    Path("benchledger.yaml").write_text("gate: {max_growth: {cost: 0.1}}")
    reported(add_up, lambda b: "so " * number_of(b) + add_up(b), "--price", "1000,1000")
    assert items_shown()[:2] == ["sum-0099", "sum-0098"]
    assert not re.search(r"\| [-+]?\$", Path("gate.md").read_text())
    assert "$" in comment().prose
    assert re.search(r"cost \$[\d.]+ → \$[\d.]+", comment().code)


def test_a_category_and_a_required_item_get_their_own_items(gate):
    old, new = [1] * 199 + [0], [0] * 6 + [1] * 180 + [0] * 14
    categories = ["big"] * 186 + ["small"] * 13 + ["big"]
    gate(old, new, *FILES, policy="{must_pass: [199]}", category=categories)
    groups = dict(re.findall(r"(Items [^(\n]*) \(.*\n+Item (\d+)", comment().text))
    assert groups == {
        "Items lost": "0",
        "Items lost in small": "186",
        "Items that must pass and did not": "199",
    }
    assert "Only the score was imported." in comment().prose


def test_a_pool_and_repeats_show_the_best_old_answer_and_the_worst_new_one(run, cli, server):
    write_rows("sums.jsonl", sums(10))
    older = run("m").json["run"]
    server.script = wrong_on([0], "ANSWER: -7")
    cli("promote", older, run("m").json["run"])
    turns = count()
    server.script = lambda b: (
        f"ANSWER: {[13, -1, -1, -1][next(turns)]}" if not number_of(b) else add_up(b)
    )
    run("m", "--repeats", 4, *FILES)
    text = comment().text
    assert "the newest of 2 baseline runs" in text
    assert "score 0.5 (mean of 2) → 0.25 (mean of 4)" in text
    assert "Baseline's answer: ANSWER: 13\nCandidate's answer: ANSWER: -1" in text
    page = Path("gate.html").read_text()
    assert ("(3 of 4 answers)" in page, "(1 of 2 answers)" in page) == (True, True)


def test_a_rescored_baseline_is_paired_though_its_ids_moved(run, cli, server):
    rows = sums(10)
    write_rows("sums.jsonl", [rows[0] | {"target": "999"}, *rows[1:]])
    cli("promote", run("m").json["run"])
    write_rows("sums.jsonl", [row | {"id": rows[9 - n]["id"]} for n, row in enumerate(rows)])
    server.script = wrong_on([0])
    run("m", *FILES)
    assert items_shown() == ["sum-0009"]
    assert "Target: 13\nBaseline's answer: ANSWER: 13" in comment().text
    assert "redacted" not in Path("gate.html").read_text()


def test_without_a_baseline_it_shows_the_score_the_errors_and_the_worst_answers(run, server):
    configure("{}")
    replies = {1: Reply("No such deployment", status=400), 2: "ANSWER: -1", 3: "oops ANSWER: 38"}
    server.script = lambda body: replies.get(number_of(body)) or add_up(body)
    run("m", *FILES)
    text = comment().text
    assert "99.0%" in text.split("Finding")[0]
    assert re.search("such as sum-0001: .*No such deployment", text)
    assert re.search(r"1 failed \(scorer precision\), such as sum-0003: .*no parse", text)
    assert (items_shown(), "Baseline's" in text, "differs" in text) == (["sum-0002"], False, False)


def test_tool_calls_and_cut_off_answers_are_shown(reported):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    replies = {
        0: Reply(None, "tool_calls", message={"tool_calls": [call]}),
        1: Reply("So", "length"),
    }
    reported(add_up, lambda body: replies.get(number_of(body)) or add_up(body))
    assert re.search(r"Candidate's tool calls.*: add\({\"a\": 1}\)", comment().text)
    assert re.search(r"Candidate's answer \(cut off.*\): So", comment().text)


def test_redacted_texts_stay_out_and_an_edit_of_them_still_shows(reported, cli):
    old, new = (("--system", f"secret {n}") for n in (1, 2))
    pair = first(reported(add_up, wrong_on([0], "secret ANSWER: -1"), before=old, after=new))
    assert cli("redact", "--containing", "secret", "--reason", "r", "--yes").code == 0
    cli("gate", pair["candidate"], *FILES)
    assert "system prompt: [redacted] → [redacted]" in comment().text
    assert "Candidate's answer: [redacted]" in comment().text
    assert "secret" not in Path("gate.md").read_text() + Path("gate.html").read_text()


@pytest.mark.parametrize("in_common", [0, 1])
def test_samples_are_not_said_to_share_items(cli, in_common):
    common = traffic.rows(1, in_common, input="Hi", cost_usd=1)
    days = (common + traffic.rows(n, 60, cost_usd=1) for n in (57, 30))
    with Project.find().open() as store:
        old, new = (traffic.record_day(store, *day).run for day in enumerate(days))
    terminal = cli("gate", new, "--baseline", old, *FILES).out + cli("compare", old, new).out
    for report in (terminal, *(Path(name).read_text() for name in FILES[1::2])):
        assert ("unpaired" in report, "shared" in report.lower()) == (True, False)
    assert re.search(r"(?m)^cost .* - +- +0$", terminal)
    assert "| - | - | 0 |" in Path("gate.md").read_text()
    assert "The worst answers (5 of 30)" in comment().text
    assert "Baseline's answer" not in comment().text


def test_every_report_warns_first_of_what_a_change_edits_in_its_own_gate(cli, server):
    def configure_tolerance(tolerance):
        model = f"{{id: endpoint/m, api_base: '{server.url}', system: 'Within {tolerance}.'}}"
        Path("benchledger.yaml").write_text(
            f"models: {{m: {model}}}\nbenchmarks: {{b: b.jsonl}}\ngate: {{tolerance: {tolerance}}}"
        )

    configure_tolerance(0.01)
    write_rows("b.jsonl", sums(20))
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@b.example commit -qm a"):
        subprocess.run(["git", *command.split()], check=True)
    configure_tolerance(0.9)
    write_rows("b.jsonl", sums(19))
    server.script = lambda body: "ANSWER: -1" if "0.9" in str(body) else add_up(body)
    terminal = cli("run", "b", "--model", "m", "--against", "HEAD", *FILES).out
    assert "system prompt: Within 0.01. → Within 0.9." in comment().text
    for report in (terminal, *(Path(name).read_text() for name in FILES[1::2])):
        top = report.split("larger than chance")[0]
        assert re.search("(?s)Warning.*benchmark was edited.*Warning.*policy was.*Against", top)
        assert report.count("The policy was edited") == 1


def test_hostile_text_stays_text_wherever_it_comes_from(reported, cli):
    name = "zq` </summary><b>|@zq $zq$ <!-- zq -->\u202e"
    rows = [
        row
        | {"id": f"{name}{n}", "input": f"{row['input']} {HOSTILE}", "category": name + str(n % 2)}
        for n, row in enumerate(sums(40))
    ]
    write_rows("sums.jsonl", rows)
    replies = dict.fromkeys((0, *range(1, 40, 2)), f"{HOSTILE} ANSWER: -1")
    replies[2] = Reply(HOSTILE, status=400)
    printable = HOSTILE[:-3].replace("{{ zq }}", "")
    Path("benchledger.yaml").write_text("gate: {max_error_rate: 0.1}")
    outcome = reported(
        add_up,
        lambda b: replies.get(number_of(b)) or add_up(b),
        "--as",
        name,
        after=("--system", printable),
    )
    cli("gate", outcome.json["run"], "--override", printable, *FILES)
    rendered = comment()
    assert "Items lost in" in rendered.prose
    assert set(rendered.tags) <= OUR_TAGS
    assert ("zq" in rendered.prose, "#123" in rendered.prose) == (False, False)
    assert HOSTILE.split("\r")[0] + "\\r    zq\\u202e\\x1b[31m" in rendered.code
    assert not re.search("[\r\x00\x1b\u202e\ufffe]", Path("gate.md").read_bytes().decode())


@given(
    st.lists(
        st.sampled_from([*HOSTILE.split(" "), "`", "\n", "\t", "\\", "|", "`" * 300]), min_size=1
    )
)
def test_no_text_leaves_a_span_a_cell_or_a_block(pieces):
    text = "".join(pieces)
    block = "\n".join(f"  {line}" for line in code_block(text))
    source = f"{code_span(text)}\n\n| a |\n|---|\n| {code_span_cell(text)} |\n\n- b\n{block}\n\nc"
    rendered = Rendered(source)
    assert (rendered.prose.split(), rendered.tags.count("code")) == (["a", "b", "c"], 3)
    assert "`" * 81 not in source  # GitHub's parser takes no longer run for the start of a span.


@pytest.mark.parametrize(
    "message",
    [
        "See www.a.example",
        "See WWW.a.example",
        "See GH-1",
        "See #1",
        "Ask @a",
        "A _b_ c",
        "A *b*",
        "A :tada: b",
        "A $b$",
        "See http://a.example",
        "1. Go",
        "- Go",
        "-> Go",
        "A <b>",
        "A &lt;",
        "Mail a@b.example",
        "A\nb",
    ],
)
def test_only_a_message_of_plain_words_is_prose(message):
    assert Rendered(_prose(message)).prose.strip() == ""
    assert _prose(plain := 'In "a", min_score 0.7 -> unset (-2.5%).') == plain


@pytest.fixture
def render(reported):
    """`render(n)` formats a decision on n copies of a candidate with huge texts. A third pass."""
    write_rows("sums.jsonl", sums(12))
    outcome = reported(add_up, wrong_on(range(9), "語🙂\n```" * 20_000 + "ANSWER: -1"))
    decision = Decision.model_validate({key: outcome.json[key] for key in Decision.model_fields})
    [one] = decision.comparisons
    with Project.find().open() as store:
        evidence = read_evidence(store, Project.find(), decision, one, whole=False)
    old, new = ("\n".join(f"{word} {n} " * 9 for n in range(2000)) for word in ("old", "new"))
    evidence = replace(evidence, settings=[Change(field="system prompt", before=old, after=new)])

    def call(models, reasons=()):
        comparisons = tuple(
            one.model_copy(
                update={
                    "model": f"model-{n}-" + "x" * 30,
                    "verdict": "regression" if n % 3 < 2 else "pass",
                }
            )
            for n in range(models)
        )
        update = {"comparisons": comparisons, "reasons": (*decision.reasons, *reasons)}
        return markdown(decision.model_copy(update=update), {one.candidate: evidence}, LOCAL)

    return call


@pytest.mark.slow
def test_detail_goes_in_order_until_the_comment_fits_and_no_verdict_goes(render):
    dropped = []
    for models in (1, 3, 8, 12, 18, 30, 50, 80, 120, 300, 1000):
        source = render(models)
        rendered = Rendered(source)
        assert len(source.encode()) <= 64_536
        assert set(rendered.tags) <= OUR_TAGS
        assert "語" not in rendered.prose
        assert len(set(re.findall(r"model-\d+", rendered.code))) == models
        said = re.search(r"leaves out (.*?)\. The page", rendered.prose)
        dropped.append(said[1] if said else "")
    order = [*(left_out or "" for _, left_out in _STEPS), "all but the verdicts"]
    assert (dropped[0], dropped[-1]) == (order[0], order[-1])
    assert dropped == sorted(dropped, key=order.index)
    assert len(set(dropped)) >= 7
    assert re.search(r"\[… [\d,]+ characters left out …\]", render(1))
    assert "@@ 3,880 lines left out" in render(1)


def test_verdicts_are_counted_where_not_even_the_names_fit(render):
    source = render(3000)
    assert len(source.encode()) <= 64_536
    assert dict(re.findall(r"(\w+)\*\* \(([\d,]+)\)", source)) == {
        "regression": "2,000",
        "pass": "1,000",
    }
    assert "1,000 whose names do not fit" in source


@pytest.mark.parametrize("models", [2, 3000])
def test_edits_of_the_gate_are_warnings_above_all_figures(render, models):
    reasons = [
        Reason(code=code, message=f"The {code} note.")
        for code in ("against", "benchmark_edited", "policy_edited")
    ]
    text = Rendered(render(models, reasons * 2)).text
    assert re.match(
        r"[^\n]*regression\s+⚠️ Warning: The benchmark_edited note.\s+"
        r"⚠️ Warning: The policy_edited note.\s+The against note.",
        text,
    )
    assert Counter(re.findall(r"The \w+ note", text)).total() == 3


def test_writing_the_reports_does_not_resample_a_function_of_all_results_again(cli):
    write_rows("sums.jsonl", [{"input": f"Say {n}", "target": str(n)} for n in range(12)])
    Path("own.py").write_text(
        "def echo(prompt):\n    return prompt.split()[-1]\n"
        "def mean(results):\n"
        "    with open('calls', 'a') as file:\n        file.write('.')\n"
        "    return results.score.mean()\n"
    )
    Path("benchledger.yaml").write_text(
        "benchmarks: {sums: {dataset: sums.jsonl, scorers: [exact, 'python:own:mean']}}"
    )
    old, new = (cli("run", "sums", "--model", "python:own:echo", "--json").json for _ in range(2))
    calls = []
    for files in ((), FILES):
        Path("calls").write_text("")
        assert cli("gate", new["run"], "--baseline", old["run"], *files).code == 0
        calls.append(len(Path("calls").read_text()))
    assert calls[0] == calls[1] > 0
