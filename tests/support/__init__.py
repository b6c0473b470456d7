"""Real servers and clusters for the tests and the benchmarks."""
