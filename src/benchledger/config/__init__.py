"""The project file, and how names on the command line become models and benchmarks."""
