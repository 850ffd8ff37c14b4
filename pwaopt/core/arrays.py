"""The checks that turn user input into arrays."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.numerics.arrays import Floats


def as_floats(values: Any, name: str, columns: Sequence[str] | None = None) -> Floats:
    """A finite float copy of `values`, in C order. An error names the first bad entry."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        if array.dtype.kind == "M":
            array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        array = np.array(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not np.isfinite(array).all():
        index = tuple(int(i) for i in np.argwhere(~np.isfinite(np.atleast_1d(array)))[0])
        what = "NaN" if np.isnan(np.atleast_1d(array)[index]) else "an infinite value"
        place = f"row {index[0]}" if len(index) == 1 else f"index {index}"
        if len(index) == 2:
            named = columns is not None and len(columns) == array.shape[1]
            column = repr(columns[index[1]]) if columns and named else index[1]
            place = f"row {index[0]}, column {column}"
        raise InputError(f"{name} has {what} at {place} (counting from 0)")
    return array


def as_table(values: Any, name: str, columns: Sequence[str] | None = None) -> Floats:
    """As `as_floats`, with two dimensions: a vector is one column."""
    array = as_floats(values, name, columns)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, not shape {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def by_name(values: Any, names: Sequence[str] | None, name: str) -> Any:
    """The named columns of a data frame, or entries of one of its rows. Other values are kept."""
    is_row = hasattr(values, "iloc") and values.ndim == 1 and set(names or "") & set(values.index)
    if names is None or not (is_row or hasattr(values, "columns")):
        return values
    labels = {str(label): label for label in (values.index if is_row else values.columns)}
    if missing := [column for column in names if column not in labels]:
        raise InputError(f"{name} lacks the column {missing[0]!r} that the model was fitted on")
    return values[[labels[column] for column in names]]


def with_ones(rows: Floats) -> Floats:
    """x̄ = (x, 1) along the last axis."""
    return np.concatenate([rows, np.ones((*rows.shape[:-1], 1))], axis=-1)


def plain(value: Any) -> Any:
    """As JSON can hold it: lists of Python's own values, and None for what is not finite."""
    if hasattr(value, "tolist") or hasattr(value, "__array__"):
        value = value.tolist() if hasattr(value, "tolist") else np.asarray(value).tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_not_mask(column: Any, name: str) -> None:
    """True and False would pass for the positions 1 and 0."""
    if isinstance(column, bool | np.bool_):
        raise InputError(f"{name} takes names or positions, not a mask")


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    if value not in tuple(choices):
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(map(str, choices))}")


def check_count(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if int(value) > most:
        raise InputError(f"{name} is {value}, above the limit of {most}")
    return int(value)


def check_amount(value: Any, name: str, *, positive: bool = False) -> float:
    """A finite number that is not negative and, if `positive`, not zero."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (0 <= number < math.inf) or (positive and number == 0):
        kind = "above 0" if positive else "of at least 0"
        raise InputError(f"{name} must be a finite number {kind}, not {value!r}")
    return number
