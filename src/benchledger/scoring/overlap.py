"""The overlap scorers."""

from benchledger.scoring.text import Exact


class Chrf(Exact):
    name = "chrf"
    revision = 1


class Bleu(Exact):
    name = "bleu"
    revision = 1


class RougeL(Exact):
    name = "rouge_l"
    revision = 1
