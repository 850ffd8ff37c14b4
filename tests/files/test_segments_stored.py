import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pwaopt import InputError, load, solve

SAMPLES = Path(__file__).parent / "version_2"


def test_a_stored_panel_model_keeps_its_effects_log_axis_and_intervals():
    model = load(SAMPLES / "panel_model.json")
    row = pd.DataFrame({"firm": ["firm 1"], "q": [0.0], "z": [2.0]})
    assert model.predict(row) == pytest.approx([0.14144829])
    assert np.ravel(model.predict_interval(row)) == pytest.approx([-1.14823487, 1.43113144])


def test_a_stored_instance_keeps_its_constraints():
    function = solve(load(SAMPLES / "segments_instance.json")).solution
    assert function.predict([0]) == pytest.approx([0], abs=1e-6)
    assert function.modes([2.99, 3.01]).tolist() == [0, 1]
    assert function.pieces[2, 0, 0] == 0


def test_an_uncertainty_of_the_wrong_size_is_refused(tmp_path):
    content = json.loads((SAMPLES / "panel_model.json").read_text())
    content["uncertainty"][0]["covariance"].pop()
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="'uncertainty' do not suit"):
        load(tmp_path / "model.json")
