"""How pages reach the ledger. They never create one."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.storage.store import Reader, head


@contextmanager
def reading() -> Iterator[tuple[Project, Reader]]:
    """The project, and one consistent state of its ledger."""
    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        yield project, snapshot


def ledger_state() -> str:
    """Changes when the ledger grows, appears, breaks or is mended."""
    try:
        with reading() as (_, source):
            return head(source).hash
    except BenchledgerError as error:
        return str(error)
