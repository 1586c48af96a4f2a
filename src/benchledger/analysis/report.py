"""Defines the contents of an analysis, and renders it for a terminal or as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, Self

from pydantic import model_validator

from benchledger.domain.errors import format_count, format_list
from benchledger.domain.markup import code_span
from benchledger.domain.values import FrozenModel
from benchledger.stats.contrasts import FEWEST_MODELS, MOST_MODELS

Kind = Literal[
    "overview",
    "score",
    "unscored",
    "failure_mode",
    "failed_together",
    "wording",
    "uneven",
    "category",
    "bias",
    "saturated",
    "impossible",
]
Action = Literal["harder", "easier", "review", "replace", "add", "probe", "fix", "measure"]
FindingKind = Literal["better", "no_difference", "weaker", "stronger", "most_failures", "failed"]
OpinionKind = Literal["shared", "cause"]

MOST_SHOWN = 6
"""How many facts of one kind and benchmark are shown in a report, and to the analyst's model."""

WITHHELD = "[number]"
"""Stands in an opinion for a numeral that the model wrote."""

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
_REMOVED = {"refused": "Claims refused", "not_checked": "Claims that these runs cannot check"}


class Figure(FrozenModel):
    """A number in a fact, with its unit and the model and category that it describes."""

    value: float
    unit: Literal["share", "items", "models", "categories", "answers"] = "share"
    model: str | None = None
    category: str | None = None
    role: Literal["measured", "expected", "bound"] = "measured"

    def __str__(self) -> str:
        return f"{self.value:.1%}" if self.unit == "share" else f"{self.value:,.0f}"


class Fact(FrozenModel):
    """A statement about the runs, found without a model. Proposals and claims cite its `id`."""

    id: str = ""
    kind: Kind
    benchmark: str
    text: str
    """The statement. Names are in backticks, so it is safe as Markdown."""
    figures: tuple[Figure, ...]
    models: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    direction: Literal["higher", "lower"] | None = None
    adjusted_p_value: float | None = None


class Proposal(FrozenModel):
    """A next step that follows by rule from the facts that it cites."""

    action: Action
    benchmark: str
    text: str
    facts: tuple[str, ...]
    categories: tuple[str, ...] = ()
    items: tuple[str, ...] = ()


class Claim(FrozenModel):
    """A finding, an opinion or a proposal of the analyst's model, and the facts that it is on."""

    text: str
    facts: tuple[str, ...] = ()
    checked: bool = False
    """If true, code verified the claim and wrote `text`. If not, `text` is the model's opinion."""
    kind: FindingKind | OpinionKind | None = None
    """None for a proposal, and in an analysis that was stored before claims had kinds."""
    items: tuple[str, ...] = ()


class Removal(FrozenModel):
    """A claim that was not kept, and the reason."""

    text: str
    """The claim as the model sent it. No report shows it, since it may be false."""
    reason: str
    status: Literal["refused", "not_checked"] | None = None
    """`not_checked` if the runs cannot tell. None if it was stored before claims had kinds."""


class Narrative(FrozenModel):
    """A model's account of the facts. Only `findings` are checked, and it wrote no word of them."""

    model: str
    findings: tuple[Claim, ...] = ()
    opinions: tuple[Claim, ...] = ()
    proposals: tuple[Claim, ...] = ()
    removed: tuple[Removal, ...] = ()
    items_shown: tuple[str, ...] | None = None
    """The failed items that the model read. None if it was stored before claims had kinds."""

    @model_validator(mode="after")
    def _demote_unchecked_findings(self) -> Self:
        """Moves the findings of old analyses, which are a model's own prose, to the opinions."""
        if prose := tuple(each for each in self.findings if not each.checked):
            object.__setattr__(self, "findings", tuple(f for f in self.findings if f.checked))
            object.__setattr__(self, "opinions", prose + self.opinions)
        return self


class Analysis(FrozenModel):
    """The result of an analysis. Its attributes are the keys of `benchledger analyze --json`."""

    runs: tuple[str, ...]
    facts: tuple[Fact, ...]
    proposals: tuple[Proposal, ...]
    narrative: Narrative | None = None

    def sections(self) -> dict[tuple[str, Kind], list[Fact]]:
        """Groups the facts by benchmark and kind, keeping their order."""
        found: dict[tuple[str, Kind], list[Fact]] = {}
        for fact in self.facts:
            found.setdefault((fact.benchmark, fact.kind), []).append(fact)
        return found

    def main_facts(self) -> list[Fact]:
        """Returns up to `MOST_SHOWN` facts of each benchmark and kind."""
        return [fact for facts in self.sections().values() for fact in facts_to_show(facts)]


