"""A decision for other programs: JUnit for a CI's test view, Markdown for a pull request."""

import re
from collections import Counter
from xml.etree import ElementTree

from benchledger.domain.decisions import Comparison, Decision, GateCheck
from benchledger.domain.markup import literal, literal_cell
from benchledger.gating.report import (
    check_values,
    describe,
    details,
    gravest_first,
    link_line,
    markdown_link,
    provenance,
    view_url,
)

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_JUNIT_TAGS = {"regression": "failure", "inconclusive": "error"}
_SIGNS = {"pass": "✅", "regression": "❌", "inconclusive": "⚠️"}
_CHECK_SIGNS = {"held": "✅", "failed": "❌", "undecided": "⚠️"}


def junit(decision: Decision, dashboard: str) -> str:
    """A test case for each candidate. One that was overridden counts as skipped."""
    suite = ElementTree.Element("testsuite", name="benchledger gate")
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="ledger_head", value=decision.head)
    tags: Counter[str] = Counter()
    for each in decision.comparisons:
        lines = [*describe(decision, each), link_line(view_url(dashboard, each))]
        case = ElementTree.SubElement(suite, "testcase", classname=each.benchmark, name=each.model)
        if tag := "skipped" if each.override else _JUNIT_TAGS.get(each.verdict):
            tags[tag] += 1
            ElementTree.SubElement(case, tag, message=lines[0]).text = "\n".join(lines)
        else:
            ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    counts = {"failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    for name, count in {"tests": len(decision.comparisons), **counts}.items():
        suite.set(name, str(count))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("?", text)}\n'


def markdown(decision: Decision, dashboard: str) -> str:
    overridden = ", overridden" if decision.overridden else ""
    lines = [
        f"## {_SIGNS[decision.verdict]} benchledger: {decision.verdict}{overridden}",
        "",
        "| Verdict | Benchmark | Model | Baseline | Candidate | Points | Interval | Shared items |",
        "|---|---|---|--:|--:|--:|--:|--:|",
        *map(_row, decision.comparisons),
    ]
    for each in decision.comparisons:
        lines += ["", f"**{literal(f'{each.benchmark}:{each.model}')}**", ""]
        lines += ["| Status | Check | Baseline | Candidate | Finding |", "|---|---|--:|--:|---|"]
        lines += [*map(_check_row, gravest_first(each)), ""]
        lines += [f"- {literal(line)}" for line in details(decision, each)]
        lines.append(f"- {markdown_link(view_url(dashboard, each))}")
    return "\n".join([*lines, "", f"<sub>{provenance(decision)}</sub>", ""])


def _check_row(check: GateCheck) -> str:
    status, name = f"{_CHECK_SIGNS[check.status]} {check.status}", literal_cell(check.name)
    return f"| {' | '.join([status, name, *check_values(check), literal_cell(check.message)])} |"


def _row(c: Comparison) -> str:
    figures = ["-"] * 4
    if c.delta is not None and c.interval and c.level:
        low, high = (f"{100 * end:+.1f}" for end in c.interval)
        figures = [f"{c.baseline_score:.1%}", f"{c.candidate_score:.1%}", f"{100 * c.delta:+.1f}"]
        figures.append(f"{low} to {high} ({100 * c.level:.4g}%)")
    names = map(literal_cell, (c.benchmark, c.model))
    cells = [f"{_SIGNS[c.verdict]} {c.verdict}", *names, *figures, str(c.shared_items)]
    return f"| {' | '.join(cells)} |"
