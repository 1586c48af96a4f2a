"""Compares and renews stored scorers whose revision, or that of a part, has risen since."""

from collections.abc import Callable
from typing import Any

from benchledger.domain.benchmarks import ScorerSpec

PRIMARY = ""
"""Stands for the score itself among the names of metrics."""


def with_revisions(spec: ScorerSpec, choose: Callable[[str, int], int]) -> ScorerSpec:
    """Return the spec with the revisions that `choose` gives for each name and stored revision."""

    def revise(scorer: dict[str, Any]) -> None:
        scorer["revision"] = choose(scorer["name"], scorer["revision"])
        for part in _parts(scorer).values():
            revise(part)

    fields = spec.model_dump()
    revise(fields)
    return ScorerSpec.model_validate(fields)


def unchanged_judges(old: ScorerSpec | None, new: ScorerSpec | None) -> set[str]:
    """Return the names of the judges in two scorers that differ in their revisions alone.

    A judge's models, prompt and rubric are among its arguments, so these judges are asked the same.
    """
    if old is None or new is None or old == new:
        return set()
    if with_revisions(old, lambda *_: 0) != with_revisions(new, lambda *_: 0):
        return set()
    fields = new.model_dump()
    parts = _parts(fields) or {PRIMARY: fields}
    return {name for name, part in parts.items() if part["name"] == "judge"}


def _parts(scorer: dict[str, Any]) -> dict[str, dict[str, Any]]:
    arguments = scorer.get("arguments", {})
    if scorer["name"] == "several":
        return {PRIMARY: arguments["primary"], **arguments["others"]}
    if scorer["name"] == "per_item":
        return {str(place): part["scorer"] for place, part in enumerate(arguments["parts"])}
    return {}
