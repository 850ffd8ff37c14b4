"""Exact fits by dynamic programming, when one column decides the regions."""
