"""Renders the messages that a model is shown for an item, from the user's Jinja templates."""

import atexit
import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import RENDERED_QUESTION, Item, Message, input_made_of
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request
from benchledger.llm import template_worker
from benchledger.llm.chat_prompts import read_chat_prompt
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
_USUAL_MISTAKES = {
    "env": " An environment variable is written ${NAME}.",
    **dict.fromkeys(("prompt", "question", "query"), " The question is {{ input }}."),
}
_SINGLE_BRACES = re.compile(r"(?<!\{)\{(\w+)\}(?!\})")
_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d]\w*)\s*(?:\}\}|[.|\[])")
# An example of JSON, such as {{"a": 1}}, does not make a template.
_TEMPLATE_SYNTAX = re.compile(r"\{\{[-\s(]*[^\W\d]|\{%")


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

    def render(self, values: Mapping[str, Any], item: str | None = None) -> str:
        shown = {name: value for name, value in values.items() if name in self.names}
        usual = len(self._source) + _COPIES_OF_AN_ITEM * sum(
            len(str(each)) for each in shown.values()
        )
        reply = self._evaluate(shown, usual + min(_MOST_ADDED, self._characters_left))
        if "error" in reply:
            absent = sorted(self.names - set(values))
            advice = suggestion(absent[0], values) if absent else ""
            raise self._error(reply, "" if item is None else f" on item {item}", advice)
        text: str = reply["text"]
        self._characters_left -= max(len(text) - usual, 0)
        return text

    def _evaluate(self, values: dict[str, Any] | None, longest: int) -> dict[str, Any]:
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


def missing_variable(title: str, name: str, known: Collection[str]) -> InputError:
    """Return the error for a model's template that uses a name which nothing fills."""
    nearest = get_close_matches(name, known, n=1, cutoff=0.75)
    guess = f" Did you mean {nearest[0]}?" if nearest else _USUAL_MISTAKES.get(name, "")
    return InputError(
        f"{title} uses {{{{ {name} }}}}, which the benchmark does not pass.{guess} If {name} is a "
        f"column, add `variables: [{name}]` to the benchmark in benchledger.yaml."
    )


