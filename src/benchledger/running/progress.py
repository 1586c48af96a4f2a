"""Draws the progress of one run, or of many at once, on standard error or in a notebook."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from time import monotonic
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_NO_READER = (OSError, SystemExit)
"""What Rich raises once the terminal or the pipe is closed. The runs must outlast that."""


def progress_title(benchmark: str, model: str) -> str:
    return f"{benchmark} · {model}"


class _RunningFirst(Progress):
    """Lists the waiting runs last, since a terminal may have no room for all rows."""

    def get_renderables(self) -> Iterator[RenderableType]:
        yield self.make_tasks_table(sorted(self.tasks, key=lambda task: not task.started))


class _NotebookLine:
    """A line of a cell's output that is rewritten each second, and so never shown for a quick run.

    Rich's own live display needs ipywidgets in a notebook.
    """

    def __init__(self) -> None:
        self._handle: Any = None
        self._due = monotonic() + 1

    def show(self, line: str) -> None:
        if monotonic() < self._due:
            return
        self._due = monotonic() + 1
        if self._handle:
            self._handle.update({"text/plain": line}, raw=True)
        else:
            display = import_module("IPython.display").display
            self._handle = display({"text/plain": line}, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)


class ProgressDisplay:
    """A row for each run, from when it waits until it ends. A log gets only its last state."""

    def __init__(self, titles: Sequence[str]) -> None:
        self._progress = _RunningFirst(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[count]}", style="progress.download", markup=False),
            TimeElapsedColumn(),
            TextColumn("{task.fields[tally]}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=4,
            redirect_stdout=False,
            transient=True,
        )
        self._width = max(map(len, titles), default=0)
        self._waiting = {
            title: self._progress.add_task(
                title.ljust(self._width), start=False, total=1, count="waiting", tally=""
            )
            for title in titles
        }

    def __enter__(self) -> Self:
        if self._progress.console.is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._progress.console.is_terminal:
            with suppress(*_NO_READER):
                self._progress.stop()

    def drop(self, title: str) -> None:
        """Remove the row of a run that is still waiting, and will not be made."""
        if (task := self._waiting.pop(title, None)) is not None:
            self._progress.remove_task(task)

    @contextmanager
    def track(
        self, title: str, total: int, *, has_score: bool = True
    ) -> Iterator[Callable[[float | None], None]]:
        """Yields a function to call with each result's score, or with None for an error."""
        progress, task = self._progress, self._waiting.pop(title)
        points, scored, errors = 0.0, 0, 0
        cell = _NotebookLine() if progress.console.is_jupyter else None

        def advance(score: float | None) -> None:
            nonlocal points, scored, errors
            if score is None:
                errors += 1
            else:
                points, scored = points + score, scored + 1
            tally = f"{points / scored:.1%}" if scored and has_score else ""
            tally = f"{tally} {errors} failed" if errors else tally
            progress.update(task, advance=1, count=f"{scored + errors}/{total}", tally=tally)
            if cell:
                cell.show(f"{title}  {scored + errors}/{total}  {tally}")

        progress.update(task, total=total, count=f"0/{total}")
        progress.start_task(task)
        try:
            yield advance
        finally:
            row = progress.make_tasks_table(each for each in progress.tasks if each.id == task)
            progress.remove_task(task)
            if cell:
                cell.clear()
            else:
                with suppress(*_NO_READER):
                    progress.console.print(row)
