"""The `none` scorer, for work with no right answer."""

from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.scoring.base import RuleScorer
from benchledger.scoring.thinking import without_thinking


class Unscored(RuleScorer):
    """Leaves a run without a score, so that only a judge's preference can compare it.

    Each result records only whether the model replied at all, which is what makes it finished.
    """

    name = "none"
    revision = 1

    @property
    def needs_target(self) -> bool:
        return False

    def validate_item(self, item: Item) -> str | None:
        return None

    def reference(self, item: Item) -> None:
        return None

    def accepts_any_text(self, item: Item) -> bool:
        return True

    def score(self, item: Item, response: Response) -> Score:
        if response.tool_calls or response.passages or response.data is not None:
            return Score(value=1)
        return self._score_text(item, without_thinking(response.text).strip())

    def _score_text(self, item: Item, answer: str) -> Score:
        return Score(value=float(bool(answer)))
