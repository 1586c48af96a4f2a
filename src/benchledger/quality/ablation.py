"""Whether a model needs the context, schema or tools that the items come with."""

from collections.abc import Sequence
from functools import partial
from shlex import quote

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Score
from benchledger.llm.base import Model
from benchledger.llm.prompts import PromptBuilder
from benchledger.quality.subject import ITEMS_NAMED, AuditContext, of_items, sample, skipped
from benchledger.scoring.item_rules import environment_of
from benchledger.sessions.model_session import ModelSession

NAME = "missing_reference"
_SAMPLE = 40


def missing_reference(
    subject: AuditContext, account: ModelSession, model: tuple[Model, CallLimits] | None
) -> Measurement:
    """The value is the share of its score that the model keeps without them."""
    episodes = subject.scorer is not None and subject.scorer.spec.environment is not None
    equipped = [i for i in subject.items.values() if i.context or (i.tools and not episodes)]
    items = sample(equipped, _SAMPLE)
    if not items:
        return skipped(NAME, "No item has a `context` or `tools` to take away.")
    if model is None:
        return skipped(NAME, f"It takes a model: benchledger audit {quote(subject.name)} -m MODEL")
    bare = [item.model_copy(update={"context": None, "tools": ()}) for item in items]
    full, without = (_scores(subject, account, model, items, shown) for shown in (items, bare))
    both = sorted(full.keys() & without.keys())
    name, points = model[0].spec.name, sum(full[item] for item in both)
    if 2 * len(both) < len(items) or not points:
        return skipped(NAME, f"{name} got nothing right even with them. Name a better --model.")
    kept = sum(without[item] for item in both)
    needless = tuple(item for item in both if without[item] == 1)
    removed = "context" if episodes else "context and tools"
    finding = (
        f"On {len(both)} items, {name} scores {points / len(both):.1%} with their {removed}, "
        f"and {kept / len(both):.1%} without."
    )
    if needless:
        finding += f" Right without: {format_list(needless, ITEMS_NAMED)}."
    measured = Measurement(name=NAME, value=kept / points, finding=finding, items=needless)
    scores, kind = {item: without[item] for item in both}, "expect_column_values_to_be_between"
    return of_items(measured, "score_without", scores, kind, max_value=1, strict_max=True)


def _scores(
    subject: AuditContext,
    account: ModelSession,
    model: tuple[Model, CallLimits],
    items: Sequence[Item],
    shown: Sequence[Item],
) -> dict[str, float]:
    framing = PromptBuilder(subject.prompt, model[0].spec)
    requests = [framing.request(item) for item in shown]
    if subject.scorer and (environment := environment_of(subject.scorer)):
        # Without its tools an episode is lost for certain, so only the context is taken away.
        openings = (
            (item, request.model_copy(update={"tools": item.tools}))
            for item, request in zip(items, requests, strict=True)
        )
        replies = account.converse(*model, [partial(environment.play, *each) for each in openings])
    else:
        replies = account.ask(*model, requests)
    answers = [(item, reply) for item, reply in zip(items, replies, strict=True) if reply]
    graded = zip(answers, subject.grade(answers), strict=True)
    return {item.id: score.value for (item, _), score in graded if isinstance(score, Score)}
