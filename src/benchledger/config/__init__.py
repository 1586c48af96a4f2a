"""Reads the project file, and resolves names to models, scorers and benchmarks."""
