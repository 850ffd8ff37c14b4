"""The Pyomo model of a regression problem."""
