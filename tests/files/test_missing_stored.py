"""A stored model of format version 2 keeps its treatment of missing values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pwaopt import load, save

SAMPLE = Path(__file__).parent / "version_2" / "missing_model.json"


def test_the_sample_opens_and_is_saved_whole(tmp_path):
    rows = pd.DataFrame({"load": [4, np.nan, 4, 4], "fuel": ["oil", "gas", None, "wood"]})
    save(load(SAMPLE), tmp_path / "again.json")
    for model in (load(SAMPLE), load(tmp_path / "again.json")):
        assert model.predict(rows) == pytest.approx([9, 50, 11, 8])
        assert model.outside(rows).tolist() == [False, False, False, True]
