"""The planning problem, its checks and its tables."""
