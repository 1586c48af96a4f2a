"""Draws a run's progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    title: str, total: int, *, shown: bool
) -> Iterator[Callable[[float | None], None]]:
    """Yields a function to call with each result's score, or with None for an error."""
    if not shown:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
    )

    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[tally]}"),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task = progress.add_task(title, total=total, tally="")
    points, scored, errors = 0.0, 0, 0

    def advance(score: float | None) -> None:
        nonlocal points, scored, errors
        if score is None:
            errors += 1
        else:
            points, scored = points + score, scored + 1
        tally = f"{points / scored:.1%}" if scored else ""
        progress.update(task, advance=1, tally=f"{tally} {errors} failed" if errors else tally)

    with progress:
        yield advance
