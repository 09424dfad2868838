"""Suites, comparisons and benchmarks: whether a change of prompt, model or team made things better."""
