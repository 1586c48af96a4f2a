"""The `judge` scorer, which grades an answer against the item's targets and a rubric."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean, mode
from typing import Self

from pydantic import JsonValue

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import JsonObject
from benchledger.scoring.base import Ask, targets
from benchledger.scoring.judge.panel import PanelScorer
from benchledger.scoring.judge.prompt import (
    DIMENSIONS,
    EXTRA_NOTES,
    PROMPT,
    SCHEMA,
    SHORT_PROMPT,
    SHORT_SCHEMA,
    judge_prompt,
    read_verdict,
    rubric_text,
    shown_answer,
)
from benchledger.scoring.judge.verdicts import REMINDER


class Judge(PanelScorer):
    """Has one or more models grade each answer against the item's targets and a rubric.

    A blank answer is judged like any other. The judges' mean ratings become metrics, unless
    `ratings` is off. The judges are then asked only for a reason and a verdict.
    """

    name = "judge"
    revision = 2

    @property
    def wording(self) -> list[JsonValue]:
        template, schema = self._form
        return [template, REMINDER, schema, *(EXTRA_NOTES.values() if self.view.show else ())]

    @property
    def _form(self) -> tuple[str, JsonObject]:
        return (PROMPT, SCHEMA) if self.ratings else (SHORT_PROMPT, SHORT_SCHEMA)

    @property
    def needs_target(self) -> bool:
        return not rubric_text(self.rubric)

    def for_items(self, items: Sequence[Item]) -> Self:
        if "references" in self.view.show and not any(item.references for item in items):
            raise InputError(
                "The judge is to be shown references, but no item has any. List their columns on "
                "the benchmark: references: [COLUMN]"
            )
        return self

    def metrics(self, items: Sequence[Item]) -> Sequence[str]:
        return DIMENSIONS if self.ratings else ()

    def validate_item(self, item: Item) -> str | None:
        if targets(item) or rubric_text(item.rubric) or rubric_text(self.rubric):
            return None
        return "it has neither a target nor a rubric, and a judge needs one of them"

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        task, extras = self.view.task(item), self.view.extras(item, response)
        answer = shown_answer(response, item, self.rubric, self.view.shown_prompt)
        template, schema = self._form
        prompt = judge_prompt(item, answer, self.rubric, task, extras, template)
        material = "\n".join([task, *(text for _, text in extras), answer])
        value, verdicts = await self.ask_panel(
            prompt, schema, partial(read_verdict, material=material), ask
        )
        if not self.ratings:
            # Ratings that a judge adds unasked are on no stated scale.
            asked = {id_: {"value": v.value, "reason": v.reason} for id_, v in verdicts.items()}
            return Score(value=value, details=self.panel_details(asked))
        ratings = {
            name: [each.dimensions[name] for each in verdicts.values() if name in each.dimensions]
            for name in DIMENSIONS
        }
        causes = [each.failure_mode for each in verdicts.values() if each.failure_mode]
        return Score(
            value=value,
            failure_mode=mode(causes) if causes and value < 1 else None,
            metrics={name: fmean(given) for name, given in ratings.items() if given},
            details=self.panel_details({id_: each._asdict() for id_, each in verdicts.items()}),
        )
