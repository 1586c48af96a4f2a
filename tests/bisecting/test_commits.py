import json
from pathlib import Path

import pytest

from tests.bisecting.histories import ITEMS, dataset, script
from tests.support.reports import number_of
from tests.support.server import Reply, add_up

KEY = "sk-" + "Zq81hT4mXw02LpVb77cNd5Ry"


def test_the_culprit_is_named_with_its_diff_and_answers_and_nothing_is_touched(history, repo, cli):
    history.run(promote=True)
    history.prompts("Add up.", "Add them.")
    repo.commit({"README.md": "Words."})
    culprit = repo.commit({"a.env": f"KEY={KEY}\n", "prompt.txt": "Be sloppy.", "z": "z\n" * 99})
    history.prompts("Be sloppy!", "Be so sloppy.")
    history.run()
    repo.write({"prompt.txt": "Uncommitted."})

    def state():
        files = [Path(".git/index"), Path("prompt.txt")]
        trend = cli("trend", "sums", "--json").out, cli("runs", "--json").out
        return [file.read_bytes() for file in files], repo.git("for-each-ref"), trend

    before = state()
    outcome = history.bisect(good=None)
    found = outcome.json
    assert (outcome.code, found["outcome"], found["culprit"]) == (0, "culprit", culprit)
    assert found["confidence"] >= 0.99
    assert found["calls"] == len(history.asked()) - 2 * ITEMS > 0
    assert history.asked()[2 * ITEMS] == "Add."
    assert f'{culprit[:8]} "Edit" (A, 20' in found["message"]
    assert found["diff"].index("+Be sloppy.") < found["diff"].index("KEY=[key]")
    assert found["diff"].endswith(f" {culprit[:8]}")
    assert {each["after"] for each in found["answers"]} == {"ANSWER: 0"}
    assert all(each["before"] != "ANSWER: 0" for each in found["answers"])
    assert found["notes"][0].startswith("Uncommitted edits are not searched: prompt.txt.")
    assert state() == before
    assert not list(repo.temporary.iterdir())
    assert not any(KEY.encode() in file.read_bytes() for file in Path(".benchledger").iterdir())


def test_ends_without_runs_are_run_as_trials_once_and_answers_are_never_stale(history, cli):
    _, culprit = history.prompts("Add up.", "Be sloppy.")
    first = history.bisect().json
    assert first["culprit"] == culprit
    assert [run["trial"] for run in cli("runs", "--json").json] == [True, True]

    history.server.script = lambda body: "ANSWER: 0" if number_of(body) < 8 else script(body)
    second = history.bisect().json
    assert (second["outcome"], second["culprit"]) == ("outside", None)
    assert second["answers"][0]["after"] == "ANSWER: 0"
    assert len(history.asked()) == 2 * ITEMS + first["calls"] + second["calls"]


def test_one_version_at_both_ends_is_asked_only_if_it_once_did_better(history, repo):
    repo.commit({"README.md": "Words.", "prompt.txt": "Add.\r\n"})
    found = history.bisect().json
    assert (found["outcome"], found["calls"], history.asked()) == ("no_drop", 0, [])

    history.run(promote=True)
    history.server.script = lambda body: "ANSWER: 0" if number_of(body) < 8 else script(body)
    history.run()
    found = history.bisect(good=None).json
    assert found["outcome"] == "outside"
    assert len(history.asked()) == 2 * ITEMS + found["calls"]


def test_commits_that_cannot_run_are_listed_and_never_blamed_alone(history, repo):
    repo.commit({"benchledger.yaml": "models: ["})
    repo.commit({"benchledger.yaml": history.project(), "prompt.txt": "Now explode."})
    history.prompts("Be sloppy.")
    outcome = history.bisect()
    assert (outcome.code, outcome.json["outcome"], outcome.json["culprit"]) == (
        3,
        "undecided",
        None,
    )
    unreadable, failing = outcome.json["notes"]
    assert "benchledger.yaml" in unreadable
    assert "It exploded." in failing


def test_a_drop_in_two_steps_names_both_and_no_culprit(history):
    first, _, second, _ = history.prompts("sloppy", "sloppy!", "sloppy hasty", "sloppy hasty!")
    found = history.bisect().json
    assert (found["outcome"], found["culprit"]) == ("several_steps", None)
    assert "lost at least" in found["message"]
    assert first[:8] in found["message"]
    assert second[:8] in found["message"]


def test_what_the_good_commit_now_fails_is_told_apart_from_the_steps(history):
    history.run(promote=True)
    history.prompts("sloppy", "sloppy hasty")
    history.server.script = lambda body: "ANSWER: 0" if number_of(body) >= 16 else script(body)
    found = history.bisect().json
    assert found["outcome"] == "several_steps"
    assert found["notes"][0].startswith("Part of the drop is no commit's")


def test_a_drop_that_was_mended_is_a_note_beside_the_one_that_lasted(history):
    texts = ("a", "b", "c", "sloppy", "sloppy!", "mended", "d", "sloppy again", "sloppy again!")
    commits = history.prompts(*texts)
    found = history.bisect().json
    assert found["culprit"] == commits[7]
    assert commits[3][:8] in found["notes"][0]
    assert f"lost items too, which {commits[5][:8]} has again" in found["notes"][0]


def test_a_good_branch_that_moved_on_is_searched_from_where_the_two_parted(history, repo):
    repo.git("checkout", "-b", "topic")
    [culprit] = history.prompts("Be sloppy.")
    repo.git("checkout", "main")
    history.prompts("Add up.")
    found = history.bisect("--bad", "topic", good="main").json
    assert found["culprit"] == culprit
    assert f"the good commit is {history.good[:8]}" in found["notes"][0]


