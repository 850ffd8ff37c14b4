"""Streams, adversaries, noise and benchmark systems."""
