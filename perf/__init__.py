"""Measurements of speed and memory. See docs/measurements.md."""
