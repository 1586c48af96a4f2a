"""The scorers for answers in words: `exact` and `contains`."""

from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.scoring.answers import bare, folded, has_phrase, statements
from benchledger.scoring.base import RuleScorer, Traits, targets, verdict


class Exact(RuleScorer):
    """Accepts an answer if all of it, or its last announced answer, equals a target."""

    name = "exact"
    revision = 1

    case_sensitive: bool = False

    def _score_text(self, item: Item, answer: str) -> Score:
        accepted = {bare(target, self.case_sensitive) for target in targets(item)}
        right = bare(answer, self.case_sensitive) in accepted
        if not right and (stated := next(statements(answer), None)):
            return verdict(bare(stated.text, self.case_sensitive) in accepted, stated.text)
        return verdict(right, answer)


class Contains(RuleScorer):
    """Accepts an answer that contains a target as whole words."""

    name = "contains"
    revision = 1
    traits = Traits(needs_same_spelling=True)

    case_sensitive: bool = False

    def _score_text(self, item: Item, answer: str) -> Score:
        text = folded(answer, self.case_sensitive)
        for target in targets(item):
            phrase = folded(target, self.case_sensitive)
            if has_phrase(text, phrase) or has_phrase(text.replace("**", ""), phrase):
                return verdict(True, target)
        return verdict(False, answer)
