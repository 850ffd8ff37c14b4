"""A user's loss as a table of quadratic pieces, which shows whether it is convex.

The function is called on a symbol that follows sums, products and `abs` exactly. The symbol stands
for d = prediction − target, so that a large target costs no digits.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.numerics.deadline import until_deadline

# c + b·d + a·d², as (c, b, a).
Quadratic = tuple[float, float, float]


class QuadraticPieces(NamedTuple):
    """Row i's loss is `pieces[i, s]` from `breaks[i, s − 1]` to `breaks[i, s]`."""

    breaks: Floats
    pieces: Floats

    def at(self, d: Floats) -> tuple[Floats, Floats]:
        """The values and slopes at several d for each row."""
        c, b, a = self.pieces[:, 0].T[:, :, None]
        for s, start in enumerate(self.breaks.T, 1):
            is_past = d > start[:, None]
            pairs = zip(self.pieces[:, s].T, (c, b, a), strict=True)
            c, b, a = (np.where(is_past, new[:, None], old) for new, old in pairs)
        return c + d * (b + a * d), b + 2 * a * d

    def least(self, low: Floats, high: Floats) -> Floats:
        """Each row's least value for d from `low` to `high`."""
        b, a = self.pieces[:, :, 1], self.pieces[:, :, 2]
        vertices = np.divide(-b, 2 * a, out=np.zeros_like(b), where=a > 0)
        places = np.column_stack([self.breaks, vertices, low, high])
        return np.asarray(self.at(places.clip(low[:, None], high[:, None]))[0].min(axis=1))


def convex_pieces(loss: Callable[[Any, float], Any], targets: Floats) -> QuadraticPieces | None:
    """The loss at each target. None unless it is convex and quadratic in pieces at all of them."""
    values, places = np.unique(targets, return_inverse=True)
    traced = []
    for target in until_deadline(values.tolist()):
        try:
            symbol = _Symbol.of(loss(_Symbol([], [(target, 1.0, 0.0)]), target))
        except (TypeError, AttributeError):  # an operation that the symbol lacks
            return None
        if not symbol.is_convex():
            return None
        traced.append(symbol)
    most = max(len(symbol.breaks) for symbol in traced)
    breaks = [s.breaks + [math.inf] * (most - len(s.breaks)) for s in traced]
    pieces = [s.pieces + s.pieces[-1:] * (most - len(s.breaks)) for s in traced]
    return QuadraticPieces(np.array(breaks)[places], np.array(pieces)[places])


class _Symbol:
    __array_ufunc__ = None  # NumPy's scalars then leave the arithmetic to this class

    def __init__(self, breaks: list[float], pieces: list[Quadratic]) -> None:
        self.breaks, self.pieces = breaks, pieces

    @classmethod
    def of(cls, value: Any) -> "_Symbol":
        if isinstance(value, cls):
            return value
        if not isinstance(value, Real):
            raise TypeError
        return cls([], [(float(value), 0.0, 0.0)])

    def is_convex(self) -> bool:
        """No piece bends down, and no slope falls at a break, beyond rounding."""
        rounding = 1e-13 * max(abs(a) for _, _, a in self.pieces)
        for d, (left, right) in zip(self.breaks, pairwise(self.pieces), strict=True):
            terms = (right[1], 2 * right[2] * d, -left[1], -2 * left[2] * d)
            if sum(terms) < -1e-12 * sum(map(abs, terms)):
                return False
        return all(a >= -rounding and math.isfinite(c + b + a) for c, b, a in self.pieces)

    def __add__(self, other: Any) -> "_Symbol":
        return self._with(other, lambda p, q: (p[0] + q[0], p[1] + q[1], p[2] + q[2]))

    def __mul__(self, other: Any) -> "_Symbol":
        return self._with(other, _product)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "_Symbol":
        return self * -1.0

    def __sub__(self, other: Any) -> "_Symbol":
        return self + -_Symbol.of(other)

    def __rsub__(self, other: Any) -> "_Symbol":
        return -self + _Symbol.of(other)

    def __truediv__(self, other: Any) -> "_Symbol":
        return self * _Symbol.of(1 / other)

    def __pow__(self, power: Any) -> "_Symbol":
        if power not in (1, 2):
            raise TypeError
        return self if power == 1 else self * self

    def __bool__(self) -> bool:
        raise TypeError

    def __abs__(self) -> "_Symbol":
        starts, pieces = [], []
        spans = pairwise([-math.inf, *self.breaks, math.inf])
        for (low, high), (c, b, a) in zip(spans, self.pieces, strict=True):
            roots = sorted({root for root in _roots(c, b, a) if low < root < high})
            for start, end in pairwise([low, *roots, high]):
                d = _inside(start, end)
                starts.append(start)
                pieces.append((c, b, a) if c + d * (b + a * d) >= 0 else (-c, -b, -a))
        return _Symbol(starts[1:], pieces)

    def _with(self, other: Any, combine: Callable[[Quadratic, Quadratic], Quadratic]) -> "_Symbol":
        second = _Symbol.of(other)
        if not second.breaks:
            return _Symbol(self.breaks, [combine(p, second.pieces[0]) for p in self.pieces])
        breaks = sorted({*self.breaks, *second.breaks})
        pieces = [
            combine(*(s.pieces[bisect_right(s.breaks, start)] for s in (self, second)))
            for start in [-math.inf, *breaks]
        ]
        return _Symbol(breaks, pieces)


def _product(p: Quadratic, q: Quadratic) -> Quadratic:
    if (p[2] and (q[1] or q[2])) or (q[2] and p[1]):
        raise TypeError
    return p[0] * q[0], p[0] * q[1] + p[1] * q[0], p[0] * q[2] + p[1] * q[1] + p[2] * q[0]


def _roots(c: float, b: float, a: float) -> list[float]:
    """Where c + b·d + a·d² changes its sign."""
    if not a:
        return [-c / b] if b else []
    if (discriminant := b * b - 4 * a * c) <= 0:
        return []
    larger = -(b + math.copysign(math.sqrt(discriminant), b)) / 2
    return [larger / a, c / larger]


def _inside(low: float, high: float) -> float:
    """A point between two others, off their middle, where a square might touch zero."""
    if math.isinf(low):
        return 0.618 if math.isinf(high) else high - 1.618 * (1 + abs(high))
    return low + (1.618 * (1 + abs(low)) if math.isinf(high) else 0.382 * (high - low))
