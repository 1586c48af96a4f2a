"""Generates the built-in benchmarks from a seed, with computed answers.

Any change to a template's text, or to the order of its random draws, changes the items and so the
benchmark's version. A template's function name is part of its items' ids.
"""
