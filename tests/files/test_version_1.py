"""Files of format version 1 must open in every release. Never write these again."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pwaopt import load

STORED = Path(__file__).parent / "version_1"


def test_models():
    rows = pd.DataFrame(
        {"day": pd.to_datetime(["2024-01-01", "2024-01-20"]), "fuel": ["gas", "oil"]}
    )
    assert load(STORED / "model.json").predict(rows) == pytest.approx([9.5, 12.5])
    assert load(STORED / "function.json").predict([0, 12]) == pytest.approx([9.5, 2.5])
    assert load(STORED / "arx.json").simulate([2], [0, 1, 0]) == pytest.approx([2, -1, 0.5])


def test_a_system_and_a_plan():
    system, plan = load(STORED / "system.json"), load(STORED / "plan.json")
    speed = 5 + (4057 * 0.5 - 8.595 * 5 - 78.4) / 800
    assert system.step(np.array([0.0, 5]), plan[0]) == pytest.approx([5, speed])


@pytest.mark.parametrize("name", ["practical", "paper", "leader", "ftpl"])
def test_a_checkpoint_goes_on_learning(name, tmp_path):
    (path := tmp_path / "c.json").write_bytes(
        gzip.decompress((STORED / f"{name}.json.gz").read_bytes())
    )
    learner, x = load(path), np.linspace(-1, 1, 60)
    calls = learner.oracle.calls
    assert (learner.rounds, learner.predict_one([0.5])) == (60, pytest.approx(0.5, abs=0.01))
    learner.learn_many(x[:, None], abs(x))
    assert learner.oracle.calls > calls
