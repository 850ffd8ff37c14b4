"""A Pyomo model to a solver, and the answer back."""
