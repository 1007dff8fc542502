"""Measurements. Each module is a command; docs/benchmarks.md has the method and the figures."""
