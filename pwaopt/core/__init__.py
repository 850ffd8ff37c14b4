"""Partitions, functions, systems, problems and results. NumPy only."""
