"""What is printed is parsed and evaluated, and must give `predict` and `modes` on the rows."""

import re

import numpy as np
import pandas as pd
import pytest

from pwaopt import PWARegressor, load, save
from pwaopt.cli.fitting.report import FitReport
from pwaopt.estimators.fitting import fit
from tests.cli.shell import pwaopt

DATE = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?)?"


def seconds(dates):
    return (pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)


def evaluate(text, frame):
    """An expression or a chain of comparisons, on each row."""
    names = {
        name: np.asarray(seconds(values) if values.dtype.kind == "M" else values)
        for name, values in frame.items()
    }
    text = re.sub(DATE, lambda date: repr(seconds(date[0])), text.replace("^", "**"))
    text = re.sub(r"\[?(\w+)=(\w+)\]?", r"(\1 == '\2')", text)
    if len(parts := re.split(r" ([<>]=?) ", text)) == 5:
        text = "({0} {1} {2}) & ({2} {3} {4})".format(*parts)
    return np.broadcast_to(eval(text, {"days": lambda span: span / 86400}, names), len(frame))


def read_modes(text, frame):
    """For each printed mode, which rows it holds and the values of its formulas."""
    found = {}
    for mode, block in re.findall(r"Mode (\d+): \d+ row.*\n((?:  .*\n)+)", text + "\n"):
        cells, values = [], []
        for line in block.splitlines():
            word, rest = line.split(maxsplit=1)
            if word in ("where", "or"):
                cells.append(evaluate(rest, frame))
            elif word == "and":
                cells[-1] = cells[-1] & evaluate(rest, frame)
            else:
                values.append(evaluate(rest.removeprefix("= "), frame))
        found[int(mode)] = np.any(cells or [np.ones(len(frame))], axis=0), np.transpose(values)
    return found


def assert_close(shown, model, frame, y, mode):
    own = model.modes(frame) == mode
    if own.any():
        predictions = model.predict(frame).reshape(len(frame), -1)[own]
        residuals = np.median(abs(np.reshape(y, (len(frame), -1))[own] - predictions), axis=0)
        # On an exact mode, what remains is the rounding of inputs with large offsets.
        allowed = 0.02 * residuals + 1e-11 * abs(predictions).max() + 1e-7 * np.ptp(y, axis=0)
        assert (abs(shown[own] - predictions) <= allowed).all()


def assert_reproduced(text, model, frame, y):
    modes, printed = model.modes(frame), read_modes(text, frame)
    assert set(modes) <= printed.keys()
    for mode, (inside, values) in printed.items():
        assert np.array_equal(inside, modes == mode), text
        assert_close(values, model, frame, y, mode)


def assert_polyhedra_agree(fitted, frame):
    report, rows, modes = FitReport(fitted), fitted.problem.X, fitted.model.modes(frame)
    report.add_polyhedra()
    tables = "\n".join(report.lines).strip().split("\n\n")
    counts = np.zeros(len(rows))
    for region, table in zip(fitted.model.polyhedra(), tables, strict=True):
        cells = [line.split() for line in table.splitlines()[1:]]
        A = np.array([row[:-2] for row in cells], float).reshape(region.A.shape)
        shown = region._replace(A=A, b=np.array([row[-1] for row in cells], float))
        inside = region.contains(rows)
        assert np.array_equal(shown.contains(rows), inside)
        assert (modes[inside] == region.mode).all()
        counts += inside
    assert (counts == 1).all()


def assert_summary_agrees(fitted, frame, y):
    text = "\n".join(fitted.summary().lines()) + "\n\n"
    tables = re.findall(r"Mode (\d+): .*\n((?:.+\n)+)", text)
    columns = {}
    for mode, table in tables:
        cells = [re.split(r"  +", line) for line in table.splitlines()]
        formula = " + ".join(f"{row[1]}*{row[0].replace('intercept', '1')}" for row in cells)
        columns.setdefault(int(mode), []).append(evaluate(formula, frame))
    assert len(columns) == fitted.model.n_modes
    for mode, values in columns.items():
        assert_close(np.transpose(values), fitted.model, frame, y, mode)


