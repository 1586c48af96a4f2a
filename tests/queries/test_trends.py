import pytest

from benchledger.config.project import Project
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from benchledger.queries.trends import read_trend
from tests.dashboards.ledgers import record, sums


def marks(store, field, **choice):
    return [getattr(point, field) for point in read_trend(store, "sums", **choice).points]


def test_points_are_the_chosen_models_runs_in_the_order_they_were_made(store):
    early, other, late = record(store, 2), record(store, 1, name="other"), record(store, 0)
    record(store, 1, benchmark=sums(name="elsewhere"))
    assert marks(store, "run") == [early.run, other.run, late.run]
    assert marks(store, "run", models=["prod"]) == [early.run, late.run]


def test_a_trial_is_no_point_and_causes_no_mark(store):
    record(store, 0)
    record(store, 1, trial=True, id="openai/large", benchmark=sums(50))
    record(store, 2)
    assert marks(store, "model_changes") == marks(store, "benchmark_changes") == [(), ()]


def test_unfinished_runs_keep_their_status(store):
    for day, status in enumerate(["complete", "stopped", "running"]):
        record(store, day, status=status)
    assert marks(store, "status") == ["complete", "stopped", "running"]
    assert marks(store, "pending") == [0, 10, 10]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"id": "openai/large", "content": {"a": "b"}}, "id: openai/small → openai/large"),
        ({"parameters": {"temperature": 0}}, "temperature: unset → 0"),
        ({"system": "f" * 64}, "system prompt changed"),
        ({"content": {"app.py": "f" * 64}}, "app.py changed"),
    ],
)
def test_a_new_model_version_says_what_changed_under_its_own_name_only(store, edit, said):
    record(store, 0)
    record(store, 1, name="other", id="openai/other")
    record(store, 2, **edit)
    record(store, 3, **edit)
    assert marks(store, "model_changes") == [(), (), (said,), ()]
    assert marks(store, "segment") == [0, 0, 0, 0]


def test_each_change_of_benchmark_version_starts_a_segment_even_a_change_back(store):
    reworked = sums(41, scorer="numeric", prompt="Add: {{ input }}")
    for day, benchmark in enumerate([sums(), reworked, reworked, sums()]):
        record(store, day, benchmark=benchmark)
    assert marks(store, "segment") == [0, 1, 1, 2]
    assert marks(store, "benchmark_changes") == [
        (),
        ("1 item added", "prompt changed", "scorer: exact → numeric"),
        (),
        ("1 item removed", "prompt changed", "scorer: numeric → exact"),
    ]


def test_points_carry_the_current_baseline_and_the_gates_verdicts(store):
    former, baseline, same, worse = (record(store, *run) for run in enumerate([30, 30, 30, 5]))
    promote(store, [former])
    promote(store, [baseline])
    gate(store, Project.find(), [same.run, worse.run])
    assert marks(store, "is_baseline") == [False, True, False, False]
    verdicts = [each and each.verdict for each in marks(store, "gate")]
    assert verdicts == [None, None, "pass", "regression"]


def test_a_borrowed_baseline_is_found_though_its_model_is_not_chosen(store):
    baseline = record(store, 0)
    promote(store, [baseline])
    record(store, 1, name="next")
    assert read_trend(store, "sums", ["next"]).baselines == {}
    assert read_trend(store, "sums", ["next"], {"next": "prod"}).baselines == {"next": (baseline,)}
