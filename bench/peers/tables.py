"""One fit of PARC or of linear-tree to a standardised table: its predictions and its modes."""

from typing import Any

import numpy as np


def parc(x: Any, y: Any, x_test: Any, modes: int, tuned: bool) -> tuple[Any, int]:
    from pyparc.parc import PARC

    options: dict[str, Any] = {}
    if tuned:
        start = ("regression", 2 * (x.shape[1] + 1))
        options = {"sigma": 0.05 * len(x), "beta": 1e-6, "initialization": start}
    np.random.seed(0)  # noqa: NPY002 (PARC draws from the global state)
    model = PARC(K=modes, verbose=0, **options)
    model.fit(x, y, [False])
    return np.ravel(model.predict(x_test)[0]), int(model.K)


def linear_tree(x: Any, y: Any, x_test: Any, depth: int, share: float) -> tuple[Any, int]:
    from lineartree import LinearTreeRegressor
    from sklearn.linear_model import Ridge

    model = LinearTreeRegressor(Ridge(1e-3), max_depth=depth, min_samples_leaf=share).fit(x, y)
    return model.predict(x_test), len(model.summary(only_leaves=True))
