"""Searches for the best tree of boxes."""
