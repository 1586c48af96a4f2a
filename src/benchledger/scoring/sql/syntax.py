"""Finds the SQL in an answer, and reads as much of its syntax as scoring needs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment> --[^\n]*+ | /\*.*?(?:\*/|\Z) )
      | '[^']*+'? | "[^"]*+"? | `[^`]*+`? | \[[^\]]*+\]? | [\w$]++ | \S""",
    re.VERBOSE | re.DOTALL,
)

LONGEST_ANSWER = 200_000

_WITH = (
    r"""with\s++(?:recursive\s++)?[\w"`\[\]]++\s*+(?:\([^()]{0,500}+\)\s*+)?"""
    r"as\s*+(?:not\s++)?(?:materialized\s*+)?\("
)
# Statements that write are found too, so that they count as SQL errors and not as prose.
_STATEMENT = (
    rf"(?:{_WITH}|select\b|values\s*+\(|(?:drop|alter|create)\s++(?:\w++\s++)?"
    r"(?:table|view|index|trigger)\b|delete\s++from\b|(?:insert|replace)\s++(?:or \w++ )?into\b"
    r"|update\s++\S++\s++set\b|pragma\s++\w|attach\s++(?:database\b|')|vacuum\b)"
)
_OPENS = re.compile(_STATEMENT, re.IGNORECASE)
_FENCE = re.compile(
    r"(?:```++|~~~++)(?:[ \t]*+(?!select\b|with\b)[\w+-]*+[ \t\r]*+\n|sql(?:ite)?\b)?"
    r"(.*?)(?:```++|~~~++|\Z)|<(?:sql|answer)>([^`]*?)(?:</(?:sql|answer)>|\Z|(?=`))",
    re.IGNORECASE | re.DOTALL,
)
_INLINE = re.compile(r"`([^`]++)`")
# A sentence may start with "Select", and a query seldom does.
_SET_OFF = re.compile(rf"(?:^|:)[ \t*]{{0,40}}+(?![A-Z][a-z])(?=(?i:{_STATEMENT}))", re.MULTILINE)
_ANYWHERE = re.compile(rf"\b(?=(?i:{_WITH})|SELECT\s|DROP TABLE\s)|\A(?=(?i:{_STATEMENT}))")
_CLAUSE = r"select|from|where|group|order|having|limit|join|left|inner|cross|on|and|or|union|except"
_PROSE = re.compile(
    rf"\n[ \t\r]*+\n(?!(?i:{_CLAUSE}|intersect|window)\b|\w++\s++(?i:as)\s*+\()[\w*#]"
    rf"|\n(?!(?i:{_CLAUSE})\b)(?:\*\*|[A-Z][a-z]++(?::|,? [a-z]++ [a-z]))"
)


class Ordering(NamedTuple):
    """A statement with an outermost ORDER BY, taken apart so that sort keys can be appended."""

    query: str
    """The statement up to the end of its ORDER BY, without any LIMIT."""
    offset: str | None
    """The expression for the number of rows that are skipped."""


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """Yields the tokens of `sql` without its comments. A quoted name or string is one token."""
    return (token for token in _TOKEN.finditer(sql) if not token["comment"])


def split_statements(sql: str) -> list[str]:
    """Splits `sql` into statements, without the comments and semicolons around them."""
    spans: list[list[int]] = [[]]
    for token in tokens(sql):
        if token[0] == ";":
            spans.append([])
        else:
            spans[-1] += token.span()
    return [sql[span[0] : span[-1]] for span in spans if span]


def outer_ordering(statement: str) -> Ordering | None:
    """Returns the statement's outermost ordering, or None if it has no such ORDER BY.

    An ORDER BY in brackets belongs to a subquery or a window, and does not order the result.
    """
    depth, last = 0, {}
    for token in tokens(statement):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            last[token[0].upper()] = token
    if "ORDER" not in last:
        return None
    if not (limit := last.get("LIMIT")):
        return Ordering(statement, None)
    offset = None
    if (word := last.get("OFFSET")) and word.start() > limit.start():
        offset = statement[word.end() :]
    elif (comma := last.get(",")) and comma.start() > limit.start():
        offset = statement[limit.end() : comma.start()]
    return Ordering(statement[: limit.start()], offset)


def extract_sql(answer: str) -> str | None:
    """Returns the answer's last fenced block of SQL, or else the first query in its prose."""
    answer = answer[-LONGEST_ANSWER:].strip()
    blocks = [found[1] or found[2] or "" for found in _FENCE.finditer(answer)]
    if fenced := [block for block in blocks if _is_statement(block)]:
        return fenced[-1].strip()
    if _starts_as_sql(answer):
        return _up_to_prose(answer)
    spans = [span for span in _INLINE.finditer(answer) if _is_statement(span[1])]
    inline = max(spans, key=lambda span: len(span[1]), default=None)
    start = _SET_OFF.search(answer)
    if inline and not (start and not inline.start() < start.end() < inline.end()):
        return inline[1].strip()
    loose = _ANYWHERE.search(answer)
    if not start or (loose and loose.end() < start.end() and _is_with_keyword(answer, loose.end())):
        start = loose
    return _up_to_prose(answer[start.end() :]) if start else None


def _is_with_keyword(answer: str, position: int) -> bool:
    """Whether the keyword WITH is at `position`.

    The first SELECT on a line of its own may be inside a WITH that started mid-sentence.
    """
    return answer[position : position + 4].lower() == "with"


def _is_statement(text: str) -> bool:
    first = next(tokens(text), None)
    return bool(first and _OPENS.match(text, first.start()))


def _starts_as_sql(text: str) -> bool:
    return _is_statement(text) and not text[:2].istitle()


def _up_to_prose(text: str) -> str:
    """Returns the SQL at the start of `text`, up to where prose resumes."""
    end = 0
    for token in tokens(text):
        line = text.rfind("\n", end, token.start())
        before = text.rfind("\n", end, max(line, end))
        if end and any(at >= 0 and _PROSE.match(text, at) for at in (before, line)):
            break
        end = token.end()
        if token[0] == ";" and not _starts_as_sql(text[end : end + 600].lstrip()):
            break
    return text[:end].removesuffix("**").removesuffix(".")
