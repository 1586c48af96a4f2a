"""The run page: how a run went, where it lost marks and how it was made."""

import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.answers import show_json
from benchledger.dashboards.layout import show_figures
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose_run, in_words, show_link
from benchledger.dashboards.run_answer import show_history, show_item
from benchledger.dashboards.run_breakdown import show_breakdown
from benchledger.dashboards.run_items import choose_from_run, read_items_and_matrix
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.measures import COST_PER_ANSWER, MEASURES, dollars, format_value
from benchledger.domain.runs import Run
from benchledger.queries.answer_costs import with_answer_costs
from benchledger.queries.liveness import has_died
from benchledger.queries.verdicts import DatedVerdict, last_verdict
from benchledger.services.labels import corrected_scores
from benchledger.services.results import list_runs
from benchledger.services.run_notes import metric_error_notes
from benchledger.storage.labels import has_answers
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_model

_VERDICT_COLOURS = {"pass": "green", "regression": "red"}
_COST_PER_ANSWER = MEASURES[COST_PER_ANSWER].title
_MEANINGS = {
    "Cost": "What this run spent, with its judges. Reused answers add nothing.",
    _COST_PER_ANSWER: "The mean cost of a fresh answer, without judges. Reuse and repeats do not "
    "move it.",
}


def show() -> None:
    with open_snapshot() as (project, source):
        if not (runs := list_runs(source).runs):
            show_empty_ledger()
            return
        others = [key for key in st.query_params if key != "run"]
        [run] = with_answer_costs(source, [choose_run(source, "run", runs, clears=others)])
        # In one container, what a live run adds here does not make the parts below start anew.
        with st.container():
            _show_summary(project, source, run)
            items, matrix = read_items_and_matrix(source, run)
            show_breakdown(source, run, matrix)
        if item := choose_from_run(source, run, items, matrix):
            show_item(source, run, item)
            show_history(source, run, item.entry, [r for r in runs if r.benchmark == run.benchmark])


def _show_summary(project: Project, source: Reader, run: Run) -> None:
    _show_status(source, run)
    show_figures(_figures(run), _MEANINGS)
    _show_errors(run)
    _show_corrected(source, run)
    if verdict := last_verdict(source, run, project.baseline_names()):
        _show_verdict(verdict)
    _show_links(source, run)
    with st.expander("Settings"):
        model = read_model(source, run.model_version)
        facts = {"Model": model.id, **_facts(run)}
        st.text("\n".join(f"{name}: {value}" for name, value in facts.items() if value))
        show_json("Parameters", model.parameters)


def _show_status(source: Reader, run: Run) -> None:
    pending = format_count(run.pending, "answer")
    resume = f"To go on: benchledger resume {run.run}"
    if run.sampled:
        st.caption("This run is a sample of live traffic, whose answers were given elsewhere.")
    if has_died(source, run):
        left = f" with {pending} to come, which the score leaves out" * bool(run.pending)
        st.error(f"This run died{left}. Its process is gone, and what it had stored is kept.")
        st.text(resume)
    elif run.status == "running":
        st.info(f"Still running, with {pending} to come. This page keeps up.")
    elif run.status == "stopped":
        st.warning(f"Stopped with {pending} to come, which the score leaves out.")
        st.text(f"Reason: {in_words(run.stop_reason or '')}. {resume}")
    elif run.pending:
        st.warning(f"It lacks {pending}, which the score leaves out.")
    if run.is_unscored:
        st.caption("Its scorer is `none`, so it has answers and no score.")


def _figures(run: Run) -> dict[str, object]:
    interval = " to ".join(f"{100 * end:.1f}" for end in run.interval or ())
    counts = {"Filtered": run.filtered, "Unreadable": run.unreadable, "Reused": run.reused}
    return {
        "Score": format_value(run.score, "share"),
        "Errors": f"{run.errors:,}",
        "95% interval": interval or "-",
        "Items" if run.repeats == 1 else f"Items, {run.repeats} times each": f"{run.items:,}",
        "Cut off": f"{run.truncated:,}",
        **{name: f"{count:,}" for name, count in counts.items() if count},
        "Cost": dollars(run.cost_usd),
        **({_COST_PER_ANSWER: each} if (each := _cost_per_answer(run)) else {}),
    }


def _cost_per_answer(run: Run) -> str | None:
    """Return None where it would only repeat that the run's cost is unknown."""
    if run.cost_per_answer is None and run.reused >= run.scored > 0:
        return "all reused"
    is_priced = run.cost_per_answer is not None or run.cost_usd is not None
    return dollars(run.cost_per_answer) if is_priced else None


def _show_errors(run: Run) -> None:
    if run.errors:
        answers = format_count(run.scored + run.errors, "answer")
        left_out = ", which the score leaves out" * (run.score is not None)
        st.warning(f"{run.errors:,} of {answers} ended in an error{left_out}.")
    if notes := metric_error_notes(run):
        st.warning("A secondary scorer failed on some answers, which its metrics leave out.")
        st.text(", ".join(notes))


def _show_corrected(source: Reader, run: Run) -> None:
    for each in () if run.trial else corrected_scores(source, run.run):
        with st.container(border=True, gap="xsmall"):
            st.text(each.headline)
            if each.notes:
                st.text(" ".join(each.notes))


def _show_verdict(verdict: DatedVerdict) -> None:
    when = f"{verdict.time:%Y-%m-%d %H:%M} UTC"
    if verdict.outdated:
        since = " ".join(verdict.outdated)
        st.markdown(f"Gate: :gray-badge[out of date] It said {verdict.state} on {when}. {since}")
    else:
        colour = _VERDICT_COLOURS.get(verdict.state, "orange")
        st.markdown(f"Gate: :{colour}-badge[{verdict.state}] on {when}.")


def _show_links(source: Reader, run: Run) -> None:
    with st.container(horizontal=True):
        if run.errors or run.metric_errors:
            show_link("**Read the errors →**", "run", run=run.run, outcome="error")
        show_link("Compare →", "compare", candidate=run.run)
        show_link("Trend →", "trends", benchmark=run.benchmark, model=run.model)
        if not (run.trial or run.sampled or run.is_unscored):
            show_link("Items by night →", "items", benchmark=run.benchmark, model=run.model)
        version = short(run.benchmark_version)
        show_link("Benchmark →", "benchmark", benchmark=run.benchmark, version=version)
        if not run.trial and has_answers(source, run.run):
            show_link("Label a sample →", "label", benchmark=run.benchmark, run=run.run)
        if run.derived_from:
            show_link("The run that was rescored →", "run", run=run.derived_from)


def _facts(run: Run) -> dict[str, object]:
    tokens = run.input_tokens is not None and run.output_tokens is not None
    return {
        "Model version": short(run.model_version),
        "Benchmark version": short(run.benchmark_version),
        "Started": f"{run.time:%Y-%m-%d %H:%M} UTC" + " (imported)" * run.imported,
        "Served by": format_list(run.served_models, most=20),
        "Judged by": format_list(run.served_judges, most=20),
        "Tokens": tokens and f"{run.input_tokens:,} in, {run.output_tokens:,} out",
        "Spent on judges": run.judge_cost_usd and dollars(run.judge_cost_usd),
        "Git commit": short(run.git_commit or ""),
        "Tags": ", ".join(f"{key}={value}" for key, value in run.tags.items()),
    }
