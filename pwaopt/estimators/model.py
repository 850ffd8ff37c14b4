"""A fitted function with what a user needs around it: names, regions, a Pyomo block."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pwaopt.core.arrays import as_floats
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.core.polyhedra import Polyhedron
from pwaopt.estimators import ranges, regions
from pwaopt.estimators.encoding import Column, encode, encode_flagged, term_positions
from pwaopt.estimators.printing import margins
from pwaopt.estimators.printing.formulas import mode_lines
from pwaopt.estimators.record import ModelRecord
from pwaopt.numerics.arrays import Bools, Floats, Ints


class FittedModel(ModelRecord):
    """A piecewise-affine model in the names and units of its table. It prints as formulas.

    It is the `model_` of a `PWARegressor`, and what `load` returns for a model file.

    Attributes
    ----------
    function : PWAFunction
        The function of the encoded inputs.
    columns : tuple of Column
        The inputs: their names, and whether they are numbers, dates or categories.
    terms : list of str
        The names of the encoded inputs.
    targets : tuple of str
        The names of the targets.
    n_modes : int
        The number of modes.
    coefficients : ndarray of shape (modes, targets, terms + 1)
        A slope for every term, then the intercept.
    thresholds : list of float
        Where the mode changes, if the regions are intervals of one column.
    sizes : ndarray of shape (modes,)
        The number of training rows in each mode.
    spans : ndarray of shape (modes, 2, terms)
        The lowest and highest value of each term among those rows.
    problem, result : dict
        What was solved, and how well. `result` also has what decides how many digits are
        printed: the rows' `margin` from the boundaries, and `residual_k_j`, the median residual
        of target j in mode k.

    Examples
    --------
    >>> from pwaopt.estimators.fitting import fit
    >>> model = fit([[0], [1], [2], [3]], [1, 1, 5, 5], 2, regress_on=[]).model
    >>> model.thresholds
    [1.5]
    >>> model.predict([[0.5], [9]]).round(6).tolist()
    [1.0, 5.0]
    """

    def predict(self, X: Any) -> Floats:
        """Predict the targets: a probability under logistic loss, and a rate under Poisson loss.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            The inputs. A frame's columns are matched by name.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
        """
        return self.means(self.function.predict(encode(self.columns, X)))

    def modes(self, X: Any) -> Ints:
        """Find the mode of each row.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            The inputs. A frame's columns are matched by name.

        Returns
        -------
        ndarray of int, of shape (rows,)
        """
        return self.function.modes(encode(self.columns, X))

    def outside(self, X: Any) -> Bools:
        """Flag the rows whose prediction is an extrapolation.

        Such a row passes the range of its mode's training rows by more than a tenth of that range,
        or it holds a level, or lacks a value, that no training row did.

        Parameters
        ----------
        X : data frame or array-like of shape (rows, columns)
            The inputs. A frame's columns are matched by name.

        Returns
        -------
        ndarray of bool, of shape (rows,)
        """
        rows, unknown = encode_flagged(self.columns, X)
        return unknown | ranges.outside(self.function, self.spans, rows)

    def polyhedra(self) -> list[Polyhedron]:
        """The regions as A x ≤ b over `terms`. A tournament's mode can have several.

        Returns
        -------
        list of Polyhedron
            Each has its `mode`, `A`, `b`, and `strict` for the rows that exclude their boundary.
        """
        if cuts := self.cuts:
            return regions.intervals(self.function, cuts)
        low, high = self.box
        return regions.polyhedra(self.function, high - low, self.result.get("margin", 1.0))

    def block(self, bounds: Mapping[str | int, tuple[float, float]] | None = None) -> Any:
        """A Pyomo block whose `outputs` are the predictions for its `inputs`, one for each term.

        Parameters
        ----------
        bounds : dict, optional
            (low, high) by an input's name or position. Any other input stays within the range
            of the training rows.

        Returns
        -------
        pyomo.environ.Block
            It has the variables `inputs`, `outputs` and `mode`. Under logistic or Poisson loss
            the outputs are log-odds or logarithms, which keeps the block linear.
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
            if column.indicators:
                indicators = [block.inputs[self.terms.index(term)] for term in column.indicators]
                block.one_level.add(sum(indicators) <= 1)
                for indicator in indicators:
                    indicator.domain = pyo.Binary
        return block

    def __str__(self) -> str:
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
    spans = ranges.spans_of(rows, modes, function.n_modes)
    measured: dict[str, Any] = {"margin": margins.margin(function.partition, rows)}
    if y is not None and not FittedModel(function, columns, targets, sizes, spans, **records).link:
        errors = np.abs(y - function.values(rows, modes))
        for mode in np.flatnonzero(sizes):
            medians = np.median(errors[modes == mode], axis=0).tolist()
            measured |= {f"residual_{mode}_{j}": median for j, median in enumerate(medians)}
    records["result"] = {**records.get("result", {}), **measured}
    return FittedModel(function, columns, targets, sizes, spans, **records)
