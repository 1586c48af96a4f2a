"""Shows an answer with all that was recorded of it, and what differs between two texts.

One answer, with all that was recorded of it. What a user or a model wrote stays text.
"""

from collections.abc import Iterable, Iterator, Sequence
from difflib import unified_diff
from json import dumps, loads
from typing import Any

import streamlit as st

from benchledger.domain.items import Message, ToolCall
from benchledger.queries.answers import REDACTED, Answer
from benchledger.queries.versions import Change

_TALL = 1500
"""A text of more characters scrolls in its own box."""
_ROLES = {
    "system": ":material/settings: System",
    "developer": ":material/settings: Developer",
    "user": ":material/person: User",
    "assistant": ":material/smart_toy: Assistant",
    "tool": ":material/build: Tool result",
}


def show_text(label: str, text: str | None) -> None:
    """Nothing for None. `label` is read as Markdown."""
    if text is not None:
        with st.container(gap=None):
            st.caption(label)
            _block(text)


def show_reference(target: Sequence[str]) -> None:
    label = "Reference" if len(target) == 1 else "References (any one is right)"
    show_text(label, "\n".join(target) if target else None)


def show_json(label: str, value: Any) -> None:
    """Nothing for an empty value."""
    if value:
        whole = value if isinstance(value, str) else dumps(value, ensure_ascii=False, indent=2)
        show_text(label, whole)


def show_answer(answer: Answer) -> None:
    _show_outcome(answer)
    show_text("Error", answer.error)
    why = "Why it has this score", "\n".join(_outline(answer.details)) or None
    if (
        answer.trace
    ):  # An episode may fill many screens, and its reader should know what to look for.
        show_text(*why)
        show_turns(_before_the_answer(answer))
    show_text("Reasoning", answer.reasoning)
    if answer.answer or not answer.tool_calls:
        show_text("Final answer" if answer.trace else "Answer", answer.answer)
    if not answer.trace:
        show_text("Tool calls", _stored_calls(answer.tool_calls))
    show_text("Extracted", answer.extracted)
    show_text("Metrics", "\n".join(f"{k}: {v:.3g}" for k, v in answer.metrics.items()) or None)
    if not answer.trace:
        show_text(*why)
    if answer.answer is None and answer.error_kind is None:
        st.caption("Only the score was imported. `benchledger run` keeps the answers too.")
    if usage := " · ".join(_usage(answer)):
        st.text(usage)


def show_turns(turns: Sequence[Message]) -> None:
    """In order, each tool's result under the name of the call that it answers."""
    waiting: list[ToolCall] = []
    for number, turn in enumerate(turns, 1):
        label = f"{number}. {_ROLES[turn.role]}" if len(turns) > 1 else _ROLES[turn.role]
        parts = [turn.content] if turn.content else []
        if turn.role == "tool" and waiting:
            parts = [f"← {waiting.pop(0).name}", *parts]
        if turn.tool_calls:
            waiting = list(turn.tool_calls)
            parts.append(_calls(turn.tool_calls))
        # The backslash keeps Markdown from starting a list.
        label = label.replace(".", r"\.")
        with st.columns([1, 15], gap=None)[1] if turn.role == "tool" else st.container():
            show_text(label, "\n".join(parts))


def outcome(score: float | None, *, failed: bool = False) -> str:
    if score is None:
        return "error" if failed else "unscored"
    return "right" if score == 1 else "partial" if score else "wrong"


def _show_outcome(answer: Answer) -> None:
    badges = {
        "right": ":green-badge[:material/check: Right]",
        "partial": f":orange-badge[:material/contrast: Partial: {answer.score or 0:.2g}]",
        "wrong": ":red-badge[:material/close: Wrong]",
        "error": ":violet-badge[:material/warning: Error, so no score]",
        "unscored": ":gray-badge[Not scored yet]",
    }
    flags = {"Cut off": answer.truncated, "Unreadable": answer.unreadable, "Reused": answer.reused}
    raised = (f":gray-badge[{flag}]" for flag, applies in flags.items() if applies)
    with st.container(horizontal=True, vertical_alignment="center"):
        badge = badges[outcome(answer.score, failed=bool(answer.error_kind))]
        st.markdown(" ".join([badge, *raised]), width="content")
        cause = answer.error_kind or answer.failure_mode
        if cause and not flags.get(cause.replace("_", " ").capitalize()):
            st.text(cause.replace("_", " "))


def _before_the_answer(answer: Answer) -> Sequence[Message]:
    """An episode's last turn is usually its final answer, which has a place of its own."""
    last = answer.trace[-1] if answer.trace else None
    repeated = last and (last.role, last.content, last.tool_calls) == (
        "assistant",
        answer.answer,
        (),
    )
    return answer.trace[:-1] if repeated else answer.trace


def _block(text: str) -> None:
    tall = len(text) > _TALL or text.count("\n") > 18
    st.code(text or "(empty)", language=None, wrap_lines=True, height=400 if tall else "content")


def _stored_calls(stored: str | None) -> str | None:
    if stored is None or stored == REDACTED:
        return stored
    return _calls([ToolCall(**call) for call in loads(stored)])


def _calls(calls: Sequence[ToolCall]) -> str:
    return "\n".join(f"→ {call.name}({call.arguments})" for call in calls)


def _outline(details: dict[str, Any], indent: str = "") -> Iterator[str]:
    """Nested details as indented lines, so that a judge's reasons read as prose."""
    for key, value in details.items():
        parts = value if isinstance(value, list | tuple) else [value]
        if value is None or value == {} or not parts:
            continue
        if all(isinstance(part, dict) for part in parts):
            for part in parts:
                yield f"{indent}{key}:"
                yield from _outline(part, indent + "  ")
        else:
            shown = value if isinstance(value, str) else dumps(value, ensure_ascii=False)
            yield f"{indent}{key}: {shown}"


def _usage(answer: Answer) -> Iterator[str]:
    for value, form in (
        (answer.served_model, "{}"),
        (answer.input_tokens, "{:,} tokens in"),
        (answer.output_tokens, "{:,} out"),
        (answer.latency_s, "{:.2f} s"),
        (answer.cost_usd, "${:.4f}"),
    ):
        if value is not None:
            yield form.format(value)


_ONE_LINE = 100


def show_changes(changes: Iterable[Change]) -> None:
    for change in changes:
        before, after = change.before or "", change.after or ""
        if len(before + after) < _ONE_LINE and "\n" not in before + after:
            st.text(f"{change.field}:  {before or '(none)'}  →  {after or '(none)'}")
            continue
        lines = list(unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm=""))[3:]
        st.text(f"{change.field}:")
        diff = ("…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)
        st.code("\n".join(diff) or "Only the line endings differ.", "diff", wrap_lines=True)
