"""Benchmarks of datacheck beside its peers. Start with `python -m benchmarks --help`."""
