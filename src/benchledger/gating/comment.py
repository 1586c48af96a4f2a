"""Formats a decision as a pull request's comment, in Markdown that fits GitHub's limit.

Whatever a user or a model wrote is inside code, where GitHub makes no link, mention or formula of
it. So is a message that quotes them, unless it is all plain words. A comment that is too long is
written anew with less detail, and so is never cut.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import chain
from typing import Any

from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.diffs import diff_lines, fits_one_line
from benchledger.domain.errors import format_count
from benchledger.domain.markup import code_block, code_span, code_span_cell, escape_controls
from benchledger.gating import report
from benchledger.gating.advice import without_stored_runs
from benchledger.gating.answer_texts import NO_TEXT, flags, further_texts, main_texts
from benchledger.gating.evidence import EXAMPLES, JUDGES_REASON, Evidence, Examples, ItemAnswers
from benchledger.queries.answers import Answer
from benchledger.queries.versions import Change

MAX_BYTES = 65_536 - 1_000
"""GitHub refuses a comment of over 65,536 characters. No way of counting them exceeds the bytes of
UTF-8, and the rest is left for whoever posts it to add a marker and a link."""

_SIGNS = {"pass": "✅", "regression": "❌", "inconclusive": "⚠️"}
_SIGNS |= {"held": "✅", "failed": "❌", "undecided": "⚠️"}
_FILES_NAMED = 20
# GitHub links a word that starts with www. or GH-, and a line such as "1. Go" starts a list.
_PLAIN_WORD = r"""(?:["(]?[-+]{0,2}[a-z0-9]+(?:[-_./',][a-z0-9]+)*%?[")]?[.,:;]?|->)"""
_PLAIN = re.compile(
    rf"(?!.*(?:www\.|gh-))(?=[a-z]|\d+ ){_PLAIN_WORD}(?: {_PLAIN_WORD})*", re.ASCII | re.IGNORECASE
)


@dataclass(frozen=True)
class _Detail:
    """How much a comment shows."""

    characters: int = 1_500
    """The most of one question or answer."""
    message_characters: int = 3_000
    diff_lines: int = 120
    items: int = EXAMPLES
    evidence_of_passes: bool = True
    evidence: bool = True
    remarks: bool = True
    held_checks: bool = True
    checks: bool = True


_STEPS: Sequence[tuple[Mapping[str, Any], str | None]] = (
    ({}, None),
    ({"characters": 300, "diff_lines": 30}, "most of each long text and diff"),
    ({"evidence_of_passes": False}, "most of each long text, and the answers behind any pass"),
    ({"items": 1}, "all answers but the start and end of one pair for each check"),
    ({"items": 0}, "the answers, most of each long diff, and the settings behind any pass"),
    ({"evidence": False}, "the answers, errors and settings"),
    ({"remarks": False, "message_characters": 400}, "all but the verdicts and the checks"),
    ({"held_checks": False}, "all but the verdicts and the checks that did not hold"),
    ({"checks": False}, "all but the verdicts and the scores"),
)
"""What goes, in this order, until the comment fits, and all that it then leaves out."""


def markdown(decision: Decision, evidence: Mapping[str, Evidence], dashboard: str) -> str:
    """Format a decision, with the `evidence` on each candidate by the id of its run."""
    diffs = {
        change: diff_lines(change.before or "", change.after or "")
        for change in {change for each in evidence.values() for change in each.settings}
    }
    detail = _Detail()
    for less, left_out in _STEPS:
        detail = replace(detail, **less)
        lines = _Comment(decision, evidence, diffs, dashboard, detail).lines()
        if text := _join_if_fitting(chain(lines, _ending(decision, left_out))):
            return text
    return _verdicts_alone(decision)


def _join_if_fitting(lines: Iterable[str]) -> str | None:
    kept, size = [], 0
    for line in lines:
        if (size := size + len(line.encode()) + 1) > MAX_BYTES:
            return None
        kept.append(line)
    return _join(kept)


def _join(lines: Iterable[str]) -> str:
    return "\n".join(lines) + "\n"


def _heading(decision: Decision) -> str:
    overridden = ", overridden" if decision.overridden else ""
    return f"## {_SIGNS[decision.verdict]} benchledger: {decision.verdict}{overridden}"


def _verdict(c: Comparison) -> str:
    return f"{_SIGNS[c.verdict]} {c.verdict}{', overridden' if c.override else ''}"


def _ending(decision: Decision, left_out: str | None) -> Iterator[str]:
    if left_out:
        yield (
            f"To fit GitHub's size limit, this comment leaves out {left_out}. "
            "The page that `--html FILE` writes has everything.\n"
        )
    yield f"<sub>{report.provenance(decision)}</sub>"


def _premises(decision: Decision, most: int) -> Iterator[str]:
    """Yield the warnings, and what the baseline is. Candidates often share them."""
    comparisons = {each.candidate: each for each in decision.comparisons}
    found: dict[str, bool] = {}
    for reason in report.premises(decision):
        about = comparisons.get(reason.candidate or "", decision.comparisons[0])
        found[without_stored_runs(reason.message, about)] = report.is_warning(reason)
    for message, is_warning in list(found.items())[:most]:
        line = _prose(_shorten(message, 1_500))
        yield f"> ⚠️ **Warning:** {line}\n" if is_warning else f"{line}\n"
    if len(found) > most:
        yield f"Left out: {format_count(len(found) - most, 'more note')} of this kind.\n"


def _verdicts_alone(decision: Decision) -> str:
    """Count the candidates of each verdict, and name as many as fit, the worst first."""
    comparisons = report.comparisons_worst_first(decision)
    counts = Counter(map(_verdict, comparisons))
    ending = list(_ending(decision, "all but the verdicts"))
    lines = [_heading(decision), "", *_premises(decision, 3)]
    room = MAX_BYTES - len(_join([*lines, *ending]).encode()) - 100 * len(counts)
    for verdict, count in counts.items():
        names = []
        for c in (each for each in comparisons if _verdict(each) == verdict):
            name = code_span(f"{c.benchmark}:{c.model}")
            if (room := room - len(name.encode()) - 2) >= 0:
                names.append(name)
        if unnamed := count - len(names):
            names.append(f"{unnamed:,} whose names do not fit")
        lines.append(f"- **{verdict}** ({count:,}): {', '.join(names)}")
    return _join([*lines, "", *ending])


@dataclass(frozen=True)
class _Comment:
    decision: Decision
    evidence: Mapping[str, Evidence]
    diffs: Mapping[Change, Sequence[str]]
    dashboard: str
    detail: _Detail

    def lines(self) -> Iterator[str]:
        decision, comparisons = self.decision, report.comparisons_worst_first(self.decision)
        yield from (_heading(decision), "")
        yield from _premises(decision, 50 if self.detail.remarks else 5)
        yield from _table(
            ["verdict", "benchmark", "model"],
            report.verdict_columns(decision),
            (
                (
                    [_verdict(c), *map(code_span_cell, (c.benchmark, c.model))],
                    report.verdict_cells(decision, c),
                )
                for c in comparisons
            ),
        )
        for each in comparisons if self.detail.checks else ():
            if self.detail.held_checks or each.verdict != "pass":
                yield from self._candidate(each)

    def _candidate(self, c: Comparison) -> Iterator[str]:
        yield from (f"### {_SIGNS[c.verdict]} {code_span(f'{c.benchmark}:{c.model}')}", "")
        yield from self._checks(c)
        if self.detail.remarks:
            lines = [n for m in report.remarks(self.decision, c) for n in self._remark(m, c)]
            if url := report.shared_view_url(self.dashboard, c):
                lines.append(f"- {report.markdown_link(url)}")
            yield from (*lines, "")
        if self.detail.evidence and (self.detail.evidence_of_passes or c.verdict != "pass"):
            evidence = self.evidence[c.candidate]
            yield from self._settings(c, evidence)
            yield from self._errors(evidence)
            for n, examples in enumerate(evidence.examples if self.detail.items else ()):
                yield from self._examples(examples, is_open=n == 0 and c.verdict != "pass")
        if self.detail.remarks and c.figures:
            yield from self._figures(c)

    def _remark(self, text: str, c: Comparison) -> list[str]:
        """A command gets a block, which keeps its spaces and has a button that copies it."""
        words, command = report.split_command(without_stored_runs(text, c))
        line = f"- {_prose(_shorten(words, self.detail.message_characters))}"
        return [line, *(_indent(code_block(command, "sh")) if command else ())]

    def _message(self, text: str, c: Comparison) -> str:
        return _shorten(without_stored_runs(text, c), self.detail.message_characters)

    def _checks(self, c: Comparison) -> Iterator[str]:
        yield from ("| Status | Check | Baseline | Candidate | Finding |", "|---|---|--:|--:|---|")
        for check in report.checks_worst_first(c):
            if self.detail.held_checks or check.status != "held":
                findings = self._message(check.message, c).split("\n")
                yield _row(
                    f"{_SIGNS[check.status]} {check.status}",
                    code_span_cell(check.name),
                    *map(_number, report.check_values(check)),
                    "<br>".join(_prose(each, code_span_cell) for each in findings),
                )
        yield ""

    def _figures(self, c: Comparison) -> Iterator[str]:
        rows = [
            (
                [_SIGNS[each.status] if each.status else "not gated", code_span_cell(each.name)],
                report.figure_cells(each),
            )
            for each in c.figures
        ]
        is_open = any(each.status not in (None, "held") for each in c.figures)
        yield from (f"<details{' open' * is_open}><summary>Metrics ({len(rows)})</summary>", "")
        yield from _table(["gate", "metric"], report.FIGURE_COLUMNS, rows)
        yield from ("</details>", "")

    def _settings(self, c: Comparison, evidence: Evidence) -> Iterator[str]:
        if not c.baselines:
            return
        pool = f"the newest of {len(c.baselines)} baseline runs"
        yield from (f"**What differs from {pool if c.baselines[1:] else 'the baseline'}**", "")
        if evidence.is_same_model:
            yield "- The model's settings are the same."
        if files := evidence.files:
            more = f" and {len(files) - _FILES_NAMED:,} more" if files[_FILES_NAMED:] else ""
            yield f"- Source files: {', '.join(map(code_span, files[:_FILES_NAMED]))}{more}"
        for change in evidence.settings:
            if fits_one_line(change.before, change.after):
                sides = (code_span(s) if s else "none" for s in (change.before, change.after))
                yield f"- {code_span(change.field)}: {' → '.join(sides)}"
            else:
                yield f"- {code_span(change.field)}:"
                yield from _indent(self._diff(self.diffs[change]))
        yield ""

    def _diff(self, lines: Sequence[str]) -> list[str]:
        most = self.detail.diff_lines
        if not lines:
            return ["Only spaces or line breaks differ."]
        if len(lines) <= most:
            return code_block("\n".join(lines), "diff")
        # A rewritten prompt's old lines all come first, and would leave no room for the new ones.
        kept = [
            *lines[: most // 2],
            f"@@ {len(lines) - most:,} lines left out",
            *lines[-most // 2 :],
        ]
        return code_block("\n".join(kept), "diff")

    def _errors(self, evidence: Evidence) -> Iterator[str]:
        if evidence.errors:
            yield from ("**Errors**", "")
            for cause, results, item, text in evidence.errors:
                label = f"{results:,} failed ({code_span(cause)}), such as {code_span(item)}"
                yield from self._text(label, text) if text else [f"- {label}"]
            yield ""

    def _examples(self, examples: Examples, *, is_open: bool) -> Iterator[str]:
        items, title = examples.items[: self.detail.items], examples.title
        if examples.subject:
            subject = escape_controls(" ".join(_shorten(examples.subject, 300).split()))
            title += f" <code>{escape(subject)}</code>"
        count = f"{len(items)} of {examples.total:,}" if len(items) < examples.total else len(items)
        yield from (f"<details{' open' * is_open}><summary>{title} ({count})</summary>", "")
        if not any(map(_has_texts, items)):
            yield from (f"- {_item_heading(item)}" for item in items)
            yield from ("", NO_TEXT, "")
        else:
            for item in items:
                yield from (_item_heading(item), "", *self._item(item), "")
        yield from ("</details>", "")

    def _item(self, item: ItemAnswers) -> Iterator[str]:
        new, old = item.candidate[0], next(iter(item.baseline), None)
        if new.input is not None:
            yield from self._text("Question", new.input)
        for label, text in item.given.items():
            yield from self._text(label.capitalize(), text)
        if new.target:
            yield from self._text(
                "Target" if len(new.target) == 1 else "Targets", "\n".join(new.target)
            )
        further = further_texts(new)
        # A retriever's loss may show in nothing else.
        passages = bool(old) and further_texts(old or new).get("passages") != further.get(
            "passages"
        )
        if old:
            yield from self._answer("Baseline", old, passages=passages)
        yield from self._answer("Candidate", new, passages=passages)
        for label in ("extracted", "scorer's notes"):
            if label in further:
                yield from self._text(label.capitalize(), further[label])
        if item.reason:
            yield from self._text(JUDGES_REASON.capitalize(), item.reason)

    def _answer(self, side: str, answer: Answer, *, passages: bool) -> Iterator[str]:
        texts, unusual = main_texts(answer), [flag for flag in flags(answer) if flag != "error"]
        if passages and (found := further_texts(answer).get("passages")):
            texts["passages"] = found
        if not texts:
            yield f"- {side}: {NO_TEXT}"
        for n, (label, text) in enumerate(texts.items()):
            remark = f" ({', '.join(unusual)})" if unusual and not n else ""
            yield from self._text(f"{side}'s {label}{remark}", text)

    def _text(self, label: str, text: str) -> list[str]:
        """Format an entry of a list. A span wraps, but only a block keeps spaces and lines."""
        text = _shorten(text, self.detail.characters)
        if text == " ".join(text.split()):
            return [f"- {label}: {code_span(text) if text else 'empty'}"]
        return [f"- {label}:", *_indent(code_block(text))]


def _prose(message: str, as_code: Callable[[str], str] = code_span) -> str:
    """Leave a message as it is if none of it can act as markup."""
    return message if _PLAIN.fullmatch(message) else as_code(message)


def _has_texts(item: ItemAnswers) -> bool:
    return any(a.input is not None or main_texts(a) for a in (*item.baseline, *item.candidate))


def _item_heading(item: ItemAnswers) -> str:
    category = f" in {code_span(item.entry.category)}" if item.entry.category else ""
    change = f": {code_span(item.changes[0])}" if item.changes else ""
    return f"**Item** {code_span(item.entry.id)}{category}{change}"


def _shorten(text: str, most: int) -> str:
    """Leave out the middle of a long text, since an answer's conclusion is at its end."""
    if len(text) <= most + 40:
        return text
    start, end = text[: most // 2].rstrip(" "), text[-most // 2 :].lstrip(" ")
    return f"{start} [… {len(text) - len(start + end):,} characters left out …] {end}"


def _indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _table(
    names: Sequence[str], numbers: Sequence[str], rows: Iterable[tuple[list[str], list[str]]]
) -> Iterator[str]:
    """Yield a table whose columns of names are followed by columns of numbers."""
    yield _row(*map(str.capitalize, (*names, *numbers)))
    yield f"|{'---|' * len(names)}{'--:|' * len(numbers)}"
    yield from (_row(*left, *map(_number, right)) for left, right in rows)
    yield ""


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _number(cell: str) -> str:
    return cell.replace("$", "\\$")  # GitHub reads what stands between two of them as a formula.
