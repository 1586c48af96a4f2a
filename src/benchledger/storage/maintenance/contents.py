"""Checks texts and versions against the hashes that name them."""

from collections.abc import Collection, Iterator, Sequence

from pydantic import ValidationError
from sqlalchemy import func, select

from benchledger.domain.benchmarks import benchmark_hash
from benchledger.domain.events import BenchmarkRegistered, ContentRedacted, Event, ModelRegistered
from benchledger.domain.hashing import short
from benchledger.domain.items import Item, ItemEntry
from benchledger.storage.chunks import split_into_chunks
from benchledger.storage.maintenance.chain import among, matches, stream
from benchledger.storage.maintenance.findings import Code, LedgerProblem, run_of
from benchledger.storage.store import Reader, Snapshot
from benchledger.storage.tables import texts
from benchledger.storage.texts import read_texts


class TextCheck:
    """Hashes every text at once, and then learns from the events what each bad one was."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.count = 0
        self.redacted: set[str] = set()
        self._emptied: set[str] = set()
        self._corrupted: set[str] = set()
        self._first_use: dict[str, LedgerProblem] = {}

    def hash_all(self) -> None:
        for digest, content in stream(self._snapshot, select(texts.c.hash, texts.c.content)):
            self.count += 1
            if not matches(digest, content):
                (self._emptied if content is None else self._corrupted).add(digest)

    def check(self, events: Sequence[tuple[int, Event]]) -> Iterator[LedgerProblem]:
        self.redacted |= {event.text for _, event in events if type(event) is ContentRedacted}
        used = {digest for _, event in events for _, digest in event.texts()}
        missing = absent(self._snapshot, used)
        suspect = missing | (used & self._emptied) | (used & self._corrupted)
        for seq, event in events if suspect else ():
            for role, digest in event.texts():
                if digest in missing:
                    yield _about_use("missing_text", seq, event, role, digest)
                elif digest in suspect and digest not in self._first_use:
                    code: Code = "missing_text" if digest in self._emptied else "corrupted_text"
                    self._first_use[digest] = _about_use(code, seq, event, role, digest)

    def finish(self) -> Iterator[LedgerProblem]:
        """Only the end of the chain tells whether an emptied text was redacted."""
        bad = self._corrupted | (self._emptied - self.redacted)
        yield from (problem for digest, problem in self._first_use.items() if digest in bad)
        for digest in bad - self._first_use.keys():
            yield _about_text("corrupted_text", digest, "does not match its hash")
        for digest in self.redacted - self._emptied:
            yield _about_text("unredacted_text", digest, "was redacted, but is not marked so")


def absent(snapshot: Snapshot, hashes: Collection[str]) -> set[str]:
    """Those that have no row, not even that of a redacted text."""
    lacking = set()
    for some in split_into_chunks(sorted(hashes)):
        chosen = among(snapshot, texts.c.hash, some)
        if snapshot.rows(select(func.count()).where(chosen))[0][0] != len(some):
            lacking |= set(some) - {
                row.hash for row in snapshot.rows(select(texts.c.hash).where(chosen))
            }
    return lacking


def version_faults(source: Reader, event: Event) -> Iterator[str]:
    if isinstance(event, ModelRegistered) and event.definition.hash() != event.version:
        yield f"Model version {short(event.version)} does not match its definition."
    if isinstance(event, BenchmarkRegistered):
        name = f"{event.benchmark}@{short(event.version)}"
        if benchmark_hash(event.items, event.prompt, event.scorer) != event.version:
            yield f"{name} does not match its items, prompt and scorer."
        stored = read_texts(source, (entry.text for entry in event.items))
        for entry in event.items:
            content = stored.get(entry.text, "")
            if matches(entry.text or "", content) and not _describes(entry, content):
                yield f"Item {entry.id} of {name} does not match its stored content."


def _describes(entry: ItemEntry, content: str) -> bool:
    try:
        actual = Item.model_validate_json(content).entry()
    except ValidationError:
        return False
    # A later release may spell the same item in other JSON.
    return vars(actual) | {"text": entry.text} == vars(entry)


def _about_use(code: Code, seq: int, event: Event, role: str, digest: str) -> LedgerProblem:
    run, item = run_of(event), getattr(event, "item", None)
    owner = (f" to item {item}" if item else "") + (f" in run {run}" if run else "")
    state = "missing" if code == "missing_text" else "corrupted"
    return LedgerProblem(
        code=code,
        message=f"The {role}{owner} is {state}: text {short(digest)}, event {seq} ({event.name}).",
        seq=seq,
        event=event.name,
        run=run,
        item=item,
        text=digest,
    )


def _about_text(code: Code, digest: str, fault: str) -> LedgerProblem:
    return LedgerProblem(code=code, message=f"Text {short(digest)} {fault}.", text=str(digest))
