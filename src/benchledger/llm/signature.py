"""How a request becomes the arguments of a user's function. Nothing is dropped on the way."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request
from benchledger.llm.base import CallError
from benchledger.llm.chat import chat_messages

_INSTRUCTIONS = ("system", "developer")


class Signature:
    def __init__(
        self, function: Callable[..., Any], spec: ModelSpec, offered: Mapping[str, Any]
    ) -> None:
        """The function gets those of `offered` for which it has a parameter by name."""
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError as error:
            raise InputError(f"{spec.id} has no signature. Wrap it in a function.") from error
        if not parameters or parameters[0].kind > inspect.Parameter.VAR_POSITIONAL:
            raise InputError(f"{spec.id} must take the prompt as its first parameter.")
        first, *rest = parameters
        named = [p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self._spec = spec
        self._takes_messages = first.name == "messages"
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in rest)
        self._names = {p.name for p in named}
        self._required = {p.name for p in named if p.default is p.empty}
        self.taken = {name: value for name, value in offered.items() if name in self._names}
        self._check()

    def arguments(self, request: Request) -> tuple[Any, dict[str, Any]]:
        """The first argument, and the keywords."""
        keywords: dict[str, Any] = self.taken | self._spec.parameters
        system = "\n\n".join(m.content for m in request.messages if m.role in _INSTRUCTIONS)
        # A list of messages holds the system prompt already.
        wants_system = "system" in self._names or not self._takes_messages
        for name, value in (("system", system if wants_system else ""), ("tools", request.tools)):
            if value and not self._accepts(name):
                raise CallError("rejected", self._cannot_take(f"this item's {name}", name))
            if value:
                keywords[name] = value if name == "system" else list(request.tools)
            elif name in self._required:
                keywords.setdefault(name, "" if name == "system" else [])
        if self._takes_messages:
            return chat_messages(request.messages), keywords
        if any(message.tool_calls for message in request.messages):
            advice = "Name its first parameter messages."
            raise CallError("rejected", f"{self._spec.id} cannot see its tools' results. {advice}")
        asked = [message.content for message in request.messages if message.role == "user"]
        if not asked:
            raise CallError("rejected", f"This item has no user message to give {self._spec.id}.")
        return asked[-1], keywords

    def _accepts(self, name: str) -> bool:
        return self._takes_any or name in self._names

    def _check(self) -> None:
        spec = self._spec
        for name in spec.parameters:
            if not self._accepts(name):
                advice = suggestion(name, self._names) or "Add it to the function, or remove it."
                raise InputError(f"{spec.id} does not take the parameter {name}. {advice}")
        if spec.system and not (self._takes_messages or self._accepts("system")):
            raise InputError(self._cannot_take("the system prompt", "system"))
        for name in sorted(self._required - {"system", "tools", *self.taken, *spec.parameters}):
            raise InputError(
                f"{spec.id} needs the argument {name}. "
                "Set it on the model in benchledger.yaml, or give it a default."
            )

    def _cannot_take(self, what: str, name: str) -> str:
        return f"{self._spec.id} cannot receive {what}. Give it a parameter named {name}."
