"""The Pyomo formulations. Algebra only."""
