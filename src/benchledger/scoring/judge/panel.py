"""Defines `PanelScorer`, the base of the scorers that have a panel of judges grade each answer."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any, Self

from pydantic import JsonValue

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty, text_hash
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import JsonObject
from benchledger.llm.base import Model
from benchledger.scoring.base import HOW_TO_RENEW, Ask, Builder, Scorer, ScoringError, Traits
from benchledger.scoring.judge.case import CaseView
from benchledger.scoring.judge.member import PanelMember, read_panel
from benchledger.scoring.judge.verdicts import AnyVerdict, ScoredVerdict


@dataclass(frozen=True)
class PanelScorer(Scorer):
    """Scores an answer with the verdict of one judge, or the median verdict of a panel.

    If the verdicts that are missing could change the median, the answer is an error and gets no
    score.
    """

    traits = Traits(asks_judges=True)

    members: Sequence[PanelMember]
    rubric: JsonValue = None
    tiebreak: bool = False
    """Whether to ask no further judge once the outcome is certain."""
    view: CaseView = field(default_factory=CaseView)
    ratings: bool = True
    """Whether a `judge` also rates five dimensions and names the cause of a failure."""

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        return cls(*read_panel(settings.arguments, builder.project, cls.name))

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        judge = cls._as_of_today(spec, builder)
        if judge.spec != spec:
            raise InputError(
                "The judge's code, weights or prompt changed after this benchmark version was "
                f"made. Undo that, or {HOW_TO_RENEW}."
            )
        return judge

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        return cls._as_of_today(spec, builder).spec

    @classmethod
    def _as_of_today(cls, spec: ScorerSpec, builder: Builder) -> Self:
        arguments: dict[str, Any] = spec.arguments
        access: dict[str, Any] = spec.access
        members = [
            PanelMember.from_stored(identity, access.get(identity["id"], {}), builder.folder)
            for identity in arguments["models"]
        ]
        tiebreak, ratings = arguments.get("panel") == "tiebreak", arguments.get("ratings", True)
        return cls(members, arguments.get("rubric"), tiebreak, CaseView.of(spec), ratings)

    @property
    @abstractmethod
    def wording(self) -> list[JsonValue]:
        """The fixed texts and the schema that its judges are sent, which identify the scorer."""

    @cached_property
    def spec(self) -> ScorerSpec:
        arguments: dict[str, Any] = {
            "models": [member.identity() for member in self.members],
            "panel": "tiebreak" if self.tiebreak else None,
            "rubric": self.rubric,
            "show": list(self.view.show),
            "prompt": text_hash(json.dumps(self.wording))[:16],
        }
        return ScorerSpec.model_validate(
            {
                "name": self.name,
                "revision": self.revision,
                "arguments": drop_empty(arguments) | ({} if self.ratings else {"ratings": False}),
                "access": {member.spec.id: member.access() for member in self.members},
            }
        )

    @property
    def judges(self) -> list[tuple[Model, CallLimits]]:
        return [(member.model, member.limits) for member in self.members]

    def score(self, item: Item, response: Response) -> Score:
        raise ScoringError("This answer needs a judge. Use `benchledger rescore`.")

    async def ask_panel(
        self, prompt: str, schema: JsonObject, read: Callable[[Response], AnyVerdict], ask: Ask
    ) -> tuple[float, dict[str, AnyVerdict]]:
        """Returns the panel's median, and each verdict by its judge's id."""
        verdicts: dict[str, AnyVerdict] = {}
        failures = []
        for member in self.members:
            try:
                verdicts[member.spec.id] = await member.ask_for_verdict(prompt, schema, read, ask)
            except ScoringError as error:
                failures.append(str(error))
            if self.tiebreak and self._decided_value(verdicts) is not None:
                break
        if (value := self._decided_value(verdicts)) is None:
            lead = ["The panel has too few verdicts to decide."] if len(self.members) > 1 else []
            raise ScoringError(" ".join(lead + failures))
        return value, verdicts

    def panel_details(self, verdicts: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """The details that every panel's score has. The audit reads each judge's `value` there."""
        judges = [{"judge": id_, **fields} for id_, fields in verdicts.items()]
        unenforced = [member.spec.id for member in self.members if member.schemas.refused]
        return drop_empty({"judges": judges, "asked_without_schema": unenforced})

    def _decided_value(self, verdicts: Mapping[str, ScoredVerdict]) -> float | None:
        """Returns the panel's median verdict, or None if the missing verdicts could change it."""
        values = [verdict.value for verdict in verdicts.values()]
        missing = len(self.members) - len(values)
        low, high = (median(values + [extreme] * missing) for extreme in (0.0, 1.0))
        return low if low == high else None


def with_benchmark_prompt(scorer: Scorer, prompt: str | None) -> Scorer:
    """Returns the scorer with the benchmark's prompt given to those of its judges that show it."""
    if isinstance(scorer, PanelScorer):
        return replace(scorer, view=replace(scorer.view, benchmark_prompt=prompt))
    if not scorer.needs_judge:
        return scorer
    return scorer.with_parts(lambda part: with_benchmark_prompt(part, prompt))
