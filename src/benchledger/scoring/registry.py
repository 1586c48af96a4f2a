"""Scorers by name."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item
from benchledger.scoring.base import Scorer
from benchledger.scoring.choice import Choice, is_option_letter
from benchledger.scoring.episodes.environment import Environment
from benchledger.scoring.final_number import lone_number
from benchledger.scoring.item_rules import ItemRules
from benchledger.scoring.judge.scorer import Judge
from benchledger.scoring.numeric import Numeric, final_part, target_number
from benchledger.scoring.own import OwnScorer
from benchledger.scoring.own_code import PREFIX, project_folder
from benchledger.scoring.pattern import Regex
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.quantities import Quantities
from benchledger.scoring.revisions import with_revisions
from benchledger.scoring.rule import RuleScorer, shortened, targets
from benchledger.scoring.several import Parts, Several
from benchledger.scoring.short_answer import ShortAnswer
from benchledger.scoring.sql.scorer import Sql
from benchledger.scoring.structured import Json, with_schema_read
from benchledger.scoring.text import Contains, Exact
from benchledger.scoring.tool_calls.scorer import ToolCalls, expects_calls

SCORERS: Mapping[str, type[RuleScorer]] = {
    scorer.name: scorer
    for scorer in (
        Exact,
        Contains,
        Numeric,
        Quantities,
        Choice,
        Regex,
        ShortAnswer,
        Json,
        ToolCalls,
    )
}

# 007, 02134 and +4930123456 name things: read as numbers, they would lose what sets them apart.
_CODE = re.compile(r"0\d|\+\d{7}")


def build_scorer(
    name: str, arguments: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Scorer:
    """From a user's settings. `folder` is where their own code is: by default, the project's."""
    if name == Judge.name:
        raise InputError("A judge's calls are recorded, so it scores only in `run` and `rescore`.")
    arguments = dict(arguments or {})
    if name.startswith(PREFIX):
        return OwnScorer.build(name, arguments, folder or project_folder())
    if name == Sql.name:
        return Sql.build(arguments, folder or project_folder())
    if name == Json.name:
        arguments = with_schema_read(arguments, folder or project_folder())
    kind = _kind(name)
    known = [field.alias or key for key, field in kind.model_fields.items()]
    for key in arguments:
        if key not in known:
            advice = suggestion(str(key), known) or "It takes none."
            raise InputError(f"The {name} scorer has no argument {key!r}. {advice}")
    try:
        return kind.model_validate(arguments)
    except ValidationError as error:
        problem = error.errors()[0]
        rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(
            f"The {name} scorer cannot take {shortened(repr(problem['input']))} "
            f"as its {problem['loc'][0]}: {rule}."
        ) from error


def working_scorer(spec: ScorerSpec, folder: Path | None = None) -> Scorer:
    """The scorer as runs and audits apply it: with the rules that items bring themselves."""
    return ItemRules(rebuild_scorer(spec, folder))


def rebuild_scorer(spec: ScorerSpec, folder: Path | None = None) -> Scorer:
    """The very scorer that `spec` records. Another revision could give other scores."""
    if spec.is_foreign:
        raise InputError(
            f"These results were scored by {spec.name}. Choose one of ours with --scorer."
        )
    revision = _revision(spec.name)
    if spec.revision != revision:
        remedy = (
            "Upgrade benchledger."
            if spec.revision > revision
            else "Run the benchmark from its dataset again, which makes a new version."
        )
        raise InputError(
            f"This benchmark version uses revision {spec.revision} of the {spec.name} scorer, "
            f"and this benchledger has revision {revision}, which may score differently. {remedy}"
        )
    if spec.name == Judge.name:
        return Judge.restored(spec, folder or Path.cwd())
    if spec.name == Sql.name:
        return Sql.rebuild(spec, folder or project_folder())
    if spec.name.startswith(PREFIX):
        return OwnScorer.rebuild(spec, folder or project_folder())
    if spec.name == Environment.name:
        return Environment.rebuild(spec, folder or project_folder())
    if spec.name == PerItem.name:
        return PerItem(spec, lambda part: rebuild_scorer(part, folder))
    if spec.name == Several.name:
        parts = Parts.of(spec)
        others = {name: rebuild_scorer(other, folder) for name, other in parts.others.items()}
        return Several(rebuild_scorer(parts.primary, folder), others)
    return build_scorer(spec.name, spec.arguments, folder)


def at_current_revision(spec: ScorerSpec) -> ScorerSpec:
    """The same scorer, with any older revision in it raised to this release's."""
    if spec.is_foreign:
        return spec
    return with_revisions(spec, lambda name, stored: max(stored, _revision(name)))


def free_scorer(spec: ScorerSpec, *, metrics: bool = False) -> Scorer | None:
    """The scorer that `spec` records, if it can be rebuilt here and costs nothing to apply.

    Of several scorers it is the primary one, which alone gives the score. With `metrics`, those of
    the others that are free come too.
    """
    if spec.name == Judge.name:
        return None  # Rebuilding a judge may import its code, or ask for its key.
    try:
        if spec.name == Several.name and spec.revision == Several.revision:
            parts = Parts.of(spec)
            free = {name: s for name, s in parts.others.items() if metrics and free_scorer(s)}
            if free and free_scorer(parts.primary):
                return working_scorer(Parts(primary=parts.primary, others=free).spec)
            return free_scorer(parts.primary)
        return working_scorer(spec)
    except InputError:
        return None


def default_scorer(items: Iterable[Item]) -> str:
    """The name of the scorer that suits every target."""
    answerable = [item for item in items if not item.is_unanswerable]
    if expects_calls(answerable):
        return ToolCalls.name
    pairs = [(target, item) for item in answerable for target in targets(item)]
    if pairs and all(_is_amount(target) for target, _ in pairs):
        return Numeric.name
    if pairs and all(is_option_letter(target, item) for target, item in pairs):
        return Choice.name
    return Contains.name


def _revision(name: str) -> int:
    if name.startswith(PREFIX):
        return OwnScorer.revision
    others = {kind.name: kind.revision for kind in (Judge, Several, PerItem, Sql, Environment)}
    return others[name] if name in others else _kind(name).revision


def _kind(name: str) -> type[RuleScorer]:
    if name not in SCORERS:
        hint = suggestion(name.lower(), [*SCORERS, Sql.name, Judge.name])
        raise InputError(f"There is no scorer {name!r}. {hint}")
    return SCORERS[name]


def _is_amount(target: str) -> bool:
    text = final_part(target)
    return bool(lone_number(text) and target_number(target) and not _CODE.match(text))
