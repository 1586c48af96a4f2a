"""Runs authoring as a Prefect flow, with a task for each stage and the card as an artifact."""

from collections.abc import Callable

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.exceptions import TerminationSignal
from prefect.states import Completed, Failed

from benchledger.authoring.card import render_card
from benchledger.authoring.pipeline import execute_authoring
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.result import AuthoringResult
from benchledger.flows.tasks import as_task
from benchledger.storage.store import Store


def run_authoring(
    store: Store, resolved: ResolvedSpec, on_progress: Callable[[str], None]
) -> AuthoringResult:
    """Run the authoring pipeline as a flow. Call it within `prefect_server`.

    The ledger is the only state: Prefect caches and retries nothing.
    """
    results: list[AuthoringResult] = []

    def run_stage(kind: str, subject: str, stage: Callable[[], None]) -> None:
        on_progress(f"{subject}: {kind}")
        as_task(kind, subject, stage)()

    # The spec is not a flow parameter: Prefect stores those, and it holds the ledger's URL.
    @flow(name="benchledger-author", persist_result=False, log_prints=False, retries=0)
    def author(benchmark: str) -> State[None]:
        results.append(result := execute_authoring(store, resolved, run_stage))
        create_markdown_artifact(
            render_card(resolved.spec, result), "benchledger-card", result.headline
        )
        return (Completed if result.outcome == "done" else Failed)(message=result.headline)

    try:
        state = author(resolved.name, return_state=True)
        if not results:
            state.result()  # Raises what ended the flow.
    except TerminationSignal:
        raise KeyboardInterrupt from None
    return results[0]
