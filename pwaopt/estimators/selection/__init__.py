"""Choosing among models."""
