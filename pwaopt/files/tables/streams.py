"""RowStream for an online learner: from a table, or from standard input as they arrive."""

import csv
import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.estimators.encoding import Column, columns_of, encode, term_names
from pwaopt.estimators.identification.lags import Lags
from pwaopt.files.tables import Table, codes, read_table
from pwaopt.files.tables.clocks import TIME_NAME
from pwaopt.files.tables.headers import REMARK, TOTAL
from pwaopt.files.tables.inputs import usable_inputs
from pwaopt.files.tables.patterns import MISSING
from pwaopt.files.tables.reading import Reading, entries, numbers_in
from pwaopt.files.tables.series import read_series
from pwaopt.numerics.arrays import Floats

STDIN = "standard input"
_LIVE_OPTIONS = ("missing", "keep")


class RowStream(NamedTuple):
    """Each row holds the `columns`' terms, then the targets. None ends a trajectory.

    `length` is the number of rounds, unknown for a live stream.
    """

    columns: tuple[Column, ...]
    targets: list[str]
    rows: Iterator[Floats | None]
    length: int | None

    @property
    def features(self) -> list[str]:
        return term_names(self.columns)


@dataclass(frozen=True)
class RowRequest:
    """What to take from a table. By default the features are chosen as `fit` chooses them."""

    targets: Sequence[str]
    features: Sequence[str] | None = None
    lags: Lags | None = None
    categorical: Sequence[str] = ()
    trajectory: str | None = None
    time: str | None = None
    drop_missing: bool = False
    screens_outliers: bool = False  # so that a rare code need not end a live stream

    @property
    def wanted(self) -> list[str]:
        return [*self.targets, *(self.features or ())]


def open_rows(path: Path, request: RowRequest, **reading: Any) -> RowStream:
    """`reading` has `read_table`'s options.

    Standard input is read a line at a time if it starts as plain comma-separated numbers under
    a header. Any other table is read to its end first.
    """
    if str(path) != "-":
        return _of_table(read_table(path, request.wanted, **reading), request)
    head = [sys.stdin.buffer.readline(), sys.stdin.buffer.readline()]
    header, first = ([cell.strip() for cell in _cells(line)] for line in head)
    told = [value is not None for name, value in reading.items() if name not in _LIVE_OPTIONS]
    special = [*told, request.categorical, request.trajectory, request.time]
    plain = len(header) == len(first) == len(set(header)) and not any(special)
    if plain and set(request.wanted) <= set(header) and all(header):
        _check_apart(features := request.features, request.targets)
        clocks = [name for name in header if request.lags and TIME_NAME.fullmatch(name)]
        if features is None:
            features = [name for name in header if name not in (*request.targets, *clocks)]
        timing = [name for name in clocks if name not in (*features, *request.targets)][:1]
        places = [header.index(name) for name in (*timing, *features, *request.targets)]
        if all(math.isfinite(_number(first[place])) for place in places):
            lines = chain(head[1:], sys.stdin.buffer)
            rows = _live(lines, header, places, Reading(**reading), request)
            rows = _forwards(rows, timing[0]) if timing else rows
            return RowStream(tuple(map(Column, features)), list(request.targets), rows, None)
    content = b"".join(head) + sys.stdin.buffer.read()
    return _of_table(read_table(STDIN, request.wanted, content=content, **reading), request)


def _check_apart(features: Sequence[str] | None, targets: Sequence[str]) -> None:
    if both := set(features or ()) & set(targets):
        raise InputError(f"{min(both)!r} is a target, so it cannot be a feature; see --lags")


def _of_table(table: Table, request: RowRequest) -> RowStream:
    targets, labels = table.find_all(request.targets), table.find_all(request.categorical)
    features = None if request.features is None else table.find_all(request.features)
    _check_apart(features, targets)
    if lags := request.lags:
        series = read_series(
            table,
            targets,
            features,
            trajectory=request.trajectory,
            time=request.time,
            drop_missing=request.drop_missing,
        )
        runs = [np.hstack(pair) for pair in zip(series.inputs, series.outputs, strict=True)]
        rows = chain.from_iterable(chain(run, [None]) for run in runs)
        length = max(len(series.predicted(lags)), 1)
        return RowStream(tuple(map(Column, series.input_names)), targets, rows, length)
    features = usable_inputs(table, targets, labels) if features is None else features
    frame = table.frame([*features, *targets], drop_missing=request.drop_missing, labels=labels)
    columns = columns_of(frame[features])
    y = table.numbers(targets, optional=targets)[table.cells.index.get_indexer(frame.index)]
    return RowStream(columns, targets, iter(np.hstack([encode(columns, frame), y])), max(len(y), 1))


def _live(
    lines: Iterator[bytes],
    header: list[str],
    places: list[int],
    reading: Reading,
    request: RowRequest,
) -> Iterator[Floats | None]:
    marks, absent = entries(reading.missing), numbers_in(reading.missing)
    watch = codes.Watch(len(places), numbers_in(reading.keep), lenient=request.screens_outliers)
    for number, line in enumerate(lines, 2):
        cells = _cells(line)
        values = [_number(cells[place]) for place in places] if len(cells) == len(header) else []
        if values and all(math.isfinite(value) and value not in absent for value in values):
            if (j := watch.suspect(values)) is not None:
                where = f"line {number}, column {header[places[j]]!r}: {cells[places[j]]!r}"
                raise InputError(f"{STDIN}, {where} {codes.complaint([values[j]])}")
            yield np.array(values)
            continue
        cells = [cell.strip() for cell in cells]
        if (
            not any(cells)
            or cells == header
            or re.fullmatch(REMARK, cells[0])
            or TOTAL.fullmatch(cells[0])
        ):
            continue
        if not values:
            raise InputError(f"{STDIN}, line {number}: {len(cells)} cells, not {len(header)}")
        for place, value in zip(places, values, strict=True):
            is_missing = value in absent or cells[place] in marks
            is_missing = is_missing or bool(re.fullmatch(MISSING, cells[place]))
            if not (request.drop_missing if is_missing else math.isfinite(value)):
                where = f"line {number}, column {header[place]!r}"
                fault = (
                    "is missing: give --drop-missing" if is_missing else "is not a finite number"
                )
                raise InputError(f"{STDIN}, {where}: {cells[place]!r:.40} {fault}")
        yield None


def _forwards(rows: Iterator[Floats | None], clock: str) -> Iterator[Floats | None]:
    """The rows without their first entry, the time. Where it falls, a trajectory starts."""
    before, has_risen = -math.inf, False
    for row in rows:
        if row is not None and row[0] < before:
            if not has_risen:
                raise InputError(
                    f"{STDIN}: {clock!r} runs backwards; lags need the oldest row first"
                )
            yield None
        if row is not None:
            before, has_risen = row[0], has_risen or -math.inf < before < row[0]
        yield None if row is None else row[1:]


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
