"""What benchledger does to the environment of the process that imports it."""

import json
import os
import subprocess
import sys

import pytest

from benchledger._environment import NO_TELEMETRY

VARIABLES = {name for variables in NO_TELEMETRY.values() for name in variables}

# Prints the environment as it is when the library is first imported, and ends there.
AT_IMPORT = """
import json, os, sys

class Spy:
    def find_spec(self, name, *_):
        if name == {module!r}:
            print(json.dumps(dict(os.environ)), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Spy())
"""
RUN = """
import benchledger
open("q.csv", "w").write("input,target\\n1+1?,2\\n")
benchledger.open().run("q.csv", model={model!r})
"""


def printed_by(program, **own):
    bare = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=bare | own, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_importing_and_running_a_function_change_nothing(tmp_path):
    (tmp_path / "bot.py").write_text("def answer(prompt): return '2'")
    program = "import json, os\nbefore = dict(os.environ)\n" + RUN.format(model="python:bot:answer")
    before, after = printed_by(program + "print(json.dumps([before, dict(os.environ)]))")
    assert after == before


@pytest.mark.parametrize(
    ("library", "module", "program"),
    [
        ("litellm", "litellm", RUN.format(model="openai/m")),
        ("huggingface", "huggingface_hub.constants", RUN.format(model="local/some/model")),
        ("mlflow", "mlflow", "import benchledger.tracking.mlflow_mirror"),
        ("prefect", "prefect", "import benchledger.flows.nightly"),
        ("streamlit", "psutil", "from benchledger.cli.main import main; main(['dashboard'])"),
    ],
    ids=["litellm", "huggingface", "mlflow", "prefect", "the command"],
)
def test_a_librarys_telemetry_is_off_before_it_loads(library, module, program):
    found = printed_by(AT_IMPORT.format(module=module) + program)
    assert NO_TELEMETRY[library].items() <= found.items()


def test_a_users_own_value_stands():
    program = AT_IMPORT.format(module="litellm") + RUN.format(model="openai/m")
    assert printed_by(program, LITELLM_MODE="DEV")["LITELLM_MODE"] == "DEV"
