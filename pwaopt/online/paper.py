"""Algorithms 1 to 4 of Block, Simchowitz and Tedrake, between two oracle calls."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from pwaopt.core.arrays import check_amount, check_count, with_ones
from pwaopt.core.function import PWAFunction
from pwaopt.numerics.arrays import Floats, Ints
from pwaopt.numerics.compilation import kernel
from pwaopt.online.dynamics import dense_pieces, function_of
from pwaopt.online.predictor import Predictor, Preset
from pwaopt.online.regression import RegressionTask
from pwaopt.online.schedules import Fixed, Schedule, as_schedule
from pwaopt.online.stability import lyapunov_matrix, project_stable

DEFAULT_HORIZON = 1000


@kernel
def hinge_descent(w: Floats, rows: Floats, labels: Ints, gamma: float, eta: float) -> None:
    """Algorithm 2: a projected gradient step on the multiclass hinge loss for each row x̄.

    The loss of a row with label i is max(0, maxⱼ 1 − (wᵢ − wⱼ)ᵀx̄ / γ) over j ≠ i. After a step of
    size η, each changed vector is projected onto the unit ball.
    """
    for t in range(len(rows)):
        own, rival, worst = labels[t], -1, 0.0
        for j in range(len(w)):
            margin = 0.0
            for a in range(rows.shape[1]):
                margin += (w[own, a] - w[j, a]) * rows[t, a]
            if j != own and 1 - margin / gamma > worst:
                rival, worst = j, 1 - margin / gamma
        if rival < 0:
            continue
        for k, step in ((own, eta / gamma), (rival, -eta / gamma)):
            length = 0.0
            for a in range(rows.shape[1]):
                w[k, a] += step * rows[t, a]
                length += w[k, a] ** 2
            for a in range(rows.shape[1]):
                w[k, a] /= max(length, 1.0) ** 0.5


def relabel(
    pieces: Floats, sizes: Ints, previous: Floats | None, least: float, gap: float
) -> tuple[Ints, Floats]:
    """Algorithm 3: the new label of each of the oracle's modes, and the pieces in label order.

    Modes of at least `least` rows (A) whose pieces are nearer than `gap` (Δ_sep) merge into the
    largest of them. Then, largest first, each mode of more than `least` rows takes the unused
    label whose `previous` piece is nearest. The other modes take the labels left over.
    """
    import networkx as nx

    modes = list(range(len(pieces)))
    close = nx.Graph(
        (i, j)
        for i, j in combinations(modes, 2)
        if min(sizes[i], sizes[j]) >= least and np.linalg.norm(pieces[i] - pieces[j]) < gap
    )
    merged = np.array(modes)
    for group in map(sorted, nx.connected_components(close)):
        merged[group] = max(group, key=lambda mode: sizes[mode])
    if previous is None:
        return merged, pieces
    totals = np.bincount(merged, sizes, len(modes))
    labels, unused = np.empty_like(merged), modes.copy()
    for mode in sorted(modes, key=lambda mode: -totals[mode]):
        distances = [np.linalg.norm(pieces[mode] - previous[label]) for label in unused]
        labels[mode] = unused.pop(int(np.argmin(distances)) if totals[mode] > least else 0)
    return labels[merged], pieces[np.argsort(labels)]


@dataclass(eq=False)
class HingePredictor(Predictor):
    """Algorithm 1's state: Θ̂ and w, both as maps of x̄. With `lyapunov`, Algorithm 4's."""

    pieces: Floats
    w: Floats
    gamma: float
    eta: float
    merge_rows: float
    merge_gap: float
    lyapunov: Floats | None
    trained: int = 0  # the rows that Algorithm 2 has seen

    def predict(self, x: Floats) -> Floats:
        mode = int((self.w[:, :-1] @ x + self.w[:, -1]).argmax())
        return np.append(self.pieces[mode, :, :-1] @ x + self.pieces[mode, :, -1], mode)

    def admit(self, X: Floats, Y: Floats, answer: PWAFunction) -> None:
        pieces = np.zeros_like(self.pieces)
        pieces[: answer.n_modes] = dense_pieces(answer)
        if self.lyapunov is not None:
            for piece in pieces:
                piece[:, : len(piece)] = project_stable(piece[:, : len(piece)], self.lyapunov)
        modes = answer.partition.modes(X)
        sizes = np.bincount(modes, minlength=len(pieces))
        previous = self.pieces if self.trained else None
        labels, self.pieces = relabel(pieces, sizes, previous, self.merge_rows, self.merge_gap)
        rows = with_ones(X[self.trained :] * np.isin(range(X.shape[1]), answer.partition.columns))
        hinge_descent(self.w, rows, labels[modes[self.trained :]], self.gamma, self.eta)
        self.trained = len(X)

    def model(self) -> PWAFunction:
        return function_of(self.pieces.copy(), self.w.copy())


class PaperPreset(Preset):
    """Equation F.6. Without a horizon, the one that would give the epoch's length is used."""

    METHOD = "auto"
    OPTIONS = ("horizon", "gamma", "eta", "merge_rows", "merge_gap", "lyapunov")
    PROBLEM_OPTIONS = ("split_on", "regress_on", "min_size", "coef_bound", "margin")

    def __init__(
        self,
        epoch: int | Schedule | None,
        horizon: int | None = None,
        gamma: float | None = None,
        eta: float | None = None,
        merge_rows: float = 0,
        merge_gap: float = 0.0,
        lyapunov: Any = None,
    ) -> None:
        T: float = DEFAULT_HORIZON if horizon is None else check_count(horizon, "horizon")
        if horizon is None and epoch is not None and isinstance(fixed := as_schedule(epoch), Fixed):
            T = fixed.rounds ** (18 / 17)
        self.schedule = Fixed(round(T ** (17 / 18)))
        self.gamma = check_amount(
            T ** (-1 / 36) if gamma is None else gamma, "gamma", positive=True
        )
        self.eta = check_amount(T ** (-19 / 36) if eta is None else eta, "eta", positive=True)
        self.merging = check_amount(merge_rows, "merge_rows"), check_amount(merge_gap, "merge_gap")
        self.lyapunov = None if lyapunov is None else lyapunov_matrix(lyapunov)

    def predictor(self, task: RegressionTask) -> Predictor:
        if self.lyapunov is not None:
            lyapunov_matrix(self.lyapunov, min(task.n_outputs, task.n_features))
        pieces = np.zeros((task.n_modes, task.n_outputs, task.n_features + 1))
        w = np.zeros_like(pieces[:, 0])
        return HingePredictor(pieces, w, self.gamma, self.eta, *self.merging, self.lyapunov)
