"""Generates episodes at a shop's support desk, which are scored on the orders' final state."""
