import importlib
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.items import Message, ToolCall
from benchledger.domain.models import Price
from tests.llm.support import ask, ask_all, build, failure

CONVERSATION = (
    Message(role="user", content="Hello"),
    Message(role="assistant", content="Yes?"),
    Message(role="user", content="Bye"),
)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    # Every edit falls in the same second.
    os.utime(name, (1e9, 1e9))


def bot(source, parameters=None, **settings):
    write("bot.py", source)
    return build("python:bot:answer", parameters, **settings)


@pytest.mark.parametrize(
    "source",
    [
        "def answer(prompt): return prompt.upper()",
        "async def answer(prompt): return prompt.upper()",
        "class Bot:\n async def __call__(self, prompt): return prompt.upper()\nanswer = Bot()",
    ],
)
def test_a_function_gets_the_last_user_message(source):
    response = ask(bot(source), CONVERSATION)
    assert (response.text, response.cost_usd, response.input_tokens) == ("BYE", None, None)


def test_a_function_of_messages_gets_them_all():
    model = bot("def answer(messages): return str([m['role'] for m in messages])", system="Hi.")
    assert ask(model, CONVERSATION).text == "['system', 'user', 'assistant', 'user']"


@pytest.mark.parametrize("signature", ["system, tools, tone", "**given"])
def test_it_gets_what_it_accepts(signature):
    values = "given" if "*" in signature else "locals()"
    source = (
        f"def answer(p, {signature}): return '{{system}} {{tools}} {{tone}}'.format(**{values})"
    )
    model = bot(source, {"tone": "dry"}, system="Add.")
    assert ask(model, tools=[{"name": "add"}]).text == "Add. [{'name': 'add'}] dry"


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("def answer(p): ...", {"system": "Add."}, "cannot receive the system prompt"),
        ("def answer(p, tone=1): ...", {"parameters": {"ton": 2}}, "Did you mean tone"),
        ("def answer(p, tone): ...", {}, "needs the argument tone"),
        ("def answer(): ...", {}, "first parameter"),
        ("def answers(p): ...", {}, "Did you mean answers"),
        ("answer = 5", {}, "not a function"),
        ("def answer(p:", {}, "SyntaxError"),
        ("\nimport absent_library", {}, r"absent_library.*bot.py, line 2"),
        ("raise SystemExit(0)", {}, "SystemExit"),
        ("import asyncio\nraise asyncio.CancelledError", {}, "CancelledError"),
        ("def answer(p): ...", {"sources": ["promts/*"]}, r"promts/\*"),
    ],
)
def test_a_function_that_cannot_work_is_refused(source, settings, message):
    with pytest.raises(InputError, match=message):
        bot(source, **settings)


@pytest.mark.parametrize(
    ("model_id", "message"),
    [
        ("python:absent.bot:answer", "no module absent.bot"),
        ("python:bot", "python:MODULE:FUNCTION"),
        ("python:bot.py:answer", "python:MODULE:FUNCTION"),
        ("python:email:answer", "Rename it"),
    ],
)
def test_a_wrong_id_is_explained(model_id, message):
    write("email.py", "def answer(p): ...")
    with pytest.raises(InputError, match=message):
        build(model_id)


def test_a_chat_of_only_a_system_message_is_the_question():
    riddle = (Message(role="system", content="What has keys?"),)
    assert ask(bot("def answer(question): return question"), riddle).text == "What has keys?"


def test_an_items_tools_and_system_message_are_not_dropped():
    model = bot("def answer(prompt): return ''")
    assert "tools" in str(failure(model, tools=[{"name": "add"}]))
    instructed = (Message(role="system", content="Add."), *CONVERSATION)
    assert "system" in str(failure(model, question=instructed))


def test_a_mapping_carries_the_figures():
    source = """def answer(prompt): return {
        "text": "<think>2+3</think>5\\0", "input_tokens": 10, "output_tokens": 2,
        "served_model": "v7", "tool_calls": [{"name": "add", "arguments": {"a": 2}}]}"""
    response = ask(bot(source, price=Price(input=1, output=5)))
    assert (response.text, response.reasoning, response.served_model) == (r"5\u0000", "2+3", "v7")
    assert response.cost_usd == pytest.approx(20e-6)
    assert response.tool_calls == (ToolCall(name="add", arguments='{"a": 2}'),)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return None", "returned NoneType"),
        ("return {'answer': '5'}", "bad text"),
        ("return {'text': '5', 'cost_us': 1}", "Did you mean cost_usd"),
        ("return 1 / 0", "ZeroDivisionError: division by zero (bot.py, line 1)"),
        ("raise SystemExit(1)", "SystemExit"),
        ("raise TimeoutError", "TimeoutError"),
        ("next(iter([]))", "StopIteration"),
    ],
)
def test_a_failing_call_is_an_exception_and_not_an_answer(body, message):
    error = failure(bot(f"def answer(prompt): {body}"))
    assert error.kind == "exception"
    assert message in str(error)


