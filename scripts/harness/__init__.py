"""Runs real programs on an installed Weft, as an ordinary user. Shared by tests and benchmarks."""
