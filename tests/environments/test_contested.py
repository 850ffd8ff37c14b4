from pathlib import Path

import pytest

from pwaopt import InputError, load
from pwaopt.environments.catalogue import environment
from pwaopt.files.checkpoints import resume_run, save_run
from pwaopt.online.run import OnlineRun, run_online

LIBRARY = Path(__file__).parents[2] / "instances"
HORIZONS = {"": 1600, "_affine": 600, "_tournament": 320, "_polynomial": 320, "_planning": 400}


def instance(name):
    (path,) = LIBRARY.glob(f"online*/contested_{name}.json")
    return load(path)


@pytest.mark.parametrize("kind", HORIZONS)
@pytest.mark.parametrize(("learner", "options"), [("constant", {}), ("ftpl", {"eta": 0})])
def test_a_constant_and_the_leader_have_linear_regret(kind, learner, options):
    rounds, stream = HORIZONS[kind], instance(f"leader{kind}")
    short, long = (
        run_online(stream, learner, rounds=count, **options).regret.low
        for count in (rounds // 4, rounds)
    )
    assert long - short > 0.1 * rounds
    assert long > 2.2 * short


def test_the_perturbed_leader_beats_both():
    stream = instance("leader")
    report, plain = (run_online(stream, rounds=3000, **eta) for eta in ({}, {"eta": 0}))
    assert report.regret.high < plain.regret.low / 2
    assert {call.status for call in report.log} == {"optimal"}


def test_the_coin_changes_only_after_a_call():
    learner = run_online(instance("coin"), rounds=2000, epoch=100, regret="none").learner
    x, y = (column[:, 0] for column in learner.history.columns)
    middle = abs(x - sorted(x)[1000]) < 0.02
    coins = [set(y[t + 1 : t + 101][middle[t + 1 : t + 101]]) for t in learner.call_rounds]
    assert {frozenset(coin) for coin in coins} == {frozenset({-1}), frozenset({1})}


@pytest.mark.parametrize("learner", ["ftpl", "constant"])
@pytest.mark.parametrize("name", ["leader", "coin_planning"])
def test_a_resumed_run_meets_the_same_rounds(name, learner, tmp_path):
    first, second, whole = (OnlineRun(instance(name), learner, rounds=T) for T in (31, 60, 60))
    first.finish("none")
    save_run(first, tmp_path / "run.json")
    resume_run(second, tmp_path / "run.json")
    assert second.finish("none").losses.tolist() == whole.finish("none").losses.tolist()


@pytest.mark.parametrize("parameters", [{"width": 0}, {"width": 3}, {"labels": "dice"}])
def test_a_bad_zone_is_refused(parameters):
    with pytest.raises(InputError, match=min(parameters)):
        environment("contested", parameters)
