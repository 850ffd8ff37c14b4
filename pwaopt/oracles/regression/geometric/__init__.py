"""The branch and bound on the geometry of convex regions."""
