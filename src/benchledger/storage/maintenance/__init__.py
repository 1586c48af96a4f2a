"""Maintains a whole ledger: verifies, rebuilds, exports, restores and redacts it."""
