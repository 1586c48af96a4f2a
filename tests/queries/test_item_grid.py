from dataclasses import replace

import pytest

from benchledger.domain.events import ResponseScored
from benchledger.queries.item_grid import earlier_breaks, group_items, nights_missed, read_grid
from tests.dashboards.ledgers import record, sums
from tests.dashboards.series import record_series


def groups(store, runs):
    grid = read_grid(store, runs)
    return [
        (group.kind, group.since, [grid.entries[at].id for at in group.items])
        for group in group_items(grid, {})
    ]


def test_items_are_grouped_by_their_last_step_with_the_worst_and_latest_first(store):
    pictures = {
        "steady": "........................",
        "never": "xxxxxxxxxxxxxxxxxxxxxxxx",
        "wobbles": "889888988898889888988898",
        "unasked": "..........????..........",
        "seldom": "...........x............",
        "often": ".x..x.xx..x.x..xx.x..x.x",
        "used again": "........xuuuuuuu........",
        "early": "........xxxxxxxxxxxxxxxx",
        "late": "...x..............xxxxxx",
        "behind errors": "................!!xxxxxx",
        "graded": "988989889899889889454554",
        "last night": ".......................x",
        "first night": "x.......................",
        "outage": "........xxxxxxxx........",
        "failing": "....................!!!!",
        "corrected": "xxxxxxxxxxxxxxxxxxxxxx!.",
        "new": "                       x",
    }
    runs = record_series(store, pictures, edits={"corrected": 22})
    assert groups(store, runs) == [
        ("broken", 18, ["behind errors", "late", "graded"]),
        ("broken", 8, ["early"]),
        ("perhaps_broken", None, ["last night"]),
        ("revised", 23, ["corrected"]),
        ("mended", 16, ["outage"]),
        ("perhaps_mended", None, ["first night"]),
        ("errors", None, ["failing"]),
        ("flaky", None, ["often", "used again", "seldom"]),
        ("steady", None, ["never", "wobbles", "steady", "unasked"]),
        ("unknown", None, ["new"]),
    ]


def test_answers_that_were_used_again_do_not_make_a_draw_look_lasting(store):
    runs = record_series(store, {"asked": "......xxxxxx", "cached": ".UUUUUxuuuuu"})
    assert groups(store, runs) == [("broken", 6, ["asked"]), ("perhaps_broken", None, ["cached"])]


def test_each_repeat_is_evidence_and_each_cell_says_what_happened(store):
    pictures = {"sure": ["..xx"] * 3, "odd": [".!?5", "x!?.", "x.?."], "gone": ["!.  "] * 3}
    runs = record_series(store, pictures)
    grid = read_grid(store, runs)
    assert grid.outcomes().T.tolist() == [
        ["right", "right", "wrong", "wrong"],
        ["mixed", "right", "unscored", "partial"],
        ["error", "right", "absent", "absent"],
    ]
    assert grid.errors[:2].tolist() == [[0, 0, 3], [0, 2, 0]]
    assert groups(store, runs)[0] == ("broken", 2, ["sure"])

    store.append(ResponseScored(run=runs[0].run, item="gone", repeat=0, value=1))
    assert read_grid(store, runs).errors[0, 2] == 2


def test_a_row_follows_its_content_to_a_new_id_and_a_new_prompt_revises_every_item(store):
    first = sums(3)
    shifted = [item.model_copy(update={"id": str(int(item.id) + 1)}) for item in first.items]
    copy = shifted[0].model_copy(update={"id": "copy"})
    second = replace(first, items=(copy, *shifted))
    versions = first, second, replace(second, prompt="Think. {input}")
    runs = [record(store, day, 1, benchmark=each) for day, each in enumerate(versions)]
    grid = read_grid(store, runs)
    assert grid.ids[:2] == [{1: "0", 2: "1", 3: "2"}, {0: "copy", 1: "1", 2: "2", 3: "3"}]
    assert grid.revised.sum(axis=1).tolist() == [0, 0, 4]


@pytest.mark.parametrize(
    ("days", "missed"),
    [
        ([0], [0]),
        ([0, 1, 2.4, 3, 6, 7], [0, 0, 0, 0, 2, 0]),
        ([0, 0.01, 0.02, 0.9], [0, 0, 0, 0]),
        ([0, 7, 14, 28], [0, 0, 0, 1]),
    ],
)
def test_a_night_is_missed_where_the_usual_interval_is_overstepped(store, days, missed):
    assert nights_missed([record(store, day) for day in days]) == missed


def test_an_item_that_broke_before_the_runs_shown_is_told_from_one_that_never_passed(store):
    pictures = {
        "never": "x" * 24,
        "first": "." * 8 + "x" * 16,
        "lucky once": "xxx." + "x" * 20,
        "second": "." * 12 + "x" * 12,
        "removed": "." * 4 + " " * 20,
        "corrected": "." * 8 + "x" * 16,
    }
    runs = record_series(store, pictures, edits={"corrected": 8})
    whole = read_grid(store, runs)
    shown = whole.latest(12)
    assert [entry.id for entry in shown.entries] == [id for id in pictures if id != "removed"]
    earlier = earlier_breaks(whole, shown)
    assert earlier == {1: runs[8], 3: runs[12]}
    assert group_items(shown, earlier)[0] == ("broken_earlier", None, [3, 1])
