import json

import pytest

from benchledger.bisecting.candidates import Candidates
from benchledger.bisecting.dependencies import CodeDependencies
from benchledger.bisecting.history import line_between
from benchledger.bisecting.task import BisectionTask
from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.git import Repository
from benchledger.running.job import prepare_named
from tests.bisecting.histories import dataset

OTHERS = ("README.md", "docs/use.md", "prompts/de.txt", "tool.py", "lib/__init__.py", "data.json")


def project(system, **settings):
    bot = {"id": "endpoint/m", "api_base": "http://127.0.0.1:1/v1", "system": system} | settings
    return json.dumps({"models": {"bot": bot}, "benchmarks": {"sums": {"dataset": "sums.csv"}}})


def test_commits_are_one_version_exactly_while_the_model_is_sent_the_same(repo):
    def link(target):
        (repo.folder / "current").unlink(missing_ok=True)
        (repo.folder / "current").symlink_to(target)
        return repo.commit()

    def settings(*arguments, **given):
        return repo.commit({"benchledger.yaml": project(*arguments, **given)})

    linked = {"file": "current/p ü.txt"}
    repo.write({"sums.csv": dataset(), "v1/p ü.txt": "Add.", "v2/p ü.txt": "Sum."})
    link("v1")
    groups = [
        [
            settings("Add."),
            repo.commit({"sums.csv": dataset(5), "bot.py": ""}),
            settings("Add.", concurrency=2, timeout=5),
            settings(linked),
            repo.commit({"v1/p ü.txt": "\ufeffAdd.\r\n"}),
        ],
        [link("v2"), repo.commit({"v1/p ü.txt": "Unused."})],
        [settings(linked, temperature=1), settings(linked, parameters={"temperature": 1})],
        [repo.commit({"v2/p ü.txt": "Sum up."})],
    ]
    task = BisectionTask(
        project=Project.find(),
        job=prepare_named(Project.find(), "sums", "bot"),
        reference="sums",
        benchmark_settings={},
        good=None,
        bad=None,
        confidence=0.95,
        max_calls=1,
        budget=BudgetLimit(),
        notify=print,
    )
    found = Candidates(task, line_between(Repository(repo.folder), groups[0][0], "HEAD"))
    assert [group.commits for group in found.groups] == groups


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ("def answer(prompt): ...", ""),
        ("from lib import x", "lib/__init__.py"),
        ("import helper", "README.md"),
        ("open(f'{here}/{language}.txt')", "prompts/de.txt"),
        ("Index('docs')", "docs/use.md"),
        ("open(os.environ['GUIDE'])", "docs/use.md"),
        ("here.iterdir()", " ".join(OTHERS)),
        ("subprocess.run(command)", " ".join(OTHERS)),
        ("open('link.md')", " ".join(OTHERS)),
    ],
)
def test_only_files_that_the_code_cannot_name_are_ruled_out(repo, monkeypatch, code, read):
    monkeypatch.setenv("GUIDE", "use.md")
    (repo.folder / "link.md").symlink_to("docs/use.md")
    files = dict.fromkeys(OTHERS, "") | {"bot.py": "", "helper.py": "open('README.md')"}
    first = repo.commit(files)
    repo.commit({"bot.py": code})
    repo.commit({"bot.py": ""})
    found = CodeDependencies(line_between(Repository(repo.folder), first, "HEAD"), ".", "bot", ())
    assert {name for name in OTHERS if name in found} == {*read.split(), "data.json"}
