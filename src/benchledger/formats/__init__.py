"""Reads users' files (datasets, tables, labels and predictions), within limits of size."""
