"""The regression problem, its checks and its scaled data."""
