"""The Pyomo models of a planning problem."""
