"""Runs the demo: several releases of one model, each as a night, in a project of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from json import dumps
from pathlib import Path
from string import Template

from benchledger._environment import environment
from benchledger.config.project import LEDGER_VARIABLE, PROJECT_FILE, Project
from benchledger.config.starter import template
from benchledger.domain.errors import InputError
from benchledger.gating.baselines import promote
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection, Trigger
from benchledger.services.nightly.summary import NightSummary
from benchledger.tracking.alerts.destinations import ALERTS_VARIABLE

RELEASES = [f"local/HuggingFaceTB/SmolLM2-135M-Instruct:{q}" for q in ("Q8_0", "Q4_0", "Q2K")]
USERS_STORES = (LEDGER_VARIABLE, "MLFLOW_TRACKING_URI")
"""Variables that would make the demo write to the user's own ledger or MLflow store."""

_MARKER_FILE = ".benchledger-demo"


def run_releases(
    folder: Path,
    releases: Sequence[str],
    orchestrate: Callable[[Path], AbstractContextManager[Callable[[Night], NightSummary]]],
    on_progress: Callable[[str], None],
) -> Iterator[tuple[str, NightSummary]]:
    """Run a night for each model id, and yield the id with the night's summary.

    The first release becomes the baseline, and the demo ends at one that could not be measured.
    `orchestrate` is given the workspace, and yields the function that runs a night.
    """

    def prepare_night(release: str) -> Night:
        on_progress(f"Release {releases.index(release) + 1} of {len(releases)}: {release}")
        _write_project(folder, release)
        return Night(Project.find(folder), Selection(), on_progress, Trigger(fresh=True))

    with environment(dict.fromkeys((*USERS_STORES, ALERTS_VARIABLE))):
        first = prepare_night(releases[0])
        with orchestrate(first.project.make_workspace()) as run:
            for release in releases:
                with first if release == releases[0] else prepare_night(release) as night:
                    summary = run(night)
                if release == releases[0] and was_measured(summary):
                    with first.project.open() as store:
                        promote(store, summary.runs)
                yield release, summary
                if not was_measured(summary):
                    return


def was_measured(summary: NightSummary) -> bool:
    """Whether the night measured its release. A regression counts, since it is a finding."""
    return summary.outcome in ("ungated", "pass", "regression") and not (
        summary.problems or summary.interrupted
    )


def _write_project(folder: Path, model: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER_FILE).is_file():
            raise InputError(
                f"{folder} holds files that are not a demo's. Name a new or empty folder with "
                "--folder."
            )
        settings = Template(template("demo.yaml")).substitute(model=dumps(model))
        contents = {
            _MARKER_FILE: "`benchledger demo` may overwrite the files in this folder.\n",
            PROJECT_FILE: settings,
            "basics.csv": template("demo.csv"),
        }
        for name, text in contents.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write the demo in {folder}: {error.strerror}. Name another with --folder."
        ) from error
