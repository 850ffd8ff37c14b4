"""The branch and bound on boxes of plans."""
