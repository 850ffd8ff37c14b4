"""The regression problem: choose regions and pieces to minimise the loss on a table."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pwaopt.core.arrays import Floats, as_table, check_amount, check_choice, check_count
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.losses import LOSSES
from pwaopt.core.partition import KINDS

Columns = Sequence[int | str]

MAX_MODES = 60


@dataclass(eq=False, repr=False)
class ERMProblem:
    """Fit at most `n_modes` affine pieces to `y`, each on its own region of `X`."""

    X: Any
    y: Any
    n_modes: int = 2
    _: KW_ONLY
    loss: str = "squared"
    partition: str = "argmax"
    degree: int = 1
    split_on: Columns | None = None
    regress_on: Columns | None = None
    min_size: int | float = 1
    continuous: bool | str = False
    coef_bound: float | None = None
    margin: float | None = None
    feature_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.feature_names is None and hasattr(self.X, "columns"):
            self.feature_names = [str(label) for label in self.X.columns]
        flat = np.ndim(self.y) == 1
        self.X = as_table(self.X, "X", self.feature_names)
        self.targets: Floats = as_table(self.y, "y")
        self.y = self.targets[:, 0] if flat else self.targets
        if len(self.X) != len(self.y):
            raise InputError(f"X has {len(self.X)} rows but y has {len(self.y)}")
        check_count(self.n_modes, "n_modes", most=MAX_MODES)
        check_count(self.degree, "degree")
        check_choice(self.loss, "loss", LOSSES)
        check_choice(self.partition, "partition", KINDS)
        self.split_columns = self._columns(self.split_on, "split_on")
        self.regress_columns = self._columns(self.regress_on, "regress_on")
        self.min_rows = check_count(self.min_size, "min_size")
        if len(self.X) < self.min_rows:
            raise InputError(f"too few rows: {self.min_rows} needed, {len(self.X)} present")
        for name in ("coef_bound", "margin"):
            if getattr(self, name) is not None:
                check_amount(getattr(self, name), name, positive=True)

    def evaluate(self, solution: PWAFunction) -> float:
        modes = solution.partition.modes(self.X)
        sizes = np.bincount(modes)
        if solution.n_modes > self.n_modes or sizes[sizes > 0].min() < self.min_rows:
            return math.inf
        return float(LOSSES[self.loss](self.targets - solution.values(self.X, modes)).sum())

    def gap_scale(self, solution: PWAFunction, objective: float) -> float:
        return max(abs(objective), 1e-9 * self.constant_loss)

    @cached_property
    def constant_loss(self) -> float:
        centre = np.mean if self.loss == "squared" else np.median
        return float(LOSSES[self.loss](self.targets - centre(self.targets, axis=0)).sum())

    def _columns(self, chosen: Columns | None, name: str) -> tuple[int, ...]:
        names = list(self.feature_names or ())
        if chosen is None:
            return tuple(range(self.X.shape[1]))
        for column in chosen:
            if column not in names and column not in range(self.X.shape[1]):
                raise InputError(f"{name} names the unknown column {column!r}")
        return tuple(names.index(c) if isinstance(c, str) else int(c) for c in chosen)
