"""Writes links to the dashboard, and keeps users' and models' text from acting as markup.

The addresses of the dashboard's views. People paste them, so they are kept for good.
"""

import re
from typing import Literal
from urllib.parse import quote, urlencode


def literal(text: str) -> str:
    """A Markdown code span, in which no markup acts. Backslashes would leave bare URLs as links."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"


def literal_cell(text: str) -> str:
    """A table's cells are split at bars before code spans are read."""
    return literal(text).replace("|", "\\|")


def spreadsheet_safe(text: str) -> str:
    """A cell that no spreadsheet runs as a formula. A plain number such as -5 stays as it is."""
    formula = re.match(r"[\t\r]|\s*[-=+@－＝＋＠]", text)
    return f"'{text}" if formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", text) else text


Page = Literal["overview", "trends", "compare", "run", "benchmark", "leaderboard", "label"]


def page_url(dashboard: str, page: Page, **parameters: str | list[str]) -> str:
    path = "" if page == "overview" else page
    query = urlencode(parameters, doseq=True, quote_via=quote)
    return f"{dashboard.rstrip('/')}/{path}?{query}".removesuffix("?")
