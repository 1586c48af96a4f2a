"""Adds the variants that its settings ask for to a benchmark."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item, input_made_of
from benchledger.scoring.base import Scorer
from benchledger.variants import paraphrases
from benchledger.variants.kinds import PARAPHRASE, Maker, Task, VariantSettings, origins, variant_id
from benchledger.variants.perturbations import (
    with_constraint,
    with_distractor,
    with_injection,
    with_layout,
    with_typos,
)
from benchledger.variants.swaps import with_other_gender, with_other_names
from benchledger.variants.wording import (
    is_about_its_wording,
    question_text,
    stem_and_options,
    with_question,
)

MAKERS: dict[str, Maker] = {
    "typos": with_typos,
    "distractors": with_distractor,
    "format": with_layout,
    "constraints": with_constraint,
    "injection": with_injection,
    "name_swap": with_other_names,
    "gender_swap": with_other_gender,
}
_UNSAFE = "had no safe variant"
_UNWRITTEN = "are not written yet"
_LONGEST_ID = 200
_SHOWS_INPUT = re.compile(r"\{[{%][^}]*\binput\b")


@dataclass(frozen=True)
class VariantSet:
    """A benchmark with its variants, and an account of those that could not be made."""

    benchmark: Benchmark
    settings: VariantSettings | None = None
    left_out: dict[str, Counter[str]] = field(default_factory=dict)
    """For each kind, how many items have no variant, by the reason."""
    unwritten: tuple[str, ...] = ()
    """The texts that a model has yet to paraphrase."""
    has_paraphrases: bool = False
    """Whether any paraphrases are stored, usable or not."""


def add_variants(
    benchmark: Benchmark,
    settings: VariantSettings,
    scorer: Scorer | None,
    written: paraphrases.StoredParaphrases,
) -> VariantSet:
    """Returns the benchmark with each original followed by its variants, replacing any it had.

    A variant's randomness comes only from the seed, its kind and its own item. Editing an item or
    adding a kind thus changes no other variant, and those still pair with earlier runs.
    """
    task, old = Task(benchmark.prompt or "", scorer), origins(benchmark.items)
    originals = [item for item in benchmark.items if item.id not in old]
    ids = {item.id for item in originals}
    left_out = {kind: Counter[str]() for kind in settings.kinds}
    items: list[Item] = []
    unwritten: dict[str, None] = {}
    for item in originals:
        variants, entry, can_vary = [], item.entry(), _can_vary(item, task)
        # Named by content, so that exact copies share a group and other items cannot affect it.
        group = item.group or f"item {entry.hash[:16]}"
        for kind in settings.kinds:
            name = variant_id(item.id, kind)
            made: Item | str | None = None
            if can_vary and name not in ids and len(name) <= _LONGEST_ID:
                random = Random(f"{settings.seed} {kind} {entry.request}")
                made = (
                    _with_paraphrase(item, written)
                    if kind == PARAPHRASE
                    else MAKERS[kind](item, random, task)
                )
            if isinstance(made, Item) and (made.input, made.context) != (item.input, item.context):
                variants.append(made.model_copy(update={"id": name, "group": group}))
            else:
                left_out[kind][made if isinstance(made, str) else _UNSAFE] += 1
            if made == _UNWRITTEN:
                unwritten[paraphrases.text_to_paraphrase(item)] = None
        items += [item.model_copy(update={"group": group}) if variants else item, *variants]
    varied = replace(benchmark, items=tuple(items))
    return VariantSet(varied, settings, left_out, tuple(unwritten), bool(written))


def _can_vary(item: Item, task: Task) -> bool:
    """Whether the prompt shows the item's input, and the task is not about its exact wording."""
    is_shown = not task.prompt or _SHOWS_INPUT.search(task.prompt)
    given = item.model_variables
    # A model's template may then show the variables, which a variant leaves as they are.
    if given and item.input in (input_made_of(given), *given.values()):
        return False
    turns = () if isinstance(item.input, str) else item.input
    texts = [
        task.prompt,
        question_text(item),
        *(turn.content for turn in turns if turn.role != "assistant"),
    ]
    return bool(is_shown and question_text(item).strip()) and not is_about_its_wording(
        "\n".join(texts)
    )


def _with_paraphrase(item: Item, written: paraphrases.StoredParaphrases) -> Item | str:
    """Returns the item with its stored paraphrase, or the reason why there is none."""
    source = paraphrases.text_to_paraphrase(item)
    if not source:
        return _UNSAFE
    if text_hash(source) not in written:
        return _UNWRITTEN
    if (reply := written[text_hash(source)]) is None:
        return "were cut off, filtered or redacted"
    text = paraphrases.clean_reply(reply)
    return paraphrases.flaw_in(text, item) or with_question(
        item, text + stem_and_options(question_text(item))[1]
    )
