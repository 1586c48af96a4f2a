"""Selects small weighted benchmarks that rank models as large ones do. Start at `pipeline`."""
