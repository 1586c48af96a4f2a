"""Reads and derives the views of the ledger that the commands, gate and dashboard share."""
