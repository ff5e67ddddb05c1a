"""Measures Weft beside its peers. `make bench` runs it."""
