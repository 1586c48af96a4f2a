"""Scores an answer with the verdict of one judge, or the median verdict of a panel."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, mode
from typing import Any, Self

from pydantic import JsonValue

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty, text_hash
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Response, Score
from benchledger.llm.base import Model
from benchledger.scoring.base import Ask, Builder, Scorer, ScoringError, Traits, targets
from benchledger.scoring.judge.member import PanelMember, read_panel
from benchledger.scoring.judge.prompt import (
    DIMENSIONS,
    PROMPT,
    REMINDER,
    SCHEMA,
    JudgeVerdict,
    judge_prompt,
    rubric_text,
    shown_answer,
    shown_task,
)


@dataclass(frozen=True)
class Judge(Scorer):
    """Has one or more models grade each answer against the item's targets and a rubric.

    If the verdicts that are missing could change the median, the answer is an error and gets no
    score. A blank answer is judged like any other.
    """

    name = "judge"
    revision = 2
    traits = Traits(asks_judges=True)

    members: Sequence[PanelMember]
    rubric: JsonValue = None
    tiebreak: bool = False
    """Whether to ask no further judge once the outcome is certain."""

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        return cls(*read_panel(settings.arguments, builder.project))

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        arguments: dict[str, Any] = spec.arguments
        access: dict[str, Any] = spec.access
        members = [
            PanelMember.from_stored(identity, access.get(identity["id"], {}), builder.folder)
            for identity in arguments["models"]
        ]
        judge = cls(members, arguments.get("rubric"), arguments.get("panel") == "tiebreak")
        if judge.spec != spec:
            raise InputError(
                "The judge's code, weights or prompt changed after this benchmark version was "
                "made. Undo that, or run the benchmark from its dataset, which makes a new version."
            )
        return judge

    @cached_property
    def spec(self) -> ScorerSpec:
        arguments: dict[str, Any] = {
            "models": [member.identity() for member in self.members],
            "panel": "tiebreak" if self.tiebreak else None,
            "rubric": self.rubric,
            "prompt": text_hash(json.dumps([PROMPT, REMINDER, SCHEMA]))[:16],
        }
        return ScorerSpec.model_validate(
            {
                "name": self.name,
                "revision": self.revision,
                "arguments": drop_empty(arguments),
                "access": {member.spec.id: member.access() for member in self.members},
            }
        )

    @property
    def judges(self) -> list[tuple[Model, CallLimits]]:
        return [(member.model, member.limits) for member in self.members]

    @property
    def needs_target(self) -> bool:
        return not rubric_text(self.rubric)

    def metrics(self, items: Sequence[Item]) -> Sequence[str]:
        return DIMENSIONS

    def validate_item(self, item: Item) -> str | None:
        if targets(item) or rubric_text(item.rubric) or rubric_text(self.rubric):
            return None
        return "it has neither a target nor a rubric, and a judge needs one of them"

    def score(self, item: Item, response: Response) -> Score:
        raise ScoringError("This answer needs a judge. Use `benchledger rescore`.")

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        answer = shown_answer(response, item, self.rubric)
        prompt, material = judge_prompt(item, answer, self.rubric), f"{shown_task(item)}\n{answer}"
        verdicts: dict[str, JudgeVerdict] = {}
        failures = []
        for member in self.members:
            try:
                verdicts[member.spec.id] = await member.ask_for_verdict(prompt, material, ask)
            except ScoringError as error:
                failures.append(str(error))
            if self.tiebreak and self._decided_value(verdicts) is not None:
                break
        if (value := self._decided_value(verdicts)) is None:
            lead = ["The panel has too few verdicts to decide."] if len(self.members) > 1 else []
            raise ScoringError(" ".join(lead + failures))
        unenforced = [member.spec.id for member in self.members if member.schemas.refused]
        return _panel_score(value, verdicts, unenforced)

    def _decided_value(self, verdicts: dict[str, JudgeVerdict]) -> float | None:
        """Returns the panel's median verdict, or None if the missing verdicts could change it."""
        values = [verdict.value for verdict in verdicts.values()]
        missing = len(self.members) - len(values)
        low, high = (median(values + [extreme] * missing) for extreme in (0.0, 1.0))
        return low if low == high else None


def _panel_score(value: float, verdicts: dict[str, JudgeVerdict], unenforced: list[str]) -> Score:
    """Builds the score, with the judges' mean ratings as metrics and their verdicts as details."""
    ratings = {
        name: [each.dimensions[name] for each in verdicts.values() if name in each.dimensions]
        for name in DIMENSIONS
    }
    causes = [each.failure_mode for each in verdicts.values() if each.failure_mode]
    judges = [{"judge": id_, **each._asdict()} for id_, each in verdicts.items()]
    return Score(
        value=value,
        failure_mode=mode(causes) if causes and value < 1 else None,
        metrics={name: fmean(given) for name, given in ratings.items() if given},
        details=drop_empty({"judges": judges, "asked_without_schema": unenforced}),
    )
