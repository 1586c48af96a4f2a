"""Reaches models: the providers, and the client that adds retries, rate limits and budgets."""
