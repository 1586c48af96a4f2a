"""The label page: a visitor grades answers one at a time, without seeing their model or score.

It is the only page that writes to the ledger, and it does so at each grade.
"""

from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.answers import show_text
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.login import current_visitor
from benchledger.dashboards.navigation import choose, choose_benchmark, excerpt, run_id_from_url
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import BenchledgerError, InputError, format_count
from benchledger.domain.runs import Run
from benchledger.services.labels import (
    GradeSource,
    LabelQueue,
    StoredAnswer,
    corrected_scores,
    count_labels,
    count_sample,
    find_labelled,
    grade_sources,
    read_standing,
    save_labels,
)
from benchledger.services.quality import BlindAnswer
from benchledger.storage.runs import list_runs, list_series
from benchledger.storage.store import Reader

_GRADES = {1.0: "Pass", 0.5: "Partial", 0.0: "Fail"}
_NAME_COOKIE = "benchledger_labeller"
_KEEP_NAME = '<script>document.cookie = "{}={}; path=/; max-age=31536000; samesite=lax"</script>'
# The grades stay under the thumb however long the answer is.
_STYLE = """<style>
div:has(> .st-key-grades) { position: sticky; bottom: 0.5rem; z-index: 1; }
.st-key-grades button { min-height: 3rem; box-shadow: 0 0 0.5rem #8886; }
.st-key-count { scroll-margin-top: 4rem; }
</style>"""
# A visitor who has scrolled through one answer starts the next at its top.
_SCROLL_BACK = """<script>{{ // {}
const count = document.querySelector(".st-key-count");
if (count?.getBoundingClientRect().top < 60) count.scrollIntoView();
}}</script>"""


@dataclass
class _Place:
    """Where a visitor is in their queue. Without it, what they skipped is offered again."""

    benchmark: str
    person: str
    ungraded: str | None = None
    skipped: list[str] = field(default_factory=list)
    reviewed: str | None = None
    """The graded answer that they went back to."""
    saved: str | None = None
    problem: str | None = None

    def grade(self, answer: StoredAnswer, value: float) -> None:
        self.saved = self.problem = None
        try:
            with Project.find().open(create=False) as store:
                save_labels(store, self.benchmark, {answer: value}, self.person)
        except BenchledgerError as error:
            self.problem = str(error)
        else:
            self.saved = f"{'Corrected to' if self.reviewed else 'Saved'} {_GRADES[value]}."
            self.reviewed = None

    def review(self, key: str | None) -> None:
        self.reviewed, self.saved, self.problem = key, None, None

    def skip(self) -> None:
        self.review(None)
        self.skipped = [key for key in self.skipped if key != self.ungraded]
        self.skipped += filter(None, [self.ungraded])


def show() -> None:
    with open_snapshot() as (project, source):
        benchmarks = sorted({benchmark for benchmark, _ in list_series(source)})
        if not benchmarks:
            show_empty_ledger()
            return
        st.caption(
            "Grade a random sample of answers without seeing their score. Your grades correct "
            "the score, and `benchledger audit BENCHMARK` compares the judge with you."
        )
        if not current_visitor().may_write:
            st.info("This dashboard is read-only. To label here, start it with:")
            st.code("benchledger dashboard --allow-writes", language=None, wrap_lines=True)
            return
        try:
            _show_labelling(project, source, benchmarks)
        except InputError as error:
            st.text(str(error))


def _show_labelling(project: Project, source: Reader, benchmarks: list[str]) -> None:
    left, right = st.columns(2)
    with left:
        benchmark = choose_benchmark(benchmarks)
        standing = read_standing(source, project, benchmark)
    with right:
        person = _ask_for_name()
    left, right = st.columns(2)
    with left:
        run = _choose_run(source, benchmark)
    version = find_labelled(source, run.run)[0] if run else standing.version
    with right:
        graded = _choose_grade(version)
    if notes := " ".join(standing.notes()):
        st.warning(notes)
    if commands := "\n".join(standing.commands()):
        st.code(commands, language=None, wrap_lines=True)
    reference = run.run if run else f"{benchmark}@{version.version}"
    count = count_sample(source, run, graded) if run else count_labels(source, standing, graded)
    st.container(key="count").progress(count.share, str(count))
    if not person:
        st.caption("Give your name first. It is recorded with each label.")
    else:
        key = f"place {(reference, graded.metric, person)}"
        place = st.session_state.setdefault(key, _Place(benchmark, person))
        _show_queue(LabelQueue(source, standing, version, graded, person, run), place, graded)
    # Hidden at first, since each grade's effect on it gives the judge's verdict away.
    if st.toggle("Show the corrected score"):
        found = [c for c in corrected_scores(source, reference) if c.metric == graded.metric]
        for line in [each.with_its_run for each in found] or ["No answer has a label yet."]:
            st.text(line)


