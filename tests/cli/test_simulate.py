import io

import numpy as np
import pandas as pd
import pytest

from pwaopt import PWASystem, save
from tests.cli.shell import pwaopt


@pytest.fixture
def doubling(tmp_path):
    """x⁺ = 2x + u up to 3, and 0 above."""
    save(
        PWASystem([[[2]], [[0]]], [[[1]], [[0]]], [[0], [0]], [[0, 0, 3], [1, 0, 0]]),
        tmp_path / "s.json",
    )
    return tmp_path / "s.json"


def test_inputs_drive_a_saved_system(doubling, tmp_path):
    (tmp_path / "u.csv").write_text("u\n1\n0\n0\n")
    ran = pwaopt(
        "simulate",
        doubling,
        "--x0",
        1,
        "--inputs",
        tmp_path / "u.csv",
        "--plot",
        tmp_path / "p.png",
    )
    assert ran.out.splitlines() == [
        "sample,step,x,u,mode",
        "0,0,1.0,1.0,0",
        "0,1,3.0,0.0,0",
        "0,2,6.0,0.0,1",
        "0,3,0.0,,",
    ]
    assert (tmp_path / "p.png").exists()


def test_gains_and_projection(doubling):
    def states(*more):
        return np.ravel(
            pwaopt("simulate", doubling, "--x0", 1, "--steps", 2, "--json", *more).json["states"]
        )

    assert states("--gains", "[[-1.5]]").tolist() == [1, 0.5, 0.25]
    assert states("--lyapunov", "[[1]]").tolist() == [1, 1, 1]


def test_noise_is_seeded():
    first, again, other = (
        pwaopt("simulate", "rotation", "--noise", 0.1, "--samples", 3, "--seed", seed).out
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert pd.read_csv(io.StringIO(first)).groupby("sample").x1.last().nunique() == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x0", "1"], "x0 must have 2"),
        (["--x0", "a"], "must be numbers"),
        (["--noise", -1], "noise"),
        (["--steps", 0], "steps"),
    ],
)
def test_bad_arguments(arguments, message):
    assert message in pwaopt("simulate", "rotation", *arguments).error


def test_lines_end_once_where_the_system_ends_them_with_two_characters(doubling, monkeypatch):
    monkeypatch.setattr("os.linesep", "\r\n")
    assert "\r" not in pwaopt("simulate", doubling, "--steps", 2).out
