"""Finds the commit, or the edit of a prompt, that caused a drop."""
