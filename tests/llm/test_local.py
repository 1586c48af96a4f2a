"""On a real model of 270 MB, which the first run downloads."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.items import Message
from benchledger.domain.responses import Request
from benchledger.llm.base import CallError
from benchledger.llm.local import locate
from tests.llm.support import ask_all, build

pytestmark = pytest.mark.slow

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France?"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine").mkdir()
    for file in locate(REPOSITORY, tmp_path, None).iterdir():
        (tmp_path / "mine" / file.name).symlink_to(file)
    return tmp_path / "mine"


def test_it_answers_the_same_twice_at_no_cost():
    model = build(f"local/{REPOSITORY}:Q8_0", {"max_tokens": 7, "seed": 1})
    first, second = ask_all(model, [CAPITAL] * 2)
    assert first == second
    assert "Paris" in first.text
    assert (first.finish_reason, first.output_tokens, first.cost_usd) == ("length", 7, 0)
    assert first.served_model == f"{REPOSITORY}:Q8_0"


def test_it_goes_on_after_a_prompt_that_is_too_long(folder, caplog):
    model = build("local/mine:Q8_0", {"stop": " of", "temperature": 0.01})

    async def session():
        await model.open()
        with pytest.raises(CallError, match="cannot answer"):
            await model.complete(Request(messages=[Message(role="user", content="a b " * 9000)]))
        response = await model.complete(Request(messages=[Message(role="user", content=CAPITAL)]))
        await model.close()
        return response

    response = asyncio.run(session())
    assert (response.text, response.finish_reason) == ("The capital", "stop")
    assert "one fixed seed" in caplog.text


def test_the_version_covers_weights_and_settings_but_not_notes(folder):
    version = build("local/mine").version
    assert version.content == build(f"local/{REPOSITORY}").version.content
    (folder / "README.md").write_text("Notes.")
    assert build("local/mine").version == version

    versions = {version.hash(), build("local/mine:Q4_0").version.hash()}
    for name in ("model.safetensors", "tokenizer_config.json", "config.json"):
        (folder / name).unlink()
        (folder / name).write_text("edited")
        versions.add(build("local/mine").version.hash())
    assert len(versions) == 5


@pytest.mark.parametrize(
    ("model_id", "parameters", "message"),
    [
        ("local/absent", {}, "no folder"),
        ("local/.", {}, "no config.json"),
        ("local/mine", {"max_token": 5}, "Did you mean max_tokens"),
        ("local/mine", {"max_tokens": "five"}, "Cannot load"),
        ("local/mine:Q9", {}, "Q8_0"),
    ],
)
def test_what_cannot_load_is_explained(folder, model_id, parameters, message):
    with pytest.raises(InputError, match=message):
        ask_all(build(model_id, parameters), [])


def test_offline_it_loads_quietly_from_the_cache_and_stops_on_ctrl_c(folder):
    script = f"""
import asyncio
from benchledger.domain.responses import Request
from tests.llm.support import build

async def session(model):
    await model.open()
    try:
        asyncio.get_running_loop().call_later(0.5, lambda: print("answering", flush=True))
        while True:
            await model.complete(Request(messages=[dict(role="user", content="Tell a story.")]))
    finally:
        await model.close()

try:
    asyncio.run(session(build("local/{REPOSITORY}:Q8_0")))
except KeyboardInterrupt:
    print("stopped")
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            assert process.stdout.readline() == b"answering\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"stopped\n"
        finally:
            process.kill()
    assert process.returncode == 0
