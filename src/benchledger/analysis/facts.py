"""What an analysis holds. The attributes are the keys of `benchledger analyze --json`."""

from collections.abc import Iterable
from typing import Literal

from benchledger.domain.errors import format_list
from benchledger.domain.markup import literal
from benchledger.domain.values import FrozenModel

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

MOST_SHOWN = 6
"""Of one kind and benchmark, in a report and to the analyst."""


class Figure(FrozenModel):
    """A number in a fact, with what it is a number of."""

    value: float
    unit: Literal["share", "items", "models", "categories", "answers"] = "share"
    model: str | None = None
    category: str | None = None
    role: Literal["measured", "expected", "bound"] = "measured"

    def __str__(self) -> str:
        return f"{self.value:.1%}" if self.unit == "share" else f"{self.value:,.0f}"


class Fact(FrozenModel):
    id: str = ""
    kind: Kind
    benchmark: str
    text: str
    """Names stand in backticks, so it is safe as Markdown."""
    figures: tuple[Figure, ...]
    models: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    direction: Literal["higher", "lower"] | None = None
    adjusted_p_value: float | None = None


class Proposal(FrozenModel):
    action: Action
    benchmark: str
    text: str
    facts: tuple[str, ...]
    categories: tuple[str, ...] = ()
    items: tuple[str, ...] = ()


class Claim(FrozenModel):
    text: str
    facts: tuple[str, ...] = ()


class Removal(FrozenModel):
    text: str
    reason: str


class Narrative(FrozenModel):
    """A model's words. Its figures and names agree with the facts that each claim cites."""

    model: str
    findings: tuple[Claim, ...] = ()
    proposals: tuple[Claim, ...] = ()
    removed: tuple[Removal, ...] = ()


class Analysis(FrozenModel):
    runs: tuple[str, ...]
    facts: tuple[Fact, ...]
    proposals: tuple[Proposal, ...]
    narrative: Narrative | None = None

    def sections(self) -> dict[tuple[str, Kind], list[Fact]]:
        """By benchmark and kind, the weightiest first."""
        found: dict[tuple[str, Kind], list[Fact]] = {}
        for fact in self.facts:
            found.setdefault((fact.benchmark, fact.kind), []).append(fact)
        return found

    def main_facts(self) -> list[Fact]:
        return [fact for facts in self.sections().values() for fact in foremost(facts)]


def foremost(facts: list[Fact]) -> list[Fact]:
    """Of a ranking, both ends."""
    if len(facts) > MOST_SHOWN and facts[0].kind in ("score", "category", "uneven"):
        return facts[: MOST_SHOWN // 2] + facts[-MOST_SHOWN // 2 :]
    return facts[:MOST_SHOWN]


def quoted(name: str) -> str:
    return literal(name) if "`" in name else f"`{' '.join(name.split())}`"


def named(names: Iterable[str], most: int = 4) -> str:
    """With no count of the rest, which would be a figure that is not listed."""
    names = list(names)
    return format_list(map(quoted, names[:most]), most) + (
        " and others" if len(names) > most else ""
    )
