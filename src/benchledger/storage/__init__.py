"""Stores the ledger's events in SQLite or PostgreSQL, and queries the tables derived from them."""
