"""The three methods for regression problems."""
