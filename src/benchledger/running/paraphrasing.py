"""Has a model write the paraphrases that a job still lacks. Each is paid for once."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from benchledger.config.benchmarks import resolve_paraphraser, with_variants
from benchledger.config.models import configured_limits
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Response
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import StopRequested
from benchledger.llm.budget import raise_cap_by, remaining, tightest
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model
from benchledger.running.job import Job
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.store import Batch
from benchledger.storage.usage import spent
from benchledger.variants.build import VariantSet
from benchledger.variants.paraphrases import add_paraphrase, request_for, writer_hash


def generate_paraphrases(project: Project, job: Job) -> Job:
    """Write the missing paraphrases, and return the job with them and with its budget reduced."""
    if not (job.variants and job.variants.unwritten and (settings := job.variants.settings)):
        return job
    # Another job of the night may have had them written by now.
    variants, used = with_variants(project, job.benchmark, settings), Usage()
    if variants.unwritten:
        spec = resolve_paraphraser(project, settings)
        used = _write_paraphrases(
            project, job, spec, writer_hash(spec, settings.seed), variants.unwritten
        )
        variants = with_variants(project, job.benchmark, settings)
        _require_paraphrases(variants, spec)
    prompts, options = PromptBuilder(job.benchmark.prompt, job.model.spec), job.options
    return replace(
        job,
        benchmark=variants.benchmark,
        variants=variants,
        requests={item.id: prompts.request(item) for item in variants.benchmark.items},
        options=options.model_copy(update=dict(remaining(options, used))),
    )


def _write_paraphrases(
    project: Project, job: Job, spec: ModelSpec, writer: str, texts: Sequence[str]
) -> Usage:
    """Ask the model for a paraphrase of each text, store them, and return what that used."""

    def keep(text: str, batch: Batch, reply: Response) -> None:
        add_paraphrase(batch, writer, text, reply)

    night, limits = job.options.night, configured_limits(project, spec.name)
    model, work = build_model(spec), night or f"paraphrase-{secrets.token_hex(6)}"
    requests = [request_for(text) for text in texts]
    with project.open() as store:
        before = spent(store, work)
        cap = tightest(job.night_cap or BudgetLimit(), raise_cap_by(job.options, before))
        session = ModelSession(store, work, cap, "night" if night else "run")
        try:
            session.ask(model, limits, requests, [partial(keep, text) for text in texts])
        except StopRequested as error:
            raise InputError(
                f"{spec.name} stopped writing paraphrases, so nothing was run. {error} Those that "
                "are written are kept, and the next run goes on from there."
            ) from error
        return spent(store, work).minus(before)


def _require_paraphrases(variants: VariantSet, spec: ModelSpec) -> None:
    if variants.unwritten and not variants.has_paraphrases:
        raise InputError(
            f"{spec.name} answered none of the {len(variants.unwritten):,} requests for a "
            "paraphrase, so nothing was run. Check that model, or leave the kind out."
        )
