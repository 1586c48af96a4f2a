import json
import re
from pathlib import Path

import pytest
import yaml

from benchledger.domain.events import AgentReplied, BenchmarkCompacted, SealedTargetRead
from tests.authoring.studio import Studio
from tests.compact.field import answer, check, filed, ids, live, load, results
from tests.support.cli import write_rows
from tests.support.server import Reply, sums

pytestmark = pytest.mark.slow

SKILLS = (10, 25, 40, 55, 75, 95)
FINISH = {"action": "finish", "reason": "It will do."}


class Script:
    """The researcher's replies in turn: objects, text, or functions of what it is shown."""

    def __init__(self, server, *moves, others=answer):
        self.moves, self.others, self.prompts = list(moves), others, []
        self.flags = ("-m", "endpoint/researcher", "--api-base", server.url, "--price", "1,1")
        server.script = self

    def __call__(self, body):
        if body["model"] != "researcher":
            return self.others(body)
        self.prompts.append(text := body["messages"][-1]["content"])
        move = self.moves.pop(0) if self.moves else FINISH
        move = move(listed(text, "pick"), listed(text, "candidates")) if callable(move) else move
        return json.dumps(move) if isinstance(move, dict) else move


def listed(text, tag):
    lines = re.search(rf"<{tag}-\w+>\n(.*?)\n</{tag}-", text, re.DOTALL)[1]
    return [json.loads(line) for line in lines.split("\n")]


def swap(out, into):
    return {"action": "revise", "remove": [i["id"] for i in out], "add": [i["id"] for i in into]}


def take_the_best(pick, candidates):
    best = sorted(pick + candidates, key=lambda item: -item["separation"])[: len(pick)]
    return swap(pick, best)


def take_the_worst(pick, candidates):
    return swap(pick, sorted(candidates, key=lambda item: item["separation"])[: len(pick)])


@pytest.fixture
def compact(cli):
    def call(script, *more, source="big", budget=5):
        sample = ("--size", 12, "--method", "stratified", "--budget", budget)
        return cli("compact", source, *sample, *script.flags, "--json", *more)

    return call


def test_a_better_pick_is_used_and_nothing_sealed_or_unseen_is_shown(
    cli, server, compact, monkeypatch
):
    every = results(models=30, items=160)
    rows = [r | {"score": 1} if int(r["item_id"][1:]) % 10 else r for r in every]
    load(cli, "big", rows)
    load(cli, "vault", results(models=30, seed=1, prefix="hush"))
    script = Script(server, take_the_best)
    report = compact(script, "--sealed", "vault", "--seed", 2).json
    research = report["researcher"]
    assert (report["method"], report["tested_on"]) == ("researcher", "held_out")
    assert research["validation"] > research["to_beat"]
    assert all(int(item[1:]) % 2 == 0 for item in ids(report))
    assert research["cost_usd"] == pytest.approx(research["tokens"] / 1e6)
    assert not re.search("vault|hush", "".join(script.prompts))
    assert filed(AgentReplied)[-1].seq < filed(BenchmarkCompacted)[0].seq
    assert filed(BenchmarkCompacted)[0].seq < filed(SealedTargetRead)[0].seq

    assert compact(script, "--seed", 2).json["researcher"] == research
    assert len(script.prompts) == 2, "the same command again pays for nothing"

    monkeypatch.setenv("BENCHLEDGER_LEDGER", "other.db")
    unseen = report["held_out_models"]
    load(cli, "big", [r | {"score": 1 - r["score"]} if r["model"] in unseen else r for r in rows])
    other = Script(server, take_the_best)
    assert compact(other, "--seed", 2).json["items"] == report["items"]
    assert other.prompts == script.prompts


def test_a_worse_pick_is_not_used_and_bad_moves_go_back(cli, server, compact):
    load(cli, "big", results(models=30))
    script = Script(
        server,
        "not JSON",
        {"action": "revise", "add": ["invented"]},
        take_the_worst,
        lambda _, others: swap([], others[:1]),
        {"action": "commission", "focus": "More.", "count": 3},
    )
    report = compact(script).json
    assert (report["method"], report["researcher"]["kept"]) == ("stratified", False)
    assert report["researcher"]["validation"] < report["researcher"]["to_beat"]
    told = [prompt.rpartition("could not be used:")[2] for prompt in script.prompts]
    assert "not valid JSON" in told[1]
    assert "no item invented" in told[2]
    assert "13 items" in told[4]
    assert "cannot commission" in told[5]


