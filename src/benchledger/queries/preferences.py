"""Counts a judge's stored choices between two sides' answers, and measures its leanings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from benchledger.domain.errors import format_count
from benchledger.domain.preferences import EVEN, JudgedItem, Leaning, Preference, unjudged_in_words
from benchledger.domain.responses import Response
from benchledger.domain.runs import Run
from benchledger.queries.answer_pairs import AnswerPair, PairedAnswers
from benchledger.scoring.judge.pairwise import LEANS, JudgeIdentity, read_choice
from benchledger.scoring.judge.verdicts import InvalidVerdictError
from benchledger.stats.win_rates import WinRate
from benchledger.storage.choices import read_choices
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_model

_LEANING_ALPHA = 0.025
_NOTABLE_LEANING = 0.1
_STEADY = 0.75
"""The orders agree on at least this share of a steady judge's pairs, and on half of a coin's."""
_LEAST_ONE_WAY = 0.8
_LONGER = 1.1
"""An answer is the longer one if it has this many times the other's characters."""


class _Judged(NamedTuple):
    pair: AnswerPair
    leans: tuple[int, int] = (0, 0)
    """The choice with the baseline's answer first, and with the candidate's: 1 is for the first."""
    reply: str | None = None

    @property
    def is_consistent(self) -> bool:
        return self.leans[0] == -self.leans[1]

    @property
    def outcome(self) -> int:
        """1 for the candidate's win, -1 for its loss and 0 for a tie."""
        return self.leans[1] if self.is_consistent else 0

    @property
    def longer(self) -> int:
        """1 if the candidate's answer is the longer, -1 if the baseline's is, and otherwise 0."""
        old, new = len(self.pair.baseline), len(self.pair.candidate)
        return (new > _LONGER * old) - (old > _LONGER * new)


class Tally:
    """What the ledger holds of one judge's choices on some pairs. It asks the judge nothing."""

    def __init__(self, source: Reader, judge: JudgeIdentity, answers: PairedAnswers) -> None:
        self._source, self.judge, self._answers = source, judge, answers
        self._judged, unjudged = _read_judged(source, answers.pairs)
        self._unjudged = answers.lacking + unjudged
        self._asked = [each for each in self._judged if not each.pair.is_identical]

    @property
    def needs_controls(self) -> bool:
        """Whether a judge that reads nothing could have chosen so: only ties, or as a coin does."""
        agreed = [each.outcome for each in self._asked if each.is_consistent]
        return bool(agreed) and (not any(agreed) or len(agreed) < _STEADY * len(self._asked))

    def preference(self, runs: Sequence[Run], alpha: float, max_error_rate: float) -> Preference:
        """Sum up the choices on `runs`, with a one-sided test at `alpha` in each direction."""
        judged, asked = self._judged, self._asked
        test = _win_rate((each, each.outcome) for each in judged)
        interval, problem = test and test.interval(alpha), self._problem(max_error_rate)
        verdict: Literal["better", "worse", "inconclusive"] = "inconclusive"
        if interval and not problem and not interval[0] <= EVEN <= interval[1]:
            verdict = "better" if interval[0] > EVEN else "worse"
        position = _leaning([(each, sum(each.leans) / 2) for each in asked])
        length = _leaning([(each, each.outcome * each.longer) for each in asked if each.longer])
        counts = Counter(each.outcome for each in judged)
        return Preference(
            judge=self.judge.name,
            wins=counts[1],
            losses=counts[-1],
            ties=counts[0],
            win_rate=test.rate if test else None,
            interval=interval,
            level=round(1 - 2 * alpha, 12),
            verdict=verdict,
            p_value=test.p_below if test else None,
            identical=len(judged) - len(asked),
            inconsistent=sum(not each.is_consistent for each in asked),
            informative=len({each.pair.entry.cluster for each in asked if each.is_consistent}),
            unjudged=dict(self._unjudged.most_common()),
            position=position,
            length=length,
            discerning=self._is_discerning(),
            problem=problem,
            warnings=(*self._leaning_warnings(position, length), *self._other_warnings(runs)),
        )

    def decided_items(self) -> list[JudgedItem]:
        """List the pairs that were won or lost, each with the judge's reason."""
        decided = [each for each in self._asked if each.outcome]
        replies = read_texts(self._source, (each.reply for each in decided))
        return [
            JudgedItem(
                item=each.pair.entry.id,
                input=each.pair.item.question,
                baseline=each.pair.baseline,
                candidate=each.pair.candidate,
                winner="candidate" if each.outcome > 0 else "baseline",
                reason=_reason(replies.get(each.reply), each.pair),
            )
            for each in decided
        ]

    def _problem(self, max_error_rate: float) -> str | None:
        shared, lacking = self._answers.shared, self._unjudged.total()
        if not shared:
            return "The runs share no question. Run both models on one benchmark."
        pairs = lacking + len(self._judged)
        if lacking == pairs or lacking / pairs > max_error_rate:
            return (
                f"{lacking:,} of {format_count(pairs, 'pair')} could not be judged, and the limit "
                f"is {max_error_rate:.1%}: {unjudged_in_words(self._unjudged)}."
            )
        # Many identical pairs must not make up for a judge that failed on the few that differ.
        failed = lacking - self._answers.lacking.total()
        if failed > max_error_rate * (differing := failed + len(self._asked)):
            return (
                f"The judge made no choice on {failed:,} of the {differing:,} pairs that differ, "
                f"and the limit is {max_error_rate:.1%}: {unjudged_in_words(self._unjudged)}."
            )
        return None

    def _is_discerning(self) -> bool | None:
        if not self.needs_controls:
            return True
        controls, unjudged = _read_judged(self._source, self._answers.controls)
        # A rubric may ask for brevity, so it is enough that the choices go one way.
        one_way = abs(sum(each.outcome for each in controls))
        if one_way >= _LEAST_ONE_WAY * (len(controls) + unjudged.total()):
            return True
        return None if unjudged else False

    def _leaning_warnings(self, position: Leaning | None, length: Leaning | None) -> Iterator[str]:
        if position and _is_notable(position):
            place = "first" if position.rate > EVEN else "second"
            yield (
                f"The judge favours the answer that it sees {place}. Asking in both orders makes "
                "ties of such choices, which can hide a real difference. A stronger judge or a "
                "rubric would help."
            )
        if length and _is_notable(length):
            longer = sum(each.longer > 0 for each in self._asked)
            yield (
                f"The judge favours the {'longer' if length.rate > EVEN else 'shorter'} answer, "
                f"and the candidate's is the longer in {longer:,} of those {length.pairs:,} pairs. "
                "Read some, to see whether it is length that wins."
            )

    def _other_warnings(self, runs: Sequence[Run]) -> Iterator[str]:
        ids = {read_model(self._source, run.model_version).id for run in runs}
        ids.update(served for run in runs for served in run.served_models)
        if self.judge.model and _bare(self.judge.model) in map(_bare, ids):
            yield "The judge is one of the compared models, and may favour its own answers."
        shared, (old, new) = self._answers.shared, self._answers.questions
        if 0 < shared < max(old, new):
            yield (
                f"The sides share only {format_count(shared, 'question')}, of the baseline's "
                f"{old:,} and the candidate's {new:,}. The rest are not compared."
            )


