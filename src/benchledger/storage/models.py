"""Model versions in the ledger."""

from collections.abc import Iterable

from sqlalchemy import select

from benchledger.domain.events import ModelRegistered
from benchledger.domain.models import ModelVersion
from benchledger.storage.store import Batch, Reader, Writer
from benchledger.storage.tables import model_versions


def register_model(
    writer: Writer, definition: ModelVersion, prompts: Iterable[str | None] = ()
) -> None:
    """Store this version with its prompts, unless it is there already."""
    version = definition.hash()
    if writer.rows(select(model_versions.c.version).filter_by(version=version)):
        return
    batch = Batch()
    for prompt in prompts:
        batch.text(prompt or None)
    batch.add(ModelRegistered(version=version, definition=definition))
    writer.write(batch)


def read_model(source: Reader, version: str) -> ModelVersion:
    [row] = source.rows(select(model_versions.c.definition).filter_by(version=version))
    return ModelVersion.model_validate_json(row.definition)
