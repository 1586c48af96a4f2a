"""Audits a benchmark: its scorer's reliability, its items and its difficulty."""
