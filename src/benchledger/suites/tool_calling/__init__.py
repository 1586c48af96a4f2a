"""Generates requests that a model must meet by calling invented tools."""
