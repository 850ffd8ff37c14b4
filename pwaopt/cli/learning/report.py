"""What `pwaopt learn` prints and draws."""

from typing import Any

import numpy as np

from pwaopt.numerics.arrays import Floats
from pwaopt.online.run import Report


def summary(report: Report) -> list[str]:
    figures, regret = report.figures(), report.regret
    rounds, loss = figures["rounds"], figures["loss_without_left_out"]
    outliers = figures["left_out"]
    mean = loss / max(rounds - len(outliers), 1)
    lines = [f"Rounds: {rounds} in {report.seconds:.2f} s; loss {loss:.6g}, {mean:.6g} a round"]
    if rounds >= 20:
        count = min(rounds // 10, len(report.losses))
        is_counted = ~np.isin(np.arange(rounds - count, rounds) + 1, outliers)
        latest = report.losses[-count:][is_counted].sum() / max(is_counted.sum(), 1)
        span = "tenth" if count == rounds // 10 else f"{count} rounds"
        lines[0] += f", {latest:.6g} in the last {span}"
    if outliers:
        lines[0] += ", all without the outliers"
        lines.append(f"Rounds left out as outliers: {len(outliers)} ({_listed(outliers)})")
        counted = "" if regret is None else ", and they count in the regret"
        lines.append(f"With them the loss is {figures['loss']:.6g}{counted}")
    if changes := figures["changes"]:
        starts = [
            f"{c['start']}" + f" back to regime {c['regime']}" * c["returned"] for c in changes
        ]
        lines.append(f"Changes of regime: {len(changes)} (at round {_listed(starts)})")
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
    for name, value in report.measures.items():
        shown = ", ".join(
            f"{entry:.6g}" if isinstance(entry, float) else str(entry) for entry in np.ravel(value)
        )
        lines.append(f"{name.replace('_', ' ').capitalize()}: {shown}")
    return lines


def _listed(entries: list[Any]) -> str:
    return ", ".join(map(str, entries[:10])) + ", ..." * (len(entries) > 10)


def draw(report: Report, title: str, figure: Any) -> None:
    regret, axes = report.regret, figure.subplots()
    curve: Floats = np.cumsum(report.losses)
    label = "cumulative loss"
    if regret is not None and len(regret.curve):
        against = "the true model" if regret.against == "truth" else "the best found in hindsight"
        curve, label = regret.curve, f"regret against {against}"
    shown = np.unique(np.linspace(0, len(curve) - 1, 4000).astype(int))
    first = report.ledger.dropped
    axes.plot(first + shown + 1, curve[shown])
    calls = np.array([t - first for t in report.call_rounds if t >= first]).clip(1, len(curve))
    axes.plot(first + calls, curve[calls.astype(int) - 1], ".", markersize=4, label="oracle calls")
    axes.set(xlabel="round", ylabel=label, title=title)
    axes.legend(frameon=False)
