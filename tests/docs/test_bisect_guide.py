"""The commands of the guide to finding a drop's cause, run as they are shown."""

import re

from tests.docs.test_reference import ROOT, blocks
from tests.docs.test_walkthroughs import commands
from tests.support.reports import number_of
from tests.support.server import add_up, sums

GUIDE = (ROOT / "docs/guides/find-the-cause.md").read_text()


def test_the_guide_finds_the_commit_and_the_edit(cli, repo, server):
    def outline(text):
        return re.sub(r"\b[0-9a-f]{8}\b|\d[\d.-]*", "*", text).replace("(A,", "(Ada,")

    server.script = lambda b: "No." if "Refuse" in str(b) and number_of(b) < 9 else add_up(b)
    model = f"{{id: endpoint/m, api_base: {server.url}, system: {{file: prompt.txt}}}}"
    project = f"models: {{production: {model}}}\nbenchmarks: {{support: {{dataset: support.csv}}}}"
    rows = "".join(f"{row['id']},{row['input']},{row['target']}\n" for row in sums(20))
    files = {"support.csv": f"id,question,answer\n{rows}", "prompt.txt": "Add up.\n"}
    repo.git("tag", "v1.4", repo.commit(files | {"benchledger.yaml": project}))
    assert cli("run", "support", "--model", "production").code == 0
    assert cli("promote", "support:production").code == 0
    repo.write({"prompt.txt": "Add up.\nRefuse hard questions.\n"})
    repo.git("commit", "--all", "--message", "Shorten the prompt")
    repo.commit({"prompt.txt": "Add them up.\nRefuse hard questions.\n"})

    over_commits, over_edits = (cli(*commands(block)[0]) for block in blocks(GUIDE, "sh"))
    assert (over_commits.code, over_edits.code) == (0, 0)
    assert outline(over_commits.out).startswith(outline(blocks(GUIDE, "")[0]))
    assert "+Refuse hard questions." in over_edits.out
    assert "Add them up." not in over_edits.out
