import re
import time
from pathlib import Path

import pytest

from benchledger.authoring import pilots
from benchledger.authoring.result import rejections_of
from benchledger.domain.errors import InputError
from benchledger.domain.events import PredictionRecorded
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.base import Deadline
from benchledger.quality.audit import audit_benchmark
from benchledger.storage.decisions import latest_audit
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import acquire_lease
from benchledger.storage.runs import list_runs, run_starts
from benchledger.storage.versions import list_versions
from tests.authoring.studio import PRICE, SKILL, single, template
from tests.support.server import Reply

pytestmark = pytest.mark.slow


def billed(studio):
    """By the server's own count, in dollars."""
    total = 0
    for body in studio.server.requests:
        reply = studio(body)
        usage = (reply if isinstance(reply, Reply) else Reply(reply))._count(body)
        total += usage["prompt_tokens"] * PRICE["input"]
        total += usage["completion_tokens"] * PRICE["output"]
    return total / 1e6


def repeated(studio):
    """Requests to roles that were made more than once."""
    asked = [
        text for role in ("designer", "generator", "validator") for text in studio.prompts(role)
    ]
    return len(asked) - len(set(asked))


def test_an_easy_round_is_made_harder_and_one_model_waits_until_the_end(studio, store):
    studio.tricky_from = ("hard",)
    result = studio.author()
    first, second = (each.strongest.score for each in result.rounds)
    assert (first, result.outcome, result.target_met) == (1, "done", True)
    assert 0.2 <= second <= 0.8
    assert result.benchmark_version == result.rounds[1].benchmark_version
    assert result.funnel.reasons == {"analyst/too_easy": 12}
    assert "Add harder items" in studio.prompts("designer")[2]

    models = [body["model"] for body in studio.server.requests]
    assert models[models.index("unseen") :] == ["unseen"] * 48
    assert not any("unseen" in text for text in studio.prompts("designer")[:-1])
    asked = studio.prompts("strong")
    assert len(asked) == len(set(asked)) == 48
    assert result.held_out.repeatable == 1
    predicted = {
        f.event.prediction.model: f.seq
        for f in read_indexed_events(store, PredictionRecorded)[::-1]
    }
    assert all(seq < min(run_starts(store, model).values()) for model, seq in predicted.items())
    assert [each.strongest.prediction.status for each in result.rounds] == ["miss", "hit"]
    assert (result.held_out.prediction.held_out, result.held_out.prediction.status) == (True, "hit")
    assert [run.model for run in list_runs(store, "jars")] == ["unseen"]
    checks = {check.name: check.status for check in result.audit.checks}
    assert (checks["reproducible"], checks["difficulty"]) == ("pass", "pass")
    assert result.cost_usd == pytest.approx(billed(studio))
    assert result.cost_usd == pytest.approx(sum(part.cost_usd for part in result.spending))

    calls = len(studio.server.requests)
    again = studio.author()
    assert (again.benchmark_version, again.cost_usd) == (result.benchmark_version, result.cost_usd)
    assert len(studio.server.requests) == calls


def test_only_the_easiest_are_replaced(studio):
    studio.plants = {f"r1-{n:04d}": template(n, "plain") for n in range(1, 9)}
    studio.write(2, difficulty={"low": 0.3, "high": 0.7})
    retired = {each.candidate for each in rejections_of(studio.record, ())}
    assert set(studio.plants) <= retired
    assert any(entry.round == 1 for entry in studio.record.accepted())


def test_an_item_that_fails_the_audit_is_replaced(studio):
    Path("benchledger.yaml").write_text("quality: {leakage: {blocks: true}}")
    studio.plants = {"r1-0001": single(1, question="How many? The answer is 437.")}
    result = studio.write(2, size=4, shortcuts=[], difficulty={"low": 0, "high": 1})
    assert studio.fate("r1-0001") == ("analyst", "rejected", "failed_audit")
    assert result.funnel.retired == 1
    assert not studio.prompts("adversary")


def test_an_item_that_the_pilots_make_suspect_is_replaced(studio, monkeypatch):
    # The length of a pilot's name is its mistake, so these four agree on no other.
    for name in ("able", "adept", "strong", "capable"):
        monkeypatch.setitem(SKILL, name, 12 * len(name))
    models = studio.settings()["models"]
    pilot = {"models": ["able", "adept", "strong", "capable"], "held_out": "unseen"}
    studio.plants = {"r1-0001": single(1, "miskeyed", answer=444)}
    fooled = {"verdict": "answerable", "answer": 444}
    studio.overrides["validator"] = lambda text: fooled if "miskeyed" in text else None
    result = studio.write(2, size=12, models=models, pilot=pilot, difficulty={"low": 0, "high": 1})
    assert result.funnel.reasons == {"analyst/suspect": 1}
    assert "4 of 4 models give the same" in studio.record.entries["r1-0001"].verdicts[-1].reason


