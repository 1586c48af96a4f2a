from hashlib import sha256

import pytest

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.queries.scorer_changes import describe_scorer_change, scorer_changes
from benchledger.queries.versions import field_change

RUBRIC = "The reply gives the refund period.\nIt is polite, and it names the order's number too."
STRICTER = RUBRIC.replace("polite", "brief")


def spec(name, revision=1, **arguments):
    return ScorerSpec(name=name, revision=revision, arguments=arguments)


def judge(model="openai/a", **arguments):
    return spec("judge", models=[{"id": model}], prompt="0123456789abcdef", **arguments)


def several(primary, **others):
    parts = {name: each.identity() for name, each in others.items()}
    return spec("several", primary=primary.identity(), others=parts)


def code(digest):
    return spec("python:own:grade", files={"own.py": digest * 64, "same.py": "c" * 64})


def extracted(model):
    return spec("extracted", scorer=spec("numeric").identity(), model={"id": model})


def per_item(*items):
    return spec("per_item", parts=[{"scorer": spec("exact").identity(), "items": list(items)}])


@pytest.mark.parametrize(
    ("before", "after", "settings", "phrase"),
    [
        (spec("exact"), spec("numeric", 2), {}, "exact → numeric"),
        (spec("exact"), spec("exact", 2), {}, "exact, revision 1 → exact, revision 2"),
        (None, spec("numeric", tolerance=0.1), {}, "unset → numeric(tolerance=0.1)"),
        (
            judge(rubric=RUBRIC),
            judge(rubric=STRICTER),
            {"rubric": (RUBRIC, STRICTER)},
            'rubric "…refund period. It is polite, and it names…" → '
            '"…refund period. It is brief, and it names…"',
        ),
        (judge(), judge(rubric=RUBRIC), {"rubric": (None, RUBRIC)}, "rubric added"),
        (
            judge(rubric={"tone": "Polite."}),
            judge("openai/b", rubric={"tone": "Brief."}),
            {"models.1.id": ("openai/a", "openai/b"), "rubric.tone": ("Polite.", "Brief.")},
            "models.1.id openai/a → openai/b, rubric.tone Polite. → Brief.",
        ),
        (code("a"), code("b"), {"own.py": ("hash aaaaaaaa", "hash bbbbbbbb")}, "own.py edited"),
        (
            several(spec("exact"), close=spec("numeric", tolerance=0.1)),
            several(spec("exact"), close=spec("numeric"), has=spec("contains")),
            {"has.name": (None, "contains"), "close.tolerance": ("0.1", None)},
            "has.name unset → contains, close.tolerance 0.1 → unset",
        ),
        (extracted("a/b"), extracted("a/c"), {"extractor.id": ("a/b", "a/c")}, "a/b → a/c"),
        (per_item("1"), per_item("1", "2"), {"part 1.items": ("[1]", "[1, 2]")}, "[1] → [1, 2]"),
    ],
)
def test_each_setting_that_differs_is_named_and_whole(before, after, settings, phrase):
    named, *rest = scorer_changes(before, after)
    assert named.field == "scorer"
    assert named.before != named.after
    assert not set("{…") & set(f"{named.before}{named.after}")
    assert {c.field.removeprefix("scorer "): (c.before, c.after) for c in rest} == settings
    assert describe_scorer_change(before, after).endswith(phrase)
    assert (scorer_changes(after, after), describe_scorer_change(after, after)) == ([], None)


def test_a_structured_value_is_written_a_line_at_a_time():
    turns = [{"role": "system", "content": RUBRIC}, {"role": "user", "tags": ["a", 1]}]
    change = field_change("input", {"on": True}, turns)
    assert change.before == "{'on': True}"
    assert change.after.splitlines() == [
        "- role: system",
        "  content: The reply gives the refund period.",
        "    It is polite, and it names the order's number too.",
        "- role: user",
        "  tags:",
        "    - a",
        "    - 1",
    ]


def test_a_scorer_s_code_is_shown_only_if_both_texts_are_found_and_without_keys(repo):
    key = "sk-proj-" + "aB3dE6gH9" * 5
    first, second, lost, today = (f"KEY = '{key}'\nLIMIT = {n}\n" for n in range(4))
    for text in (first, second):
        repo.write({"app/my own.py": text})
        repo.git("add", ".")
        repo.git("commit", "-m", "Edit")
    repo.write({"app/my own.py": today})

    def shown(*texts, name="my own.py", folder=repo.folder / "app"):
        files = ({name: sha256(text.encode()).hexdigest()} for text in texts)
        change = scorer_changes(*(spec("python:own:grade", files=f) for f in files), folder)[-1]
        assert key not in str(change)
        return change.before.split()[-1], change.after.split()[-1]

    assert shown(first, today) == ("0", "3")
    assert shown(first.replace("\n", "\r\n"), second) == ("0", "1")
    hashes = tuple(sha256(text.encode()).hexdigest()[:8] for text in (first, lost, today))
    assert shown(first, lost) == hashes[:2]
    assert shown(first, today, folder=None) == hashes[::2]
    assert shown(first, today, name="../app/my own.py", folder=repo.folder / "x") == hashes[::2]
