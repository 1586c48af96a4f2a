"""Generates questions about a wholesale business's database, to be answered in SQL."""
