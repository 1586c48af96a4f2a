"""Looks after a whole ledger: verifies, rebuilds, moves and redacts it."""
