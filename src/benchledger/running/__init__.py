"""Executes runs: asks a model for each item, scores the answers and records them."""