def test_the_pick_that_it_would_displace_is_the_one_made_without_it(cli, server):
    """It is shown five models, too few to choose a method. The automatic pick has eight."""
    load(cli, "big", results(items=120))
    script, command = Script(server), ("compact", "big", "--size", 12, "--json")
    report = cli(*command, "--budget", 5, *script.flags).json
    alone = cli(*command, "--hold-out", 1 / 3).json
    assert report["method"] in ("item_response", "anchors")
    assert (report["items"], report["targets"]) == (alone["items"], alone["targets"])
    assert report["researcher"]["to_beat"] is not None


def test_it_is_shown_what_differs_among_items_and_their_keys(cli, server, compact):
    policy = " ".join(f"Rule {n} of the policy applies to every order." for n in range(30))
    texts = {"input": policy + " The customer asks about parcel {}.", "target": "refund"}
    rows = [r | {k: v.format(r["item_id"]) for k, v in texts.items()} for r in results(6, 50)]
    load(cli, "big", rows)
    script = Script(server)
    compact(script)
    shown = listed(script.prompts[0], "pick") + listed(script.prompts[0], "candidates")
    assert len(shown) == 42
    assert all(f"parcel {i['id']}." in i["question"] and i["key"] == "refund" for i in shown)
    assert "only if it mends a check" in script.prompts[0]


def test_it_stops_at_its_limits_and_the_automatic_pick_is_frozen(cli, server, compact):
    load(cli, "big", results())

    def restless(pick, others):
        return swap(pick[:1], others[:1])

    endless = compact(Script(server, *[restless] * 20)).json["researcher"]
    assert (len(endless["steps"]), endless["ending"]) == (8, "It used all 8 turns.")
    poor = compact(Script(server, *[restless] * 20), "--seed", 1, budget=0.009).json["researcher"]
    assert "budget" in poor["ending"]
    assert 0 < len(poor["steps"]) < 8
    assert poor["cost_usd"] <= 0.009
    late = compact(Script(server, Reply("{}", delay=600)), "--seed", 2, "--minutes", 0.005)
    assert (late.code, late.json["frozen"]) == (0, True)
    assert "time limit" in late.json["researcher"]["ending"]
    mute = compact(Script(server, *"???"), "--seed", 3).json
    assert "no usable reply" in mute["researcher"]["ending"]


def test_on_versions_of_one_model_it_runs_and_claims_nothing(cli, server, compact):
    cli("import", write_rows("big.jsonl", results(models=6, items=30)), "--as", "bot")
    report = compact(Script(server, take_the_best)).json
    assert (report["frozen"], report["researcher"]["kept"]) == (True, False)
    assert (report["tested_on"], "No model was held out" in str(report["notes"])) == (None, True)


@pytest.mark.filterwarnings("ignore:Item.*ReadOnly")
def test_a_retired_researcher_is_warned_of(cli, server, compact):
    load(cli, "big", results())
    script = Script(server, others=lambda body: json.dumps(FINISH))
    script.flags = ("-m", "openai/gpt-4", *script.flags[2:])
    done = compact(script)
    assert "It finished" in done.json["researcher"]["ending"]
    assert "openai/gpt-4 was due to retire on" in done.err


def test_a_refused_key_freezes_nothing(cli, server, compact):
    load(cli, "big", results())
    server.key = "another"
    assert compact(Script(server)).code == 2
    assert not filed(BenchmarkCompacted)


