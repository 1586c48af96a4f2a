"""Finds signs in a finished run that its score may not mean what it seems to."""

from benchledger.domain.runs import Run
from benchledger.quality.format_sensitivity import spelling_warnings
from benchledger.quality.unreadable import unreadable_warnings
from benchledger.scoring.base import shorten
from benchledger.storage.results import longest_prompt, read_responses, read_results
from benchledger.storage.store import Reader

_CONTEXT_SIZES = {2**power - spare for power in range(11, 21) for spare in (0, 1)}
_RESULTS_READ = 100


def run_warnings(source: Reader, run: Run) -> list[str]:
    """Warn of answers that are unreadable or may be misgraded, and of shortened prompts."""
    checks = (unreadable_warnings, spelling_warnings, _retrieval_warnings, _context_warnings)
    return [warning for check in checks for warning in check(source, run)]


def _retrieval_warnings(source: Reader, run: Run) -> list[str]:
    """Ids that are written otherwise than the dataset's give a recall of 0, and no error."""
    if not any(name.rpartition(".")[2] == "ndcg" and not n for name, n in run.metrics.items()):
        return []
    results = [each for each in read_results(source, run.run) if each.passages][:_RESULTS_READ]
    for result, response in zip(results, read_responses(source, results), strict=True):
        if response and response.passages:
            first = shorten(repr(response.passages[0].id or response.passages[0].text))
            return [
                f"No passage of this run was relevant. Check that the dataset names documents as "
                f"the retriever does, which for {result.item} returned {first}."
            ]
    return []


def _context_warnings(source: Reader, run: Run) -> list[str]:
    """Ollama cuts a prompt to fit its context, and the count of tokens is the only sign of it."""
    if run.input_tokens is not None and run.input_tokens < min(_CONTEXT_SIZES):
        return []
    if (longest := longest_prompt(source, run.run)) not in _CONTEXT_SIZES:
        return []
    single = [each for each in read_results(source, run.run) if not each.trace]
    items = list(dict.fromkeys(each.item for each in single if each.input_tokens == longest))
    which = f"{len(items):,} items, such as {items[0]}," if len(items) > 1 else f"Item {items[0]}"
    return [
        f"{which} had a prompt of exactly {longest:,} tokens, and none was longer. The server may "
        "have cut prompts to fit its context. On Ollama, raise OLLAMA_CONTEXT_LENGTH or num_ctx."
    ]