def test_no_drop_in_the_score_does_not_clear_a_metric_or_a_provider(history, repo):
    scorers = [{"name": "regex", "pattern": "ANSWER"}, "numeric"]
    repo.commit({"benchledger.yaml": history.project({"scorers": scorers})})
    [culprit] = history.prompts("Be sloppy.")
    found = history.bisect().json
    assert found["outcome"] == "no_drop"
    assert "numeric from 1 to 0.667" in found["message"]
    assert "a change at the provider is not seen" in found["message"]
    assert history.bisect("--scorer", "numeric").json["culprit"] == culprit


def test_errors_at_the_bad_commit_are_not_reported_as_no_drop(history):
    history.server.script = lambda b: script(b) if number_of(b) % 6 == 0 else add_up(b)
    history.prompts("Now explode.")
    outcome = history.bisect()
    assert (outcome.code, outcome.json["outcome"]) == (3, "undecided")
    assert "has 4 errors, and the good one's 0" in outcome.json["notes"][0]


def test_a_commit_whose_calls_hang_is_skipped(history, monkeypatch):
    monkeypatch.setattr("benchledger.bisecting.commits.patience_s", lambda *_: 0.05)
    history.server.script = lambda b: Reply(delay=60) if "Hang." in str(b) else script(b)
    hanging, _ = history.prompts("Hang.", "Be sloppy.")
    found = history.bisect().json
    assert found["outcome"] == "undecided"
    assert found["notes"][0].startswith(f"Skipped {hanging[:8]}, which cannot run: It gave no")


def test_a_reverted_commit_is_not_the_cause_of_a_later_drop(history):
    reverted, _, culprit = history.prompts("Be sloppy.", "Add.", "Be sloppy again.")
    found = history.bisect().json
    assert found["culprit"] == culprit
    assert reverted[:8] in found["notes"][0]
    assert "Be sloppy." not in history.asked()


def test_the_benchmarks_own_prompt_is_each_commits_and_its_items_are_todays(history, repo):
    rows = dataset().replace("\n", ",hint\n").replace("id,", "name,")
    hinted = history.project({"prompt": "{{ hint }}: {{ input }}"})
    good = repo.commit({"sums.csv": rows, "benchledger.yaml": hinted})
    history.run(promote=True)
    culprit = repo.commit({"benchledger.yaml": history.project({"prompt": "sloppy {{ input }}"})})
    history.prompts("Add up.")
    found = history.bisect(good=good).json
    assert found["culprit"] == culprit
    assert len(history.asked()) == 2 * ITEMS + found["calls"]


def test_a_baseline_that_ran_before_its_commit_starts_from_that_commit(history, repo):
    repo.write({"prompt.txt": "Add up."})
    history.run(promote=True)
    _, culprit = history.prompts("Add up.", "Be sloppy.")
    assert history.bisect(good=None).json["culprit"] == culprit
    assert "Add." not in history.asked()


@pytest.mark.parametrize("is_together", [False, True])
def test_a_merge_is_followed_into_its_branch(history, repo, is_together):
    repo.git("checkout", "-b", "topic")
    _, inner, _ = history.prompts(
        "Add up.", *(["left", "left!"] if is_together else ["sloppy", "sloppy!"])
    )
    repo.git("checkout", "main")
    repo.commit({"benchledger.yaml": history.project(prompt="right {{ input }}")})
    repo.git("merge", "topic", "--message", "Merge")
    merge = repo.git("rev-parse", "HEAD")
    found = history.bisect().json
    assert found["culprit"] == (merge if is_together else inner)
    assert found["confidence"] >= 0.98
    assert merge[:8] in found["message"]
    assert ("harm together" in str(found["notes"])) == is_together


def test_ends_that_cannot_be_searched_are_refused_before_any_call(history, repo, monkeypatch):
    def refusal(*arguments, **options):
        outcome = history.bisect(*arguments, **options)
        assert (outcome.code, outcome.out, history.asked()) == (2, "", [])
        return outcome.err

    repo.git("checkout", "--orphan", "alone")
    repo.commit({"other": ""})
    repo.git("checkout", "main")
    unrunnable = repo.commit({"prompt.txt": None})
    history.prompts("Be sloppy.")
    assert "comes after the bad one" in refusal("--bad", history.good, good="HEAD")
    assert "the same commit" in refusal(good="main")
    assert "share no history" in refusal(good="alone")
    assert "no commit, branch or tag 'v9'" in refusal(good="v9")
    assert "no baseline" in refusal(good=None)
    assert "give another --good" in refusal(good=unrunnable)
    assert "above 0.5 and at most" in refusal("--confidence", "95")
    assert "at least 1" in refusal("--max-calls", "0")
    assert "takes no --good" in refusal("--prompt")
    assert "has no score" in refusal("--scorer", "none")
    assert "needs the price" in refusal("--budget", "1")

    repo.git("clone", "--depth=1", f"file://{repo.folder}", "../shallow")
    monkeypatch.chdir("../shallow")
    assert "shallow clone" in refusal()
    repo.git("-C", "../shallow", "fetch", "--depth=1", "origin", history.good)
    assert "git fetch --unshallow" in refusal()
    Path(".git").rename("was-git")
    assert "not in a git repository" in refusal()
    service = {"id": "http", "url": history.server.url, "body": {"q": "{{ input }}"}}
    settings = json.loads(history.project()) | {"models": {"bot": service}}
    Path("benchledger.yaml").write_text(json.dumps(settings))
    assert "is an http model" in refusal()
