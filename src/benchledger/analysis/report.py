"""An analysis as headed lists, for a terminal or as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from benchledger.analysis.facts import Analysis, Fact, Kind, Narrative, foremost, quoted
from benchledger.domain.errors import format_list
from benchledger.domain.markup import literal
from benchledger.stats.contrasts import FEWEST_MODELS, MOST_MODELS

Section = tuple[str, list[str]]

_HEADINGS: dict[Kind, str] = {
    "score": "Scores",
    "unscored": "Not scored",
    "failure_mode": "Failure modes",
    "failed_together": "Items that the same models fail",
    "wording": "Wording that goes with failure",
    "uneven": "Uneven categories",
    "category": "Categories",
    "bias": "Categories that lean for or against a model",
    "saturated": "Saturated items",
    "impossible": "Items that nobody solves",
}
_NEXT = "Next round"


def sections(analysis: Analysis, inert: Callable[[str], str] = str) -> Iterator[Section]:
    """`inert` keeps a model's words from acting as markup."""
    found = analysis.sections()
    for benchmark in dict.fromkeys(benchmark for benchmark, _ in found):
        own = {kind: facts for (name, kind), facts in found.items() if name == benchmark}
        yield f"Benchmark {quoted(benchmark)}", _lines(own.pop("overview", [])) + _absent(own)
        if "uneven" in own:  # Beside those, the unremarkable ones would only be in the way.
            own.pop("category", None)
        yield from ((_HEADINGS[kind], _lines(facts)) for kind, facts in own.items())
        if proposals := [each for each in analysis.proposals if each.benchmark == benchmark]:
            yield _NEXT, [f"{each.text} {_cited(each.facts)}" for each in proposals]
    if analysis.narrative:
        yield from _narrated(analysis.narrative, inert)


def markdown(analysis: Analysis) -> str:
    blocks = ["# Analysis"]
    for heading, lines in sections(analysis, literal):
        level = "###" if heading in (*_HEADINGS.values(), _NEXT) else "##"
        blocks += [f"{level} {heading}", "\n".join(f"- {line}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def _lines(facts: list[Fact]) -> list[str]:
    lines = [f"{fact.id}: {fact.text}" for fact in foremost(facts)]
    if hidden := len(facts) - len(lines):
        lines.append(f"And {hidden} more, in the output of --json.")
    return lines


def _absent(found: dict[Kind, list[Fact]]) -> list[str]:
    """What was looked for in vain. What could not be looked for is not named."""
    models = len(found.get("score", []))
    categories = len(found.get("category", []) + found.get("uneven", []))
    sought: dict[Kind, str] = {}
    if categories > 1:
        sought["uneven"] = "uneven categories"
    if categories > 1 and models > 1:
        sought["bias"] = "bias for or against a model"
    if FEWEST_MODELS <= models <= MOST_MODELS:
        sought["failed_together"] = "items that the same models fail"
    absent = [words for kind, words in sought.items() if kind not in found]
    return [f"No clear sign of: {'; '.join(absent)}."] if absent else []


def _narrated(narrative: Narrative, inert: Callable[[str], str]) -> Iterator[Section]:
    parts = {"Findings": narrative.findings, "Proposals": narrative.proposals}
    for title, claims in parts.items():
        lines = [f"{inert(claim.text)} {_cited(claim.facts)}" for claim in claims]
        heading = f"{title} of {quoted(narrative.model)} (figures and names checked)"
        yield heading, lines or ["None that the facts support."]
    # The claims themselves stay out, so that no false figure can be quoted from a report.
    if reasons := Counter(each.reason for each in narrative.removed):
        yield "Claims removed", [f"{n}: {inert(reason)}" for reason, n in reasons.most_common()]


def _cited(facts: Sequence[str]) -> str:
    return f"({format_list(facts, 4)})"
