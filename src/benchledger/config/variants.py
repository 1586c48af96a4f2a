"""A benchmark's variants, as far as they can be had without calling a model."""

from contextlib import suppress

from benchledger.config.models import resolve_model
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, MissingLedgerError
from benchledger.domain.models import ModelSpec
from benchledger.scoring.base import Scorer
from benchledger.scoring.registry import load_scorer, traits_of
from benchledger.variants.kinds import PARAPHRASE, VariantSettings
from benchledger.variants.making import VariantSet, vary
from benchledger.variants.paraphrases import Written, read_paraphrases, writer_hash


def with_variants(
    project: Project, benchmark: Benchmark, asked: VariantSettings | None
) -> VariantSet:
    if asked is None:
        return VariantSet(benchmark)
    written: Written = {}
    if PARAPHRASE in asked.kinds:
        writer = writer_hash(paraphraser(project, asked), asked.seed)
        with suppress(MissingLedgerError), project.open(create=False) as store:
            written = read_paraphrases(store, writer)
    return vary(benchmark, asked, _deciding_rule(project, benchmark), written)


def paraphraser(project: Project, asked: VariantSettings) -> ModelSpec:
    """A model, or a judge: `nightly` would put any entry of `models` to the test."""
    if asked.model is None:
        raise InputError(
            f"Paraphrases need a model to write them. Name one on the benchmark in {PROJECT_FILE}: "
            "variants: {kinds: [paraphrase], model: openai/gpt-4o-mini}"
        )
    judge = project.settings.judges.get(asked.model)
    if judge is None or asked.model in project.settings.models:
        return resolve_model(project, asked.model)
    given = judge.model_dump(exclude_unset=True, exclude={"structured"})
    return resolve_model(project, judge.id, name=asked.model, **given)


def _deciding_rule(project: Project, benchmark: Benchmark) -> Scorer | None:
    spec = benchmark.scorer.primary
    return None if traits_of(spec).asks_judges else load_scorer(spec, project.folder)
