"""What the gate has to say about a candidate beside its checks. It changes no verdict."""

from collections.abc import Iterator

from benchledger.domain.errors import counted, format_list
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import exceeds
from benchledger.gating.collapse import categories_in_words, collapsed_categories
from benchledger.gating.measures import unlimited_growth
from benchledger.queries.pairing import paired

Note = tuple[str, str]
"""A code and a message."""


def notes(case: GateInput) -> Iterator[Note]:
    run = case.candidate
    if case.earlier:
        yield "earlier_run", case.earlier
    yield from _served_otherwise(case)
    if case.rescored:
        yield (
            "rescored",
            f"{case.rescored} of the baseline's answers {'was' if case.rescored == 1 else 'were'} "
            "scored anew, under this version's scorer and references.",
        )
    for old in case.old_verdicts:
        yield (
            "old_verdicts",
            f"The verdicts of the baseline {old} are from another revision of the scorer, with the "
            f"same judge and rubric. To ask the judge again: benchledger rescore {old} --to "
            f"{case.version_name}",
        )
    if run.partial:
        yield "partial", f"--limit cut this run to {run.items} items, and the rest are not gated."
    yield from _ungated_metrics(case)
    yield from unlimited_growth(case)
    if not case.rules.categories and (collapsed := collapsed_categories(case)):
        words = categories_in_words(case, collapsed)
        yield "category_collapse", f"Collapsed: {words}. The policy does not check categories."
    if case.audit is None and not run.imported:
        yield (
            "no_audit",
            f"This benchmark version has not been audited: benchledger audit {run.benchmark}",
        )


def _served_otherwise(case: GateInput) -> Iterator[Note]:
    for old in case.baseline[-1:]:
        served = {
            "model": (old.served_models, case.candidate.served_models),
            "judge": (old.served_judges, case.candidate.served_judges),
        }
        for role, (before, after) in served.items():
            if before and after and before != after:
                yield (
                    f"served_{role}_changed",
                    f"The served {role} changed from {format_list(before)} to {format_list(after)}.",
                )


def _ungated_metrics(case: GateInput) -> Iterator[Note]:
    run, fallen = case.candidate, []
    for name in sorted(run.metrics.keys() - case.rules.metrics):
        if (pairs := case.of_metric(name).pairs) and exceeds(0, (test := paired(pairs)).delta):
            words = f"{name} {test.baseline_score:.1%} -> {test.candidate_score:.1%}"
            fallen.append((test.delta, words))
    if fallen:
        each = (words for _, words in sorted(fallen))
        yield "metric_fell", f"These metrics are not gated, and fell: {format_list(each, 10)}."
    for name, errors in run.metric_errors.items():
        if name not in case.rules.metrics:
            yield "metric_errors", f"{name} could not be scored for {counted(errors, 'answer')}."
