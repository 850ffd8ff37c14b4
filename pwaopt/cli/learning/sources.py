"""Where the rounds of `pwaopt learn` come from."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pwaopt.cli.options import names
from pwaopt.cli.options.lags import LagOptions
from pwaopt.cli.options.online import LearnerOptions, StreamOptions
from pwaopt.cli.options.reading import ReadingOptions
from pwaopt.core.arrays import check_amount
from pwaopt.core.errors import InputError
from pwaopt.core.function import PWAFunction
from pwaopt.environments.base import Environment, PredictionInstance
from pwaopt.estimators.encoding import Column, term_names
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.estimators.identification.lags import Lags, LagWindow
from pwaopt.estimators.model import FittedModel, fitted_model
from pwaopt.files.store import dumps, read
from pwaopt.files.tables.streams import RowRequest, RowStream, open_rows
from pwaopt.files.text import naming
from pwaopt.online.history import Round
from pwaopt.online.instance import OnlineInstance
from pwaopt.online.rows import check_magnitude, is_plain


class Recorded(Environment):
    """The rows of a table or of standard input, perhaps turned into lags."""

    def __init__(self, source: RowStream, lags: Lags | None) -> None:
        self.source, self.lags = source, lags
        terms = source.features if lags is None else lags.names(source.targets, source.features)
        if not terms:
            raise InputError("there are no features: name some, or use --lags")
        self.feature_names, self.output_names = tuple(terms), tuple(source.targets)
        self.n_features, self.n_outputs = len(terms), len(source.targets)

    def stream(self, rng: np.random.Generator, learner: Any) -> Iterator[Round]:
        split, window = len(self.source.features), self.lags and LagWindow(self.lags)
        end = split + self.n_outputs
        for row in self.source.rows:
            if row is None:
                window = self.lags and LagWindow(self.lags)
                continue
            x, y, weight = row[:split], row[split:end], row[end:].tolist()
            if row.dtype == object:
                x, y = x.tolist(), check_magnitude(y.astype(float), "a row")
            elif not is_plain(row, len(row)):
                check_magnitude(np.nan_to_num(row), "a row")
            learner.check_targets(y)
            if (regressors := window.advance(y, x) if window else x) is not None:
                yield regressors, y, *(check_amount(w, "a weight") for w in weight)

    def model_of(self, learner: Any) -> ARXModel | FittedModel:
        """The learner's function, with what `predict` and `simulate` need to read a table."""
        function, source = learner.model, self.source
        if self.lags:
            return ARXModel(function, self.lags, tuple(source.targets), tuple(source.features))
        rows, columns = learner.history.columns[0], source.columns
        if learner.feature_names != self.feature_names:
            # A live stream's levels got columns as they came, and none is the reference.
            levels = learner.features.levels
            columns = tuple(
                Column(c.name, "category", ("", *levels[c.name])) if c.name in levels else c
                for c in columns
            )
            order = [learner.feature_names.index(term) for term in term_names(columns)]
            function, rows = _reordered(function, order), rows[:, order]
        return fitted_model(function, rows, columns, tuple(source.targets))


def _reordered(function: PWAFunction, order: list[int]) -> PWAFunction:
    """The same function, of the inputs in this order."""
    regions, names = function.partition, function.feature_names or ()
    return replace(
        function,
        partition=replace(regions, columns=tuple(map(order.index, regions.columns))),
        regress_on=tuple(map(order.index, function.regress_on)),
        feature_names=tuple(names[j] for j in order),
    )


class RunSource(NamedTuple):
    """An instance, what a checkpoint knows it by, and its rows if it is a table."""

    instance: OnlineInstance
    identity: Any
    recorded: Recorded | None = None

    @property
    def is_live(self) -> bool:
        return self.recorded is not None and self.recorded.source.length is None

    def model_of(self, learner: Any) -> Any:
        """What `--out` saves."""
        if self.recorded:
            return self.recorded.model_of(learner)
        return self.instance.exported(learner.model)


def open_table(
    path: Path,
    columns: StreamOptions,
    past: LagOptions,
    learning: LearnerOptions,
    reading: ReadingOptions,
    *,
    drop_missing: bool,
) -> RunSource:
    if not (targets := names(columns.target)):
        raise InputError("a table needs --target, the column to predict")
    request = RowRequest(
        targets,
        names(columns.features),
        past.parsed(),
        names(columns.categorical) or (),
        **vars(past.order),
        drop_missing=drop_missing,
        weights=columns.weights,
        is_practical=learning.is_practical,
    )
    rows = open_rows(path, request, **vars(reading))
    recorded = Recorded(rows, request.lags)
    identity = [rows.features, rows.targets, list(recorded.feature_names or ())]
    identity += [[columns.weights]] if columns.weights else []
    return RunSource(PredictionInstance(recorded, rounds=rows.length), identity, recorded)


def open_instance(path: Path) -> RunSource:
    document = read(path)
    with naming(path):
        if not isinstance(instance := document.build(), OnlineInstance):
            raise InputError(f'"kind" is {document.kind()!r}, which is not an online instance')
    return RunSource(instance, hashlib.sha256(dumps(document).encode()).hexdigest())
