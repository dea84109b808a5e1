"""End-to-end benchmarks of dissensus and its baselines. See `python -m benchmarks --help`."""
