"""Budgeted and recorded model calls: the parts that need both the models and the ledger."""
