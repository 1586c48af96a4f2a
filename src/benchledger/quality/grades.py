"""Names the grade that an audit or a label is about: the score, or a secondary judge's metric."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.hashing import text_hash
from benchledger.domain.runs import Result
from benchledger.domain.thresholds import JudgeKind
from benchledger.scoring.judge.case import CaseView, Extra
from benchledger.scoring.registry import traits_of


@dataclass(frozen=True)
class GradeSource:
    """One of a benchmark's scorers, and where its grades are in the stored results."""

    spec: ScorerSpec | None = None
    """None for results that were scored elsewhere."""
    metric: str | None = None
    """None for the scorer that gives the score."""

    @cached_property
    def is_grounded(self) -> bool:
        return self.spec is not None and traits_of(self.spec).checks_claims

    @cached_property
    def show(self) -> tuple[Extra, ...]:
        """What it sees besides the item and the answer."""
        if self.spec is None or not traits_of(self.spec).asks_judges:
            return ()
        return (*CaseView.of(self.spec).show, *(("passages",) if self.is_grounded else ()))

    @property
    def kind(self) -> JudgeKind | None:
        if self.is_grounded:
            return "grounded"
        # Targets are written for the primary scorer, and have no data.
        has_own_rubric = self.metric and self.spec and self.spec.arguments.get("rubric")
        return "beyond_targets" if has_own_rubric or "data" in self.show else None

    @property
    def prefix(self) -> str:
        """What stands before the names of its checks, which must be valid as MLflow tags."""
        return re.sub(r"[^\w-]", "_", self.metric) + "." if self.metric else ""

    def compared(self, grade: float) -> float:
        """Converts a grade or a label to the form in which two are compared.

        For groundedness that is whether every claim is supported, since two who agree on that may
        still split an answer into other claims.
        """
        return float(grade == 1) if self.is_grounded else grade

    def grade(self, result: Result) -> float | None:
        given = result.metric(self.metric) if self.metric else result.score
        return None if given is None else self.compared(given)

    def verdicts(self, details: str) -> dict[str, float]:
        """Reads the grade of each judge of its panel from a score's stored details."""
        own: Any = json.loads(details)
        if self.metric:
            own = own.get("scorers", {}).get(self.metric, {})
        return {each["judge"]: self.compared(each["value"]) for each in own.get("judges", ())}

    def answer_hash(self, result: Result) -> str:
        """Hashes an answer together with what is asked of it, so that a label counts for no other.

        Groundedness is the same question under any name, and whether or not it gives the score.
        """
        assert result.answer is not None
        digest = text_hash(result.answer + calls) if (calls := result.tool_calls) else result.answer
        question = ["grounded"] if self.is_grounded else ["metric", self.metric] * bool(self.metric)
        seen = [getattr(result, name) for name in ("passages", "data") if name in self.show]
        return text_hash(json.dumps([digest, *question, *seen])) if question or seen else digest


def grade_sources(spec: ScorerSpec | None) -> list[GradeSource]:
    """Lists the scorer that gives the score, and then every other that is a judge."""
    others = spec.others if spec else {}
    judges = (GradeSource(each, n) for n, each in others.items() if traits_of(each).asks_judges)
    return [GradeSource(spec.primary if spec else None), *judges]
