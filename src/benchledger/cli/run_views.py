"""Prints runs, their answers, and the effect of item variants on their scores."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from statistics import harmonic_mean
from typing import TYPE_CHECKING, Any

from benchledger.cli.output import excerpt, format_interval, format_time, percent, print_table, say
from benchledger.domain.classes import ClassScore
from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.items import Message
from benchledger.domain.measures import MEASURES, dollars, format_value, run_figure
from benchledger.domain.ranges import format_level, format_range
from benchledger.domain.runs import DIED, Run
from benchledger.services.run_notes import error_lines as error_lines
from benchledger.services.run_notes import metric_error_notes as metric_error_notes
from benchledger.services.run_notes import run_remarks

if TYPE_CHECKING:
    from benchledger.services.results import Answer, Effect

MARGIN = "  | "
_MISSES_SHOWN = _CLASSES_SHOWN = 10
_MULTILINE_FIELDS = ("input", "target", "answer", "reasoning", "extracted", "error")
_SECONDS_LABELS = {"latency_s": "latency", "first_token_s": "time to first token"}


def print_runs(runs: Sequence[Run], baselines: Collection[str] = ()) -> None:
    print_table(
        ["run", "time (UTC)", "benchmark", "model", ">score", ">95% interval", ">items", "notes"],
        (
            [
                run.run,
                format_time(run.time),
                f"{run.benchmark}@{short(run.benchmark_version)}",
                f"{run.model}@{short(run.model_version)}",
                percent(run.score),
                format_interval(run.interval),
                str(run.items),
                ", ".join(["baseline"] * (run.run in baselines) + run_remarks(run)),
            ]
            for run in runs
        ),
    )


def print_run(run: Run) -> None:
    """Print a run's score and interval on one line, and its id, size and cost on the next."""
    score = (
        "no score"
        if run.score is None
        else f"{run.score:.1%} (95% interval {format_interval(run.interval)})"
    )
    say(f"{run.benchmark}:{run.model}  {score}", "bold")
    facts = [f"run {run.run}", format_count(run.items, "item"), *run_remarks(run)]
    say(", ".join(facts if run.imported else [*facts, f"cost {dollars(run.cost_usd)}"]))
    if run.stop_reason == DIED:
        say(f"Its process has died. To go on: benchledger resume {run.run}", "yellow")


def print_corrected(corrected: Sequence[CorrectedScore]) -> None:
    for each in corrected:
        say(str(each), "yellow" if each.score is None else "")


def run_json(
    run: Run, effects: Sequence["Effect"], corrected: Sequence[CorrectedScore]
) -> dict[str, Any]:
    """Return the run as `--json` prints it, with `variants` and `corrected` if it has any."""
    further = {"variants": effects, "corrected": corrected}
    return dict(run) | {key: value for key, value in further.items() if value}


def print_run_details(run: Run) -> None:
    known_tokens = run.input_tokens is not None and run.output_tokens is not None
    facts = {
        "time": f"{format_time(run.time)} UTC",
        "benchmark version": short(run.benchmark_version),
        "model version": short(run.model_version),
        "served by": ", ".join(run.served_models),
        "judged by": ", ".join(run.served_judges),
        "failure modes": ", ".join(
            f"{n} {mode.replace('_', ' ')}" for mode, n in run.failure_modes.items()
        ),
        "tokens": f"{run.input_tokens} in, {run.output_tokens} out" if known_tokens else "",
        **dict(_typical_answer(run)),
        "git commit": short(run.git_commit or ""),
        "tags": ", ".join(f"{key}={value}" for key, value in run.tags.items()),
    }
    known = {name: value for name, value in facts.items() if value}
    for name, value in known.items():
        say(f"  {name:<{max(18, *map(len, known))}} {value}")
    print_metrics(run)
    _print_weakest_classes(run)
    if run.categories:
        say()
        print_table(
            ["category", ">score", ">95% interval", ">items"],
            (
                [c.category, percent(c.score), format_interval(c.interval), str(c.items)]
                for c in run.categories
            ),
        )


def _typical_answer(run: Run) -> Iterator[tuple[str, str]]:
    """Yield the title of each per-answer figure, such as p95 latency, and its value in words."""
    for name, measure in MEASURES.items():
        if not measure.is_total and (value := run_figure(name, run)) is not None:
            words = format_value(value, measure.unit)
            if interval := run.measure_intervals.get(name):
                words += f" (95% interval {format_range(interval, measure.unit)})"
            yield measure.title.lower(), words


def print_metrics(run: Run) -> None:
    """Print each metric with its interval, and how many answers lack it through an error."""
    if names := sorted(run.metrics | run.metric_errors):
        say()
        print_table(
            ["metric", ">value", ">95% interval", ">errors"],
            (
                [
                    name,
                    percent(run.metrics.get(name)),
                    format_interval(run.metric_intervals.get(name)),
                    str(run.errors + run.errors_of(name)),
                ]
                for name in names
            ),
        )
    for name, reason in run.run_metric_errors.items():
        lacking = f"{name} has no {'interval' if name in run.metrics else 'value'}"
        said = reason if reason.startswith(lacking) else f"{lacking}: {reason}"
        say(excerpt(said, 350), "yellow")


