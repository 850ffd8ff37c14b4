import numpy as np
import pytest

from pwaopt import InputError, LazyFTPL, OnlinePWA, load, save, solve
from pwaopt.core.planted import planted
from pwaopt.files.checkpoints import restore

X, Y = planted(200, 2, 2, seed=2)[:2]


@pytest.mark.parametrize("stop", [0, 1, 83])
@pytest.mark.parametrize(
    "build",
    [
        lambda: OnlinePWA(2),
        lambda: OnlinePWA(2, "local", preset="paper", epoch=30, lyapunov=[[1]]),
        lambda: OnlinePWA(2, preset="leader", degree=2, split_on=[0]),
        lambda: LazyFTPL(2, oracle="local", coef_bound=4, epoch=50, perturbation="gaussian"),
    ],
    ids=["practical", "paper", "leader", "ftpl"],
)
def test_a_loaded_learner_goes_on_as_if_unbroken(build, stop, tmp_path):
    learner = build()
    learner.learn_many(X[:stop], Y[:stop])
    save(learner, tmp_path / "c.json")
    loaded = load(tmp_path / "c.json")
    assert np.array_equal(
        loaded.learn_many(X[stop:], Y[stop:]), learner.learn_many(X[stop:], Y[stop:])
    )
    assert loaded.oracle.calls == learner.oracle.calls


def test_a_users_oracle_is_supplied_again(tmp_path):
    def own(problem, warm_start):
        return solve(problem, "local", warm_start=warm_start)

    learner, again = OnlinePWA(2, own), OnlinePWA(2, own)
    learner.learn_many(X[:50], Y[:50])
    save(learner, tmp_path / "c.json")
    with pytest.raises(InputError, match="your own own"):
        load(tmp_path / "c.json")
    restore(again, tmp_path / "c.json")
    assert np.array_equal(again.learn_many(X, Y), learner.learn_many(X, Y))


def test_a_damaged_checkpoint_is_refused(tmp_path):
    learner, path = OnlinePWA(2), tmp_path / "c.json"
    learner.learn_many(X[:50], Y[:50])
    save(learner, path)
    path.write_text(path.read_text().replace("[50, 2]", "[25, 4]"))
    with pytest.raises(InputError, match="damaged"):
        load(path)
