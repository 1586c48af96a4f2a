"""Writes a prompt of several chat messages as one text, and reads it back.

As a text it is hashed, stored, compared and redacted like any other prompt. Each message begins
with a line such as `{% message user %}`. That is not valid Jinja, so no plain prompt has one.
"""

import re
from collections.abc import Iterable

from benchledger.domain.errors import InputError
from benchledger.domain.items import Message
from benchledger.llm.chat import INSTRUCTIONS

_HEADING = re.compile(r"(?:\A|\n)\{% message (system|developer|user|assistant) %\}(?=\n)")


def write_chat_prompt(messages: Iterable[Message]) -> str:
    parts = []
    for message in messages:
        if found := _HEADING.search(f"{message.content}\n"):
            raise InputError(f"A prompt's message cannot have the line {found[0].strip()}.")
        parts.append(f"{{% message {message.role} %}}\n{message.content}")
    return "\n".join(parts)


def read_chat_prompt(prompt: str) -> list[Message]:
    """Return a prompt's messages. A plain prompt is one message of the user."""
    _, *parts = _HEADING.split(prompt) if _HEADING.match(prompt) else ("", "user", f"\n{prompt}")
    return [
        Message.model_validate({"role": role, "content": content[1:]})
        for role, content in zip(parts[::2], parts[1::2], strict=True)
    ]


def has_examples(prompt: str) -> bool:
    """Whether a prompt has more messages than its instructions and its question."""
    return sum(message.role not in INSTRUCTIONS for message in read_chat_prompt(prompt)) > 1
