"""A simulated arm, for the demo, tests and benchmarks."""
