"""Candidates and bootstrap draws on workers give what one job gives."""

import numpy as np
import pytest

from pwaopt import PWARegressor
from pwaopt.estimators.fitting import fit
from tests.cli.shell import pwaopt
from tests.regression.test_parallel import Pickling

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (90, 3))
Y = np.where(X[:, 1] > 0, 1 + X[:, 0], -X[:, 2]) + RNG.normal(0, 0.4, 90)


@pytest.mark.parametrize("options", [{}, {"criterion": "cv", "split_on": [1]}])
def test_the_table_of_candidates_is_the_same(options):
    options, executor = options | {"search_split": True, "max_modes": 3}, Pickling()
    alone = fit(X, Y, "auto", **options).selection
    assert fit(X, Y, "auto", **options, executor=executor).selection == alone
    assert fit(X, Y, "auto", **options, n_jobs=2).selection == alone
    assert executor.tasks >= 3


def test_the_bootstrap_is_the_same():
    executor = Pickling()
    alone = fit(X, Y, 2, split_on=[1]).test_modes(19)
    assert fit(X, Y, 2, split_on=[1], executor=executor).test_modes(19) == alone
    assert PWARegressor(2, split_on=[1], n_jobs=2).fit(X, Y).test_modes(19) == alone
    assert executor.tasks == 19


def test_the_command_takes_jobs():
    command = ["fit", "instances/nile.csv", "--target", "flow", "--modes", 2, "--json"]
    assert pwaopt(*command, "--jobs", 2).json["objective"] == pwaopt(*command).json["objective"]
    assert "n_jobs" in pwaopt(*command, "--jobs", 0).error
