"""Optima by enumeration, sharing no code with the methods under test."""

import itertools
import math
from functools import cache

import numpy as np
from scipy.optimize import linprog, minimize


def ones(X):
    return np.column_stack([X, np.ones(len(X))])


def sides(loss):
    """The costs of a residual of 1 and of −1. A number stands for that quantile's loss."""
    return (1.0, 1.0) if loss == "absolute" else (loss, 1 - loss)


def piece_loss(A, y, w, loss, lower=-np.inf, upper=np.inf, linear=None, ridge=0.0):
    """min Σ w·loss(y − Aθ) + ridge·θ² + linear·θ over a box. Only squared loss has a ridge."""
    n, p = A.shape
    lower, upper = np.broadcast_to(lower, p), np.broadcast_to(upper, p)
    linear = np.zeros(p) if linear is None else linear
    if loss != "squared":
        return linprog(
            np.concatenate([linear, *np.outer(sides(loss), w)]),
            A_eq=np.hstack([A, np.eye(n), -np.eye(n)]) if n else None,
            b_eq=y if n else None,
            bounds=[*zip(lower, upper, strict=True), *[(0, None)] * (2 * n)],
        ).fun
    A = np.vstack([A * np.sqrt(w)[:, None], np.diag(np.sqrt(np.broadcast_to(ridge, p)))])
    y = np.append(y * np.sqrt(w), np.zeros(p))
    return min(_on_box_faces(A, y, linear, lower, upper))


def joint_loss(A, y, w, loss, lower, upper, linear, ridge, cone):
    """As `piece_loss`, with cone @ θ ≥ 0, and a ridge on either loss."""
    n = len(A)
    rows, floors = cone[cone.any(axis=1)], np.zeros(cone.any(axis=1).sum())
    bounds = [*zip(lower, upper, strict=True)]
    if loss != "squared":
        # The rows' losses are further unknowns.
        (a, b), eye = sides(loss), np.eye(n)
        rows = np.block([[rows, np.zeros((len(rows), n))], [a * A, eye], [-b * A, eye]])
        floors, bounds = np.concatenate([floors, a * y, -b * y]), bounds + [(0, None)] * n
        square, slope, constant = np.diag(np.append(ridge, np.zeros(n))), np.append(linear, w), 0
    else:
        square = A.T * w @ A + np.diag(ridge)
        slope, constant = linear - 2 * (w * y) @ A, w @ y**2
    vertex = linprog(
        slope * (loss != "squared" and not square.any()), -rows, -floors, bounds=bounds
    )
    if vertex.status == 2 or not square.any():
        return math.inf if vertex.status == 2 else constant + slope @ vertex.x
    best, point = math.inf, vertex.x
    above = {"type": "ineq", "fun": lambda v: rows @ v - floors, "jac": lambda v: rows}
    for _ in range(3):
        point = minimize(
            lambda v: (v @ square @ v + slope @ v, 2 * square @ v + slope),
            point,
            jac=True,
            method="SLSQP",
            bounds=bounds,
            constraints=[above] * bool(len(rows)),
            options={"ftol": 1e-14, "maxiter": 500},
        ).x
        if (rows @ point >= floors - 1e-7).all():
            best = min(best, constant + point @ square @ point + slope @ point)
    return best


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
    """`margin` has an entry for each row."""
    rows = argmax_rows(Z, labels, modes)
    if not len(rows):
        return True
    slope = (None, None) if margin is None else (-1, 1)
    bounds = ([slope] * (Z.shape[1] - 1) + [(None, None)]) * modes
    floors = np.ones(len(rows)) if margin is None else np.repeat(margin, modes - 1)
    return linprog(np.zeros(rows.shape[1]), -rows, -floors, bounds=bounds).status == 0


def tournament_labellings(Z, modes, rule=None, margin=None):
    lead = None if margin is None else 2 * margin  # two scores differ by twice a match's
    cuts = [s for s in itertools.product((0, 1), repeat=len(Z)) if separable(Z, s, 2, lead)]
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
    X, y = np.asarray(X, float), np.asarray(y, float)
    columns = list(options.get("split_on", range(X.shape[1])))
    size = min(options.get("max_split_columns", math.inf), len(columns))
    return min(
        _Enumeration(X, y, modes, options | {"split_on": list(subset)}).optimum()
        for subset in itertools.combinations(columns, size)
    )


def tree_partitions(Z, rows, boxes):
    """Every way in which a tree cuts `rows` into exactly this many boxes."""
    if boxes == 1:
        return {frozenset([rows])}
    lows = {tuple(i for i in rows if z[i] <= z[at]) for z in Z.T for at in rows} - {rows}
    return {
        below | above
        for low in lows
        for count in range(1, boxes)
        for below in tree_partitions(Z, low, count)
        for above in tree_partitions(Z, tuple(i for i in rows if i not in low), boxes - count)
    }


