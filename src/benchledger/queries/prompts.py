"""What a model was shown. It is not stored, since it follows from what is."""

from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, Message
from benchledger.domain.models import ModelSpec
from benchledger.domain.runs import Run
from benchledger.llm.prompts import PromptBuilder
from benchledger.queries.answers import REDACTED
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import get_version, read_model


def read_prompt(source: Reader, run: Run, item: Item) -> tuple[Message, ...] | None:
    """None where a template was redacted, or fails on this item."""
    model = read_model(source, run.model_version)
    texts = read_texts(source, (model.system, model.prompt))
    system, prompt = (each and texts.get(each, REDACTED) for each in (model.system, model.prompt))
    spec = ModelSpec(name=run.model, id=run.model, system=system, prompt=prompt)
    version = get_version(source, run.benchmark, run.benchmark_version)
    try:
        return PromptBuilder(version.prompt, spec).request(item).messages
    except InputError:
        return None
