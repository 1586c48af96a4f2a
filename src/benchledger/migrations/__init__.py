"""Alembic migrations of the ledger's schema."""

VERSION_TABLE = "benchledger_version"
"""Not Alembic's default, which MLflow and Prefect use."""

REVISIONS = ("0001", "0002")
"""Oldest first. Listed here so that opening a current ledger need not load Alembic."""
