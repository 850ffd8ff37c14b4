"""The remedy that a refusal names works, in every command that reads a table."""

import io
import json
import re
import shlex
from dataclasses import fields

import numpy as np
import pytest

from pwaopt import load
from pwaopt.files.tables.reading import Reading
from tests.cli.shell import pwaopt

U = np.random.default_rng(0).uniform(0, 1, 30).round(2)
FIT = ["--target", "y", "--modes", 1, "--json"]


def log(inputs, layout="{u},{y}"):
    outputs = [0.0]
    for u in inputs[:-1]:
        outputs.append(0.6 * outputs[-1] + 0.5 * u)
    pairs = enumerate(zip(inputs, outputs, strict=True), 1)
    return [layout.format(k=k, u=u, y=y) for k, (u, y) in pairs]


@pytest.fixture
def write(tmp_path):
    def written(*rows):
        (tmp_path / "t.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")
        return tmp_path / "t.csv"

    return written


def remedy(refusal, pattern):
    assert refusal.status == 1
    return shlex.split(re.search(pattern, refusal.err)[0])


@pytest.mark.parametrize(
    ("last", "pattern", "rounds"),
    [
        ("-9999,-9999.0", r"--missing=\S+ --drop-missing", 29),
        ("-9999,-9999.0", r"--keep=\S+", 30),
        ("0.5,ERR", r"--missing=\S+ --drop-missing", 29),
        ("0.5,0.7*", r"--flags=\S+", 30),
        ("0.5 b p,0.7", r"--flags=\S+", 30),
        ("0.5,0,7", r"--skip-rows \d+", 29),
    ],
)
def test_a_remedy_works_in_every_command(write, tmp_path, last, pattern, rounds):
    path, model, lagged = write("u,y", *log(U), last), tmp_path / "m.json", [*FIT, "--lags", 1]
    options = remedy(pwaopt("fit", path, *lagged), pattern)
    assert pwaopt("fit", path, *lagged, *options, "--out", model).json["problem"]["rows"] == rounds
    assert pwaopt("learn", path, *lagged, *options).json["rounds"] == rounds
    predictions = pwaopt("predict", model, path, "--json", *options).json["predictions"]
    assert np.isfinite(np.array(predictions[:30], float)).sum() == 29
    simulated = pwaopt("simulate", model, "--inputs", path, "--json", *options).json
    assert len(simulated["states"][0]) >= 30  # a last row without its output is a forecast


@pytest.mark.parametrize("command", ["fit", "predict", "learn", "simulate", "control"])
def test_a_command_has_every_reading_option(command):
    shown = pwaopt(command, "--help").out
    assert all(f"--{field.name.replace('_', '-')} " in shown for field in fields(Reading))


def test_a_code_in_a_live_stream(write, monkeypatch):
    def learn(*options, codes=3):
        content = write("u,y", *log(U), *["0.5,-9999"] * codes).read_bytes()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return pwaopt("learn", "-", *FIT, *options)

    assert learn(codes=1).json["rounds"] == 31
    assert "line 32" in learn("--preset", "leader", codes=1).err
    assert "line 34" in (refusal := learn()).err
    assert learn(*remedy(refusal, r"--missing=\S+ --drop-missing")).json["rounds"] == 30
    assert learn(*remedy(refusal, r"--keep=\S+")).json["rounds"] == 33


def test_an_instance_says_how_to_read_its_table(write, tmp_path):
    table = {"path": write("u,y", *log(U), "1,-9999").name, "target": "y"}
    instance = {"format": "pwaopt", "version": 1, "kind": "regression", "n_modes": 1}
    instance["table"] = table | {"reading": {"skip_rows": [32]}}
    (tmp_path / "i.json").write_text(json.dumps(instance))
    assert len(load(tmp_path / "i.json").X) == 30


@pytest.mark.parametrize("step", [0.1, 1, -2])
def test_a_ramp_is_not_taken_for_a_clock(write, step):
    path = write("valve,y", *log(step * np.arange(30)))
    options = remedy(pwaopt("fit", path, *FIT, "--lags", 1), r"--features \S+")
    fitted = pwaopt("fit", path, *FIT, "--lags", 1, *options).json
    assert fitted["problem"]["regress_on"] == ["y_lag1", "valve_lag1"]
    assert fitted["objective"] < 1e-12


@pytest.mark.parametrize("name", ["k", "RECORD", "Elapsed_time (s)", "#"])
def test_a_counter_is_known_by_its_name(write, name):
    path = write(f"{name},u,y", *log(U, "{k},{u},{y}"))
    fitted = pwaopt("fit", path, *FIT, "--lags", 1).json
    assert fitted["problem"]["regress_on"] == ["y_lag1", "u_lag1"]


def test_a_clock_that_cannot_be_read_is_not_ignored(write):
    path = write("day,u,y", *log(U[:12], "{k}/01/2024,{u},{y}")[::-1])
    lagged = [*FIT, "--lags", 1, "--features", "u"]
    options = remedy(pwaopt("fit", path, *lagged), r"--date-order \w+")
    assert pwaopt("fit", path, *lagged, *options).json["objective"] < 1e-12
    assert pwaopt("fit", path, *lagged, "--time", "row").status == 0


def test_a_lone_column_is_split_by_row(write):
    fitted = pwaopt("fit", write("y", *["320"] * 19, *["870"] * 14), "--target", "y", "--json").json
    assert fitted["objective"] < 1e-12
    assert [mode["intercepts"][0] for mode in fitted["modes"]] == pytest.approx([320, 870])


def test_names_with_commas_can_be_listed(write):
    path = write("Title", '"#","RH, % (a, b)","T, °C (a, b)",event', *log(U, "{k},{u},{y},"))
    chosen = ["--target", "T, °C (a, b)", "--features", "RH, % (a, b),#", *FIT[2:]]
    assert pwaopt("fit", path, *chosen).json["problem"]["regress_on"] == ["RH, % (a, b)", "#"]
    assert pwaopt("learn", path, *chosen).json["rounds"] == 30


def test_ctrl_c_while_tuning_saves_the_one_step_fit(write, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("pwaopt.estimators.identification.refinement.refined", interrupt)
    path, model = write("u,y", *log(U)), tmp_path / "m.json"
    assert pwaopt("fit", path, *FIT, "--lags", 1, "--free-run", "--out", model).status == 130
    assert load(model).function.coefficients[0, 0, :2] == pytest.approx([0.6, 0.5])
