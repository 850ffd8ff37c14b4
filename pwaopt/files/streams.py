"""Rows for an online learner: from a table, or from standard input as they arrive."""

import csv
import math
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.arrays import Floats
from pwaopt.core.errors import InputError
from pwaopt.files.tables import Table, read_table

STDIN = "standard input"


class Rows(NamedTuple):
    """Each row holds the features, then the targets. `length` is unknown for a live stream."""

    features: list[str]
    targets: list[str]
    rows: Iterator[Floats]
    length: int | None


def open_rows(
    path: Path, targets: Sequence[str], features: Sequence[str] | None, **reading: Any
) -> Rows:
    """By default the features are all other columns. `reading` has `read_table`'s options.

    Standard input is read a line at a time if it starts as plain comma-separated numbers under
    a header. Any other table is read to its end first.
    """
    wanted = [*targets, *(features or ())]
    if str(path) != "-":
        return _of_table(read_table(path, wanted, **reading), targets, features)
    head = [sys.stdin.buffer.readline(), sys.stdin.buffer.readline()]
    header, first = ([cell.strip() for cell in _cells(line)] for line in head)
    plain = len(header) == len(first) == len(set(header)) and not any(reading.values())
    if plain and set(wanted) <= set(header) and all(header):
        features = _features(header, targets, features)
        columns = [header.index(name) for name in (*features, *targets)]
        if all(math.isfinite(_number(first[column])) for column in columns):
            rows = _live(chain(head[1:], sys.stdin.buffer), header, columns)
            return Rows(features, list(targets), rows, None)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "table"
        copy.write_bytes(b"".join(head) + sys.stdin.buffer.read())
        try:
            table = read_table(copy, wanted, **reading)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), STDIN)) from None
    return _of_table(replace(table, source=STDIN), targets, features)


def _of_table(table: Table, targets: Sequence[str], features: Sequence[str] | None) -> Rows:
    targets = [table.find(name) for name in targets]
    chosen = _features(table.names, targets, features and [table.find(name) for name in features])
    numbers = table.numbers([*chosen, *targets])
    return Rows(chosen, targets, iter(np.ascontiguousarray(numbers)), len(numbers))


def _features(
    names: Sequence[str], targets: Sequence[str], features: Sequence[str] | None
) -> list[str]:
    if features is None:
        return [name for name in names if name not in targets]
    if both := set(features) & set(targets):
        raise InputError(f"{min(both)!r} is a target, so it cannot be a feature; see --lags")
    return list(features)


def _live(lines: Iterator[bytes], header: list[str], columns: list[int]) -> Iterator[Floats]:
    for number, line in enumerate(lines, 2):
        cells = _cells(line)
        if not any(cells) or cells == header:
            continue
        if len(cells) != len(header):
            raise InputError(f"{STDIN}, line {number}: {len(cells)} cells, not {len(header)}")
        values = [_number(cells[column]) for column in columns]
        for column, value in zip(columns, values, strict=True):
            if not math.isfinite(value):
                place = f"line {number}, column {header[column]!r}"
                raise InputError(f"{STDIN}, {place}: {cells[column]!r:.40} is not a finite number")
        yield np.array(values)


def _cells(line: bytes) -> list[str]:
    try:
        return next(csv.reader([line.decode("utf-8-sig", "replace").strip()]), [])
    except csv.Error:
        return ["?"]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
