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
import pandas as pd

from pwaopt.core.errors import InputError
from pwaopt.estimators.encoding import Column, columns_of, encode, term_names
from pwaopt.estimators.identification.lags import Lags
from pwaopt.files.tables import Table, codes, read_table
from pwaopt.files.tables.clocks import TIME_NAME
from pwaopt.files.tables.headers import REMARK, TOTAL
from pwaopt.files.tables.inputs import usable_inputs
from pwaopt.files.tables.patterns import MISSING, MISSING_LABEL
from pwaopt.files.tables.reading import Reading, entries, numbers_in
from pwaopt.files.tables.series import read_series
from pwaopt.numerics.arrays import Floats
from pwaopt.online.practical.features import Word

STDIN = "standard input"
_LIVE_OPTIONS = ("missing", "keep")


class RowStream(NamedTuple):
    """Each row holds the `columns`' terms, the targets, and any weight. None ends a trajectory.

    `length` is the number of rounds, unknown for a live stream. There a category has one entry,
    which is its word.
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
    weights: str | None = None
    # Whether the learner screens outliers, so that a rare code need not end a live stream, and
    # takes gaps and words among its inputs.
    is_practical: bool = False

    @property
    def outputs(self) -> list[str]:
        """The columns that follow the features in a row."""
        return [*self.targets, *([self.weights] if self.weights else [])]

    @property
    def takes_gaps(self) -> bool:
        return self.is_practical and not (self.lags or self.drop_missing)

    @property
    def wanted(self) -> list[str]:
        return [*self.outputs, *(self.features or ())]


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
    words = set(request.categorical)
    special = [*told, words and not request.is_practical, request.trajectory, request.time]
    plain = len(header) == len(first) == len(set(header)) and not any(special)
    if plain and {*request.wanted, *words} <= set(header) and all(header):
        _check_apart(features := request.features, request.targets)
        clocks = [name for name in header if request.lags and TIME_NAME.fullmatch(name)]
        if features is None:
            features = [name for name in header if name not in (*request.outputs, *clocks)]
        timing = [name for name in clocks if name not in (*features, *request.targets)][:1]
        places = [header.index(name) for name in (*timing, *features, *request.outputs)]
        words &= set(features)
        gaps = set(features) if request.takes_gaps else set()
        if all(
            math.isfinite(_number(cell)) or name in words or (name in gaps and _is_missing(cell))
            for name, cell in ((header[place], first[place]) for place in places)
        ):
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
    outputs = table.find_all(request.outputs)
    features = usable_inputs(table, outputs, labels) if features is None else features
    inputs = {name: table.column(name, label=name in labels) for name in features}
    partial = [name for name in features if request.takes_gaps and inputs[name].isna().any()]
    whole = [name for name in (*features, *outputs) if name not in partial]
    frame = table.frame(whole, drop_missing=request.drop_missing, labels=labels)
    numeric = [name for name in partial if inputs[name].dtype.kind == "f"]
    table.numbers(numeric, optional=numeric)  # It refuses codes for missing values.
    for name in partial:
        frame[name] = inputs[name]
        frame.attrs["units"][name] = inputs[name].attrs.get("unit", "")
    columns = columns_of(frame[features])
    y = table.numbers(outputs, optional=outputs)[table.cells.index.get_indexer(frame.index)]
    terms = np.hstack([*(_with_gaps(column, frame) for column in columns), y])
    return RowStream(columns, targets, iter(terms), max(len(y), 1))


def _with_gaps(column: Column, frame: pd.DataFrame) -> Floats:
    """A column's terms, with NaN where it has no value."""
    terms = np.full((len(frame), len(column.terms)), np.nan)
    present = frame[column.name].notna().to_numpy()
    terms[present] = encode([column], frame.loc[present, [column.name]])
    return terms


def _live(
    lines: Iterator[bytes],
    header: list[str],
    places: list[int],
    reading: Reading,
    request: RowRequest,
) -> Iterator[Floats | None]:
    marks, absent = entries(reading.missing), numbers_in(reading.missing)
    watch = codes.Watch(len(places), numbers_in(reading.keep), lenient=request.is_practical)
    inputs = len(places) - len(request.outputs)
    words = [j for j in range(inputs) if header[places[j]] in request.categorical]

    def fault(number: int, j: int, cells: list[str], complaint: str) -> InputError:
        where = f"line {number}, column {header[places[j]]!r}"
        return InputError(f"{STDIN}, {where}: {cells[places[j]]!r:.40} {complaint}")

    for number, line in enumerate(lines, 2):
        cells = _cells(line)
        values = [_number(cells[place]) for place in places] if len(cells) == len(header) else []
        if words or not (values and all(math.isfinite(v) and v not in absent for v in values)):
            if _is_remark(cells := [cell.strip() for cell in cells], header):
                continue
            if not values:
                raise InputError(f"{STDIN}, line {number}: {len(cells)} cells, not {len(header)}")
            for j, cell in enumerate(cells[place] for place in places):
                if values[j] in absent or cell in marks or _is_missing(cell, is_word=j in words):
                    if not (request.drop_missing or (request.takes_gaps and j < inputs)):
                        raise fault(number, j, cells, "is missing: give --drop-missing")
                    values[j] = math.nan
                elif j in words:
                    values[j] = 0.0
                elif not math.isfinite(values[j]):
                    raise fault(number, j, cells, "is not a finite number")
            if request.drop_missing and math.isnan(sum(values)):
                yield None
                continue
        if (suspect := watch.suspect(values)) is not None:
            raise fault(number, suspect, cells, codes.complaint([values[suspect]]))
        row = np.array(values, dtype=object if words else float)
        for j in words:
            row[j] = None if math.isnan(values[j]) else Word(cells[places[j]])
        yield row


def _is_remark(cells: list[str], header: list[str]) -> bool:
    """Whether a line is blank, the header again, a comment or a total."""
    if not any(cells) or cells == header:
        return True
    return bool(re.fullmatch(REMARK, cells[0]) or TOTAL.fullmatch(cells[0]))


def _is_missing(cell: str, *, is_word: bool = False) -> bool:
    return bool(re.fullmatch(MISSING_LABEL if is_word else MISSING, cell))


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
