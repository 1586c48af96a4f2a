"""Makes jobs of commits as a search asks for them, and keeps only the last few checked out."""

from collections import OrderedDict
from contextlib import ExitStack
from dataclasses import replace
from time import monotonic
from typing import Any

from benchledger.bisecting.candidates import benchmark_at
from benchledger.bisecting.hangs import ImpatientModel, patience_s
from benchledger.bisecting.task import BisectionTask
from benchledger.config.benchmarks import configured_name, resolve_benchmark
from benchledger.config.commits import CommitProject, project_at
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.llm.budget import require_prices
from benchledger.llm.commit_process import CommitModel
from benchledger.llm.notices import collecting_warnings
from benchledger.running.commits import job_at
from benchledger.running.job import Job
from benchledger.running.runner import CommitArguments

_MOST_OPEN = 4
"""Each has a folder, and a Python model has a process too."""


class CommitJobs:
    """The jobs of commits. Each lasts until a few others have been asked for, or until `close`."""

    def __init__(self, task: BisectionTask) -> None:
        self._task = task
        self._open: OrderedDict[str, tuple[Job, ExitStack]] = OrderedDict()
        self._reads: list[list[str]] = []
        self._loads_s: list[float] = []

    @property
    def files_read(self) -> set[str]:
        """The files of the repository that a Python model has read, at any commit so far."""
        return {name for names in self._reads for name in names}

    def job(self, commit: str, call_s: float | None = None) -> Job:
        """Return a commit's job, or raise `InputError`.

        With `call_s`, it is given up on if its calls take that long, or if it hangs as it loads.
        """
        if commit not in self._open:
            if len(self._open) == _MOST_OPEN:
                self._open.popitem(last=False)[1][1].close()
            with ExitStack() as stack:
                load_s = call_s and patience_s(self._task.job.model.spec, self._loads_s)
                began, job = monotonic(), self._prepare(commit, stack, load_s)
                if isinstance(job.model, CommitModel):
                    self._reads.append(job.model.files_read)
                if not call_s:
                    self._loads_s.append(monotonic() - began)
                elif not job.model.spec.id.startswith("local/"):  # Commits share those weights.
                    job = replace(job, model=ImpatientModel(job.model, call_s))
                self._open[commit] = job, stack.pop_all()
        self._open.move_to_end(commit)
        return self._open[commit][0]

    def close(self) -> None:
        with ExitStack() as closing:
            while self._open:
                closing.push(self._open.popitem()[1][1])

    def _prepare(self, commit: str, stack: ExitStack, load_s: float | None) -> Job:
        task, today = self._task, self._task.job
        past = stack.enter_context(project_at(task.project, commit, task.start))
        own: dict[str, Any] = {
            "commit": commit,
            "start": str(task.start),
            "options": today.recipe.options
            | today.options.model_dump(include={"repeats", "budget_usd", "budget_tokens"}),
        }
        # A price that was added for the sake of a budget holds for the same model before then.
        then, spec = past.settings.models.get(today.recipe.model), today.model.spec
        if then and then.id == spec.id and spec.access.price:
            own["model_settings"] = today.recipe.model_settings | {"price": dict(spec.access.price)}
        arguments = CommitArguments.model_validate(dict(today.recipe) | own)
        with past.errors():
            if then and then.id == "http":
                raise InputError("It is an http model, whose service cannot be started.")
            job = stack.enter_context(job_at(past, self._benchmark(past), arguments, load_s))
            if today.night_cap:
                require_prices(today.night_cap, job.models)
        return job

    def _benchmark(self, past: CommitProject) -> Benchmark:
        """Return today's items and scorer, with the prompt that the benchmark had at the commit."""
        task, project, today = self._task, self._task.project, self._task.job.benchmark
        name = configured_name(project, task.reference) or ""
        now, then = project.settings.benchmarks.get(name), benchmark_at(task, past.settings)
        if now is None or then is None or then is now:
            return today
        wording = {"prompt": past.text(then.prompt), "answer_format": then.answer_format}
        if wording == {"prompt": project.text(now.prompt), "answer_format": now.answer_format}:
            return today
        entries = {name: now.model_copy(update=wording)}
        settings = project.settings.model_copy(update={"benchmarks": entries})
        with collecting_warnings(lambda _: None):  # They would be taken to be about today's.
            old = resolve_benchmark(
                replace(project, settings=settings), task.reference, **task.benchmark_settings
            )
        # Items hold only the columns that their prompt shows, and ids may be made from those.
        items = today.items
        if len(old.items) == len(items):
            pairs = zip(old.items, items, strict=True)
            items = tuple(item.model_copy(update={"id": twin.id}) for item, twin in pairs)
        return replace(today, items=items, prompt=old.prompt, reason=None)
