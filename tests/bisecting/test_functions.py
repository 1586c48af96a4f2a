"""Bisections of `python:` models, whose versions leave out much of what they depend on."""

import json

import pytest

BOT = r"""
import re
def answer(prompt):
    from limits import LEAST
    a, b = map(int, re.findall(r'\d+', prompt)[:2])
    return str(a + b if a >= LEAST else 0)
"""


@pytest.fixture
def good(history, repo):
    settings = json.loads(history.project()) | {"models": {"bot": "python:bot:answer"}}
    files = {"bot.py": BOT, "limits.py": "LEAST = 0", "benchledger.yaml": json.dumps(settings)}
    return repo.commit(files)


def test_a_function_is_bisected_through_a_module_that_its_version_leaves_out(history, repo, good):
    history.run(promote=True)
    repo.commit({"README.md": "Words."})
    culprit = repo.commit({"limits.py": "LEAST = 19"})
    repo.commit({"tool.py": ""})
    history.run()
    outcome = history.bisect(good=None)
    assert outcome.json["culprit"] == culprit
    assert "2 versions in 4 commits" in outcome.err
    assert "as a trial" not in outcome.err
    assert "README.md, tool.py" in outcome.json["notes"][0]
    assert not list(repo.temporary.iterdir())


def test_a_file_that_only_a_library_reads_is_found_out(history, repo, good, monkeypatch):
    (library := repo.folder.parent / "library").mkdir()
    (library / "shelf.py").write_text("LEAST = int(open('kb.md').read())")
    monkeypatch.syspath_prepend(library)
    first = repo.commit({"limits.py": "from shelf import LEAST", "kb.md": "0"})
    culprit = repo.commit({"kb.md": "19"})
    repo.commit({"limits.py": "from shelf import LEAST  # Harmless."})
    found = history.bisect(good=first).json
    assert (found["culprit"], found["notes"]) == (culprit, [])


def test_a_run_with_uncommitted_edits_is_not_taken_for_its_commit(history, repo, good):
    repo.commit({"limits.py": "LEAST = 19"})
    repo.write({"limits.py": "LEAST = 0"})
    edited = history.run(promote=True)
    repo.commit({"limits.py": "LEAST = 19  # As before."})
    found = history.bisect(good=None).json
    assert found["outcome"] == "no_drop"
    assert f"edits of limits.py stand for no commit, and were left out: {edited}" in str(found)


def test_a_commit_that_hangs_as_it_loads_is_skipped(history, repo, good, monkeypatch):
    monkeypatch.setattr("benchledger.bisecting.checkouts.patience_s", lambda *_: 0.05)
    hanging = repo.commit({"bot.py": "import time; time.sleep(600)"})
    repo.commit({"bot.py": BOT, "limits.py": "LEAST = 19"})
    found = history.bisect(good=good).json
    assert found["outcome"] == "undecided"
    assert found["notes"][0].startswith(f"Skipped {hanging[:8]}, which cannot run: It had not")
