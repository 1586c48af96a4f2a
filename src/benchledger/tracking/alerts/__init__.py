"""Sends alerts about what a night found, and keeps a lasting finding from being sent again."""
