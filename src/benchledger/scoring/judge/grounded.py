"""The `grounded` scorer."""

from benchledger.scoring.text import Exact


class Grounded(Exact):
    name = "grounded"
    revision = 1
