import csv
import json
from pathlib import Path

from pwaopt.benchmark.execute import execute
from pwaopt.benchmark.results import rows_of
from pwaopt.benchmark.sources import build
from pwaopt.benchmark.suite import expand, read_suite

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / "instances"
VEE = LIBRARY / "regression" / "vee.json"
AFFINE = LIBRARY / "online" / "affine.json"


def variant(source, path, **changes):
    path.write_text(json.dumps(json.loads(source.read_text()) | changes))
    return path


def jobs_of(folder, text):
    (folder / "suite.toml").write_text(text, encoding="utf-8")
    return expand(read_suite(folder / "suite.toml"), folder)


def rows_here(folder, text):
    """A suite's rows, computed in this process."""
    jobs = jobs_of(folder, text)
    return rows_of(jobs, {job.key: execute(build(job.source.text), job.order) for job in jobs})


def table(path, timings=True):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [{k: v for k, v in row.items() if timings or "seconds" not in k} for row in rows]
