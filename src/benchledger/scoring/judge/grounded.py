"""The `grounded` scorer, which checks an answer's claims against the passages behind it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from string import Template
from typing import Self

from pydantic import JsonValue

from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.markup import in_tags
from benchledger.domain.responses import Response, Score
from benchledger.scoring.base import Ask, Builder, Traits
from benchledger.scoring.judge.case import CaseView, Part, shown_passages, sources
from benchledger.scoring.judge.claims import CLAIMS_SCHEMA, as_quotation, read_claims
from benchledger.scoring.judge.panel import PanelScorer
from benchledger.scoring.judge.prompt import shown_answer
from benchledger.scoring.judge.verdicts import REMINDER

_PROMPT = files(__package__).joinpath("grounded.txt").read_text(encoding="utf-8")
_ANSWERED = "answered"


class Grounded(PanelScorer):
    """Scores the share of an answer's claims that its passages, or else its context, support.

    An answer without claims, such as a refusal, scores 0 if the passages answer the question, and
    1 if they do not. So a generator that always declines loses its score, and one that declines
    after a bad retrieval keeps it. The metric `answered` says whether there was a claim.
    """

    name = "grounded"
    revision = 1
    traits = Traits(asks_judges=True, checks_claims=True)

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        if "ratings" in settings.arguments:
            raise InputError("The grounded scorer asks for no ratings. Remove its `ratings`.")
        built = super().build(settings, builder)
        if built.rubric or not {*built.view.show} <= {"prompt", "passages"}:
            raise InputError(
                "The grounded scorer checks claims against passages alone, so it takes no rubric, "
                "and `show` can add only the prompt. For other rules, add a `judge` to the scorers."
            )
        return replace(built, view=CaseView(("prompt",) if "prompt" in built.view.show else ()))

    @property
    def wording(self) -> list[JsonValue]:
        return [_PROMPT, REMINDER, CLAIMS_SCHEMA]

    @property
    def needs_target(self) -> bool:
        return False

    def metrics(self, items: Sequence[Item]) -> Sequence[str]:
        return (_ANSWERED,)

    def reference(self, item: Item) -> None:
        """A target may be right and still not follow from what was retrieved."""

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        if not (answer := shown_answer(response)):
            return Score(value=0, failure_mode="empty", metrics={_ANSWERED: 0})
        parts = [*grounded_case(self.view, item, response), ("answer", answer)]
        read = partial(
            read_claims,
            material="\n".join(text for _, text in parts),
            has_passages=bool(sources(item, response)),
        )
        prompt = Template(_PROMPT).substitute(case=in_tags(parts)[1])
        value, verdicts = await self.ask_panel(prompt, CLAIMS_SCHEMA, read, ask)
        median = next(each for each in verdicts.values() if each.value == value)
        details = {
            "unsupported": [as_quotation(claim, answer) for claim in median.unsupported],
            "claims": median.claims,
            "checked_against": "context" if response.passages is None else "passages",
        }
        if unread := sum(each.text is None for each in response.passages or ()):
            details["passages_without_text"] = unread
        cause = "unsupported_claim" if median.unsupported else "declined"
        values = {id_: {"value": each.value} for id_, each in verdicts.items()}
        return Score(
            value=value,
            failure_mode=cause if value < 1 else None,
            metrics={_ANSWERED: float(median.claims > 0)},
            details=details | self.panel_details(values),
        )


def grounded_case(view: CaseView, item: Item, response: Response) -> list[Part]:
    """Formats the task and the passages. The context is in no task, where it would be support."""
    return [
        ("task", view.task(item.model_copy(update={"context": None}))),
        ("passages", shown_passages(sources(item, response))),
    ]
