"""Escapes untrusted text for Markdown, spreadsheets and prompts, and links to the dashboard."""

import json
import re
from collections.abc import Sequence
from typing import Literal
from urllib.parse import quote, urlencode

Page = Literal["overview", "trends", "items", "compare", "run", "benchmark", "leaderboard", "label"]

# Control characters, those that reorder text or have no width, and those that no file can hold.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff]"
)
# GitHub's parser opens no span with over 80 backticks, and counts only 255 of a fence.
_MANY_BACKTICKS = re.compile("`{64}(?=`)")


def escape_controls(text: str) -> str:
    r"""Write each character that would act on its reader's display as an escape, such as \x1b."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def in_tags(parts: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Put each named text of a prompt between tags. Return the code that ends the tags, and them.

    No text can hold its own hash, so none can close its tag; and the prompt stays repeatable.
    """
    from benchledger.domain.hashing import text_hash  # `--help` loads this module, but no hashlib.

    code = text_hash(json.dumps(parts))[:16]
    return code, "\n\n".join(f"<{name}-{code}>\n{text}\n</{name}-{code}>" for name, text in parts)


def code_span(text: str) -> str:
    """Wrap text in a Markdown code span, on one line, so that none of it acts as markup.

    Escaping with backslashes would still leave bare URLs as links.
    """
    line, fence = _with_fence(" ".join(text.split()), 1)
    return f"{fence} {line} {fence}"


def code_block(text: str, language: str = "text") -> list[str]:
    """Return the lines of a fenced Markdown block that nothing in the text can end."""
    body, fence = _with_fence(text, 3)
    return [fence + language, *body.split("\n"), fence]


def _with_fence(text: str, shortest: int) -> tuple[str, str]:
    text = _MANY_BACKTICKS.sub(r"\g<0> ", escape_controls(text))
    return text, "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))


def code_span_cell(text: str) -> str:
    """Wrap text in a code span for a Markdown table, which splits at bars even inside a span."""
    return code_span(text).replace("|", "\\|")


def spreadsheet_safe(text: str) -> str:
    """Escape a cell that a spreadsheet would run as a formula. A number such as -5 is unchanged."""
    formula = re.match(r"[\t\r]|\s*[-=+@－＝＋＠]", text)
    return f"'{text}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", text) else text


def page_url(dashboard: str, page: Page, **parameters: str | list[str]) -> str:
    """Return the URL of a dashboard page. People share these, so their form must not change."""
    path = "" if page == "overview" else page
    query = urlencode(parameters, doseq=True, quote_via=quote)
    return f"{dashboard.rstrip('/')}/{path}?{query}".removesuffix("?")
