"""Questions about what the ledger holds, shared by commands and dashboard."""
