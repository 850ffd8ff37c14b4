import re
import shutil
import subprocess

import numpy as np
import pytest

from pwaopt import ERMProblem, PlanProblem, PWASystem, save, solve
from pwaopt.cli.commands.export import command as export

READERS = {
    "glpsol": (["--{format}", "{file}", "-o", "{file}.out"], r"Objective: .* = (\S+)"),
    "scip": (["-f", "{file}"], r"objective value: +(\S+)"),
    "cbc": (["{file}", "preprocess", "off", "solve"], r"Objective value: +(\S+)"),
}


def regression(loss):
    x = np.arange(8.0)
    return ERMProblem(x, abs(x - 3.5) + 0.3 * np.sin(5 * x), loss=loss)


def plan():
    system = PWASystem([[[0.5]], [[-0.8]]], [[[1.0]]] * 2, [[0.0]] * 2, [[1, 0, 0], [0, 0, 0]])
    return PlanProblem(system, [3.0], 3, u_bounds=(-1, 1))


@pytest.mark.parametrize("suffix", ["mps", "lp"])
@pytest.mark.parametrize(
    ("reader", "problem"),
    [
        *((reader, regression("absolute")) for reader in READERS),
        ("scip", regression("squared")),
        ("scip", plan()),
    ],
)
def test_other_solvers_find_the_optimum_of_an_exported_program(reader, problem, suffix, tmp_path):
    if not shutil.which(reader):
        pytest.skip(f"{reader} is not installed")
    save(problem, tmp_path / "instance.json")
    export(tmp_path / "instance.json", file := tmp_path / f"program.{suffix}")
    words, pattern = READERS[reader]
    form = {"mps": "freemps", "lp": "lp"}[suffix]
    arguments = [word.format(format=form, file=file) for word in words]
    text = subprocess.run([reader, *arguments], capture_output=True, text=True, check=True).stdout
    text += "".join(path.read_text() for path in tmp_path.glob("*.out"))
    found = float(re.findall(pattern, text)[-1])
    assert found == pytest.approx(solve(problem).objective, rel=2e-3)
