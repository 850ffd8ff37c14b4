"""Rules that send a point to a mode."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from pwaopt.numerics.arrays import Floats, Ints

KINDS = ("argmax", "tournament", "tree")

# A user's tournament rule: wins[k, l] says whether k beats l; the answer is the mode.
MatchRule = Callable[[np.ndarray], int]


@cache
def monomials(n_columns: int, degree: int) -> tuple[tuple[int, ...], ...]:
    """The columns multiplied in each term of degree 1 to `degree`, lowest degree first."""
    return tuple(
        term
        for order in range(1, degree + 1)
        for term in combinations_with_replacement(range(n_columns), order)
    )


def lift(points: Floats, degree: int) -> Floats:
    """Each point's monomials: a polynomial boundary is affine in them."""
    if degree == 1 or points.shape[1] == 0:
        return points
    terms = monomials(points.shape[1], degree)
    return np.column_stack([points[:, term].prod(axis=1) for term in terms])


def matches(n_modes: int) -> list[tuple[int, int]]:
    """The pairs k < l, in the order of a tournament's weights."""
    return list(combinations(range(n_modes), 2))


def players(n_matches: int) -> int:
    """The number of modes in a tournament of this many matches."""
    return (1 + math.isqrt(1 + 8 * n_matches)) // 2


def outcome_wins(outcome: int, n_modes: int) -> np.ndarray:
    """wins[k, l] for the outcome whose bit p says that match p went to its higher mode."""
    wins = np.zeros((n_modes, n_modes), dtype=bool)
    for match, (low, high) in enumerate(matches(n_modes)):
        wins[(high, low) if outcome >> match & 1 else (low, high)] = True
    return wins


def most_wins(wins: np.ndarray) -> int:
    """The paper's rule: the lowest mode with most wins."""
    return int(wins.sum(axis=1).argmax())


@cache
def rule_table(rule: MatchRule, n_modes: int) -> tuple[int, ...]:
    """The mode that `rule` gives to each outcome. A table, unlike a function, can be stored."""
    outcomes = range(2 ** len(matches(n_modes)))
    return tuple(int(rule(outcome_wins(outcome, n_modes))) for outcome in outcomes)


@dataclass(frozen=True, eq=False)
class Partition:
    """Regions from scores `weights @ (monomials of (x[columns] - origin), 1)`.

    "argmax" has one score per mode, and the first largest wins. "tournament" has one per match
    k < l: k wins above zero, l below, both at zero, and the lowest mode with most wins takes the
    point. With a `rule` table, a tied match goes to k and the table names the mode.

    The origin keeps scores accurate on columns with a large offset, such as timestamps.

    Parameters
    ----------
    weights : ndarray of shape (scores, terms + 1)
        Each score's coefficients, with the constant last.
    columns : tuple of int
        The columns that the regions use.
    origin : ndarray of shape (len(columns),)
        The point from which those columns are measured.
    kind : {"argmax", "tournament"}, default "argmax"
        How the scores decide the mode.
    degree : int, default 1
        The highest degree of a monomial.
    rule : tuple of int, optional
        The mode for each outcome of a tournament, as `rule_table` gives it.

    Examples
    --------
    >>> sides = Partition(np.array([[-1.0, 0.0], [1.0, 0.0]]), (0,), np.zeros(1))
    >>> sides.modes(np.array([[-2.0], [3.0]])).tolist()
    [0, 1]
    """

    weights: Floats
    columns: tuple[int, ...]
    origin: Floats
    kind: str = "argmax"
    degree: int = 1
    rule: tuple[int, ...] | None = None

    @property
    def n_modes(self) -> int:
        count = len(self.weights)
        return count if self.kind == "argmax" else players(count)

    @property
    def used_columns(self) -> tuple[int, ...]:
        """Those of `columns` on which some score depends."""
        terms = zip(monomials(len(self.columns), self.degree), self.weights.T, strict=False)
        used = {place for term, weights in terms if weights.any() for place in term}
        return tuple(self.columns[place] for place in sorted(used))

    @property
    def has_guards(self) -> bool:
        """Whether each mode has one affine score, as a `PWASystem` needs."""
        return self.kind == "argmax" and self.degree == 1

    def scores(self, rows: Floats) -> Floats:
        terms = lift(rows[:, self.columns] - self.origin, self.degree)
        return terms @ self.weights[:, :-1].T + self.weights[:, -1]

    def modes(self, rows: Floats) -> Ints:
        scores = self.scores(rows)
        if self.kind == "tournament":
            if self.rule is not None:
                outcomes: Ints = (scores < 0) @ (1 << np.arange(scores.shape[1]))
                return np.array(self.rule)[outcomes]
            sides = np.eye(self.n_modes)[np.array(matches(self.n_modes), int).reshape(-1, 2).T]
            scores = (scores >= 0) @ sides[0] + (scores <= 0) @ sides[1]
        return np.asarray(scores.argmax(axis=1))
