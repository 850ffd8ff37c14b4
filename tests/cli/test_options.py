"""An option that is declared once must reach every way of fitting."""

import inspect
import re
from dataclasses import fields

from pwaopt import ERMProblem, PWARegressor
from pwaopt.cli.options.problem import ProblemOptions
from pwaopt.cli.options.reading import ReadingOptions
from pwaopt.cli.options.segments import SegmentOptions
from pwaopt.files.tables.reading import Reading
from tests.cli.shell import pwaopt

DATA = {"X", "y", "sample_weight", "exposure", "feature_names", "perturbation"}
STATED = {field.name: field.default for field in fields(ERMProblem) if field.name not in DATA}
CHOSEN = {"n_modes": "auto", "min_size": None, "partition": None, "shrinkage": None}


def test_the_estimator_takes_and_describes_every_option_of_a_problem():
    taken = PWARegressor().get_params()
    assert {name: taken[name] for name in STATED} == STATED | CHOSEN
    assert taken.keys() <= set(re.findall(r"^(\w+) : ", inspect.getdoc(PWARegressor), re.MULTILINE))


def test_the_command_line_takes_every_option_of_a_problem():
    elsewhere = {"n_modes", "min_size", "split_on", "regress_on", "rule", "shrink_to"}
    elsewhere |= {"absorb"}
    segments = SegmentOptions("0", ["1=0:"], "5", ["0,0"]).keywords(["x"], ["y"])
    translated = {"monotone", "slope_bounds", *segments}
    assert STATED.keys() - elsewhere - translated <= vars(ProblemOptions()).keys()
    assert ProblemOptions().keywords(["x"], None).items() <= STATED.items()


def test_the_command_line_takes_every_option_of_reading():
    assert vars(ReadingOptions()) == vars(Reading())


def test_json_says_which_route_and_solver_ran(tmp_path):
    (path := tmp_path / "step.csv").write_text("x,y\n0,1\n1,1.5\n2,5\n3,5.5\n")
    fit = ["fit", path, "--target", "y", "--regress-on", "none", "--loss", "absolute", "--json"]
    searched, solved = pwaopt(*fit).json, pwaopt(*fit, "--method", "milp").json
    assert (searched["solver"], solved["solver"]) == (None, "highs")
    assert searched["route"] not in (None, "milp")
    assert solved["route"] == "milp"


def test_two_outputs_cannot_share_a_file(tmp_path):
    fit = ["fit", "instances/nile.csv", "--target", "flow", "--out", tmp_path / "nile.svg"]
    assert "two outputs" in pwaopt(*fit, "--plot", tmp_path / "nile.svg").error
