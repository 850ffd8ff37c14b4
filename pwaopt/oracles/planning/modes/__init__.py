"""The branch and bound on sequences of modes, and the convex programs that they leave."""
