"""What `pwaopt learn` prints and draws."""

from typing import Any

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.online.run import Report


def summary(report: Report) -> list[str]:
    figures, regret = report.figures(), report.regret
    rounds, loss = figures["rounds"], figures["loss"]
    lines = [
        f"Rounds: {rounds} in {report.seconds:.2f} s; loss {loss:.6g}, {loss / rounds:.6g} a round"
    ]
    if rounds >= 20:
        lines[0] += f", {report.losses[-(rounds // 10) :].mean():.6g} in the last tenth"
    if regret is not None and regret.against == "truth":
        lines.append(f"Regret against the true model: {regret.low:.6g}")
    elif regret is not None:
        lines.append(
            f"Regret against the best in hindsight: between {regret.low:.6g} and {regret.high:.6g}"
        )
    error = (
        f"at most {figures['oracle_error']:.3g}"
        if np.isfinite(figures["oracle_error"])
        else "unknown"
    )
    counts = "{oracle_calls} ({oracle_proven} proven, {oracle_failures} failed)".format(**figures)
    lines.append(f"Oracle calls: {counts}; error {error}")
    if outliers := figures["left_out"]:
        listed = ", ".join(map(str, outliers[:10])) + ", ..." * (len(outliers) > 10)
        lines.append(f"Rounds left out as outliers: {len(outliers)} ({listed})")
    for name, value in report.measures.items():
        shown = ", ".join(
            f"{entry:.6g}" if isinstance(entry, float) else str(entry) for entry in np.ravel(value)
        )
        lines.append(f"{name.replace('_', ' ').capitalize()}: {shown}")
    return lines


def draw(report: Report, title: str, figure: Any) -> None:
    regret, axes = report.regret, figure.subplots()
    curve: Floats = np.cumsum(report.losses)
    label = "cumulative loss"
    if regret is not None and len(regret.curve):
        against = "the true model" if regret.against == "truth" else "the best found in hindsight"
        curve, label = regret.curve, f"regret against {against}"
    shown = np.unique(np.linspace(0, len(curve) - 1, 4000).astype(int))
    axes.plot(shown + 1, curve[shown])
    calls = np.clip(report.call_rounds, 1, len(curve)).astype(int)
    axes.plot(calls, curve[calls - 1], ".", markersize=4, label="oracle calls")
    axes.set(xlabel="round", ylabel=label, title=title)
    axes.legend(frameon=False)
