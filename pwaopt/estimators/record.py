"""What is kept of a fit: the function, the names around it, and the extent of its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pwaopt.core.function import PWAFunction
from pwaopt.core.losses import LOSSES
from pwaopt.core.losses.likelihood import LikelihoodLoss
from pwaopt.estimators import regions
from pwaopt.estimators.encoding import Column, term_names
from pwaopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    """The data of a `FittedModel`, which describes the fields. Printing needs no more than this."""

    function: PWAFunction
    columns: tuple[Column, ...]
    targets: tuple[str, ...]
    sizes: Ints
    spans: Floats
    problem: Mapping[str, Any] = field(default_factory=dict)
    result: Mapping[str, Any] = field(default_factory=dict)

    @property
    def terms(self) -> list[str]:
        """The names of the encoded inputs: a category has one for each level but the first."""
        return term_names(self.columns)

    @property
    def link(self) -> LikelihoodLoss | None:
        """The loss, if the pieces are on the scale of its link and not of the targets."""
        loss = LOSSES.get(str(self.problem.get("loss")))
        return loss if isinstance(loss, LikelihoodLoss) else None

    def means(self, values: Floats) -> Floats:
        """Values of the function, on the scale of the targets."""
        if self.log_target:
            return np.exp(values)
        return self.link.mean(values) if self.link else values

    @property
    def log_target(self) -> bool:
        """Whether the pieces fit the logarithms of the targets."""
        return bool(self.problem.get("log_target"))

    def on_scale(self, target: str) -> str:
        """What the pieces give, such as log(y)."""
        link = "log" if self.log_target else self.link and self.link.link_name
        return f"{link}({target})" if link else target

    @property
    def n_modes(self) -> int:
        """The number of modes."""
        return self.function.n_modes

    @property
    def coefficients(self) -> Floats:
        """(modes, outputs, terms + 1): a slope for every term, then the intercept."""
        pieces = self.function.coefficients
        full = np.zeros((*pieces.shape[:2], self.function.n_features + 1))
        full[..., [*self.function.regress_on, -1]] = pieces
        return full

    @property
    def box(self) -> tuple[Floats, Floats]:
        """The lowest and highest training value of each term."""
        used = self.spans[self.sizes > 0]
        return used[:, 0].min(axis=0), used[:, 1].max(axis=0)

    @property
    def thresholds(self) -> list[float]:
        """Where the mode changes, if the regions are intervals of one column."""
        logs = {self.terms.index(column.terms[0]) for column in self.columns if column.log}
        is_log = logs & set(self.function.partition.columns)
        # Rounding undoes that of the logarithm, so that a known knot comes back as it was given.
        return [float(f"{np.exp(cut.value):.14g}") if is_log else cut.value for cut in self.cuts]

    @property
    def cuts(self) -> list[regions.Cut]:
        """The thresholds with the modes on their sides. One at a row has that row's value."""
        partition = self.function.partition
        if not regions.has_thresholds(partition):
            return []
        used = np.flatnonzero(self.sizes)
        ends = dict(zip(used.tolist(), self.spans[used, :, partition.columns[0]], strict=True))
        return [regions.snapped(cut, ends) for cut in regions.cuts(partition)]