def _read_judged(source: Reader, pairs: Sequence[AnswerPair]) -> tuple[list[_Judged], Counter[str]]:
    """Read the choices on `pairs`, and count by the cause those that lack one in either order."""
    judged, unjudged = [], Counter[str]()
    stored = read_choices(source, (key for pair in pairs for key in pair.keys))
    for pair in pairs:
        replies = [stored[key] for key in pair.keys if key in stored]
        leans = [LEANS[each.choice] for each in replies if each.choice]
        if pair.is_identical:
            judged.append(_Judged(pair))
        elif len(leans) == len(pair.keys):
            judged.append(_Judged(pair, (leans[0], leans[1]), replies[0].reply))
        else:
            unjudged["unreadable" if len(leans) < len(replies) else "not_judged"] += 1
    return judged, unjudged


def _win_rate(
    outcomes: Iterable[tuple[_Judged, float]], *, weighted: bool = True
) -> WinRate | None:
    rows = [(x, j.pair.weight if weighted else 1, j.pair.entry.cluster) for j, x in outcomes]
    return WinRate(*zip(*rows, strict=True)) if rows else None


def _leaning(outcomes: Sequence[tuple[_Judged, float]]) -> Leaning | None:
    if not (test := _win_rate(outcomes, weighted=False)):
        return None
    return Leaning(rate=test.rate, interval=test.interval(_LEANING_ALPHA), pairs=len(outcomes))


def _is_notable(leaning: Leaning) -> bool:
    low, high = leaning.interval
    return not low <= EVEN <= high and round(abs(leaning.rate - EVEN), 9) >= _NOTABLE_LEANING


def _bare(model_id: str) -> str:
    """Return a model's name without its provider, since several may serve it."""
    return model_id.rpartition("/")[2].casefold()


def _reason(reply: str | None, pair: AnswerPair) -> str | None:
    with suppress(InvalidVerdictError):
        return reply and read_choice(Response(text=reply), pair.material).reason
    return None
