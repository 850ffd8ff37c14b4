import numpy as np
import pytest

from pwaopt import InputError, LazyFTPL, Oracle
from pwaopt.online.regret import hindsight_regret
from pwaopt.online.run import run_online
from pwaopt.online.schedules import Fixed, Geometric, Power, Triggered
from tests.online.toy import Coins, SlopeTask, corner


def spied(rounds, **options):
    problems = []

    def oracle(problem, warm_start):
        problems.append((problem, warm_start))
        return corner(problem, warm_start)

    learner = LazyFTPL(SlopeTask(), oracle=oracle, **options)
    losses = [learner.step((z,))[0] for z in rounds]
    return learner, problems, losses


@pytest.mark.parametrize(
    ("schedule", "starts"),
    [
        (Fixed(7), [0, 7, 14]),
        (Geometric(2, first=3), [0, 3, 6, 12]),
        (Power(2, 0.5), [0, 1, 3, 6, 11, 18]),
    ],
)
def test_an_epoch_sees_earlier_epochs_only(schedule, starts):
    learner, problems, _ = spied(np.arange(20.0), epoch=schedule)
    assert [list(problem.rounds) for problem, _ in problems] == [list(range(t)) for t in starts]
    assert learner.call_rounds == starts
    assert learner.oracle.calls == len(problems)


def test_each_epoch_draws_a_fresh_exponential():
    _, problems, _ = spied(np.zeros(2000), epoch=1, eta=5.0)
    draws = np.array([-problem.tilt / 5 for problem, _ in problems])
    assert len(set(draws)) == 2000
    assert draws.min() > 0
    assert (draws.mean(), draws.std()) == pytest.approx((1, 1), abs=0.1)


def test_each_call_starts_from_the_last_answer():
    _, problems, _ = spied(np.ones(30), epoch=3, eta=2.0)
    answers = [corner(*call)[0] for call in problems]
    assert problems[0][1] is None
    assert [start[0] for _, start in problems[1:]] == answers[:-1]


def test_a_users_perturbation_reaches_the_problem():
    _, problems, _ = spied(np.ones(6), epoch=2, perturbation=lambda epoch: len(epoch.history) + 0.5)
    assert [problem.tilt for problem, _ in problems] == [0.5, 2.5, 4.5]


def test_a_run_of_bad_losses_ends_an_epoch_but_an_outlier_does_not():
    schedule = Triggered(Fixed(100), patience=5)
    calm = np.r_[np.ones(120), 1e6, np.ones(60)]
    always_one = {"epoch": schedule, "perturbation": lambda epoch: -1e9}
    assert spied(calm, **always_one)[0].call_rounds == [0, 100]
    assert spied(np.r_[np.ones(120), np.full(20, 50.0)], **always_one)[0].call_rounds == [
        0,
        100,
        125,
    ]


def test_failed_calls_are_counted_and_the_last_answer_stays():
    def flaky(problem, warm_start):
        if len(problem.rounds) == 4:
            return np.array([0.25])
        if len(problem.rounds) < 8:
            raise RuntimeError("no licence")
        return None

    learner = LazyFTPL(SlopeTask(), oracle=flaky, epoch=2)
    assert [learner.step((1.0,))[0] for _ in range(10)] == [0] * 4 + [0.25] * 6
    assert (learner.oracle.calls, learner.failures) == (5, 4)


def test_any_instance_runs_and_regret_is_against_the_best_in_hindsight():
    report = run_online(Coins(), oracle=Oracle(corner), seed=3, regret="none")
    coins = report.learner.history.columns[0]
    regret = hindsight_regret(report.learner, report.losses, Oracle(corner))
    assert len(coins) == 50
    assert regret.low == regret.curve[-1] == report.losses.sum() + abs(coins.sum())
    assert report.figures()["oracle_calls"] == len(report.call_rounds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "set coef_bound"),
        ({"coef_bound": 1, "eta": -1}, "eta must be"),
        ({"coef_bound": 1, "epoch": 0}, "epoch length"),
        ({"coef_bound": 1, "perturbation": "cauchy"}, "unknown perturbation"),
        ({"coef_bound": 1, "colour": 1}, "unknown option 'colour'"),
        ({"coef_bound": 1, "n_modes": 0}, "n_modes"),
        ({"coef_bound": 1, "oracle": 3}, "oracle must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        LazyFTPL(**options)
