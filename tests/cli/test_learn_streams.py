"""`pwaopt learn` on streams that are untidy, long, or change."""

import numpy as np
import pandas as pd
import pytest

from pwaopt import OnlinePWA, load
from tests.cli.shell import pwaopt
from tests.cli.test_learn import feed
from tests.online.test_raw_rows import GAPS, KINDS, NOISE, A, B, Y
from tests.online.test_regimes import THERE_AND_BACK

LEARN = ("learn", "--target", "y")


def test_gaps_and_weights_give_the_librarys_predictions(tmp_path, monkeypatch):
    frame = pd.DataFrame({"b": np.where(GAPS, np.nan, B), "a": A, "w": 2 + B, "y": Y})[:300].round(
        6
    )
    frame.loc[:40, "b"] = np.nan
    frame.to_csv(table := tmp_path / "rows.csv", index=False)
    arguments = [*LEARN, "--weights", "w", "--predictions"]
    assert pwaopt(*arguments, tmp_path / "p.csv", table, "--out", tmp_path / "m.json").status == 0
    expected = OnlinePWA().learn_many(frame[["b", "a"]], frame.y, frame.w)
    assert pd.read_csv(tmp_path / "p.csv").prediction.to_numpy() == pytest.approx(expected)
    feed(monkeypatch, table.read_bytes())
    assert pwaopt(*arguments, "-", "-").out == (tmp_path / "p.csv").read_text()


def test_a_live_stream_takes_levels_as_they_come(tmp_path, monkeypatch):
    codes = np.searchsorted(list("pqr"), KINDS)
    frame = pd.DataFrame({"kind": codes, "a": A, "y": abs(A) + np.array([0, 5, 1])[codes]})[:900]
    feed(monkeypatch, frame.assign(y=frame.y + NOISE[:900] / 10).to_csv(index=False).encode())
    assert pwaopt(*LEARN, "-", "--categorical", "kind", "--out", tmp_path / "m.json").status == 0
    assert np.median(abs(load(tmp_path / "m.json").predict(frame) - frame.y)) < 0.01


def test_a_long_live_stream_is_bounded_reported_and_resumed(tmp_path, monkeypatch):
    (x, y), files = THERE_AND_BACK, {}
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})[:1300]
    frame.loc[100, "y"] = 1e12

    def run(name, rows, *more):
        feed(monkeypatch, rows.to_csv(index=False).encode())
        files[name] = tmp_path / f"{name}.csv"
        saving = ["--checkpoint", tmp_path / f"{name}.json", "--predictions", files[name]]
        return pwaopt(
            *LEARN, "-", "--max-rows", 400, "--level", 0.9, "--probabilities", *saving, *more
        )

    whole = run("whole", frame, "--json").json
    run("broken", frame[:700])
    text = run("broken", frame[700:], "--append", "--plot", tmp_path / "r.svg").out
    assert files["broken"].read_text() == files["whole"].read_text()
    rounds = pd.read_csv(files["whole"])
    assert (whole["rounds"], whole["left_out"], whole["regret"]) == (1300, [101], None)
    assert whole["loss_without_left_out"] == pytest.approx(rounds.loss.drop(100).sum())
    assert f"loss {whole['loss_without_left_out']:.6g}" in text
    assert "With them the loss is 1e+24" in text
    assert f"Changes of regime: 1 (at round {whole['changes'][0]['start']})" in text
    assert frame.y.between(rounds.low, rounds.high).mean() == pytest.approx(0.9, abs=0.03)
    assert rounds.filter(like="probability").sum(axis=1).to_numpy() == pytest.approx(1)
    assert len(load(tmp_path / "whole.json").history) <= 400


def test_the_background_ends_with_the_same_model(tmp_path):
    pd.DataFrame({"a": A, "b": B, "y": Y})[:300].to_csv(table := tmp_path / "t.csv", index=False)
    for name, more in ("plain", []), ("background", ["--background"]):
        assert pwaopt(*LEARN, table, "--out", tmp_path / f"{name}.json", *more).status == 0
    assert (tmp_path / "plain.json").read_text() == (tmp_path / "background.json").read_text()
