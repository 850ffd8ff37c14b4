import math
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from pwaopt.benchmark.exponents import fit_exponent, verdict
from pwaopt.benchmark.profiles import ratios
from pwaopt.benchmark.report import write_report
from pwaopt.benchmark.results import Folder
from tests.benchmark.helpers import AFFINE, VEE, rows_here, table, variant

ROUNDS = np.array([100.0, 400, 1600, 6400])
NAME = "=1+1 <b id=x>$\\frac$</b> & {{ 2 }} é"


@pytest.mark.parametrize(("calls", "rate", "exponent"), [(2 / 3, 2 / 3, 2), (4 / 7, 6 / 7, 4)])
def test_the_theorems_rates_give_the_theorems_exponents(calls, rate, exponent):
    fit = fit_exponent(ROUNDS, 3 * ROUNDS[None] ** calls, 7 * ROUNDS[None] ** rate)
    assert (fit.exponent, fit.regret_rate) == pytest.approx((exponent, rate))
    assert fit.interval is None


def test_the_interval_covers_the_true_exponent():
    rng, calls = np.random.default_rng(1), np.tile(ROUNDS ** (2 / 3), (20, 1))
    fits = [fit_exponent(ROUNDS, calls, calls * rng.gamma(9, size=calls.shape)) for _ in range(100)]
    assert 85 <= sum(verdict(fit, 2) == "agrees" for fit in fits) < 100
    assert all(verdict(fit, 4) == "below the theorem's" for fit in fits)


def test_regret_that_is_linear_or_negative_has_no_exponent():
    assert fit_exponent(ROUNDS, ROUNDS[None], ROUNDS[None] / 2).exponent == math.inf
    assert fit_exponent(ROUNDS, ROUNDS[None], -ROUNDS[None]) is None


def test_unsolved_runs_have_infinite_ratios():
    seconds = np.array([[1, 4], [math.inf, 2], [math.inf, math.inf]])
    assert ratios(seconds).tolist() == [[1, 4], [math.inf, 1], [math.inf, math.inf]]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links, self.sections = set(), set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        self.sections += [dict(attributes)["id"]] if tag == "section" else []

    def handle_data(self, text):
        self.texts.add(text)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    variant(VEE, folder / "a.json", name=NAME)
    rows = rows_here(
        folder,
        f"""[[experiment]]
        instances = ['a.json']
        oracles = [{{method = 'auto', label = '{NAME}'}}, 'local']
        [[experiment]]
        instances = ['{AFFINE}']
        variants = [{{}}, {{parameters.inputs = 2}}]
        learners = [{{name = 'ftpl', preset = 'theory', label = '{NAME}'}}]
        oracles = ['local', {{method = 'local', warm_start = false}}]
        horizons = [10, 20, 40]""",
    )
    out = Folder(folder / "out")
    out.write_results(rows)
    out.write_details(rows)
    write_report(out.path / "report.html", NAME, rows, len(rows))
    return out.path


def check_page(text):
    page = Page(text)
    assert (
        page.sections
        == ["complexity", "regret", "effects", "warm", "offline", "answers", "machines"][
            : len(page.sections)
        ]
    )
    assert len(page.sections) >= 6
    assert NAME in page.texts
    assert "svg" in page.tags
    assert not page.tags & {"b", "script", "link", "img"}
    assert all(link.startswith("#") for link in page.links)


def test_the_page_is_whole_and_names_stay_text(written):
    check_page((written / "report.html").read_text(encoding="utf-8"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_reads_the_page_the_same(written):
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags = ["--headless", "--no-sandbox", f"--user-data-dir={written / 'profile'}", *offline]
    command = ["chromium", *flags, "--dump-dom", (written / "report.html").as_uri()]
    check_page(subprocess.run(command, capture_output=True, check=True, timeout=90).stdout.decode())


def test_names_are_not_formulas_and_each_call_has_a_row(written):
    results, calls = table(written / "results.csv"), table(written / "calls.csv")
    assert results[0]["instance"] == calls[0]["oracle"] == "'" + NAME
    assert len(calls) == sum(int(row["oracle_calls"]) for row in results)
    assert float(results[1]["bound"]) == -math.inf
