"""Compilation, factorisations and small solvers. Nothing here knows of piecewise-affine models."""