def facts_to_show(facts: list[Fact]) -> list[Fact]:
    """Returns the first `MOST_SHOWN` facts of one kind, or both ends if they form a ranking."""
    if len(facts) > MOST_SHOWN and facts[0].kind in ("score", "category", "uneven"):
        return facts[: MOST_SHOWN // 2] + facts[-MOST_SHOWN // 2 :]
    return facts[:MOST_SHOWN]


def quote_name(name: str) -> str:
    """Puts a name in backticks, or escapes it as Markdown if it contains one."""
    return code_span(name) if "`" in name else f"`{' '.join(name.split())}`"


def format_names(names: Iterable[str], most: int = 4) -> str:
    """Lists up to `most` names, quoted, and adds "and others" if there are more.

    The rest are not counted, so that each number in a fact's text is among its `figures`.
    """
    names = list(names)
    return format_list(map(quote_name, names[:most]), most) + (
        " and others" if len(names) > most else ""
    )


def sections(analysis: Analysis, escape: Callable[[str], str] = str) -> Iterator[Section]:
    """Yields the report's headings, each with its lines. `escape` is applied to a model's words."""
    found = analysis.sections()
    for benchmark in dict.fromkeys(benchmark for benchmark, _ in found):
        own = {kind: facts for (name, kind), facts in found.items() if name == benchmark}
        yield (
            f"Benchmark {quote_name(benchmark)}",
            _lines(own.pop("overview", [])) + _not_found_lines(own),
        )
        if "uneven" in own:  # The ordinary categories would only distract from the uneven ones.
            own.pop("category", None)
        yield from ((_HEADINGS[kind], _lines(facts)) for kind, facts in own.items())
        if proposals := [each for each in analysis.proposals if each.benchmark == benchmark]:
            yield _NEXT, [each.text + _citation(each.facts) for each in proposals]
    if analysis.narrative:
        yield from _narrative_sections(analysis.narrative, escape)


def markdown(analysis: Analysis) -> str:
    blocks = ["# Analysis"]
    for heading, lines in sections(analysis, code_span):
        level = "###" if heading in (*_HEADINGS.values(), _NEXT) else "##"
        blocks += [f"{level} {heading}", "\n".join(f"- {line}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def briefing(analysis: Analysis) -> Iterator[str]:
    """Yields the lines of an analysis for another model's prompt, with each opinion marked."""
    yield from (f"{fact.id}: {fact.text}" for fact in analysis.main_facts())
    yield from (proposal.text for proposal in analysis.proposals)
    if narrative := analysis.narrative:
        yield from (claim.text for claim in narrative.findings)
        yield from _opinion_lines(narrative, str)


def _lines(facts: list[Fact]) -> list[str]:
    lines = [f"{fact.id}: {fact.text}" for fact in facts_to_show(facts)]
    if hidden := len(facts) - len(lines):
        lines.append(f"And {hidden} more, in the output of --json.")
    return lines


def _not_found_lines(found: dict[Kind, list[Fact]]) -> list[str]:
    """Returns a line that names the patterns which were tested for and not found, if any."""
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


def _narrative_sections(narrative: Narrative, escape: Callable[[str], str]) -> Iterator[Section]:
    model = quote_name(narrative.model)
    if narrative.findings:
        lines = [claim.text + _citation(claim.facts) for claim in narrative.findings]
        yield f"Findings that {model} chose (checked, and written from the ledger)", lines
    elif narrative.items_shown is not None:
        yield f"Findings of {model}", ["It made no claim that could be confirmed."]
    if lines := list(_opinion_lines(narrative, escape)):
        is_masked = any(WITHHELD in each.text for each in narrative.opinions + narrative.proposals)
        key = f" {WITHHELD} hides a figure of its own, which may be false." * is_masked
        yield f"Opinions of {model} (not checked)", [_basis(narrative) + key, *lines]
    for status, heading in _REMOVED.items():
        if reasons := [each.reason for each in narrative.removed if each.status == status]:
            yield heading, list(dict.fromkeys(reasons))
    if older := Counter(each.reason for each in narrative.removed if not each.status):
        yield "Claims removed", [f"{n}: {escape(reason)}" for reason, n in older.most_common()]


def _basis(narrative: Narrative) -> str:
    """Says what the model's opinions rest on."""
    if narrative.items_shown is None:
        return "An earlier version stored this account. It saw no item, and nothing is verified."
    if not narrative.items_shown:
        return (
            "It saw no failed item: there is none with a stored text, or only a held-out model's."
        )
    return f"It read {format_count(len(narrative.items_shown), 'failed item')}."


def _opinion_lines(narrative: Narrative, escape: Callable[[str], str]) -> Iterator[str]:
    """Yields a line for each opinion. Each has its own mark, which stays if it is quoted alone."""

    def line(mark: str, claim: Claim) -> str:
        return f"{mark}: {escape(claim.text)}{_citation(claim.facts)}"

    for claim in narrative.opinions:
        items = format_names(claim.items, len(claim.items))
        if claim.kind == "shared":
            yield line(f"Opinion on what the failures of {items} share", claim)
        elif claim.kind == "cause":
            yield line("Opinion on a likely cause" + f", from {items}" * bool(items), claim)
        else:
            yield line("Opinion, whose figures may be wrong", claim)
    yield from (line("Opinion on what to do next", claim) for claim in narrative.proposals)


def _citation(facts: Sequence[str]) -> str:
    return f" ({format_list(facts, 4)})" if facts else ""
