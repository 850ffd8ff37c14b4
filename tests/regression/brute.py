"""Optima by enumeration, sharing no code with the methods under test."""

import itertools
import math
from functools import cache

import numpy as np
from scipy.optimize import linprog


def ones(X):
    return np.column_stack([X, np.ones(len(X))])


def piece_loss(A, y, w, loss, lower=-np.inf, upper=np.inf, linear=None, ridge=0.0, cone=None):
    """min Σ w·loss(y − Aθ) + ridge·θ² + linear·θ over a box, with cone @ θ ≥ 0."""
    n, p = A.shape
    lower, upper = np.broadcast_to(lower, p), np.broadcast_to(upper, p)
    linear = np.zeros(p) if linear is None else linear
    if loss == "absolute":
        cone = np.zeros((0, p)) if cone is None else cone
        return linprog(
            np.concatenate([linear, w, w]),
            A_ub=np.hstack([-cone, np.zeros((len(cone), 2 * n))]),
            b_ub=np.zeros(len(cone)),
            A_eq=np.hstack([A, np.eye(n), -np.eye(n)]) if n else None,
            b_eq=y if n else None,
            bounds=[*zip(lower, upper, strict=True), *[(0, None)] * (2 * n)],
        ).fun
    A = np.vstack([A * np.sqrt(w)[:, None], np.diag(np.sqrt(np.broadcast_to(ridge, p)))])
    y = np.append(y * np.sqrt(w), np.zeros(p))
    if cone is not None:
        return min(_on_faces(A, y, cone))
    return min(_on_box_faces(A, y, linear, lower, upper))


def _on_faces(A, y, cone):
    for count in range(min(len(cone), A.shape[1]) + 1):
        for tight in itertools.combinations(cone, count):
            _, lengths, axes = np.linalg.svd(np.array([*tight, 0 * A[0]]))
            free = axes[(lengths > 1e-9).sum() :].T
            theta = free @ np.linalg.lstsq(A @ free, y, rcond=1e-10)[0]
            if (cone @ theta >= -1e-9).all():
                yield np.square(y - A @ theta).sum()


def _on_box_faces(A, y, linear, lower, upper):
    ends = [
        [0, *[-1] * int(low > -np.inf), *[1] * int(high < np.inf)]
        for low, high in zip(lower, upper, strict=True)
    ]
    for face in map(np.array, itertools.product(*ends)):
        theta, free = np.where(face < 0, lower, np.where(face > 0, upper, 0.0)), face == 0
        right = A[:, free].T @ (y - A @ theta) - linear[free] / 2
        theta[free] = np.linalg.lstsq(A[:, free].T @ A[:, free], right, rcond=1e-11)[0]
        if ((lower <= theta) & (theta <= upper)).all():
            yield np.square(y - A @ theta).sum() + linear @ theta


def argmax_rows(Z, labels, modes):
    """Rows r with r @ w > 0 exactly when the scores w give these labels."""
    unit = np.eye(modes)
    pairs = [(i, k, l) for i, k in enumerate(labels) for l in range(modes) if l != k]
    rows = [np.kron(unit[k] - unit[l], Z[i]) for i, k, l in pairs]
    return np.reshape(rows, (len(pairs), modes * Z.shape[1]))


def separable(Z, labels, modes, margin=None):
    rows = argmax_rows(Z, labels, modes)
    if not len(rows):
        return True
    slope = (None, None) if margin is None else (-1, 1)
    bounds = ([slope] * (Z.shape[1] - 1) + [(None, None)]) * modes
    floors = np.full(len(rows), margin or 1.0)
    return linprog(np.zeros(rows.shape[1]), -rows, -floors, bounds=bounds).status == 0


