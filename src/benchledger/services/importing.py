"""Imports results that were measured elsewhere."""

from benchledger.running.importing import import_files

__all__ = ["import_files"]
