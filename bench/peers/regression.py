"""Regression peers. Each function returns CPU seconds, training loss and test error per run."""

import time
from typing import Any

import numpy as np

Run = dict[str, float]


def parc(x: Any, y: Any, x_test: Any, y_test: Any, modes: int, noise: float | None) -> Run:
    """With `noise`, PARC is tuned with knowledge of it; without, it has its defaults."""
    from pyparc.parc import PARC

    rows, inputs = x.shape
    tuned = {}
    if noise is not None:
        start = ("regression", 2 * (inputs + 1))
        tuned = {"sigma": rows * noise**2, "beta": 1e-6, "initialization": start}
    np.random.seed(0)  # noqa: NPY002  (PARC uses the global state)
    model = PARC(K=modes, verbose=0, **tuned)
    began = time.process_time()
    model.fit(x, y, [False])
    seconds = time.process_time() - began
    return _scores(
        seconds, y - model.predict(x)[0].ravel(), y_test - model.predict(x_test)[0].ravel()
    )


def linear_tree(x: Any, y: Any, x_test: Any, y_test: Any) -> Run:
    from lineartree import LinearTreeRegressor
    from sklearn.linear_model import LinearRegression

    return _fitted(LinearTreeRegressor(LinearRegression()), x, y, x_test, y_test)


def streed(x: Any, y: Any, x_test: Any, y_test: Any) -> Run:
    from pystreed import STreeDPiecewiseLinearRegressor

    model = STreeDPiecewiseLinearRegressor(max_depth=3, cost_complexity=0.0, time_limit=30)
    return _fitted(model, x, y, x_test, y_test)


def ruptures_exact(x: Any, y: Any, modes: int) -> Run:
    import ruptures

    order = np.argsort(x)
    signal = np.column_stack([y[order], x[order], np.ones(len(x))])
    began = time.process_time()
    search = ruptures.Dynp(model="linear", min_size=3, jump=1).fit(signal)
    ends = search.predict(modes - 1)
    return {"seconds": time.process_time() - began, "loss": search.cost.sum_of_costs(ends)}


def pwlf_fit(x: Any, y: Any, modes: int) -> Run:
    import pwlf

    began = time.process_time()
    model = pwlf.PiecewiseLinFit(x, y, seed=0)
    model.fit(modes)
    return {"seconds": time.process_time() - began, "loss": float(model.ssr)}


def _fitted(model: Any, x: Any, y: Any, x_test: Any, y_test: Any) -> Run:
    began = time.process_time()
    model.fit(x, y)
    seconds = time.process_time() - began
    return _scores(seconds, y - model.predict(x), y_test - model.predict(x_test))


def _scores(seconds: float, train: Any, test: Any) -> Run:
    return {"seconds": seconds, "loss": float(train @ train), "error": float(np.mean(test**2))}
