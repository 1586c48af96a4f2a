"""Renders the messages that a model is shown for an item, from the user's Jinja templates."""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Any

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item, Message
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request
from benchledger.llm import template_worker
from benchledger.llm.template_worker import MOST_BYTES, MOST_SECONDS

_SECONDS_AN_ITEM = 0.02
_MOST_ADDED = 1_000_000
_MOST_ADDED_IN_ALL = 256_000_000
_COPIES_OF_AN_ITEM = 10
_PROBLEMS = {
    "time": f"takes over {MOST_SECONDS:g} s of processor time, or over "
    f"{_SECONDS_AN_ITEM * 1000:g} ms an item on average",
    "memory": f"needs over {MOST_BYTES // 10**6} MB of memory",
    "length": f"adds over {_MOST_ADDED:,} characters to an item, or {_MOST_ADDED_IN_ALL:,} to all",
    "depth": "is nested too deeply, or calls itself without end",
}
_BUILT_IN = {"input", "context"}


class JinjaTemplate:
    """A user's template, rendered in a sandbox within limits of time, memory and length."""

    def __init__(self, source: str, title: str) -> None:
        """Raises `InputError`, whose message begins with `title`, if it cannot be compiled."""
        self.title = title
        self._source = source
        self._seconds_left = MOST_SECONDS
        self._characters_left = _MOST_ADDED_IN_ALL
        reply = self._evaluate(None, 0)
        if "error" in reply:
            raise self._error(reply, "")
        self.names = set(reply["names"])

    def render(self, values: dict[str, str], item: str) -> str:
        shown = {name: value for name, value in values.items() if name in self.names}
        usual = len(self._source) + _COPIES_OF_AN_ITEM * sum(map(len, shown.values()))
        reply = self._evaluate(shown, usual + min(_MOST_ADDED, self._characters_left))
        if "error" in reply:
            absent = sorted(self.names - set(values))
            advice = suggestion(absent[0], values) if absent else ""
            raise self._error(reply, f" on item {item}", advice)
        text: str = reply["text"]
        self._characters_left -= max(len(text) - usual, 0)
        return text

    def _evaluate(self, values: dict[str, str] | None, longest: int) -> dict[str, Any]:
        if _only_substitutes(self._source):
            return template_worker.evaluate(self._source, values, longest)
        seconds = min(MOST_SECONDS, self._seconds_left + _SECONDS_AN_ITEM)
        reply = _WORKER.ask(seconds, self._source, values, longest)
        self._seconds_left = reply.get("seconds", 0)
        return reply

    def _error(self, reply: dict[str, Any], where: str, advice: str = "") -> InputError:
        if reply["error"] == "syntax":
            return InputError(
                f"{self.title} is not a valid template ({reply['cause']}). Write {{{{ input }}}} "
                "for the question, and put literal braces in {% raw %}...{% endraw %}."
            )
        if problem := _PROBLEMS.get(reply["error"]):
            return InputError(f"{self.title} fails{where}: it {problem}. Simplify it.")
        return InputError(f"{self.title} fails{where}: {reply['cause']}. {advice}".strip())


@lru_cache(maxsize=64)
def _only_substitutes(source: str) -> bool:
    """Whether it has only text, names and `if`s. Such a template needs no process to limit it."""
    from jinja2 import TemplateSyntaxError, nodes

    harmless = (nodes.Output, nodes.TemplateData, nodes.Name, nodes.If, nodes.Not)
    try:
        parsed = template_worker.environment().parse(source)
        return all(isinstance(node, harmless) for node in parsed.find_all(nodes.Node))
    except (TemplateSyntaxError, RecursionError, ValueError):
        return False


class _Worker:
    """The process of `template_worker`, which is started when needed and kept for the next call."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, *request: object) -> dict[str, Any]:
        with self._lock:
            child = self._child = self._child or subprocess.Popen(
                [sys.executable, "-P", template_worker.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONHASHSEED": "0"},
                start_new_session=True,  # Ctrl-C is for this process to handle.
            )
            assert child.stdin
            assert child.stdout
            line = b""
            try:
                with suppress(BrokenPipeError):
                    child.stdin.write(json.dumps(request).encode() + b"\n")
                    child.stdin.flush()
                    line = child.stdout.readline()
                if line.endswith(b"\n"):
                    return dict(json.loads(line))
                if child.wait() == -signal.SIGPROF:
                    return {"error": "time"}
                return {"error": "other", "cause": f"its process ended with {child.returncode}"}
            finally:
                if not line.endswith(b"\n"):
                    self.close()  # Its reply may still come, and be taken for the next one.

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
            with suppress(OSError), child:
                pass


_WORKER = _Worker()
atexit.register(_WORKER.close)


def template_variables(template: str) -> set[str]:
    """Return the columns that a benchmark's prompt shows, besides `input` and `context`."""
    return JinjaTemplate(template, "The benchmark's prompt").names - _BUILT_IN


class PromptBuilder:
    """Builds requests: the benchmark's prompt around an item, and the model's around that."""

    def __init__(self, benchmark_prompt: str | None, model: ModelSpec) -> None:
        self._system = model.system
        self._benchmark_template = self._model_template = None
        if benchmark_prompt:
            self._benchmark_template = JinjaTemplate(benchmark_prompt, "The benchmark's prompt")
            if not self._benchmark_template.names:
                raise _never_shows_input(self._benchmark_template)
        if model.prompt:
            self._model_template = JinjaTemplate(model.prompt, f"The prompt of {model.name}")
            for name in sorted(self._model_template.names - {"input"}):
                raise InputError(
                    f"{self._model_template.title} uses {{{{ {name} }}}}, but a model's prompt "
                    "sees only {{ input }}. Show other columns in the benchmark's prompt."
                )
            if not self._model_template.names:
                raise _never_shows_input(self._model_template)

    def request(self, item: Item) -> Request:
        """Build the item's request. Raises `InputError` if a template fails on it."""
        if isinstance(item.input, str):
            messages = [Message(role="user", content=self._render(item.input, item))]
        else:
            messages = self._render_conversation(item.input, item)
        if self._system:
            own = [messages.pop(0).content] if messages and messages[0].role == "system" else []
            messages.insert(0, Message(role="system", content="\n\n".join([self._system, *own])))
        return Request(messages=tuple(messages), tools=item.tools, variables=item.model_variables)

    def _render_conversation(self, conversation: tuple[Message, ...], item: Item) -> list[Message]:
        messages = list(conversation)
        user_turns = [index for index, message in enumerate(messages) if message.role == "user"]
        if messages and (self._benchmark_template or self._model_template or item.context):
            # Some datasets put the whole question into a system message.
            last = user_turns[-1] if user_turns else -1
            rendered = self._render(messages[last].content, item)
            messages[last] = Message(role=messages[last].role, content=rendered)
        return messages

    def _render(self, text: str, item: Item) -> str:
        """Apply both templates. A context that the benchmark's does not show goes in front."""
        shown = self._benchmark_template.names if self._benchmark_template else {"input"}
        context = item.context if "context" not in shown else None
        if context and "input" in shown:
            text, context = f"{context}\n\n{text}", None
        if self._benchmark_template:
            values = {**item.variables, "input": text, "context": item.context or ""}
            text = self._benchmark_template.render(values, item.id)
        if context:
            text = f"{context}\n\n{text}"
        return (
            self._model_template.render({"input": text}, item.id) if self._model_template else text
        )


def _never_shows_input(template: JinjaTemplate) -> InputError:
    return InputError(
        f"{template.title} never shows the question. Put {{{{ input }}}} where it belongs, "
        "with two braces on each side."
    )
