"""Cubist's and linear-tree's predictions for each row of a table, from the other folds."""

from typing import Any

import numpy as np


def cubist(X: Any, y: Any, folds: Any) -> Any:
    from cubist import Cubist

    return _held_out(Cubist(n_rules=12, unbiased=True, random_state=0), X, y, folds)


def linear_tree(X: Any, y: Any, folds: Any) -> Any:
    """Its default least size, a tenth of the rows, allows up to ten leaves."""
    from lineartree import LinearTreeRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return _held_out(make_pipeline(StandardScaler(), LinearTreeRegressor(Ridge())), X, y, folds)


def _held_out(model: Any, X: Any, y: Any, folds: Any) -> Any:
    from sklearn.model_selection import cross_val_predict

    return np.asarray(cross_val_predict(model, X, y, cv=folds))
