"""Tables whose columns have types: Parquet, Stata, MATLAB and NumPy files."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.files.tables.headers import key

_log = logging.getLogger("pwaopt")


def stored_frame(content: bytes, suffix: str, wanted: Sequence[str]) -> pd.DataFrame:
    """The table, indexed by row number from 1."""
    kind, reader = FORMATS[suffix]
    try:
        held = reader(content)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries raise a dozen types for a damaged file
        raise InputError(f"it is not a readable {kind} file: {error}") from None
    frame = held if isinstance(held, pd.DataFrame) else _side_by_side(held, wanted)
    if isinstance(frame.index, pd.DatetimeIndex) and "date" not in frame:
        frame.index.name = frame.index.name or "date"
    frame = frame.reset_index(drop=not all(frame.index.names))
    frame.index += 1
    return frame.rename(columns=lambda name: str(name).strip())


def _stata(content: bytes) -> pd.DataFrame:
    """A column is a category only if all its values have labels."""
    frame = pd.read_stata(io.BytesIO(content))
    numbers = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
    for name in frame.select_dtypes("category"):
        labels = [level for level in frame[name].cat.categories if isinstance(level, str)]
        if len(labels) < len(frame[name].cat.categories):
            frame[name] = numbers[name]
            if labels:
                _log.info(f"Column {name!r} is read as numbers, also where it says {labels[0]!r}.")
    return frame


def _matlab(content: bytes) -> Mapping[str, Any]:
    from scipy.io.matlab import loadmat, matfile_version

    file: Any = io.BytesIO(content)
    if matfile_version(file)[0] > 1:
        raise InputError("MATLAB's format 7.3 cannot be read: save it with the option -v7")
    return loadmat(file, simplify_cells=True)


def _numpy(content: bytes) -> Mapping[str, Any]:
    held = np.load(io.BytesIO(content), allow_pickle=False)
    if not isinstance(held, np.ndarray):
        return dict(held)
    return {"x": held if held.ndim > 1 or held.dtype.names else held.reshape(-1, 1)}


def _arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The vectors and matrices. Those in a struct s are called s.name."""
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.names:
            yield from _arrays({field: value[field] for field in value.dtype.names}, prefix)
        elif isinstance(value, np.ndarray) and value.ndim in (1, 2) and not name.startswith("__"):
            yield prefix + name, value.astype(value.dtype.newbyteorder("="))


def _side_by_side(variables: Mapping[str, Any], wanted: Sequence[str]) -> pd.DataFrame:
    """The arrays as long as the wanted one, or else as the longest. A matrix A gives A1, A2, ..."""
    columns = {}
    for name, array in _arrays(variables):
        if array.ndim == 1:
            columns[name] = array
        else:
            columns |= {f"{name}{j}": column for j, column in enumerate(array.T, 1)}
    if not columns:
        raise InputError("it holds no vector or matrix of numbers")
    chosen = [len(column) for name, column in columns.items() if key(name) in map(key, wanted)]
    length = max(chosen or map(len, columns.values()))
    if others := [name for name, column in columns.items() if len(column) != length]:
        shown = ", ".join(others[:5]) + ", ..." * (len(others) > 5)
        _log.info(f"Left out for not having {length} rows: {shown}.")
    return pd.DataFrame({name: column for name, column in columns.items() if len(column) == length})


FORMATS: dict[str, tuple[str, Callable[[bytes], pd.DataFrame | Mapping[str, Any]]]] = {
    ".parquet": ("Parquet", lambda content: pd.read_parquet(io.BytesIO(content))),
    ".pq": ("Parquet", lambda content: pd.read_parquet(io.BytesIO(content))),
    ".dta": ("Stata", _stata),
    ".mat": ("MATLAB", _matlab),
    ".npy": ("NumPy", _numpy),
    ".npz": ("NumPy", _numpy),
}
