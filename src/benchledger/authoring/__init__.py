"""Agents that write a benchmark from a spec. Start at `pipeline`."""