def _choose_run(source: Reader, benchmark: str) -> Run | None:
    """Let the visitor keep to one run, whose score then needs fewer labels to be corrected."""
    runs = {run.run: run for run in reversed(list_runs(source, benchmark)) if not run.trial}
    titles = {key: f"{run.model} · {run.time:%Y-%m-%d %H:%M} · {key}" for key, run in runs.items()}
    titles = {"": "Recent runs of every model"} | titles
    run_id_from_url(source, "run")
    return runs.get(choose("run", "Answers of", list(titles), describe=titles.__getitem__))


def _choose_grade(version: BenchmarkVersion) -> GradeSource:
    """Let the visitor choose between the score and further judges, where there are any."""
    named = {each.metric or "score": each for each in grade_sources(version.scorer)}
    if len(named) == 1:
        return named["score"]
    chosen = choose("metric", "Grade for", list(named), default=st.session_state.get("graded for"))
    st.session_state["graded for"] = chosen
    return named[chosen]


def _ask_for_name() -> str:
    """Return the login's name, or else a typed one, which the browser keeps."""
    if name := current_visitor().name:
        st.text_input("Your name", name, disabled=True)
        return name
    kept = unquote(st.context.cookies.to_dict().get(_NAME_COOKIE, ""))
    st.session_state.setdefault("typed name", st.session_state.get("labeller", kept))
    name = st.text_input("Your name", max_chars=200, key="typed name").strip()
    st.session_state["labeller"] = name
    st.html(_KEEP_NAME.format(_NAME_COOKIE, quote(name, safe="")), unsafe_allow_javascript=True)
    return name


def _show_queue(queue: LabelQueue, place: _Place, graded: GradeSource) -> None:
    ungraded = queue.next_ungraded(place.ungraded, place.skipped)
    place.ungraded = ungraded.id if ungraded else None
    earlier = queue.read(*queue.grades)
    answer = earlier.get(place.reviewed or "", ungraded)
    with st.container():
        st.caption(_status(queue, place, answer))
        if answer:
            _show_answer(answer)
            if place.problem:
                st.error("Your grade was not saved.")
                st.text(place.problem)
            _show_grades(queue, place, answer.id, graded)
        else:
            st.info("You have labelled every recent answer. `benchledger label` draws older ones.")
    _show_moves(queue, place, earlier, answer)
    st.html(_STYLE)
    st.html(_SCROLL_BACK.format(answer and answer.id), unsafe_allow_javascript=True)


def _status(queue: LabelQueue, place: _Place, answer: BlindAnswer | None) -> str:
    if answer and answer.id in queue.grades:
        return f"You graded this answer {_name(queue.grades[answer.id])}. A new grade replaces it."
    return f"{place.saved or ''} You have graded {format_count(len(queue.grades), 'answer')}."


def _show_answer(answer: BlindAnswer) -> None:
    task, reply = st.container(border=True).columns(2)
    parts = {"Question": answer.question, "Reference": answer.reference, "Rubric": answer.rubric}
    with task:
        for title, text in parts.items():
            show_text(title, text or None)
    with reply:
        show_text("Answer", answer.answer)


def _show_grades(queue: LabelQueue, place: _Place, key: str, graded: GradeSource) -> None:
    with st.container(horizontal=True, key="grades"):
        for value, name in _GRADES.items():
            if graded.compared(value) == value:  # An answer cannot be partly grounded.
                st.button(
                    name,
                    key=f"{name} {key}",  # A late second tap must not grade the next answer.
                    on_click=place.grade,
                    args=(queue.stored[key], value),
                    type="primary" if queue.grades.get(key) == value else "secondary",
                    width="stretch",
                )


def _show_moves(
    queue: LabelQueue, place: _Place, earlier: dict[str, BlindAnswer], answer: BlindAnswer | None
) -> None:
    """Show the ways back to a graded answer, and on to another without a grade."""
    keys = list(earlier)
    is_review = place.reviewed in earlier
    before = keys[: keys.index(place.reviewed or "")] if is_review else keys
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        st.button("Previous", on_click=place.review, args=before[-1:], disabled=not before)
        if is_review:
            st.button("Continue", on_click=place.review, args=(None,))
        else:
            st.button("Skip", on_click=place.skip, disabled=not answer)
    if not keys:
        return
    titles = {
        key: f"{number}. {_name(queue.grades[key])} · {excerpt(earlier[key].question)}"
        for number, key in enumerate(keys, 1)
    }
    st.session_state["reviewed"] = place.reviewed if is_review else None
    st.selectbox(
        "Correct a grade",
        keys[::-1],
        format_func=titles.__getitem__,
        key="reviewed",
        on_change=lambda: place.review(st.session_state["reviewed"]),
        placeholder="Choose an answer",
    )


def _name(grade: float) -> str:
    """Name a grade. The command also takes numbers in between."""
    return _GRADES.get(grade, f"{grade:g}")
