import json

import pytest

from pwaopt.benchmark.conformance import check_learner, check_oracle, passed
from pwaopt.benchmark.sources import instance_paths, open_source
from tests.benchmark import plugin_package
from tests.benchmark.helpers import LIBRARY, variant
from tests.cli.shell import pwaopt

NILE = LIBRARY / "regression" / "nile.json"
OPTIMUM = 1597457.1944444445


def nile(tmp_path, **known):
    table = {"path": str(LIBRARY / "nile.csv"), "target": "flow"}
    return variant(NILE, tmp_path / "a.json", table=table, best_known=known or None)


@pytest.mark.parametrize(
    ("objective", "bound", "method", "verdict"),
    [
        (OPTIMUM, OPTIMUM, "auto", "confirmed"),
        (OPTIMUM, OPTIMUM, "local", "consistent"),
        (2e6, 1e6, "auto", "improved"),
        (1e6, 0, "auto", "wrong"),
        (2e6, 2e6, "auto", "wrong"),
        (0, 1, "local", "wrong"),
    ],
)
def test_recorded_figures_are_checked(tmp_path, objective, bound, method, verdict):
    path = nile(tmp_path, objective=objective, bound=bound)
    before = path.read_text()
    ran = pwaopt("check", path, "--method", method)
    assert (ran.out.split()[0], ran.status) == (verdict, int(verdict == "wrong"))
    assert path.read_text() == before


def test_update_records_the_figures(tmp_path):
    path = nile(tmp_path)
    assert pwaopt("check", path, "--update", "--json").json["checks"][0]["verdict"] == "unrecorded"
    known = json.loads(path.read_text())["best_known"]
    assert known == pytest.approx({"objective": OPTIMUM, "bound": OPTIMUM})


def test_every_library_instance_builds_and_offline_ones_have_figures():
    for source in map(open_source, instance_paths(LIBRARY)):
        assert source.online or source.best_known.bound <= source.best_known.objective, source.path


def test_an_honest_oracle_conforms_and_may_decline(installed):
    checks = pwaopt("check", "--oracle", "bare", "--json").json["checks"]
    assert [check["verdict"] for check in checks] == ["passed"] * 7 + ["declined"]


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("understates", "claims the objective"),
        ("overclaims", "claims the bound"),
        ("raises", "ideas"),
    ],
)
def test_a_faulty_oracle_does_not(monkeypatch, name, fault):
    from pwaopt.benchmark import conformance

    first = dict(list(conformance._problems().items())[:1])
    monkeypatch.setattr(conformance, "_problems", lambda: first)
    (finding,) = check_oracle(getattr(plugin_package, name))
    assert (finding.outcome, fault in finding.detail) == ("failed", True)


def test_a_broken_plug_in_is_named(installed):
    assert "'broken' failed to load" in pwaopt("check", "--oracle", "broken").error


def test_learners_conform_or_not(installed):
    assert pwaopt("check", "--learner", "mean", "--json").json["passed"]
    assert passed(check_learner(plugin_package.Idle))
    assert "one seed differ" in check_learner(plugin_package.Unseeded)[0].detail
    assert not passed(check_learner(lambda **given: object()))
