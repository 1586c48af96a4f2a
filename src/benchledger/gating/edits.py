"""Says how a benchmark and its policy were edited since a commit, and what that could hide."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from json import dumps
from math import fsum
from typing import Any

from benchledger.config.project import Project
from benchledger.config.scorers import resolve_pairwise_judge
from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.decisions import GateRules
from benchledger.domain.errors import InputError, format_count, format_list
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.preferences import PreferenceRule
from benchledger.gating.policy import configured_policy
from benchledger.queries.versions import match_entries
from benchledger.scoring.registry import has_functions

_LONGEST_VALUE = 120


@dataclass(frozen=True)
class BenchmarkEdit:
    """A benchmark as it was and as it is."""

    old: Benchmark
    new: Benchmark
    edited_code: Sequence[str]
    """The edited modules that the old scorer loads. Its version need not cover them."""
    reads_notes: bool
    """Whether the scorer is given the items' notes, such as `metadata`."""

    @property
    def is_scorer_edited(self) -> bool:
        """Whether the scorer that gives the score may now give another."""
        return bool(self.edited_code) or self.old.scorer.primary != self.new.scorer.primary

    @cached_property
    def _matched(
        self,
    ) -> tuple[list[tuple[ItemEntry, ItemEntry]], list[ItemEntry], list[ItemEntry]]:
        before, after = (
            {name for item in side.items for name in item.variables}
            for side in (self.old, self.new)
        )
        # An item holds the columns that the prompt shows, so another prompt alone may change them.
        columns = before | after if self.old.prompt == self.new.prompt else before & after

        def entry(item: Item) -> ItemEntry:
            variables = {name: text for name, text in item.variables.items() if name in columns}
            update = {"variables": variables, "notes_hashed": self.reads_notes}
            return item.model_copy(update=update).entry()

        return match_entries(list(map(entry, self.old.items)), list(map(entry, self.new.items)))

    @cached_property
    def unchanged_items(self) -> dict[str, Item]:
        """The old items that are still there, by today's ids."""
        items = {item.id: item for item in self.old.items}
        return {new.id: items[old.id] for old, new in self._matched[0] if old.hash == new.hash}

    @cached_property
    def corrected_items(self) -> dict[str, Item]:
        """The old items of which only the expected answer changed, by today's ids."""
        items = {item.id: item for item in self.old.items}
        return {
            new.id: items[old.id]
            for old, new in self._matched[0]
            if old.hash != new.hash and _setting(old) == _setting(new)
        }

    @cached_property
    def items(self) -> dict[str, list[ItemEntry]]:
        """The items that were `added`, and as they used to be those `removed` or `changed`."""
        pairs, removed, added = self._matched
        changed = [
            old for old, new in pairs if (old.hash, _setting(old)) != (new.hash, _setting(new))
        ]
        return {"added": added, "removed": removed, "changed": changed}

    def phrases(self) -> Iterator[str]:
        old, new = self.old, self.new
        if old.name != new.name:
            yield f"it was named {old.name}"
        for verb, entries in self.items.items():
            if entries:
                ids = format_list(entry.id for entry in entries)
                yield f"{format_count(len(entries), 'item')} {verb} ({ids})"
        if old.scorer != new.scorer:
            before, after = old.scorer.label, new.scorer.label
            yield (
                f"the scorer was {before}, and is {after}"
                if before != after
                else "the scorer changed"
            )
        elif self.edited_code:
            yield f"the scorer's code changed in {format_list(self.edited_code)}"
        if old.prompt != new.prompt:
            yield "the prompt changed"

    def hiding_places(self, rules: GateRules, harmless: Collection[str]) -> Iterator[str]:
        """Yield a phrase for each edit of items or metrics behind which a worse model could pass.

        As with errors, a share of `max_error_rate` of the old items may go untested.
        `harmless` names those of `corrected_items` that are known to hide nothing.
        """
        old, new = self.old, self.new
        tested = {self.corrected_items[name].id for name in harmless}
        gone = [e for e in (*self.items["removed"], *self.items["changed"]) if e.id not in tested]
        share = max(
            len(gone) / len(old.entries),
            fsum(each.weight for each in gone) / fsum(each.weight for each in old.entries),
        )
        kept = {item.id for name, item in self.unchanged_items.items() if item.id == name}
        required = sorted({item.id for item in new.items}.intersection(rules.must_pass) - kept)
        if share > rules.max_error_rate:
            yield f"{len(gone):,} of its {format_count(len(old.entries), 'item')} went or changed"
        if required:
            yield f"{format_list(required)} must pass, and changed"
        gated = {metric.partition(".")[0] for metric in rules.metrics}
        for name in sorted(gated & old.scorer.others.keys()):
            scorer, now = old.scorer.others[name], new.scorer.others.get(name)
            if not (now and _scores_alike(scorer, now)) or (
                self.edited_code and has_functions(scorer)
            ):
                yield f"the scorer of the gated metric {name} changed"


def _setting(entry: ItemEntry) -> tuple[object, ...]:
    """Return what an item asks, and how it counts."""
    return entry.request, entry.category, entry.group, entry.weight


def _scores_alike(old: ScorerSpec, new: ScorerSpec) -> bool:
    """Whether two scorers are the same, but for the classes that new items have brought."""
    before, after = old.arguments.get("labels"), new.arguments.get("labels")
    if isinstance(before, list) and isinstance(after, list) and all(e in after for e in before):
        old = old.model_copy(update={"arguments": old.arguments | {"labels": after}})
    return old == new


def policy_changes(old: Project, new: Project, benchmark: str, model: str) -> list[str]:
    """List the settings of a benchmark's gate that differ, each with its old and new value."""
    before, after = (_policy_settings(each, benchmark, model) for each in (old, new))
    return [
        f"{key} {_show(before.get(key))} -> {_show(after.get(key))}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _policy_settings(project: Project, benchmark: str, model: str) -> dict[str, Any]:
    policy, own = configured_policy(project, benchmark), project.settings.benchmarks.get(benchmark)
    quality = project.settings.model_copy(update={"quality": project.quality(benchmark)})
    limits = quality.model_dump(mode="json", include={"quality"}, exclude_defaults=True)
    return {
        **policy.model_dump(mode="json", exclude_none=True, exclude={"preference"}),
        **(_preference_settings(project, policy.preference) if policy.preference else {}),
        "must_pass": sorted({*project.settings.gate.must_pass, *policy.must_pass}),
        **{f"quality.{name}": each for name, each in limits.get("quality", {}).items()},
        "repeats": own.repeats if own else 1,
        "baseline": project.baseline_names().get(model),
    }


def _preference_settings(project: Project, rule: PreferenceRule) -> dict[str, Any]:
    """Return the rule with what its names stand for, since a judge or a file may be edited too."""
    settings = rule.model_dump(mode="json")
    with suppress(InputError):
        judge = resolve_pairwise_judge(project, rule)
        model = judge.member.spec.model_dump(
            mode="json", include={"id", "parameters", "system", "prompt"}
        )
        settings |= {"rubric": judge.rubric, **{f"judge.{k}": v for k, v in model.items()}}
    return {f"preference.{name}": each for name, each in settings.items()}


def _show(value: object) -> str:
    text = "unset" if value in (None, [], {}) else dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
