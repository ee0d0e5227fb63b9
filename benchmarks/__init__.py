"""Benchmarks against other libraries. Run them with `python run.py bench`."""
