"""Reads results that were measured elsewhere, such as other tools' logs, and records them."""
