"""Words the notices at the top of the overview: how the last nights ended, and failed audits."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from benchledger.dashboards.navigation import in_words
from benchledger.dashboards.overview_notes import Note, Tone, audit_link, format_time
from benchledger.dashboards.overview_rows import tally
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.nights import NIGHT_MEANINGS
from benchledger.queries.audits import DatedAudit
from benchledger.queries.nights import Ending, NightRecord
from benchledger.queries.overview import NightStanding, Overview

_ENDINGS: dict[Ending, tuple[str, str]] = {
    "going": ("is still going", ""),
    "died": ("never finished", "Its process was killed, or its machine went down."),
    "interrupted": ("was interrupted", ""),
    "cut_short": ("failed", "An error cut it short."),
    "could_not_start": ("could not start", ""),
}
_SIGNS: dict[Tone, str] = {"bad": "✕ ", "doubt": "! ", "good": "✓ ", "plain": ""}


class Banner(NamedTuple):
    heading: str
    tone: Tone
    lead: str
    findings: list[tuple[str, str]]
    """What each concerns, and its whole text."""
    notes: list[Note]
    footer: str = ""


def make_notices(overview: Overview, now: datetime) -> list[Banner]:
    nights = [
        _night_notice(night, "An earlier night" if n else "The last night", overview.messages, now)
        for n, night in enumerate(overview.nights)
    ]
    return [*nights, *(_audit_notice(each, now) for each in overview.failed_audits)]


def _night_notice(
    night: NightStanding, title: str, messages: Mapping[str, str], now: datetime
) -> Banner:
    record = night.record
    words, meaning = _how_it_ended(record)
    tone = _tone(night)
    findings = [
        ("" if each.subject == "night" else each.subject, messages[each.message])
        for each in record.problems
    ]
    return Banner(
        f"{_SIGNS[tone]}{title} {words}",
        tone,
        f"{meaning} {_plan_in_words(night)}".strip(),
        findings,
        list(_remarks(night)),
        " · ".join(filter(None, [record.night, f"began {format_time(record.began, now)}"])),
    )


def _how_it_ended(record: NightRecord) -> tuple[str, str]:
    if record.outcome is None:
        return _ENDINGS[record.ending]
    words = "passed" if record.outcome == "pass" else f"ended: {in_words(record.outcome)}"
    return words, NIGHT_MEANINGS.get(record.outcome, "")


def _tone(night: NightStanding) -> Tone:
    """Give green only to a night all of whose pairs still stand as it passed them."""
    record = night.record
    if night.went_well:
        stands = not night.others and all(each.state == "pass" for each in night.own)
        return "good" if stands and night.own and record.outcome == "pass" else "plain"
    if night.is_mended or (record.ending == "going" and not record.problems):
        return "plain"
    is_only_inconclusive = record.outcome == "incomplete" and not (record.problems or record.untold)
    return "doubt" if is_only_inconclusive else "bad"


def _plan_in_words(night: NightStanding) -> str:
    record = night.record
    if not record.pairs:
        return ""
    parts = [tally(night.own)] if night.own else []
    if night.others:
        parts.append(f"{len(night.others):,} taken up again since")
    if removed := len(record.pairs) - len(night.own) - len(night.others):
        parts.append(f"{removed:,} no longer in benchledger.yaml")
    aim = "It set out to run" if record.knows_plan else "It ran"
    return f"{aim} {format_count(len(record.pairs), 'pair')}: {', '.join(parts)}."


def _remarks(night: NightStanding) -> Iterator[Note]:
    record = night.record
    if record.untold:
        yield Note(
            f"It had {format_count(record.untold, 'problem')}, of which the release that ran it "
            "stored only the number. See what `nightly` printed."
        )
    if not record.knows_plan:
        yield Note("The release that ran it did not store its plan, so it may have left pairs out.")
    if night.is_mended:
        yield Note("Since then, each of its pairs has a sound run or has left benchledger.yaml.")
    elif record.ending in ("died", "interrupted", "cut_short"):
        yield Note("To make up for it:", "benchledger nightly")


def _audit_notice(last: DatedAudit, now: datetime) -> Banner:
    audit = last.audit
    return Banner(
        f"✕ {audit.benchmark}@{short(audit.benchmark_version)} failed its audit",
        "bad",
        " ".join(["The audit is out of date.", *last.outdated_by]) if last.outdated_by else "",
        [(check.name, check.detail) for check in audit.checks if check.status == "fail"],
        [Note("", link=audit_link(audit))],
        f"audited {'before ' * last.restored}{format_time(last.time, now)}",
    )