def tournament_labellings(Z, modes, rule=None):
    cuts = [s for s in itertools.product((0, 1), repeat=len(Z)) if separable(Z, s, 2)]
    pairs = list(itertools.combinations(range(modes), 2))

    @cache
    def winner(outcome):
        wins = np.zeros((modes, modes), dtype=bool)
        for pair, upset in zip(pairs, outcome, strict=True):
            wins[pair[upset], pair[1 - upset]] = True
        return rule(wins) if rule else int(wins.sum(axis=1).argmax())

    for sides in itertools.product(cuts, repeat=len(pairs)):
        yield tuple(map(winner, zip(*sides, strict=True))), sides


def sphere_minimum(rows, leads, cost, separation=None):
    """min cost·w over rows @ w ≥ leads, each vector on the max-norm sphere, slopes apart."""
    count, terms = cost.shape
    unit = np.eye(cost.size).reshape(count, terms, -1)
    ways = [
        [sign * (unit[k, j] - unit[l, j]) for j in range(terms - 1) for sign in (-1, 1)]
        for k, l in (itertools.combinations(range(count), 2) if separation else ())
    ]
    faces = [[sign * unit[k, j] for j in range(terms) for sign in (-1, 1)] for k in range(count)]
    floors = np.concatenate([leads, np.ones(count), [separation] * len(ways)])
    best = math.inf
    for extra in itertools.product(*faces, *ways):
        answer = linprog(
            cost.ravel(),
            -np.vstack([rows, *extra]),
            -floors,
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10},
        )
        best = min(best, answer.fun if answer.status == 0 else math.inf)
    return best


def optimum(X, y, modes, **options):
    """The optimum of `ERMProblem(X, y, modes, **options)`, for options with numbered columns."""
    return _Enumeration(np.asarray(X, float), np.asarray(y, float), modes, options).optimum()


