"""Rayplex beside its peers, in one run. `docs/benchmarks.md` describes the method."""
