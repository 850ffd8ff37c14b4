"""A regression problem's data, centred and scaled for computing, and the way back."""

from functools import cached_property

import numpy as np

from pwaopt.core.arrays import with_ones
from pwaopt.core.function import PWAFunction, at_zero
from pwaopt.core.partition import Partition, lift
from pwaopt.core.perturbations import Anchors
from pwaopt.core.regression.problem import ERMProblem
from pwaopt.numerics.arrays import RESOLUTION, Floats, Ints

_SAMPLE = 2048
# A regressor that the others explain to this share is replaced by what they leave.
_NEARLY_DEPENDENT = 1e-6


class Design:
    """The rows are the problem's, followed by its anchors, which have weight zero.

    `gates` are the boundary terms, whitened, with a column of ones. `table` is the scaled
    regressors, a column of ones, and the scaled targets. A loss on it times `unit` is the user's.

    With `conditioned`, the data is made safe for the searches' arithmetic: nearly dependent
    regressors are orthogonalised, and a few extreme weights are capped, which only lowers bounds.
    """

    def __init__(self, problem: ERMProblem, *, conditioned: bool = False) -> None:
        self.problem, loss = problem, problem.loss_function
        self.n_rows = len(problem.X)
        self.X, targets, self.weights = problem.X, problem.targets, problem.weights
        if isinstance(anchors := problem.perturbation, Anchors):
            self.X = np.vstack([self.X, anchors.points])
            targets = np.vstack([targets, np.zeros_like(anchors.weights)])
            self.weights = np.concatenate([self.weights, np.zeros(len(anchors.points))])

        self.split_origin = centre_of(self.X[:, problem.split_columns])
        if problem.unit_boundaries or (problem.margin and problem.degree > 1):
            self.split_origin = np.zeros_like(self.split_origin)
        regressors = self.X[:, problem.regress_columns]
        self.origin = centre_of(regressors)
        self.spread = spread_of(regressors - self.origin)
        self.level, self.height = np.zeros(targets.shape[1]), 1.0
        if loss.is_residual:
            self.level = centre_of(problem.targets)
            self.height = float(spread_of((problem.targets - self.level).reshape(-1, 1))[0])
        self.width = len(self.origin) + 1
        self.table = np.ones((len(self.X), self.width + targets.shape[1]))
        self.table[:, : self.width - 1] = (regressors - self.origin) / self.spread
        self.table[:, self.width :] = (targets - self.level) / self.height
        positive = self.weights[self.weights > 0]
        middle = (len(positive) - 1) // 2
        typical = float(np.partition(positive, middle)[middle]) if len(positive) else 1.0
        self.weights = self.weights / typical
        self.unit = typical * self.height**loss.power
        # The table's regressors are the scaled ones times this, if there is one.
        self.mixing: Floats | None = None
        self.heaviest = 1e7**loss.power
        if conditioned and loss.has_fit:
            self.weights = self.capped_weights(self.heaviest)
        if conditioned and problem.has_free_pieces and not problem.continuous:
            self._orthogonalise()

    def capped_weights(self, cap: float) -> Floats:
        """The weights, cut down to `cap` if the pieces could fit all heavier rows exactly."""
        heavy = np.count_nonzero(self.weights > cap)
        is_few = 0 < heavy <= self.width * self.problem.n_modes
        return np.minimum(self.weights, cap) if is_few else self.weights

    def nearly_dependent(self, share: float) -> Ints:
        """The regressors that earlier ones explain to this share, but not to rounding."""
        left = self._unexplained
        return np.flatnonzero((left > RESOLUTION / 2) & (left < share))

    @cached_property
    def _unexplained(self) -> Floats:
        """The size of what the constant and the earlier regressors leave of each regressor."""
        if self.width < 3 or not len(self.table):
            return np.empty(0)
        rows = _sample(self.table)[:, [self.width - 1, *range(self.width - 1)]]
        return np.asarray(abs(np.diagonal(np.linalg.qr(rows, mode="r"))[1:]) / np.sqrt(len(rows)))

    def _orthogonalise(self) -> None:
        """Rounding in a fit grows with the condition number, and would lift a bound."""
        for j in self.nearly_dependent(_NEARLY_DEPENDENT):
            others, sample = [*range(j), self.width - 1], _sample(self.regressors)
            step = np.eye(self.width)
            step[others, j] = -np.linalg.lstsq(sample[:, others], sample[:, j], rcond=1e-13)[0]
            left = self.regressors @ step[:, j]
            size = np.sqrt(np.square(left).mean())
            step[:, j] /= size
            self.table[:, j] = left / size
            self.mixing = step if self.mixing is None else self.mixing @ step
            vars(self).pop("_unexplained", None)

    @property
    def regressors(self) -> Floats:
        return self.table[:, : self.width]

    @property
    def targets(self) -> Floats:
        return self.table[:, self.width :]

    @cached_property
    def point_table(self) -> Floats:
        """The points that the fit must pass through, as rows of the table."""
        stated = self.problem.segments
        regressors = (stated.points[:, self.problem.regress_columns] - self.origin) / self.spread
        return np.column_stack([with_ones(regressors), (stated.values - self.level) / self.height])

    @cached_property
    def terms(self) -> Floats:
        """The boundary terms in the user's units."""
        return lift(self.X[:, self.problem.split_columns] - self.split_origin, self.problem.degree)

    @cached_property
    def term_spread(self) -> Floats:
        return spread_of(self.terms - centre_of(self.terms))

    @cached_property
    def whitening(self) -> Floats:
        """Takes (terms, 1) to `gates`, and drops directions in which no row varies."""
        centre, spread = centre_of(self.terms), self.term_spread
        scaled = (self.terms - centre) / spread
        if not scaled.size:
            return np.eye(len(centre) + 1)[:, -1:]
        # Outliers are pulled in, so that they do not squeeze the other rows together.
        pull = 1 / np.maximum(1.0, np.sqrt(np.einsum("ij,ij->i", scaled, scaled) / len(centre)) / 3)
        mean = pull**2 @ scaled / (pull @ pull)
        triangle = np.linalg.qr((scaled - mean) * pull[:, None], mode="r")
        _, lengths, axes = np.linalg.svd(triangle / np.sqrt(len(scaled)), full_matrices=False)
        kept = lengths > RESOLUTION
        linear = axes[kept].T / lengths[kept] / spread[:, None]
        shift = -(centre + mean * spread) @ linear
        return np.block([[linear, np.zeros((len(centre), 1))], [shift, 1.0]])

    @cached_property
    def gates(self) -> Floats:
        return np.asarray(self.terms @ self.whitening[:-1] + self.whitening[-1])

    def partition(self, weights: Floats, labels: Ints | None = None) -> Partition:
        """The partition whose scores are `weights @ (terms, 1)`.

        Under a separation, modes that `labels` leaves out are made to lose everywhere.
        """
        problem = self.problem
        if labels is not None and len(labels) and problem.separates_used_modes:
            loser = weights[labels[0]] - np.eye(weights.shape[1])[-1]
            weights = np.where(np.isin(range(len(weights)), labels)[:, None], weights, loser)
        kind, degree, rule = problem.partition, problem.degree, problem.rule_table
        return Partition(weights, problem.split_columns, self.split_origin, kind, degree, rule)

    def function(self, partition: Partition, pieces: Floats) -> PWAFunction:
        """The function whose pieces on `table` are `pieces`."""
        problem = self.problem
        if self.mixing is not None:
            pieces = pieces @ self.mixing.T
        pieces = self.height * pieces / with_ones(self.spread)
        pieces[:, :, -1] += self.level
        if problem.loss_function.predicts_signs:
            pieces = np.where(pieces < 0, -1.0, 1.0)
        # Rounding in the change of units must not carry a slope past its bound.
        pieces[:, :, :-1] = pieces[:, :, :-1].clip(problem.lower[:-1], problem.upper[:-1])
        names = None if problem.feature_names is None else tuple(problem.feature_names)
        shape = (problem.X.shape[1], problem.y.ndim == 1, names)
        return PWAFunction(partition, pieces, problem.regress_columns, self.origin, *shape)

    def scaled_pieces(self, coefficients: Floats, origin: Floats) -> Floats:
        """The inverse of `function`, for pieces given as maps of (x - origin, 1)."""
        pieces = at_zero(coefficients, origin - self.origin)
        pieces[..., -1] -= self.level
        pieces = pieces * with_ones(self.spread) / self.height
        return pieces if self.mixing is None else pieces @ np.linalg.inv(self.mixing).T

    def gate_weights(self, partition: Partition) -> Floats:
        """Weights on `gates` that give the partition's scores."""
        rows = slice(None, None, max(1, len(self.X) // _SAMPLE))
        return np.linalg.lstsq(self.gates[rows], partition.scores(self.X[rows]))[0].T.astype(
            float, order="C"
        )


def _sample(columns: Floats) -> Floats:
    return columns[:: max(1, len(columns) // _SAMPLE)]


def centre_of(columns: Floats) -> Floats:
    """A middle entry of each column. Subtracting an entry from its neighbours is exact."""
    sample = np.sort(_sample(columns), axis=0)
    return sample[len(sample) // 2].copy() if len(sample) else np.zeros(columns.shape[1])


def spread_of(centred: Floats) -> Floats:
    """A typical size of each column that outliers do not inflate; 1 for a constant column."""
    sizes = np.sort(abs(_sample(centred)), axis=0)
    spread = sizes[int(0.8 * len(sizes))].copy() if len(sizes) else np.zeros(centred.shape[1])
    for j in np.flatnonzero(spread == 0):
        spread[j] = abs(centred[:, j]).max(initial=0) or 1.0
    return np.asarray(spread)
