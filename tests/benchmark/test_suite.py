import json
import shutil

import pytest

from pwaopt.benchmark.sources import build
from pwaopt.benchmark.suite import expand, read_suite
from tests.benchmark.helpers import AFFINE, LIBRARY, ROOT, VEE, jobs_of, variant
from tests.cli.shell import pwaopt

STEADY = LIBRARY / "online_planning" / "rotation_steady.json"


def test_a_suite_is_the_product_of_what_applies(tmp_path):
    jobs = jobs_of(
        tmp_path,
        f"""instances = ['{VEE}', '{AFFINE}', '{STEADY}', '{VEE}']
        learners = ['pwa', 'ftpl']
        oracles = ['auto', 'local']
        horizons = [10, 20, 30]
        seeds = 2""",
    )
    kinds = [job.source.kind for job in jobs]
    assert list(map(kinds.count, ["regression", "online", "online_planning"])) == [4, 24, 12]
    assert len({job.key for job in jobs}) == len(jobs)


def test_variants_change_nested_fields(tmp_path):
    text = f"instances = ['{AFFINE}']\nvariants = [{{parameters.inputs = 3}}]"
    (job,) = jobs_of(tmp_path, text)
    assert (job.source.label, job.source.facts["dimension"]) == ("affine (inputs=3)", 3)
    assert json.loads(job.source.text)["parameters"] == {"inputs": 3, "modes": 2}


def test_the_key_follows_content_and_settings_but_not_names(tmp_path):
    def key(oracle="'auto'", **changes):
        table = {"path": "t.csv", "target": "flow"}
        variant(LIBRARY / "regression" / "nile.json", tmp_path / "a.json", table=table, **changes)
        return jobs_of(tmp_path, f"instances = ['*.json']\noracles = [{oracle}]")[0].key

    shutil.copy(LIBRARY / "nile.csv", tmp_path / "t.csv")
    first = key()
    assert first == key("{method = 'auto', label = 'mine'}", name="other", best_known=None)
    changed = [key(n_modes=3), key("{method = 'auto', gap = 0.1}")]
    (tmp_path / "t.csv").write_text((LIBRARY / "nile.csv").read_text().replace("1120", "1121"))
    assert len({first, *changed, key()}) == 4


@pytest.mark.parametrize("source", [STEADY, LIBRARY / "planning" / "rotation.json"])
def test_a_job_carries_the_system_file_that_its_instance_names(tmp_path, source):
    from pwaopt import PWASystem, save

    save(PWASystem(**json.loads(source.read_text())["system"]), tmp_path / "system.json")
    variant(source, tmp_path / "a.json", system="system.json")
    (job,) = jobs_of(tmp_path, "instances = ['a.json']")
    (tmp_path / "system.json").unlink()
    assert build(job.source.text) is not None
    assert job.key == jobs_of(tmp_path, f"instances = ['{source}']")[0].key


def test_instances_with_one_name_stay_apart(tmp_path):
    variant(VEE, tmp_path / "a.json")
    variant(VEE, tmp_path / "b.json", n_modes=3)
    assert len({job.source.label for job in jobs_of(tmp_path, "instances = ['.']")}) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds = ", "not valid TOML"),
        ("seed = 1", "'seed': unknown field"),
        ("version = 2", "version"),
        ("horizons = [0]", "horizons[0]"),
        ("oracles = ['atuo']", "unknown oracle 'atuo'"),
        ("oracles = [{gapp = 1}]", "gapp"),
        ("oracles = ['auto', 'auto']", "two oracles"),
        ("learners = ['svm']", "unknown learner 'svm'"),
        ("learners = [{name = 'ftpl', etta = 1}]", "unknown option 'etta'"),
        ("learners = [{name = 'ftpl', seed = 1}]", "set by the experiment"),
        ("variants = [{parameters.colour = 1}]", "no parameter 'colour'"),
        ("seeds = 100000\nhorizons = [1, 2]", "limit of 100,000"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_is_written(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(f"instances = ['{AFFINE}']\n{text}")
    assert cause in pwaopt("bench", tmp_path / "s.toml", "--out", tmp_path / "out").error
    assert not (tmp_path / "out").exists()


def test_a_suite_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "s.toml").write_text(f"instances = ['{VEE}']\r\nname = 'é'\r\n", "utf-8-sig")
    assert read_suite(tmp_path / "s.toml").name == "é"


def test_files_of_others_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "would be lost" in pwaopt("bench", VEE, "--out", tmp_path).error
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["quick", "full"])
def test_the_shipped_suites_cover_every_kind(name):
    path = ROOT / "bench" / "suites" / f"{name}.toml"
    kinds = {job.source.kind for job in expand(read_suite(path), path.parent)}
    assert kinds == {"regression", "planning", "online", "online_planning"}
