"""Notices an edit to the notes of items, such as their metadata, where a scorer reads them.

Notes are in no item's hash at first, and stored hashes never change. So an item's notes enter its
hash once they differ from those that the ledger has for it. The edit then counts as a corrected
reference does: it makes a new version, under which a baseline is scored anew.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import MissingLedgerError
from benchledger.domain.items import Item
from benchledger.scoring.registry import load_scorer, traits_of
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import item_texts


def with_edited_notes(project: Project, benchmark: Benchmark) -> Benchmark:
    if not traits_of(benchmark.scorer).may_read_notes:
        return benchmark
    edited: set[str] = set()
    with suppress(MissingLedgerError), project.open(create=False) as store:
        edited = _edited(store, benchmark)
    if not edited or not load_scorer(benchmark.scorer, project.folder).reads_notes:
        return benchmark
    items = (
        item.model_copy(update={"notes_hashed": True}) if item.id in edited else item
        for item in benchmark.items
    )
    return replace(benchmark, items=tuple(items))


def _edited(source: Reader, benchmark: Benchmark) -> set[str]:
    """The ids of the items that some stored version has with other notes."""
    versions = item_texts(source, benchmark.name)
    own = versions.get(benchmark.version)
    if own and all(entry.text in own[entry.hash] for entry in benchmark.entries):
        return set()
    # An item's copies share its hash, and may each have notes of their own.
    unlike = defaultdict(set)
    for entry in benchmark.entries:
        for stored in versions.values():
            if (digests := stored.get(entry.hash)) and entry.text not in digests:
                unlike[entry.id].add(frozenset(digests))
    texts = read_texts(source, {text for sets in unlike.values() for each in sets for text in each})
    notes = {digest: Item.model_validate_json(text).notes() for digest, text in texts.items()}
    return {
        item.id
        for item in benchmark.items
        for copies in unlike.get(item.id, ())
        if copies <= notes.keys() and item.notes() not in [notes[digest] for digest in copies]
    }