def under_a_judge(studio, **changes):
    def judge(text):
        parts = dict(re.findall(r"<(answer|reference)-\w+>\n(.*?)\n</", text, re.DOTALL))
        right = re.search(r"\d+", parts["reference"])[0] in parts["answer"]
        return {"reason": "Compared.", "verdict": "correct" if right else "incorrect"}

    studio.overrides["judge"] = judge
    models = studio.settings()["models"]
    return studio.author(
        models=models | {"judge": models["weak"] | {"id": "endpoint/judge"}},
        scorer={"name": "judge", "model": "judge"},
        size=3,
        shortcuts=[],
        **{"difficulty": {"low": 0, "high": 1}} | changes,
    )


def test_a_judge_is_not_paid_again_to_audit_what_is_frozen(studio):
    result = under_a_judge(studio)
    checks = {check.name: check.status for check in result.audit.checks}
    assert (result.outcome, checks["judge_consistency"]) == ("done", "pass")
    models = [body["model"] for body in studio.server.requests]
    assert sorted(models[models.index("unseen") :]) == ["judge"] * 6 + ["unseen"] * 6


def test_a_judge_is_not_audited_on_a_draft_that_misses_its_target(studio, store):
    studio.tricky_from = ()
    limits = {"budget_usd": 5, "rounds": 1}
    result = under_a_judge(studio, difficulty={"low": 0, "high": 0.5}, limits=limits)
    of_draft = latest_audit(store, "jars.draft", result.benchmark_version)
    [before], [after] = (
        [check for check in audit.checks if check.name == "judge_consistency"]
        for audit in (of_draft, result.audit)
    )
    assert (before.status, after.status) == ("skipped", "pass")
    assert "Only a draft that may be frozen" in before.finding


@pytest.mark.parametrize(
    "limit", [{"cap": BudgetLimit(budget_tokens=1)}, {"deadline": Deadline(0)}]
)
def test_the_work_is_not_done_while_a_limit_leaves_the_judge_unaudited(studio, monkeypatch, limit):
    def limited(*target, **options):
        return audit_benchmark(*target, **options | limit)

    monkeypatch.setattr(pilots, "audit_benchmark", limited)
    result = under_a_judge(studio)
    assert (result.outcome, result.limit) == ("incomplete", "audit")


def test_a_hard_round_is_made_easier(studio):
    result = studio.write(2, difficulty={"low": 0.95, "high": 1})
    assert set(result.funnel.reasons) == {"analyst/too_hard"}
    assert "Difficulty: easy" in studio.prompts("generator")[-1]


def test_a_missed_target_is_said_and_more_rounds_go_on_from_there(studio):
    studio.tricky_from = ("hard",)
    result = studio.author(limits={"budget_usd": 5, "rounds": 1})
    assert (result.outcome, result.limit, result.target_met) == ("incomplete", "rounds", False)
    assert (studio.write(2).funnel.retired, repeated(studio)) == (12, 0)


def test_nothing_is_frozen_when_nothing_survives(studio, store):
    studio.overrides["generator"] = lambda _: template(1, "vague")
    result = studio.author()
    assert (result.outcome, result.benchmark_version, result.audit) == ("empty", None, None)
    assert result.funnel.rejected == result.funnel.proposed == 36
    assert "above the healthy" in result.funnel.describe_rejected_share()
    assert not list_versions(store)


def test_the_budget_holds_and_a_larger_one_goes_on(studio):
    outcomes = []
    for budget in (0.002, 0.01, 0.035, 1):
        result = studio.author(size=90, limits={"budget_usd": budget})
        assert billed(studio) <= budget
        assert result.cost_usd == pytest.approx(billed(studio))
        assert result.limit == ("budget" if result.outcome != "done" else None)
        outcomes.append(result.outcome)
    assert (outcomes, repeated(studio)) == (["stopped", "stopped", "incomplete", "done"], 0)


@pytest.mark.parametrize("slow", ["validator", "weak"])
def test_the_time_limit_ends_calls_that_would_never_return(studio, slow):
    studio.overrides[slow] = lambda _: Reply("late", delay=3600)
    began = time.monotonic()
    result = studio.author(size=4, limits={"budget_usd": 5, "minutes": 0.04})
    assert (result.outcome, result.limit) == ("stopped", "time")
    assert time.monotonic() - began < 100  # The models' own time-out is later.
    assert result.funnel.rejected == 0


def test_an_outage_rejects_no_candidate(studio):
    studio.overrides["adversary"] = lambda _: Reply("overloaded", status=503)
    result = studio.author()
    assert (result.outcome, result.limit, result.funnel.rejected) == ("stopped", "outage", 0)
    assert result.funnel.undecided == 12
    del studio.overrides["adversary"]
    assert (studio.write().funnel.uncracked, repeated(studio)) == (12, 0)


def test_a_refused_key_is_the_users_to_mend(studio):
    studio.server.key = "right"
    with pytest.raises(InputError, match="What was paid for is kept"):
        studio.author()


def test_two_authorings_of_one_benchmark_cannot_overlap(studio, store):
    with store.writing() as writer:
        acquire_lease(writer, "authoring of jars")
    with pytest.raises(InputError, match="Authoring of jars is in progress"):
        studio.author()
    assert not studio.server.requests
