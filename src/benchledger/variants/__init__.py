"""Adds robustness variants and counterfactual pairs to a benchmark, and measures their effect.

A variant is a copy of an item with other wording and the same answer. The rules that keep the
answer intact rest on English word lists, and can miss a case.
"""
