"""The `retrieval` scorer."""

from benchledger.scoring.text import Exact


class Retrieval(Exact):
    name = "retrieval"
    revision = 1