def _print_weakest_classes(run: Run) -> None:
    if weak := sorted((each for each in run.classes if _f1(each) < 1), key=_f1):
        shown = weak[:_CLASSES_SHOWN]
        say(f"\nThe weakest classes, {len(shown)} of {len(run.classes)}; --json lists all:")
        print_table(
            ["class", ">precision", ">recall", ">items"],
            (
                [excerpt(c.label), percent(c.precision), percent(c.recall), str(c.support)]
                for c in shown
            ),
        )


def _f1(of: ClassScore) -> float:
    return harmonic_mean([of.precision or 0, of.recall or 0])


def print_misses(run: Run, answers: Sequence["Answer"]) -> None:
    """Print the run's errors, and the first few answers that did not get full marks."""
    for line in error_lines(answers):
        say(f"\n{line}", "yellow")
    misses = [a for a in answers if a.score is not None and a.score < 1 and a.answer is not None]
    if misses:
        say(f"\n{format_count(len(misses), 'answer')} without full marks:")
        print_answers(misses[:_MISSES_SHOWN])
        say(f"All of them: benchledger show {run.run} --items. One in full: --item ID")


def print_answers(answers: Sequence["Answer"]) -> None:
    print_table(
        ["item", ">score", "input", "target", "answer"],
        (
            [
                answer.item,
                _score_cell(answer),
                excerpt(answer.input, 50),
                excerpt(" | ".join(answer.target), 24, end=True),
                _answer_cell(answer),
            ]
            for answer in answers
        ),
    )


def _score_cell(answer: "Answer") -> str:
    if answer.score is None:
        return "error" if answer.error_kind else "-"
    return f"{answer.score:.2g}"


def _answer_cell(answer: "Answer") -> str:
    if answer.filtered:
        return "(filtered)"
    return excerpt(answer.error or answer.answer, 50, end=not answer.error)


def print_answer(answer: "Answer") -> None:
    """Print everything that is stored about one answer."""
    from benchledger.services.results import describe_data, describe_details, describe_passages

    say(f"\nitem {answer.item}, repeat {answer.repeat + 1}", "bold")
    blocks = {
        "passages": describe_passages(answer),
        "data": describe_data(answer),
        "details": describe_details(answer),
    }
    fields: dict[str, Any] = answer.model_dump(exclude={"item", "repeat", "trace", *blocks}) | {
        "target": " | ".join(answer.target) or None,
        "metrics": ", ".join(f"{name} {each:.3g}" for name, each in answer.metrics.items()) or None,
    }
    if answer.trace:
        print_text("input: ", fields.pop("input"))
        _print_trace(answer.trace)
        del fields["answer"]
    for name, value in fields.items():
        if value is not None and value is not False:
            label = f"{name.replace('_', ' ')}: "
            if name in _MULTILINE_FIELDS:
                print_text(label, value)
            elif name in _SECONDS_LABELS:
                say(f"{_SECONDS_LABELS[name]}: {format_value(value, 'seconds')}")
            else:
                say(f"{label}{value}")
    for name, block in blocks.items():
        if block is not None:
            print_text(f"{name}:", f"\n{block}")


def print_text(label: str, text: str, style: str = "", margin: str = MARGIN) -> None:
    """Print a text with `label` before its first line and `margin` before each later one."""
    for number, line in enumerate(text.split("\n")):
        say(f"{margin if number else label}{line}", style)


def _print_trace(trace: Sequence[Message]) -> None:
    """Print an episode, with the model's turns numbered and tool results under their calls."""
    steps = count(1)
    for turn in trace:
        is_tool = turn.role == "tool"
        label = f"step {next(steps)}" if turn.role == "assistant" else "" if is_tool else turn.role
        if content := f"← {turn.content}" if is_tool else turn.content:
            margin = MARGIN.rjust(13)
            print_text(f"  {label:<9}", content.rstrip("\n"), "dim" if is_tool else "", margin)
        calls = [f"→ {call.name}({call.arguments})" for call in turn.tool_calls]
        for number, line in enumerate(calls or ([] if content else ["(empty)"])):
            say(f"  {'' if content or number else label:<9}{line}")


def print_effects(effects: "Sequence[Effect]") -> None:
    """Print how each kind of variant changed the score, with counterfactuals in their own table."""
    for counterfactual, title in ((False, "variant"), (True, "counterfactual")):
        if group := [effect for effect in effects if effect.counterfactual == counterfactual]:
            figures = [
                ">pairs",
                ">original",
                ">varied",
                ">change",
                f">{format_level(group[0].level)} interval",
            ]
            say()
            print_table(
                [title, *figures, *[">flipped"] * counterfactual, "notes"], map(_effect_row, group)
            )


def _effect_row(effect: "Effect") -> list[str]:
    flipped = f"{percent(effect.flip_rate)} ({format_interval(effect.flip_interval)})"
    notes = {
        "differs" if effect.counterfactual else "drops": effect.is_clear,
        f"{effect.unscored} unscored": effect.unscored,
        f"{effect.left_out} left out": effect.left_out,
    }
    return [
        effect.kind,
        str(effect.pairs),
        percent(effect.original_score),
        percent(effect.variant_score),
        "-" if effect.delta is None else f"{100 * effect.delta:+.1f}",
        format_interval(effect.interval),
        *[flipped if effect.pairs else "-"] * effect.counterfactual,
        ", ".join(text for text, applies in notes.items() if applies),
    ]
