"""Vector lanes against their Python bodies, and batches of rows against rotations."""

import numpy as np
import pytest

from pwaopt.numerics import lanes
from pwaopt.numerics.batches import absorb, residualise, weighted_gram
from pwaopt.numerics.compilation import kernel
from pwaopt.numerics.givens import RSS, factors_of
from pwaopt.numerics.lanes import LANES


def every_operation(values, sets):
    a, b = lanes.load(values, 0, 1), lanes.load(values, 1, 3)
    mask = lanes.at_most(a, b) ^ lanes.holding(sets, 2, 5)
    mixed = lanes.select(mask, lanes.larger(a, b) / 3.0, 2.0 - lanes.smaller(a, 0.5) * b)
    lanes.store(values, 2, 2, mixed + lanes.root(a * a + lanes.repeat(1.0)))
    return mask, lanes.highest_bit(mask), lanes.total(mixed)


def test_compiled_lanes_do_what_their_python_bodies_do():
    rng = np.random.default_rng(0)
    values, sets = rng.normal(size=(3, LANES + 3)), rng.integers(8, size=LANES + 2)
    compiled = values.copy()
    assert kernel(every_operation)(compiled, sets) == pytest.approx(every_operation(values, sets))
    np.testing.assert_allclose(compiled, values, rtol=1e-14)


@kernel
def add_batch(factor, values):
    z, columns = values.copy(), factor.shape[1]
    gram = np.empty((columns, columns))
    for start in range(0, values.shape[1], LANES):
        residualise(factor, values, start, z, start)
    weighted_gram(z, values.shape[1], columns, gram)
    absorb(factor, gram)


@pytest.mark.parametrize("independent", [1.0, 1e-6, 0.0])
def test_a_batch_gives_the_loss_that_rotations_give(independent):
    rng = np.random.default_rng(1)
    rows, width = 4 * LANES, 4
    table, weights = rng.normal(size=(rows, width + 2)), rng.uniform(0.5, 2, rows)
    table[:, 1] = 2 * table[:, 0] + independent * table[:, 1]
    table[:, width - 1] = 1
    is_late = np.arange(rows) >= rows // 2
    whole = factors_of(table, weights, np.zeros(rows, dtype=int), 1, width)[0]
    factor = factors_of(table, weights, -is_late.astype(int), 1, width)[0]
    late = np.column_stack([table[:, [3, 0, 1, 2, 4, 5]], weights])[is_late]
    add_batch(factor, np.ascontiguousarray(late.T))
    assert factor[RSS] == pytest.approx(whole[RSS], rel=1e-8)
    np.testing.assert_allclose(factor.diagonal(), whole.diagonal(), rtol=1e-7)
