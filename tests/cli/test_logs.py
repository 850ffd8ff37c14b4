"""Logged time series as people keep them, through every command that takes lags."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from pwaopt import load
from tests.cli.shell import pwaopt

STEPS = 80


def run_of(seed):
    u = np.random.default_rng(seed).uniform(-1, 1, STEPS)
    y = np.full(STEPS, 0.5 * seed)
    for t in range(1, STEPS):
        y[t] = (-0.5 if y[t - 1] > 0 else 0.8) * y[t - 1] + u[t - 1]
    return pd.DataFrame({"u": u, "y": y})


LOG, OTHER = run_of(0), run_of(1)
DAYS, COUNT = pd.date_range("2024-01-01", periods=STEPS), np.arange(STEPS)
DATED = LOG.assign(day=DAYS)
PANEL = pd.concat([LOG.assign(firm="a", year=COUNT), OTHER.assign(firm="b", year=COUNT)])
FIT = ["--target", "y", "--lags", 1, "--split-on", "y_lag1", "--json"]
# Each with its options and the number of rows that have a past.
FORMS = {
    "newest first": (DATED[::-1], [], 79),
    "shuffled": (DATED.sample(frac=1, random_state=0), [], 79),
    "years, newest first": (LOG.assign(year=1900 + COUNT)[::-1], [], 79),
    "an outage": (DATED.drop(range(30, 40)), [], 68),
    "trading days": (LOG.assign(day=pd.bdate_range("2024-01-01", periods=STEPS)), [], 79),
    "months that repeat": (LOG.assign(year=COUNT // 12, month=COUNT % 12 + 1), [], 79),
    "times of day": (LOG.assign(time=[f"10:{t // 60:02}:{t % 60:02}" for t in COUNT]), [], 79),
    "a clock that starts again": (pd.concat([LOG.assign(t=COUNT), OTHER.assign(t=COUNT)]), [], 158),
    "a panel by year": (PANEL.sort_values("year"), ["--trajectory", "firm"], 158),
    "a named clock": (LOG.assign(k=COUNT)[::-1], ["--time", "k"], 79),
    "a blank date": (DATED.assign(day=DATED.day.mask(COUNT == 9))[::-1], [], 79),
    "a second date": (
        LOG.assign(edited=np.roll(DAYS[::-1], 9)[COUNT * 7 % STEPS], day=DAYS),
        [],
        79,
    ),
    "dates beside times": (
        LOG.assign(day=DAYS[COUNT // 24], time=[f"{t % 24}:00" for t in COUNT])[::-1],
        [],
        79,
    ),
    "newest year first": (
        LOG.assign(year=COUNT // 12, month=COUNT % 12 + 1).sort_values(
            "year", ascending=False, kind="stable"
        ),
        [],
        79,
    ),
    "months as numbers": (LOG.assign(date=200001 + COUNT // 12 * 100 + COUNT % 12), [], 79),
    "a hole": (DATED.assign(u=LOG.u.mask(COUNT == 9)), ["--drop-missing"], 77),
}


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="log.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def model(csv, tmp_path):
    pwaopt("fit", csv(LOG, "clean.csv"), *FIT, "--out", tmp_path / "m.json")
    return tmp_path / "m.json"


@pytest.mark.parametrize("form", FORMS)
def test_every_command_reads_a_log_alike(csv, model, form):
    frame, options, rows = FORMS[form]
    path = csv(frame)
    fitted = pwaopt("fit", path, *FIT, *options).json
    assert fitted["problem"]["regress_on"] == ["y_lag1", "u_lag1"]
    assert (fitted["problem"]["rows"], round(fitted["objective"], 12)) == (rows, 0)
    predicted = np.array(
        pwaopt("predict", model, path, "--json", *options).json["predictions"], float
    )
    assert np.sum(abs(predicted - frame.y) < 1e-9) == np.isfinite(predicted).sum() == rows
    simulated = pwaopt("simulate", model, "--inputs", path, "--json", *options).json
    assert simulated["free_run"]["rmse"] < 1e-9
    assert pwaopt("learn", path, *FIT, *options, "--out", model).json["rounds"] == rows
    assert load(model).input_names == ("u",)


def test_an_order_that_is_in_doubt_is_refused(csv):
    assert "--time k" in pwaopt("fit", csv(LOG.assign(k=-COUNT)), *FIT).err
    assert pwaopt("fit", csv(LOG.assign(k=-COUNT)), *FIT, "--time", "row").json["objective"] < 1e-12
    mixed = csv(PANEL.drop(columns="firm").sample(frac=1, random_state=0))
    assert "--trajectory" in pwaopt("fit", mixed, *FIT).err


def test_input_lag_zero_is_the_present(csv):
    answer = pwaopt("fit", csv(LOG.assign(y=3 * LOG.u)), *FIT, "--input-lags", 0).json
    assert answer["problem"]["regress_on"] == ["y_lag1", "u_lag0"]
    assert answer["objective"] < 1e-12


@pytest.mark.parametrize(("column", "shown"), [("day", "2024-02-19 12:00"), ("row", "50.5")])
def test_an_autoregression_can_break_in_time(csv, tmp_path, column, shown):
    y = np.zeros(STEPS)
    for t in range(1, STEPS):
        y[t] = (0.9 if t < 50 else -0.9) * y[t - 1] + LOG.u[t - 1]
    path, options = csv(DATED.assign(y=y)), ["--split-on", column, "--out", tmp_path / "m.json"]
    assert shown in pwaopt("fit", path, *FIT[:4], *options).out
    predictions = pwaopt("predict", tmp_path / "m.json", path, "--json").json["predictions"]
    assert predictions[1:] == pytest.approx(y[1:])


def test_rows_without_outputs_at_the_end_are_forecast(csv, model):
    path = csv(LOG.assign(y=(LOG.y + 5 * (COUNT == 0)).mask(COUNT >= 70)))
    predictions = pwaopt("predict", model, path, "--json").json["predictions"]
    assert predictions[70:72] == [pytest.approx(LOG.y[70]), None]
    run = pd.read_csv(io.StringIO(pwaopt("simulate", model, "--inputs", path).out))
    assert run.y[1:].to_numpy() == pytest.approx(LOG.y[1:].to_numpy())
    assert "row 11" in pwaopt("predict", model, csv(LOG.assign(y=LOG.y.mask(COUNT == 9)))).error


def test_tuning_for_a_free_run(csv, tmp_path):
    path = csv(LOG.assign(y=LOG.y + 0.2 * np.random.default_rng(0).normal(size=STEPS)))
    plain = pwaopt("fit", path, *FIT).json["scores"]
    tuned = pwaopt("fit", path, *FIT, "--free-run", "--out", tmp_path / "m.json").json
    assert tuned["scores"]["free_run"]["rmse"] < plain["free_run"]["rmse"]
    saved = load(tmp_path / "m.json").function.coefficients[:, 0, -1]
    assert [mode["intercepts"][0] for mode in tuned["modes"]] == pytest.approx(saved)


def test_tuning_that_fails_still_prints_the_fit(csv, monkeypatch):
    monkeypatch.setattr("pwaopt.estimators.identification.refinement.MAX_WORK", 1)
    path = csv(LOG)
    failed = pwaopt("fit", path, *FIT, "--free-run")
    assert "too many to tune" in failed.err
    assert json.loads(failed.out)["modes"] == pwaopt("fit", path, *FIT).json["modes"]


def test_from_a_log_to_tracking_control(csv, model, tmp_path):
    instance, loop = tmp_path / "task.json", tmp_path / "loop.csv"
    task = {"system": model.name, "x0": [0], "horizon": 3, "u_bounds": [-2, 2], "norm": "l1"}
    header = {"format": "pwaopt", "version": 1, "kind": "planning"}
    instance.write_text(json.dumps(header | task | {"state_cost": 1, "input_cost": 0}))
    wanted = np.sin(np.arange(1, 9))
    options = ["--reference", csv(pd.DataFrame({"level": wanted})), "--steps", 8, "--out", loop]
    states = pwaopt("control", instance, *options, "--no-stay-in-data", "--json").json["states"]
    assert np.ravel(states[1:]) == pytest.approx(wanted, abs=1e-6)
    again = pwaopt("simulate", instance, "--inputs", loop, "--json").json["states"]
    assert np.ravel(again) == pytest.approx(np.ravel(states))
    assert "CSV" in pwaopt("control", instance, "--out", tmp_path / "loop.xlsx").error


def test_a_clock_that_is_an_input_still_orders_the_rows(csv, tmp_path):
    path, model = csv(LOG.assign(year=1900 + COUNT)[::-1]), tmp_path / "m.json"
    assert (
        pwaopt("fit", path, *FIT, "--features", "u,year", "--out", model).json["objective"] < 1e-12
    )
    assert pwaopt("simulate", model, "--inputs", path, "--json").json["free_run"]["rmse"] < 1e-9


def test_steps_sawteeth_and_switches_are_inputs(csv):
    valve = np.where(COUNT // 7 % 2, "on", "off")
    path = csv(LOG.assign(step=1 * (COUNT > 30), saw=COUNT % 15 / 7, valve=valve))
    regressors = pwaopt("fit", path, *FIT).json["problem"]["regress_on"]
    assert regressors[2:] == ["step_lag1", "saw_lag1", "valve_lag1"]


def test_a_live_stream_must_run_forwards(monkeypatch):
    def learn(frame):
        content = io.BytesIO(frame.to_csv(index=False).encode())
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(content))
        return pwaopt("learn", "-", *FIT)

    assert "runs backwards" in learn(LOG.assign(t=COUNT)[::-1]).error
    assert learn(pd.concat([LOG.assign(t=COUNT), OTHER.assign(t=COUNT)])).json["rounds"] == 158
