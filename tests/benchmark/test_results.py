import json
from pathlib import Path

import pytest

from pwaopt import load, solve
from pwaopt.benchmark.execute import execute
from pwaopt.benchmark.results import Folder, rows_of
from pwaopt.benchmark.sources import build
from tests.benchmark.helpers import AFFINE, VEE, jobs_of, rows_here, table


def written(folder, rows):
    folder.write_results(rows)
    folder.write_details(rows)
    return table(folder.path / "results.csv"), table(folder.path / "calls.csv")


def test_rows_say_what_ran(tmp_path):
    rows = rows_here(tmp_path, f"instances = ['{VEE}', '{AFFINE}']\nhorizons = [10]")
    (offline, online, *_), (first, *calls) = written(Folder(tmp_path / "out"), rows)
    assert offline["route"] == first["route"] == solve(load(VEE)).route != ""
    assert offline["solver"] == ""
    assert set(online["route"].split(", ")) == {c["route"] for c in calls if c["learner"] == "ftpl"}


def test_a_run_that_was_saved_without_a_route_still_opens(tmp_path):
    (job,), folder = jobs_of(tmp_path, f"instances = ['{VEE}']"), Folder(tmp_path / "out")
    stored = Path(__file__).with_name("run_1.json").read_text()
    (folder.runs / f"{job.key}.json").write_text(stored)
    (row,), (call,) = written(folder, rows_of([job], {job.key: folder.saved(job)}))
    assert (row["status"], row["route"], call["route"]) == ("optimal", "", "")
    assert float(row["objective"]) == json.loads(stored)["record"]["score"]["objective"]


def test_runs_on_the_same_rounds_share_the_best_in_hindsight(tmp_path):
    jobs = jobs_of(tmp_path, f"instances = ['{AFFINE}']\nhorizons = [20]")
    records = {job.key: execute(build(job.source.text), job.order) for job in jobs}
    stuck = records[jobs[0].key]["row"]
    right = stuck["regret"]
    stuck |= {"regret": 0.0, "regret_high": stuck["loss"]}
    row = rows_of(jobs, records)[0]
    assert [row["regret"], row["regret_high"]] == pytest.approx([right, right], rel=1e-4)
    stuck["regret_high"] = 0.0
    assert "another run refutes it" in rows_of(jobs, records)[0]["flags"]