def test_it_repairs_a_check_that_its_pilot_shows_failing(cli, server, compact):
    rows = [
        r | {"input": r["input"] + " At length, at length." * (n < 6)}
        for n, r in enumerate(sums(30))
    ]
    live(cli, server, skills=SKILLS, rows=rows, quality={"truncation": {"blocks": True}})
    assert compact(Script(server), source="sums", budget=4).code == 1

    def repair(pick, others):
        broken = [item for item in pick if item.get("cut_off")]
        return swap(broken, others[: len(broken)])

    script = Script(server, repair)
    done = cli("compact", "sums", "--size", 13, "--budget", 5, *script.flags)
    assert "truncation: fail" in script.prompts[0]
    assert "truncation: pass" in script.prompts[1]
    assert (done.code, "The researcher's pick is used" in done.out) == (0, True)


def with_studio(server, *moves):
    """Two of the table's models are the spec's pilots."""
    studio = Studio(server)
    pilot = {"models": ["skill55", "skill10"], "held_out": "skill40"}
    changes = {"pilot": pilot, "difficulty": {"low": 0, "high": 1}}
    limits = {"budget_usd": 50, "rounds": 1}
    Path("spec.yaml").write_text(yaml.safe_dump(studio.settings(**changes, limits=limits)))

    def others(body):
        return (answer if body["model"].startswith("skill") else studio)(body)

    return studio, Script(server, *moves, others=others)


COMMISSION = {"action": "commission", "focus": "Crates by the hundred.", "count": 9}


def test_it_commissions_pilots_and_picks_new_items(cli, server, compact):
    rows = [
        r | {"input": r["input"] + " Go on at length." * (n < 6)} for n, r in enumerate(sums(30))
    ]
    live(cli, server, skills=SKILLS, rows=rows)

    def take_new(pick, others):
        new = [item for item in others if item["id"].startswith("research-")]
        broken = [item for item in pick if item.get("cut_off")]
        return swap(broken, new[: len(broken)])

    studio, script = with_studio(server, COMMISSION, take_new)
    server.requests.clear()
    report = compact(script, "--spec", "spec.yaml", source="sums", budget=20).json
    research = report["researcher"]
    [commissioned] = research["commissioned"]
    assert "Crates by the hundred." in studio.prompts("generator")[0]
    assert not {"skill55", "skill10"} & set(report["held_out_models"])
    assert all(studio.prompts(f"skill{n}") for n in SKILLS)
    assert {item["benchmark"] for item in report["items"]} == {"sums", commissioned.split("@")[0]}
    assert check(report, "truncation")["status"] == "pass"
    words = sum(len(m["content"].split()) for body in server.requests for m in body["messages"])
    assert words < research["tokens"] < 1.3 * words

    paid = len(server.requests)
    again = compact(script, "--spec", "spec.yaml", source="sums", budget=20).json
    assert (again["items"], len(server.requests)) == (report["items"], paid)

    carried = cli("show", "sums-compact:skill75", "--json").json
    run = cli("run", "sums-compact", "--model", "skill75", "--json").json
    assert (run["benchmark_version"], run["score"]) == (
        report["benchmark_version"],
        carried["score"],
    )


def test_commissions_draw_on_the_same_budget(cli, server, compact):
    live(cli, server, skills=SKILLS, rows=sums(20))
    studio, script = with_studio(server, COMMISSION, COMMISSION | {"focus": "Again."})
    report = compact(script, "--spec", "spec.yaml", source="sums", budget=0.3).json
    assert studio.prompts("generator")
    assert 0 < report["researcher"]["cost_usd"] <= 0.3, "within the spec's own $50, it costs more"
    assert all("gave no items" in step for step in report["researcher"]["steps"])
    assert (report["frozen"], report["researcher"]["commissioned"]) == (True, [])


def test_a_spec_that_cannot_be_used_is_refused_before_any_call(cli, server, compact):
    load(cli, "big", results())
    load(cli, "vault", results(seed=1))
    Path("spec.yaml").write_text(yaml.safe_dump(Studio(server).settings(public_sets="vault")))
    assert (
        "vault is sealed" in compact(Script(server), "--spec", "spec.yaml", "--sealed", "vault").err
    )
    Path("spec.yaml").write_text(yaml.safe_dump(Studio(server).settings()))
    done = compact(Script(server), "--spec", "spec.yaml")
    assert (done.code, server.requests) == (2, [])
    assert "were imported" in done.err
