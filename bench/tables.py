"""Test error on four real tables, with at most 12 modes chosen without the test rows.

Every fifth row is a test row. Each peer takes the setting that does best on a fifth of the others.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from bench.harness import call_peer, main, print_table, timed
from pwaopt import PWARegressor
from pwaopt.files.tables import read_table
from pwaopt.numerics.arrays import Floats

MAX_MODES = 12
TABLES = ("concrete", "energy", "yacht", "power_plant")
PEERS: dict[str, Sequence[dict[str, Any]]] = {
    "parc": [{"modes": k, "tuned": tuned} for k, tuned in product((4, 8, 12), (False, True))],
    "linear_tree": [{"depth": d, "share": s} for d, s in product((2, 3, 4, 6), (0.03, 0.06, 0.1))],
}


def peer_fit(python: str, peer: str, x: Floats, y: Floats, x_test: Floats) -> tuple[Floats, int]:
    def predict(rows: Floats, values: Floats, new: Floats, setting: Any) -> tuple[Floats, int]:
        centre, spread, level, height = rows.mean(0), rows.std(0), values.mean(), values.std()
        data = {"x": (rows - centre) / spread, "y": (values - level) / height}
        data["x_test"] = (new - centre) / spread
        predictions, modes = call_peer(python, f"tables.{peer}", **data, **setting)
        return level + height * predictions, modes

    held = np.random.default_rng(0).permutation(len(x)) < len(x) // 5

    def error(setting: Any) -> float:
        predictions, modes = predict(x[~held], y[~held], x[held], setting)
        return float(np.square(predictions - y[held]).sum()) if modes <= MAX_MODES else np.inf

    answers = (predict(x, y, x_test, setting) for setting in sorted(PEERS[peer], key=error))
    return next(answer for answer in answers if answer[1] <= MAX_MODES)


def compare(name: str, options: argparse.Namespace) -> None:
    table = read_table(options.data / f"{name}.csv")
    rows = table.numbers(table.names)
    test = np.arange(len(rows)) % 5 == options.first_seed % 5
    x, y, x_test = rows[~test, :-1], rows[~test, -1], rows[test, :-1]

    def rmse(predictions: Floats) -> float:
        return float(np.sqrt(np.square(predictions - rows[test, -1]).mean()))

    lines: list[list[Any]] = []
    for criterion in ("bic", "cv"):
        model = PWARegressor("auto", criterion=criterion, max_modes=MAX_MODES)
        seconds, _ = timed(model.fit, x, y)
        lines.append([f"pwaopt, {criterion}", rmse(model.predict(x_test)), model.n_modes_, seconds])
    for peer in PEERS if options.peers else ():
        predictions, modes = peer_fit(options.peers, peer, x, y, x_test)
        lines.append([peer, rmse(predictions), modes, ""])
    seconds, boosted = timed(HistGradientBoostingRegressor(random_state=0).fit, x, y)
    lines.append(["gradient boosting", rmse(boosted.predict(x_test)), "", seconds])
    print_table([name, "test RMSE", "modes", "CPU s"], lines)


if __name__ == "__main__":
    main({name: partial(compare, name) for name in TABLES}, __doc__)
