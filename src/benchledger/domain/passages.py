"""Defines a passage: the part of a user's document from which an item is written."""

from benchledger.domain.values import FrozenModel, Text


class DocumentPassage(FrozenModel):
    id: Text
    """Unique among a spec's documents, and the same on every machine."""
    document: Text
    section: Text
    """The document and the headings or page under which the passage stands, for a reader."""
    text: Text