def test_an_exception_does_not_leak_keys(monkeypatch):
    monkeypatch.setenv("SEARCH_TOKEN", "zebra-crossing")
    model = bot("def answer(p): raise OSError('zebra-crossing, sk-abcdef012345 or db://a:pw@h')")
    assert "OSError: [key], [key] or db://[key]@h" in str(failure(model))


def test_sync_calls_run_side_by_side():
    source = "import threading\nall_here = threading.Barrier(50, timeout=30)\n"
    model = bot(source + "def answer(prompt): return str(all_here.wait())")
    assert len({response.text for response in ask_all(model, ["?"] * 50)}) == 50


def test_an_async_function_keeps_its_loop_for_the_life_of_the_model():
    source = "import asyncio\nloops = set()\nasync def answer(prompt):\n"
    model = bot(source + " loops.add(asyncio.get_running_loop())\n return str(len(loops))")
    assert [ask(model).text for _ in range(2)] == ["1", "1"]


def test_a_hung_call_times_out_and_does_not_block_exit():
    write("bot.py", "import threading\ndef answer(prompt): threading.Event().wait()")
    script = (
        "from tests.llm.support import build, failure\n"
        "print(failure(build('python:bot:answer', timeout=0.1)).kind)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=60)
    assert printed == b"timeout\n"


def test_what_an_import_prints_stays_off_standard_output(capsys):
    bot("print('loading')\ndef answer(prompt): return ''")
    assert capsys.readouterr() == ("", "loading\n")


def test_an_edit_within_the_second_is_a_new_version_and_runs():
    old = bot("def answer(prompt): return 'old'")
    py_compile.compile("bot.py")
    new = bot("def answer(prompt): return 'new'")
    assert old.version.hash() != new.version.hash()
    assert (ask(old).text, ask(new).text) == ("old", "new")


def test_a_source_imported_late_is_the_one_that_was_hashed():
    source = "def answer(prompt):\n from words import first\n return first.WORD"
    write("words/first.py", "WORD = 'old'")
    old = bot(source, sources=["words"])
    write("words/first.py", "WORD = 'new'")
    new = bot(source, sources=["words"])
    assert old.version.hash() != new.version.hash()
    assert [ask(model).text for model in (old, new, old)] == ["old", "new", "old"]


def test_a_copy_that_the_caller_imported_is_not_used(monkeypatch, tmp_path):
    write("phrases.py", "WORD = 'old'")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("phrases")
    write("phrases.py", "WORD = 'new'")
    model = bot("import phrases\ndef answer(p): return phrases.WORD", sources=["phrases.py"])
    assert ask(model).text == "new"


def test_nor_is_one_among_the_installed_packages(monkeypatch, tmp_path):
    write(file := "site-packages/sayings.py", "WORD = 'old'")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    importlib.import_module("sayings")
    source = "import sayings\ndef answer(p): return sayings.WORD"
    assert ask(bot(source, sources=["bot.py"])).text == "old"
    write(file, "WORD = 'new'")
    assert ask(bot(source, sources=[file])).text == "new"


def test_modules_of_one_name_in_two_folders_stay_apart():
    for name in "ab":
        write(f"{name}/app/__init__.py", f"NAME = '{name}'")
        write(f"{name}/app/bot.py", "from . import NAME\ndef answer(prompt): return NAME")
    models = [build("python:app.bot:answer", folder=name) for name in "ab"]
    assert [ask(model).text for model in models] == ["a", "b"]


def test_data_edited_after_hashing_is_refused():
    write("prompt.txt", "old")
    model = bot("def answer(prompt): return ''", sources=["*.txt"])
    write("prompt.txt", "new")
    with pytest.raises(InputError, match=r"prompt\.txt changed"):
        ask(model)


def test_the_version_is_the_same_in_another_checkout():
    def version(folder, **settings):
        return build("python:bot:answer", folder=folder, sources=["lib"], **settings).version

    for name in ("bot.py", "lib/deep/a.py", "lib/prompt.txt"):
        write(f"here/{name}", "def answer(prompt): ...")
    shutil.copytree("here", "there")
    write("there/lib/__pycache__/a.pyc", "compiled")
    write("there/lib/.DS_Store", "clutter")

    assert list(version("here").content) == ["bot.py", "lib/deep/a.py", "lib/prompt.txt"]
    assert version("here").hash() == version("there").hash()
    assert version("here").hash() != version("here", revision="2").hash()
    write("there/lib/prompt.txt", "edited")
    assert version("here").hash() != version("there").hash()
