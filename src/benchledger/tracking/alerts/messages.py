"""Several alerts as one message in plain text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from benchledger.domain.alerts import Kind, Wording

_GRAVEST_FIRST: tuple[Kind, ...] = get_args(Kind)
_TONES = {"change_point": "warning", "incomplete_night": "warning", "summary": "info"}
_LONGEST_LINE = 500
# Discord, Mattermost and others act on mentions and Markdown links even in plain text.
_ACTS_IN_CHAT = re.compile(r"(?<![\w/])@(?=\S)|@(?=everyone|here)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


class AlertMessage(NamedTuple):
    title: str
    """It becomes a header, so it holds nothing that a user or a model wrote."""
    body: str
    tone: str = "info"


def compose(alerts: Sequence[tuple[Kind, Wording]], room: int) -> AlertMessage:
    """`alerts` are oldest first. To fit in `room`, details go first, and then the least grave."""
    nights = list(dict.fromkeys(wording.night for _, wording in alerts))
    ordered = sorted(
        alerts, key=lambda alert: (_GRAVEST_FIRST.index(alert[0]), -nights.index(alert[1].night))
    )
    kinds = list(dict.fromkeys(kind for kind, _ in ordered))
    title = f"benchledger: {', '.join(kind.replace('_', ' ') for kind in kinds)}"
    if len(nights) == 1 and nights[0]:
        title += f" (night {nights[0]})"
    bodies = _ever_shorter([wording for _, wording in ordered], dated=len(nights) > 1)
    body = next((body for body in bodies if len(body) <= room), ordered[0][1].url)
    return AlertMessage(title, body, _TONES.get(kinds[0], "failure"))


def _ever_shorter(wordings: Sequence[Wording], *, dated: bool) -> Iterator[str]:
    for details in (None, 10, 3):
        yield "\n\n".join(_block(each, details, dated=dated) for each in wordings)
    blocks = [_block(each, 0, dated=dated) for each in wordings]
    yield "\n\n".join(blocks)
    for kept in range(len(blocks) - 1, 0, -1):
        yield "\n\n".join([*blocks[:kept], f"And {len(blocks) - kept} more."])


def _block(wording: Wording, most: int | None, *, dated: bool) -> str:
    night = [f"Night {wording.night}"] if dated and wording.night else []
    details = [f"  {_inert(line)}" for line in (*night, *wording.details[:most])]
    if most and len(wording.details) > most:
        details.append("  ...")
    return "\n".join([_inert(wording.heading), *details, f"  Dashboard: {wording.url}"])


def _inert(text: str) -> str:
    """One line, so that no text can pass for a finding of its own."""
    line = "".join(filter(str.isprintable, re.sub(r"\s", " ", text)))
    if len(line) > _LONGEST_LINE:
        line = line[:_LONGEST_LINE] + "..."
    return _ACTS_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line)
