"""A mixed-integer quadratic program as matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array, csr_array

from pwaopt.numerics.arrays import Bools, Floats
from pwaopt.solvers.session import Answer, Limits

Products = list[tuple[int, int, float]]


@dataclass(frozen=True)
class MatrixProgram:
    """Minimise offset + cost·x + Σ products; row_lower ≤ matrix x + Σ row_products ≤ row_upper.

    A product (i, j, q) stands for q·x[i]·x[j], with i ≤ j.
    """

    cost: Floats
    offset: float
    products: Products
    matrix: csr_array
    row_products: dict[int, Products]
    row_lower: Floats
    row_upper: Floats
    lower: Floats
    upper: Floats
    integer: Bools

    def objective(self, x: Floats) -> float:
        return float(
            self.offset + self.cost @ x + sum(q * x[i] * x[j] for i, j, q in self.products)
        )

    def admits(self, x: Floats) -> bool:
        """Whether x meets the linear rows and is integral, to the solvers' tolerance."""
        rows = self.matrix @ x
        breaches = (self.row_lower - rows, rows - self.row_upper, abs(x - x.round())[self.integer])
        return all(breach.max(initial=0) <= 1e-7 for breach in breaches)

    def rounded(self, x: Floats) -> Floats:
        return np.where(self.integer, x.round(), x)

    def hessian(self) -> csr_array:
        """The symmetric H for which the products sum to x·Hx / 2."""
        i, j, q = zip(*self.products, strict=True)
        upper = coo_array((q, (i, j)), shape=(len(self.cost),) * 2)
        return csr_array(upper + upper.T)

    def with_integers_of(self, x: Floats) -> "MatrixProgram":
        """The continuous program that is left when the integers are fixed at their values in x."""
        return replace(
            self,
            lower=np.where(self.integer, x.round(), self.lower),
            upper=np.where(self.integer, x.round(), self.upper),
            integer=np.zeros_like(self.integer),
        )


Engine = Callable[[MatrixProgram, Limits, Floats | None], tuple[Answer, Floats | None]]