class PromptBuilder:
    """Builds requests: the benchmark's prompt around an item, and the model's around that.

    The model's system prompt is a template only for an item that has variables. Elsewhere its
    braces are text, so that a model version and an item always make the same request.
    """

    def __init__(self, benchmark_prompt: str | None, model: ModelSpec) -> None:
        self._system, self._system_title = model.system, f"The system prompt of {model.name}"
        self._written, self._title = model.prompt or "", f"The prompt of {model.name}"
        self._benchmark_template = None
        if benchmark_prompt:
            self._benchmark_template = JinjaTemplate(benchmark_prompt, "The benchmark's prompt")
            if not self._benchmark_template.names:
                raise _never_shows_input(self._benchmark_template.title)
        messages = read_chat_prompt(model.prompt) if model.prompt else []
        titles = [f"Message {n} in the prompt of {model.name}" for n in range(1, len(messages) + 1)]
        self._messages = [
            (message.role, JinjaTemplate(message.content, title if titles[1:] else self._title))
            for message, title in zip(messages, titles, strict=True)
        ]
        self._names = {name for _, template in self._messages for name in template.names}
        if messages and not self._names:
            raise _never_shows_input(self._title)

    def check(self, items: Sequence[Item]) -> list[str]:
        """Return warnings about what the model's prompts would leave out or send unfilled.

        Raises `InputError` where that is surely a mistake.
        """
        warnings = []
        variables = {name for item in items for name in item.model_variables}
        if "context" in self._names - variables and not any(item.context for item in items):
            raise InputError(
                f"{self._title} uses {{{{ context }}}}, and no item has one. Name its column on "
                "the benchmark, as in `columns: {context: COLUMN}`."
            )
        if self._names and not self._names & {"input", "context"} and items:
            shown = (str(items[0].model_variables.get(name)).strip() for name in self._names)
            if items[0].question.strip() not in (*shown, input_made_of(items[0].model_variables)):
                warnings.append(f"{self._title} has no {{{{ input }}}}, so it hides the question.")
        written = f"{self._system or ''} {self._written}"
        for name in sorted(variables.intersection(_SINGLE_BRACES.findall(written))):
            warnings.append(
                f"{{{name}}} is sent as it stands. For the column, write {{{{ {name} }}}}."
            )
        names = [] if variables else _PLACEHOLDER.findall(self._system or "")
        if names:
            warnings.append(
                f"{self._system_title} is sent with {{{{ {names[0]} }}}} as it stands. If that "
                f"is meant to be a column, add `variables: [{names[0]}]` to the benchmark."
            )
        return warnings

    def request(self, item: Item) -> Request:
        """Build the item's request. Raises `InputError` if a template fails on it."""
        given = item.input
        turns = [Message(role="user", content=given)] if isinstance(given, str) else list(given)
        messages = self._render_conversation(turns, item)
        if system := self._render_system(item):
            messages = _joined([Message(role="system", content=system)], messages)
        return Request(messages=tuple(messages), tools=item.tools, variables=item.model_variables)

    @cached_property
    def _system_template(self) -> JinjaTemplate | None:
        is_template = self._system and _TEMPLATE_SYNTAX.search(self._system)
        return JinjaTemplate(self._system or "", self._system_title) if is_template else None

    def _render_system(self, item: Item) -> str | None:
        if not (item.model_variables and (template := self._system_template)):
            return self._system
        for name in sorted(template.names - item.model_variables.keys()):
            if name in _BUILT_IN:
                raise InputError(
                    f"{template.title} uses {{{{ {name} }}}}, which only its prompt sees. Write "
                    "that as a list of messages, and begin with one that has `role: system`."
                )
            error = missing_variable(template.title, name, item.model_variables)
            raise InputError(f"{error} Put literal braces in {{% raw %}}...{{% endraw %}}.")
        return template.render(item.model_variables, item.id)

    def _render_conversation(self, messages: list[Message], item: Item) -> list[Message]:
        """Put the prompts in place of the last user message, and examples before the first."""
        if not (messages and (self._benchmark_template or self._messages or item.context)):
            return messages
        last = _last_user_turn(messages)
        question = self._render_question(messages[last].content, item)
        rendered = self._render_messages(question, item)
        own = _last_user_turn(rendered)
        messages[last] = Message(role=messages[last].role, content=rendered[own].content)
        start = next((n for n, each in enumerate(messages) if each.role != "system"), last)
        instructions = list(takewhile(lambda each: each.role == "system", rendered))
        messages[start:start] = rendered[len(instructions) : own]
        return _joined(instructions, messages) + rendered[own + 1 :]

    def _render_question(self, text: str, item: Item) -> str:
        """Apply the benchmark's prompt. A context that neither prompt shows goes in front."""
        shown = self._benchmark_template.names if self._benchmark_template else {"input"}
        context = item.context if "context" not in shown | self._names else None
        if context and "input" in shown:
            text, context = f"{context}\n\n{text}", None
        if self._benchmark_template:
            values = {**item.all_variables, "input": text, "context": item.context or ""}
            if item.context and RENDERED_QUESTION in shown and "context" in self._names:
                rendered = values.get(RENDERED_QUESTION, "")
                values[RENDERED_QUESTION] = _without_added_context(rendered, item.context, text)
            text = self._benchmark_template.render(values, item.id)
        return f"{context}\n\n{text}" if context else text

    def _render_messages(self, question: str, item: Item) -> list[Message]:
        values = {"context": item.context or "", **item.model_variables, "input": question}
        for name in sorted(self._names - values.keys()):
            raise missing_variable(self._title, name, values)
        return [
            Message(role=role, content=template.render(values, item.id))
            for role, template in self._messages
        ] or [Message(role="user", content=question)]


def _without_added_context(rendered: str, context: str, question: str) -> str:
    """Take out the context that `compact` put in front, as for a model that does not show it."""
    if question in rendered:
        return rendered.replace(f"{context}\n\n{question}", question, 1)
    return rendered.removeprefix(f"{context}\n\n")


def _last_user_turn(messages: Sequence[Message]) -> int:
    """Some datasets have no user message, and put the whole question into a system message."""
    turns = [number for number, message in enumerate(messages) if message.role == "user"]
    return turns[-1] if turns else len(messages) - 1


def _joined(instructions: list[Message], messages: list[Message]) -> list[Message]:
    """Put system messages in front, as one with any that is there. Many servers take only one."""
    if not instructions:
        return messages
    own = messages[:1] if messages and messages[0].role == "system" else []
    content = "\n\n".join(each.content for each in instructions + own)
    return [Message(role="system", content=content), *messages[len(own) :]]


def _never_shows_input(title: str) -> InputError:
    return InputError(
        f"{title} never shows the question. Put {{{{ input }}}} where it belongs, "
        "with two braces on each side."
    )
