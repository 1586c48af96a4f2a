"""Formats a decision as HTML: a fragment for a notebook, or a whole page with every changed answer.

The page needs no network and no script, and its Content-Security-Policy allows neither.
"""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment

from benchledger.domain import diffs
from benchledger.domain.decisions import Decision
from benchledger.formats.html_templates import load_templates
from benchledger.gating import report
from benchledger.gating.advice import without_stored_runs
from benchledger.gating.answer_texts import NO_TEXT, flags, further_texts, main_texts
from benchledger.gating.evidence import JUDGES_REASON, Evidence, ItemKind
from benchledger.queries.answers import Answer

_SECTIONS: dict[ItemKind, tuple[str, bool]] = {
    "lost": ("Lost", True),
    "outvoted": ("The judge prefers the baseline", True),
    "error": ("Errors", True),
    "metric": ("Worse on a metric", True),
    "required": ("Must pass, and did not", True),
    "gained": ("Gained", True),
    "preferred": ("The judge prefers the candidate", False),
    "uncompared": ("Not paired with a baseline's answer", False),
    "reworded": ("Changed at an equal score", False),
}
"""The title of each kind of item, and whether its section starts unfolded."""


class _Shown(NamedTuple):
    """An answer as the page shows it."""

    remarks: tuple[str, ...]
    texts: tuple[tuple[str, tuple[str, str, str]], ...]
    """Each main text under its label, in three parts, of which the second is highlighted."""
    further: tuple[tuple[str, str], ...]


def fragment(decision: Decision) -> str:
    """Format the verdicts and checks, with styles that affect nothing around them."""
    template = _environment().get_template("fragment.html")
    return template.render(decision=decision, advice=lambda text, _: text)


def page(decision: Decision, evidence: Mapping[str, Evidence], dashboard: str) -> str:
    """Format a decision, with the `evidence` on each candidate by the id of its run."""
    style = _style("decision.css") + _style("page.css")
    return (
        _environment()
        .get_template("page.html")
        .render(
            decision=decision,
            evidence=evidence,
            dashboard=dashboard,
            advice=without_stored_runs,
            style=style,
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        )
    )


def _style(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = load_templates(__package__)
    environment.globals |= {
        "report": report,
        "diffs": diffs,
        "sections": _SECTIONS,
        "distinct": _distinct,
        "no_text": NO_TEXT,
        "judges_reason": JUDGES_REASON,
    }
    return environment


def _distinct(answers: Sequence[Answer], others: Sequence[Answer]) -> Iterator[tuple[_Shown, int]]:
    """Yield each of one side's distinct answers, with how often it was given."""
    other = main_texts(others[0]) if others else {}
    yield from Counter(_show(answer, other) for answer in answers).items()


def _show(answer: Answer, other: Mapping[str, str]) -> _Shown:
    score = [] if answer.score is None else [f"score {answer.score:.3g}"]
    texts = ((label, _marked(text, other.get(label))) for label, text in main_texts(answer).items())
    return _Shown((*score, *flags(answer)), tuple(texts), tuple(further_texts(answer).items()))


def _marked(text: str, other: str | None) -> tuple[str, str, str]:
    """Single out where a text differs from the other side's, unless most of it does."""
    parts = diffs.split_at_difference(text, other) if other else ("", text, "")
    return parts if 2 * len(parts[1]) <= len(text) else (text, "", "")
