"""Benchmarks. `tests/bench/run --help` lists them."""
