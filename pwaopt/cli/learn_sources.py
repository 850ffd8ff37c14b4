"""Where the rounds of `pwaopt learn` come from."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pwaopt.core.errors import InputError
from pwaopt.environments.base import Environment
from pwaopt.estimators.identification.arx import ARXModel
from pwaopt.estimators.identification.lags import Lags, LagWindow
from pwaopt.estimators.model import FittedModel, fitted_model
from pwaopt.files.store import dumps, read
from pwaopt.files.tables.streams import RowStream
from pwaopt.files.text import naming
from pwaopt.online.history import Round
from pwaopt.online.instance import OnlineInstance
from pwaopt.online.rows import check_magnitude


class Recorded(Environment):
    """The rows of a table or of standard input, perhaps turned into lags."""

    def __init__(self, source: RowStream, lags: Lags | None) -> None:
        self.source, self.lags = source, lags
        names = source.features if lags is None else lags.names(source.targets, source.features)
        if not names:
            raise InputError("there are no features: name some, or use --lags")
        self.feature_names, self.output_names = tuple(names), tuple(source.targets)
        self.n_features, self.n_outputs = len(names), len(source.targets)

    def stream(self, rng: np.random.Generator, learner: Any) -> Iterator[Round]:
        split, window = len(self.source.features), self.lags and LagWindow(self.lags)
        for row in self.source.rows:
            if row is None:
                window = self.lags and LagWindow(self.lags)
                continue
            x, y = check_magnitude(row, "a row")[:split], row[split:]
            learner.check_targets(y)
            if (regressors := window.advance(y, x) if window else x) is not None:
                yield regressors, y

    def model_of(self, learner: Any) -> ARXModel | FittedModel:
        """The learner's function, with what `predict` and `simulate` need to read a table."""
        function, source = learner.model, self.source
        if self.lags:
            return ARXModel(function, self.lags, tuple(source.targets), tuple(source.features))
        rows = learner.history.columns[0]
        return fitted_model(function, rows, source.columns, tuple(source.targets))


def open_instance(path: Path) -> tuple[OnlineInstance, str]:
    """The instance in a file, and a fingerprint of it."""
    document = read(path)
    with naming(path):
        if not isinstance(instance := document.build(), OnlineInstance):
            raise InputError(f'"kind" is {document.kind()!r}, which is not an online instance')
    return instance, hashlib.sha256(dumps(document).encode()).hexdigest()
