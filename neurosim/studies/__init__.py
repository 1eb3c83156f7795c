"""Experiments that take many runs: backend comparisons, sweeps and word-length searches."""
