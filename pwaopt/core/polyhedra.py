"""A convex part of a mode's region."""

from typing import NamedTuple

from pwaopt.numerics.arrays import Bools, Floats


class Polyhedron(NamedTuple):
    """The points with A x ≤ b, and A x < b in the `strict` rows, all of which take `mode`."""

    mode: int
    A: Floats
    b: Floats
    strict: Bools

    def contains(self, rows: Floats) -> Bools:
        slack = self.b - rows @ self.A.T
        inside: Bools = ((slack > 0) | ((slack == 0) & ~self.strict)).all(axis=1)
        return inside
