"""What models answered where they scored under half marks."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import and_, func, select

from benchledger.storage.store import Reader
from benchledger.storage.tables import responses, scores, texts


def read_wrong_answers(source: Reader, run: str, longest: int) -> Sequence[Any]:
    """Each item with the value that was extracted, or else the tool calls or the answer.

    Answers that are unreadable, cut off, redacted or over `longest` characters are left out.
    """
    same = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
    given = func.coalesce(scores.c.extracted, responses.c.tool_calls, responses.c.answer)
    query = (
        select(scores.c.item, texts.c.content)
        .select_from(scores.join(responses, same).join(texts, texts.c.hash == given))
        .where(scores.c.run == run, scores.c.value < 0.5, ~scores.c.unreadable)
        .where(responses.c.finish_reason.is_distinct_from("length"))
        .where(func.length(texts.c.content) <= longest)
    )
    return source.rows(query.order_by(scores.c.item, scores.c.repeat))
