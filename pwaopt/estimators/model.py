"""A fitted function with what a user needs around it: names, regions, a Pyomo block."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.polyhedra import Polyhedron
from pwaopt.estimators import regions
from pwaopt.estimators.encoding import Column, encode, term_names, term_positions
from pwaopt.estimators.printing import margins
from pwaopt.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """`function` acts on the encoded `columns`, whose names are `terms`.

    `sizes` counts each mode's training rows, and `spans[k]` holds their lowest and highest value
    of each term. `problem` and `result` record what was solved, and how well. `result` also
    has what decides how many digits are printed: the rows' `margin` from the boundaries, and
    `residual_k_j`, the median residual of target j in mode k.
    """

    function: PWAFunction
    columns: tuple[Column, ...]
    targets: tuple[str, ...]
    sizes: Ints
    spans: Floats
    problem: Mapping[str, Any] = field(default_factory=dict)
    result: Mapping[str, Any] = field(default_factory=dict)

    @property
    def terms(self) -> list[str]:
        return term_names(self.columns)

    @property
    def n_modes(self) -> int:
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
        return [cut.value for cut in self.cuts]

    @property
    def cuts(self) -> list[regions.Cut]:
        """The thresholds with the modes on their sides. One at a row has that row's value."""
        partition = self.function.partition
        if not regions.has_thresholds(partition):
            return []
        used = np.flatnonzero(self.sizes)
        ends = dict(zip(used.tolist(), self.spans[used, :, partition.columns[0]], strict=True))
        return [regions.snapped(cut, ends) for cut in regions.cuts(partition)]

    def predict(self, X: Any) -> Floats:
        return self.function.predict(encode(self.columns, X))

    def modes(self, X: Any) -> Ints:
        return self.function.modes(encode(self.columns, X))

    def polyhedra(self) -> list[Polyhedron]:
        """The regions as A x ≤ b over `terms`. A tournament's mode can have several."""
        if cuts := self.cuts:
            return regions.intervals(self.function, cuts)
        low, high = self.box
        return regions.polyhedra(self.function, high - low, self.result.get("margin", 1.0))

    def block(self, bounds: Mapping[str | int, tuple[float, float]] | None = None) -> Any:
        """A Pyomo block whose `outputs` are the predictions for its `inputs`, one for each term.

        An input stays within its `bounds`, or else within the range of the training rows.
        """
        import pyomo.environ as pyo

        from pwaopt.models.embedding import add_embedding

        low, high = self.box
        for name, pair in (bounds or {}).items():
            limits = as_floats(pair, f"the bounds of {name!r}")
            if limits.shape != (2,) or limits[0] > limits[1]:
                raise InputError(f"the bounds of {name!r} must be (low, high), not {pair!r}")
            places = term_positions(self.columns, [name], "bounds")
            low[places], high[places] = limits
        block = pyo.Block(concrete=True)
        add_embedding(block, self.polyhedra(), self.coefficients, low, high)
        block.one_level = pyo.ConstraintList()
        for column in self.columns:
            if column.kind == "category" and column.terms:
                indicators = [block.inputs[self.terms.index(term)] for term in column.terms]
                block.one_level.add(sum(indicators) <= 1)
                for indicator in indicators:
                    indicator.domain = pyo.Binary
        return block

    def __str__(self) -> str:
        from pwaopt.estimators.printing.formulas import mode_lines

        return "\n".join(mode_lines(self))


def fitted_model(
    function: PWAFunction,
    rows: Floats,
    columns: tuple[Column, ...],
    targets: tuple[str, ...],
    y: Floats | None = None,
    **records: Mapping[str, Any],
) -> FittedModel:
    """The model of a function that was fitted to the encoded `rows` and, if given, to `y`."""
    function = margins.untied(function, rows)
    modes = function.partition.modes(rows)
    sizes = np.bincount(modes, minlength=function.n_modes)
    spans = np.zeros((function.n_modes, 2, rows.shape[1]))
    for mode in np.flatnonzero(sizes):
        own = np.ascontiguousarray(rows[modes == mode].T)
        spans[mode] = own.min(axis=1), own.max(axis=1)
    measured: dict[str, Any] = {"margin": margins.margin(function.partition, rows)}
    if y is not None:
        errors = np.abs(y - function.values(rows, modes))
        for mode in np.flatnonzero(sizes):
            medians = np.median(errors[modes == mode], axis=0).tolist()
            measured |= {f"residual_{mode}_{j}": median for j, median in enumerate(medians)}
    records["result"] = {**records.get("result", {}), **measured}
    return FittedModel(function, columns, targets, sizes, spans, **records)
