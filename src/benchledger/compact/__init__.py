"""Small weighted benchmarks that rank models as large ones do. Start at `compacting.compact`."""