def shrinkage_of(A, Y, w, loss, strengths, common=None):
    """Each slope's price and the (outputs, slopes) that they are pulled to, as the manual says."""

    def variances(columns):
        return np.average((columns - np.average(columns, 0, w)) ** 2, 0, w).round(14)

    spread, height = np.sqrt(variances(A)), np.sqrt(variances(Y).mean()) or 1.0
    if common is None:
        assert loss == "squared", "other losses can have several best pieces"
        sizes, root = np.where(spread > 0, spread, np.inf), np.sqrt(w)[:, None]
        scaled = (A - np.average(A, 0, w)) / sizes
        common = (
            np.linalg.lstsq(scaled * root, (Y - np.average(Y, 0, w)) * root, 1e-10)[0].T / sizes
        )
    return strengths * w[w > 0].mean() * spread**2 / height ** (loss != "squared"), common


class _Enumeration:
    def __init__(self, X, y, modes, options):
        self.get, self.modes, self.n = options.get, modes, len(X)
        self.Y, self.loss = y.reshape(len(X), -1), self.get("loss", "squared")
        if self.loss == "quantile":
            self.loss = self.get("quantile", 0.5)
        self.w = np.asarray(self.get("sample_weight", np.ones(len(X))), float)
        self.term = self.get("perturbation")
        if hasattr(self.term, "points"):
            X = np.vstack([X, self.term.points])
        split = X[:, self.get("split_on", range(X.shape[1]))]
        powers = range(1, self.get("degree", 1) + 1)
        products = [t for r in powers for t in itertools.combinations_with_replacement(split.T, r)]
        self.Z = ones(np.reshape([np.prod(t, axis=0) for t in products], (-1, len(X))).T)
        regressors = list(self.get("regress_on", range(X.shape[1])))
        self.A = ones(X[:, regressors])
        self.shared = [regressors.index(c) for c in self.get("shared", ())]
        if self.get("continuous"):
            self.shared += [
                j for j, c in enumerate(regressors) if c not in self.get("split_on", regressors)
            ]
        self.leads = self.get("margin", 0.0) * (np.arange(len(X)) < self.n)
        self.margins = np.maximum(self.leads, 1e-6) if self.get("margin") else None
        self.upper = np.full(self.A.shape[1], self.get("coef_bound", np.inf), dtype=float)
        self.lower = -self.upper
        signs = [(c, sorted((0, s * np.inf))) for c, s in self.get("monotone", {}).items()]
        for column, (low, high) in (*self.get("slope_bounds", {}).items(), *signs):
            j = regressors.index(column)
            self.lower[j], self.upper[j] = max(self.lower[j], low), min(self.upper[j], high)
        self.ridge = np.append(np.full(self.A.shape[1] - 1, self.get("ridge", 0.0)), 0.0)
        # price·(θ − common)² is a ridge, a linear term and a constant.
        self.pull, self.offset = np.zeros((2, self.Y.shape[1], self.A.shape[1]))
        if strengths := self.get("shrinkage"):
            if isinstance(strengths, dict):
                strengths = np.array([strengths.get(c, 0.0) for c in regressors])
            if (aims := self.get("shrink_to")) is not None:
                aims = np.array([aims.get(c, 0.0) for c in regressors])
            data = self.A[: self.n, :-1], self.Y, self.w, self.loss
            prices, common = shrinkage_of(*data, strengths, aims)
            self.ridge[:-1] += prices
            self.pull[:, :-1], self.offset[:, :-1] = -2 * prices * common, prices * common**2
        self.piece = cache(self._piece)
        has_ridge = self.loss not in ("squared", "zero_one") and self.ridge.any()
        self.is_joint = self.get("continuous") or self.shared or has_ridge

    def optimum(self):
        if self.get("partition") == "tree":
            return self._best_tree()
        if self.get("partition") == "tournament":
            term = cache(self._match_term)
            cost = cache(lambda labels: self._exact(labels, self.cost(labels)))
            found = tournament_labellings(self.Z, self.modes, self.get("rule"), self.margins)
            return min(
                cost(labels) + sum(term(*pair) for pair in enumerate(sides))
                for labels, sides in found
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
            if not separable(self.Z, labels, self.modes, self.margins):
                continue
            cost = self._exact(labels, cost)
            if (tilt.any() or self.get("separation")) and cost - abs(tilt).sum() < best:
                used = self.modes if tilt.any() else max(labels) + 1
                rows = argmax_rows(self.Z, labels, used)
                leads = [
                    max(1e-8 * (l < k), self.leads[i])
                    for i, k in enumerate(labels)
                    for l in range(used)
                    if l != k
                ]
                cost += sphere_minimum(rows, leads, tilt[:used], self.get("separation"))
            best = min(best, cost)
        return best

    def _best_tree(self):
        rows, best = tuple(range(self.n)), math.inf
        labellings = [
            tuple(next(k for k, box in enumerate(sorted(boxes)) if i in box) for i in rows)
            for count in range(1, self.modes + 1)
            for boxes in tree_partitions(self.Z, rows, count)
        ]
        for cost, labels in sorted((self.cost(labels), labels) for labels in labellings):
            if cost < best:
                best = min(best, self._exact(labels, cost))
        return best

    def _exact(self, labels, cost):
        return self._joint(np.array(labels)) if self.is_joint and cost < math.inf else cost

    def cost(self, labels):
        """With each piece fitted alone, which is a lower bound where they are joint."""
        members = [tuple(i for i, own in enumerate(labels) if own == k) for k in range(self.modes)]
        if any(0 < sum(i < self.n for i in rows) < self.get("min_size", 1) for rows in members):
            return math.inf
        is_tilted = hasattr(self.term, "pieces")
        return sum(
            self.piece(rows, k * is_tilted) for k, rows in enumerate(members) if rows or is_tilted
        )

    def _are_intervals(self, labels):
        """A quick necessary condition on one column."""
        runs = [k for k, _ in itertools.groupby(np.array(labels)[self.Z[:, 0].argsort()])]
        return len(runs) == len(set(runs))

    def _match_term(self, match, sides):
        if not hasattr(self.term, "boundaries"):
            return 0.0
        rows = self.Z * (1 - 2 * np.array(sides))[:, None]
        return sphere_minimum(rows, self.leads, self.term.boundaries[match : match + 1])

    def _piece(self, members, k):
        rows, anchors = [i for i in members if i < self.n], [i for i in members if i >= self.n]
        total = 0.0
        for o, y in enumerate(self.Y.T):
            linear = self.term.pieces[k, o] if hasattr(self.term, "pieces") else 0 * self.A[0]
            linear = linear + sum(self.term.weights[i - self.n, o] * self.A[i] for i in anchors)
            if self.loss == "zero_one":
                total += min(self.w[rows] @ (y[rows] != s) + s * linear[-1] for s in (-1, 1))
            else:
                box, ridge = (self.lower, self.upper), self.ridge * (not self.shared)
                if self.loss == "squared" and not self.shared:
                    linear, total = linear + self.pull[o], total + self.offset[o].sum()
                total += piece_loss(
                    self.A[rows], y[rows], self.w[rows], self.loss, *box, linear, ridge
                )
        return total

    def _joint(self, labels):
        """All pieces at once: shared slopes, joins, or a ridge on absolute loss."""
        is_tilted, p = hasattr(self.term, "pieces"), self.A.shape[1]
        used = range(self.modes) if is_tilted else sorted(set(labels))
        names = [[(-1 if j in self.shared else k, j) for j in range(p)] for k in range(self.modes)]
        unknowns = sorted({name for k in used for name in names[k]})
        # place[k] takes the unknowns to mode k's coefficients.
        place = np.array([[[name == u for u in unknowns] for name in own] for own in names], float)
        A, kinds = np.einsum("ij,iju->iu", self.A, place[labels]), [j for _, j in unknowns]
        linears = np.zeros((self.Y.shape[1], len(unknowns)))
        if is_tilted:
            linears = np.einsum("koj,kju->ou", self.term.pieces, place)
        elif self.term is not None:
            linears = self.term.weights.T @ A[self.n :]
        given = self.w, self.loss, self.lower[kinds], self.upper[kinds]
        linears = linears + self.pull[:, kinds]
        return self.offset[:, kinds].sum() + min(
            sum(
                joint_loss(A[: self.n], y, *given, linear, self.ridge[kinds], cone)
                for y, linear in zip(self.Y.T, linears, strict=True)
            )
            for cone in (np.reshape(rows, (-1, len(kinds))) for rows in self._joins(labels, place))
        )

    def _joins(self, labels, place):
        """For each pattern of bends, rows r such that the fit is continuous if r @ θ ≥ 0."""
        if not (shape := self.get("continuous")):
            return [[]]
        signs, used = {"convex": [1], "concave": [-1], True: [1, -1]}[shape], set(labels)

        def rise(i, l):
            return self.A[i] @ (place[labels[i]] - place[l])

        if self.Z.shape[1] != 2:
            return [[s * rise(i, l) for i in range(self.n) for l in used] for s in signs]
        neighbours = itertools.pairwise(self.Z[:, 0].argsort())
        knots = [(a, b) for a, b in neighbours if labels[a] != labels[b]]
        joins = np.array([[rise(a, labels[b]), rise(b, labels[a])] for a, b in knots])
        patterns = itertools.product(signs, repeat=len(knots))
        return [[s * join for s, join in zip(bends, joins, strict=True)] for bends in patterns]
