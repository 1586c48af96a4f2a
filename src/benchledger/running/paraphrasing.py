"""Has a model write the paraphrases that a job still lacks. Each is paid for once."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchledger.config.benchmarks import paraphraser, with_variants
from benchledger.config.models import configured_limits
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Response
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import StopRequested
from benchledger.llm.budget import on_top_of, remaining, tightest
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model
from benchledger.running.job import Job
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.store import Batch
from benchledger.storage.usage import spent
from benchledger.variants.build import VariantSet
from benchledger.variants.paraphrases import add_paraphrase, request_for, writer_hash


def generate_paraphrases(project: Project, job: Job) -> Job:
    """The job with its paraphrases, and with what they cost taken off its budget."""
    if not (job.varied and job.varied.unwritten and (asked := job.varied.settings)):
        return job
    # Another job of the night may have had them written by now.
    varied, used = with_variants(project, job.benchmark, asked), Usage()
    if varied.unwritten:
        spec = paraphraser(project, asked)
        used = _write(project, job, spec, writer_hash(spec, asked.seed), varied.unwritten)
        varied = with_variants(project, job.benchmark, asked)
        _require_some(varied, spec)
    framing, options = PromptBuilder(job.benchmark.prompt, job.model.spec), job.options
    return replace(
        job,
        benchmark=varied.benchmark,
        varied=varied,
        requests={item.id: framing.request(item) for item in varied.benchmark.items},
        options=options.model_copy(update=dict(remaining(options, used))),
    )


def _write(project: Project, job: Job, spec: ModelSpec, writer: str, texts: Sequence[str]) -> Usage:
    def keep(text: str, batch: Batch, reply: Response) -> None:
        add_paraphrase(batch, writer, text, reply)

    night, manners = job.options.night, configured_limits(project, spec.name)
    model, work = build_model(spec), night or f"paraphrase-{secrets.token_hex(6)}"
    requests = [request_for(text) for text in texts]
    with project.open() as store:
        before = spent(store, work)
        cap = tightest(job.night_cap or BudgetLimit(), on_top_of(job.options, before))
        session = ModelSession(store, work, cap, "night" if night else "run")
        try:
            session.ask(model, manners, requests, [partial(keep, text) for text in texts])
        except StopRequested as halt:
            raise InputError(
                f"{spec.name} stopped writing paraphrases, so nothing was run. {halt} Those that "
                "are written are kept, and the next run goes on from there."
            ) from halt
        return spent(store, work).minus(before)


def _require_some(varied: VariantSet, spec: ModelSpec) -> None:
    if varied.unwritten and not varied.has_paraphrases:
        raise InputError(
            f"{spec.name} answered none of the {len(varied.unwritten):,} requests for a "
            "paraphrase, so nothing was run. Check that model, or leave the kind out."
        )
