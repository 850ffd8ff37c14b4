"""Fits whose pieces meet."""
