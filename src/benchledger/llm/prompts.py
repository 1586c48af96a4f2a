"""From an item to the messages that a model is shown."""

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, Message
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request
from benchledger.llm.templates import JinjaTemplate

_BUILT_IN = {"input", "context"}


def template_variables(template: str) -> set[str]:
    """The columns that a benchmark's prompt shows, besides `input` and `context`."""
    return JinjaTemplate(template, "The benchmark's prompt").names - _BUILT_IN


class PromptBuilder:
    """The benchmark's prompt around an item, and the model's prompts around that."""

    def __init__(self, benchmark_prompt: str | None, model: ModelSpec) -> None:
        self._system = model.system
        self._task = self._wrapper = None
        if benchmark_prompt:
            self._task = JinjaTemplate(benchmark_prompt, "The benchmark's prompt")
            if not self._task.names:
                raise _never_shows_input(self._task)
        if model.prompt:
            self._wrapper = JinjaTemplate(model.prompt, f"The prompt of {model.name}")
            for name in sorted(self._wrapper.names - {"input"}):
                raise InputError(
                    f"{self._wrapper.title} uses {{{{ {name} }}}}, but a model's prompt sees only "
                    "{{ input }}. Show other columns in the benchmark's prompt."
                )
            if not self._wrapper.names:
                raise _never_shows_input(self._wrapper)

    def request(self, item: Item) -> Request:
        """Raises `InputError` if a template fails on this item."""
        if isinstance(item.input, str):
            messages = [Message(role="user", content=self._framed(item.input, item))]
        else:
            messages = self._framed_conversation(item.input, item)
        if self._system:
            own = [messages.pop(0).content] if messages and messages[0].role == "system" else []
            messages.insert(0, Message(role="system", content="\n\n".join([self._system, *own])))
        return Request(messages=tuple(messages), tools=item.tools)

    def _framed_conversation(self, conversation: tuple[Message, ...], item: Item) -> list[Message]:
        messages = list(conversation)
        asked = [index for index, message in enumerate(messages) if message.role == "user"]
        if messages and (self._task or self._wrapper or item.context):
            # Some datasets put the whole question into a system message.
            last = asked[-1] if asked else -1
            framed = self._framed(messages[last].content, item)
            messages[last] = Message(role=messages[last].role, content=framed)
        return messages

    def _framed(self, text: str, item: Item) -> str:
        shown = self._task.names if self._task else {"input"}
        context = item.context if "context" not in shown else None
        if context and "input" in shown:
            text, context = f"{context}\n\n{text}", None
        if self._task:
            values = {**item.variables, "input": text, "context": item.context or ""}
            text = self._task.render(values, item.id)
        if context:
            text = f"{context}\n\n{text}"
        return self._wrapper.render({"input": text}, item.id) if self._wrapper else text


def _never_shows_input(template: JinjaTemplate) -> InputError:
    return InputError(
        f"{template.title} never shows the question. Put {{{{ input }}}} where it belongs, "
        "with two braces on each side."
    )