class _Enumeration:
    def __init__(self, X, y, modes, options):
        self.get, self.modes, self.n = options.get, modes, len(X)
        self.Y, self.loss = y.reshape(len(X), -1), self.get("loss", "squared")
        self.w = np.asarray(self.get("sample_weight", np.ones(len(X))), float)
        self.term = self.get("perturbation")
        if hasattr(self.term, "points"):
            X = np.vstack([X, self.term.points])
        split = X[:, self.get("split_on", range(X.shape[1]))]
        powers = range(1, self.get("degree", 1) + 1)
        products = [t for r in powers for t in itertools.combinations_with_replacement(split.T, r)]
        self.Z = ones(np.reshape([np.prod(t, axis=0) for t in products], (-1, len(X))).T)
        self.A = ones(X[:, self.get("regress_on", range(X.shape[1]))])
        self.upper = np.full(self.A.shape[1], self.get("coef_bound", np.inf), dtype=float)
        self.lower = -self.upper
        for j, (low, high) in self.get("slope_bounds", {}).items():
            self.lower[j], self.upper[j] = max(self.lower[j], low), min(self.upper[j], high)
        self.ridge = np.append(np.full(self.A.shape[1] - 1, self.get("ridge", 0.0)), 0.0)
        self.piece = cache(self._piece)

    def optimum(self):
        if self.get("partition") == "tournament":
            term = cache(self._match_term)
            return min(
                self.cost(labels) + sum(term(*pair) for pair in enumerate(sides))
                for labels, sides in tournament_labellings(self.Z, self.modes, self.get("rule"))
            )
        labellings = itertools.product(range(self.modes), repeat=len(self.Z))
        tilt = getattr(self.term, "boundaries", np.zeros((self.modes, self.Z.shape[1])))
        if not hasattr(self.term, "boundaries"):
            labellings = (
                s
                for s in labellings
                if all(k <= max(s[:i], default=-1) + 1 for i, k in enumerate(s))
            )
        best = math.inf
        for cost, labels in sorted((self.cost(labels), labels) for labels in labellings):
            if cost - abs(tilt).sum() >= best:
                break
            if self.Z.shape[1] == 2 and not self._are_intervals(labels):
                continue
            if not separable(self.Z, labels, self.modes, self.get("margin")):
                continue
            if self.get("continuous") or self.get("shared"):
                cost = self._joint(np.array(labels))
            if tilt.any() or self.get("separation"):
                rows = argmax_rows(self.Z, labels, self.modes)
                leads = [1e-8 * (l < k) for k in labels for l in range(self.modes) if l != k]
                cost += sphere_minimum(rows, leads, tilt, self.get("separation"))
            best = min(best, cost)
        return best

    def cost(self, labels):
        members = [tuple(i for i, own in enumerate(labels) if own == k) for k in range(self.modes)]
        if any(0 < sum(i < self.n for i in rows) < self.get("min_size", 1) for rows in members):
            return math.inf
        is_tilted = hasattr(self.term, "pieces")
        return sum(self.piece(rows, k * is_tilted) for k, rows in enumerate(members))

    def _are_intervals(self, labels):
        """A quick necessary condition on one column."""
        runs = [k for k, _ in itertools.groupby(np.array(labels)[self.Z[:, 0].argsort()])]
        return len(runs) == len(set(runs))

    def _match_term(self, match, sides):
        if not hasattr(self.term, "boundaries"):
            return 0.0
        rows = self.Z * (1 - 2 * np.array(sides))[:, None]
        return sphere_minimum(rows, np.zeros(len(rows)), self.term.boundaries[match : match + 1])

    def _piece(self, members, k):
        rows, anchors = [i for i in members if i < self.n], [i for i in members if i >= self.n]
        total = 0.0
        for o, y in enumerate(self.Y.T):
            linear = self.term.pieces[k, o] if hasattr(self.term, "pieces") else 0 * self.A[0]
            linear = linear + sum(self.term.weights[i - self.n, o] * self.A[i] for i in anchors)
            if self.loss == "zero_one":
                total += min(self.w[rows] @ (y[rows] != s) + s * linear[-1] for s in (-1, 1))
            else:
                box, ridge = (self.lower, self.upper), self.ridge * (not self.get("shared"))
                total += piece_loss(
                    self.A[rows], y[rows], self.w[rows], self.loss, *box, linear, ridge
                )
        return total

    def _joint(self, labels):
        """All pieces at once: shared slopes, or joins."""
        used, p, shape = labels.max() + 1, self.A.shape[1], self.get("continuous")
        A = np.array([np.kron(np.eye(used)[k], row) for k, row in zip(labels, self.A, strict=True)])
        if not shape:
            shared = np.tile(np.isin(range(p), self.get("shared")), used)
            kinds = [*self.get("shared"), *np.tile(range(p), used)[~shared]]
            A = np.hstack([self.A[:, self.get("shared")], A[:, ~shared]])
            box, ridge = (self.lower[kinds], self.upper[kinds]), self.ridge[kinds]
            return sum(piece_loss(A, y, self.w, self.loss, *box, None, ridge) for y in self.Y.T)
        signs = {"convex": [1], "concave": [-1], True: [1, -1]}[shape]
        cones = [sign * argmax_rows(self.A, labels, used) for sign in signs]
        if p == 2:
            x, unit = self.A[:, 0], np.eye(used)
            order = sorted(range(used), key=lambda k: x[labels == k][0])
            joins = [
                np.kron(unit[k] - unit[l], [[x[labels == k].max(), 1], [-x[labels == l].min(), -1]])
                for k, l in itertools.pairwise(order)
            ]
            cones = [
                np.reshape([s * join for s, join in zip(bends, joins, strict=True)], (-1, 2 * used))
                for bends in itertools.product(signs, repeat=used - 1)
            ]
        signed = np.kron(np.eye(used), np.eye(p)[self.lower == 0])
        cones = [np.vstack([cone, signed]) for cone in cones]
        return min(piece_loss(A, self.Y[:, 0], self.w, self.loss, cone=cone) for cone in cones)
