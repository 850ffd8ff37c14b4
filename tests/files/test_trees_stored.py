"""A tree is stored whole, and the sample of format version 2 opens in every release."""

import json
from pathlib import Path

import numpy as np
import pytest

from pwaopt import ERMProblem, OnlinePWA, load, save
from pwaopt.core.errors import InputError

SAMPLE = Path(__file__).parent / "version_2" / "tree_function.json"
ROWS = np.array([[5.0, 9.0], [6.0, 2.0], [6.0, 3.0]])


def test_the_sample_opens_and_is_saved_whole(tmp_path):
    save(function := load(SAMPLE), tmp_path / "again.json")
    assert load(tmp_path / "again.json").partition.splits == function.partition.splits
    assert function.predict(ROWS).tolist() == [5, 1, -3]
    assert ERMProblem(ROWS, [5, 1, -1], 3, partition="tree", regress_on=[0]).evaluate(function) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"column": 2}, "must stay below 2"),
        ({"mode": 2}, "earlier mode"),
        ({"above": 1}, "new one"),
    ],
)
def test_a_damaged_tree_is_refused(tmp_path, change, message):
    content = json.loads(SAMPLE.read_text())
    content["partition"]["splits"][1] |= change
    (path := tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load(path)


def test_an_instance_keeps_its_class_and_shrinkage(tmp_path):
    options = {"max_split_columns": 1, "shrinkage": {1: 3.0}, "shrink_to": {1: 0.5}}
    problem = ERMProblem(ROWS, [5, 1, -1], partition="tree", **options)
    save(problem, tmp_path / "problem.json")
    again = load(tmp_path / "problem.json")
    assert (again.partition, again.max_split_columns) == ("tree", 1)
    assert all(map(np.array_equal, again.shrinkage_penalty, problem.shrinkage_penalty))


def test_a_checkpoint_holds_a_tree(tmp_path):
    X = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    learner = OnlinePWA(preset="leader", partition="tree")
    learner.learn_many(X, np.sign(X[:, 1]))
    save(learner, tmp_path / "learner.json")
    assert learner.model.partition.columns == (1,)
    assert load(tmp_path / "learner.json").model.partition.splits == learner.model.partition.splits


def test_the_other_samples_open():
    model, problem = (load(SAMPLE.with_name(f"tree_{kind}.json")) for kind in ("model", "instance"))
    assert "where day <= 2024-01-09 12:00:00" in str(model)
    assert problem.evaluate(model.function) == pytest.approx(model.result["objective"])
    assert load(SAMPLE.with_name("tree_arx.json")).simulate([1], steps=4) == pytest.approx(
        [1, 2, 0, 1]
    )