def column(rng, unit):
    """Values between 0 and 1, in one of the forms that tables have."""
    start = pd.Timestamp("2024-03-01")
    forms = [
        lambda: unit,
        lambda: 1990 + 31 * unit,
        lambda: 1.7e12 + np.round(1e5 * unit),
        lambda: 1e-7 * (unit - 0.3),
        lambda: -5412345.678 + 90_000 * unit,
        lambda: start + pd.to_timedelta(np.round(900 * unit), unit="D"),
        lambda: start + pd.to_timedelta(np.round(40_000 * unit), unit="ms"),
    ]
    return forms[rng.integers(len(forms))]()


def draw(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.integers(30, 120), rng.integers(1, 3)
    units = rng.integers(0, 13, (n, width)) / 12 if rng.random() < 0.6 else rng.random((n, width))
    frame = pd.DataFrame({"ab"[j]: column(rng, units[:, j]) for j in range(width)})
    options = [
        {},
        {"continuous": True if width == 1 else "convex"},
        {"degree": 2},
        {"partition": "tournament"},
        {"regress_on": []},
    ][seed % 5]
    y = abs(units.sum(axis=1) - width / 2) + rng.choice([0, 1e-6, 0.05]) * rng.normal(size=n)
    if "continuous" not in options:
        y += units[:, 0] > 0.7
        if rng.random() < 0.3:
            frame["fuel"] = rng.choice(["gas", "oil"], n)
            y += frame["fuel"].eq("oil").to_numpy()
        if rng.random() < 0.2:
            y = np.column_stack([y, 1e3 - y / 7])
    y = rng.choice([1e-5, 1, 1e4]) * (y + rng.choice([0, 5412345.678]))
    return frame, y, fit(frame, y, int(rng.integers(2, 4)), method="local", **options)


@pytest.mark.parametrize("seed", [*range(40), 206, 401, 736])
def test_every_printed_form_reproduces_the_model(seed):
    frame, y, fitted = draw(seed)
    assert_reproduced(str(fitted.model), fitted.model, frame, y)
    assert_summary_agrees(fitted, frame, y)
    if fitted.problem.degree == 1:
        assert_polyhedra_agree(fitted, frame)


@pytest.mark.parametrize("seed", range(5))
def test_a_saved_model_prints_the_same(seed, tmp_path):
    model = draw(seed)[2].model
    save(model, tmp_path / "m.json")
    assert str(load(tmp_path / "m.json")) == str(model)


def test_a_large_intercept_keeps_the_digits_that_matter():
    y = 5412345.678 + 0.002 * np.random.default_rng(0).normal(size=100)
    text = str(PWARegressor(1, regress_on=[]).fit(np.arange(100.0)[:, None], y).model_)
    assert float(text.split("= ")[-1]) == pytest.approx(y.mean(), abs=2e-5, rel=0)


def test_a_curved_boundary_on_years_places_every_month():
    frame = pd.DataFrame({"year": 1990 + np.arange(372) / 12})
    y = frame["year"].between(2001, 2004).to_numpy() + 0.01 * np.sin(np.arange(372))
    model = PWARegressor(2, degree=2, regress_on=[]).fit(frame, y).model_
    assert sorted(model.sizes) == [37, 335]
    assert_reproduced(str(model), model, frame, y)


def test_a_knot_at_a_row_is_printed_as_that_row():
    frame = pd.DataFrame({"x": np.arange(21) / 10})
    y = abs(frame["x"].to_numpy() - 0.7)
    fitted = fit(frame, y, 2, continuous=True)
    assert re.search(r"where x <=? 0.7\n", str(fitted.model))
    assert_reproduced(str(fitted.model), fitted.model, frame, y)
    assert_polyhedra_agree(fitted, frame)


@pytest.mark.parametrize("tuning", [[], ["--free-run"]])
def test_a_printed_lag_model_reproduces_the_saved_one(tuning, tmp_path):
    rng, y = np.random.default_rng(0), np.zeros(150)
    u = rng.uniform(-1, 1, 150)
    for t in range(1, 150):
        y[t] = (0.8 if y[t - 1] > 0 else -0.5) * y[t - 1] + u[t - 1] + 1e-3 * rng.normal()
    y += 101_325
    table, out = tmp_path / "log.csv", tmp_path / "m.json"
    pd.DataFrame({"y": y, "u": u}).to_csv(table, index=False)
    text = pwaopt("fit", table, "--target", "y", "--lags", 1, "--out", out, *tuning).out
    frame = pd.DataFrame({"y_lag1": y[:-1], "u_lag1": u[:-1]})
    assert_reproduced(text, load(out).function, frame, y[1:])
