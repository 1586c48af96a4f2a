"""Shows an answer with all that was recorded about it.

What a user or a model wrote is shown as plain text, never as Markdown.
"""

from collections.abc import Iterator, Sequence
from json import dumps, loads
from typing import Any

import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.navigation import in_words
from benchledger.domain.errors import format_count
from benchledger.domain.items import Message, ToolCall
from benchledger.domain.measures import dollars
from benchledger.queries.answers import (
    REDACTED,
    Answer,
    describe_data,
    describe_details,
    describe_scorer_errors,
)
from benchledger.queries.grounding import mark_claims
from benchledger.scoring.retrieval import Retrieved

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
    """Show `text` verbatim under a Markdown `label`, or nothing if it is None."""
    if text is not None:
        with st.container(gap=None):
            st.caption(label)
            _show_block(text)


def show_reference(target: Sequence[str]) -> None:
    label = "Reference" if len(target) == 1 else "References (any one is right)"
    show_text(label, "\n".join(target) if target else None)


def show_json(label: str, value: Any) -> None:
    """Show `value` as indented JSON (a string as it is), or nothing if it is empty."""
    if value:
        whole = value if isinstance(value, str) else dumps(value, ensure_ascii=False, indent=2)
        show_text(label, whole)


def show_answer(answer: Answer, relevance: Retrieved | None = None) -> None:
    """Show all that was recorded. With `relevance`, relevant and missed passages are marked."""
    _show_outcome(answer)
    show_text("Error", answer.error)
    show_text("A scorer's error", describe_scorer_errors(answer.details))
    why = "Why it has this score", describe_details(answer)
    if answer.trace:
        # An episode may fill many screens, so the reader first learns what to look for.
        show_text(*why)
        show_turns(_turns_before_answer(answer))
    show_text("Reasoning", answer.reasoning)
    label = "Final answer" if answer.trace else "Answer"
    if marked := mark_claims(answer):
        show_template("claims", label=label, answer=marked, count=format_count)
    elif answer.answer or not answer.tool_calls:
        show_text(label, answer.answer)
    if not answer.trace:
        show_text("Tool calls", _format_stored_calls(answer.tool_calls))
    if isinstance(answer.passages, tuple):
        show_template("passages", passages=answer.passages, relevance=relevance)
    else:
        show_text("Passages", answer.passages)
    show_text("Data", describe_data(answer))
    show_text("Extracted", answer.extracted)
    show_text("Metrics", "\n".join(f"{k}: {v:.3g}" for k, v in answer.metrics.items()) or None)
    if not answer.trace:
        show_text(*why)
    if answer.answer is None and answer.error_kind is None:
        st.caption("Only the score was imported. `benchledger run` keeps the answers too.")
    if usage := " · ".join(_usage(answer)):
        st.text(usage)


def show_turns(turns: Sequence[Message]) -> None:
    """Show a conversation's turns in order, each tool result under the name of its call."""
    unanswered_calls: list[ToolCall] = []
    for number, turn in enumerate(turns, 1):
        label = f"{number}. {_ROLES[turn.role]}" if len(turns) > 1 else _ROLES[turn.role]
        parts = [turn.content] if turn.content else []
        if turn.role == "tool" and unanswered_calls:
            parts = [f"← {unanswered_calls.pop(0).name}", *parts]
        if turn.tool_calls:
            unanswered_calls = list(turn.tool_calls)
            parts.append(_format_calls(turn.tool_calls))
        # The backslash keeps Markdown from starting a list.
        label = label.replace(".", r"\.")
        with st.columns([1, 15], gap=None)[1] if turn.role == "tool" else st.container():
            show_text(label, "\n".join(parts))


def outcome(score: float | None, *, failed: bool = False) -> str:
    """Classify a score as right, partial or wrong, and a missing one as error or unscored."""
    if score is None:
        return "error" if failed else "unscored"
    return "right" if score == 1 else "partial" if score else "wrong"


def _show_outcome(answer: Answer) -> None:
    badges = {
        "right": ":green-badge[:material/check: Right]",
        "partial": f":orange-badge[:material/contrast: Partial: {answer.score or 0:.2g}]",
        "wrong": ":red-badge[:material/close: Wrong]",
        "error": ":violet-badge[:material/warning: Error, so no score]",
        "unscored": ":gray-badge[No score]",
    }
    flags = {
        "Cut off": answer.truncated,
        "Filtered": answer.filtered,
        "Unreadable": answer.unreadable,
        "Reused": answer.reused,
    }
    flag_badges = (f":gray-badge[{flag}]" for flag, applies in flags.items() if applies)
    with st.container(horizontal=True, vertical_alignment="center"):
        badge = badges[outcome(answer.score, failed=bool(answer.error_kind))]
        st.markdown(" ".join([badge, *flag_badges]), width="content")
        cause = answer.error_kind or answer.failure_mode
        if cause and not flags.get(in_words(cause).capitalize()):
            st.text(in_words(cause))


def _turns_before_answer(answer: Answer) -> Sequence[Message]:
    """Return an episode's turns, without a last one that only repeats the final answer."""
    last = answer.trace[-1] if answer.trace else None
    repeated = last and (last.role, last.content, last.tool_calls) == (
        "assistant",
        answer.answer,
        (),
    )
    return answer.trace[:-1] if repeated else answer.trace


def _show_block(text: str) -> None:
    tall = len(text) > _TALL or text.count("\n") > 18
    st.code(text or "(empty)", language=None, wrap_lines=True, height=400 if tall else "content")


def _format_stored_calls(stored: str | None) -> str | None:
    if stored is None or stored == REDACTED:
        return stored
    return _format_calls([ToolCall(**call) for call in loads(stored)])


def _format_calls(calls: Sequence[ToolCall]) -> str:
    return "\n".join(f"→ {call.name}({call.arguments})" for call in calls)


def _usage(answer: Answer) -> Iterator[str]:
    tokens_in = None if answer.input_tokens is None else format_count(answer.input_tokens, "token")
    for value, form in (
        (answer.served_model, "{}"),
        (tokens_in, "{} in"),
        (answer.output_tokens, "{:,} out"),
        (answer.latency_s, "{:.2f} s"),
        (answer.first_token_s, "first token after {:.2f} s"),
        (None if answer.cost_usd is None else dollars(answer.cost_usd), "{}"),
    ):
        if value is not None:
            yield form.format(value)
