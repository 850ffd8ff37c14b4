"""The report's sections on regret and oracle complexity."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from pwaopt.benchmark.charts import COLOURS, Series, chart
from pwaopt.benchmark.exponents import ExponentFit, fit_runs, has_horizons, theorem, verdict
from pwaopt.benchmark.page import PageTable, Panel, Section, figure, grouped, mean
from pwaopt.benchmark.results import Row

_BY_INSTANCE = itemgetter("experiment", "instance")
_AXES = {"round": "rounds", "oracle_calls": "oracle calls", "seconds": "seconds"}
_FACTORS = {"smoothness": "smoothness σ", "dimension": "dimension", "modes": "modes"}
_ERRORS = ("gap", "abs_gap", "slack", "time_limit")


def complexity(rows: Sequence[Row]) -> Section:
    """Fits along one horizon are rougher, and are shown only if there are no others."""
    series = grouped(rows, lambda row: (*_BY_INSTANCE(row), _contestant(row)))
    swept = {key: own for key, own in series.items() if has_horizons(own)}
    table: list[list[Any]] = []
    fitted: dict[str, list[tuple[str, ExponentFit, float | None]]] = {}
    for (experiment, instance, name), own in (swept or series).items():
        head, fit, proven = (
            [experiment, instance, own[0]["class"], name],
            fit_runs(own),
            theorem(own[0]),
        )
        if fit is None:
            table.append([*head, *[None] * 5, proven, "too few points with calls and regret"])
            continue
        interval = fit.interval and "–".join(map(figure, fit.interval))
        head += [f"{fit.rounds[0]:.0f}–{fit.rounds[-1]:.0f}", fit.seeds, fit.regret_rate]
        judged = verdict(fit, proven) if swept else "along one horizon"
        table.append([*head, fit.exponent, interval, proven, judged])
        label = f"{name}: {figure(fit.exponent)}" + (f" ({interval})" if interval else "")
        fitted.setdefault(f"{experiment}: {instance}", []).append((label, fit, proven))
    panels = [
        Panel(title, [label for label, *_ in part], partial(_draw_fits, part))
        for title, fits in fitted.items()
        for part in _colourable(fits)
    ]
    headers = [
        "Experiment",
        "Instance",
        "Class",
        "Learner",
        "Rounds",
        "Seeds",
        "Regret's power of T",
    ]
    headers += ["Exponent", "95% interval", "Theorem", "Verdict"]
    text = (
        "The oracle calls that bought an average regret of ε, fitted as (1/ε) to a power. Points "
        "are means over seeds, and the interval is a bootstrap over seeds. Solid lines are fits. "
        "Dashed lines have the theorem's slope and start at the first point; the theorems are "
        "upper bounds that hide constants and logarithms."
    )
    tables = [PageTable(headers, table)] if table else []
    return Section("complexity", "Oracle complexity", text, tables, panels)


def _draw_fits(fits: Sequence[tuple[str, ExponentFit, float | None]]) -> list[str]:
    lines = []
    for index, (_, fit, proven) in enumerate(fits):
        x, y = 1 / fit.epsilon, fit.calls
        lines.append(Series(x, y, index, "points"))
        reach = np.array([y.min(), y.max()])
        # Both lines span the measured calls, so that a steep one stays inside the chart.
        if 0.05 < fit.exponent < math.inf:
            centre = np.exp(np.log([x, y]).mean(axis=1))
            lines.append(
                Series(centre[0] * (reach / centre[1]) ** (1 / fit.exponent), reach, index)
            )
        if proven is not None:
            lines.append(Series(x[0] * (reach / y[0]) ** (1 / proven), reach, index, "dashed"))
    return [chart(lines, "1/ε", "oracle calls", "xy")]


def regret(rows: Sequence[Row]) -> Section:
    table, panels = [], []
    by_file = grouped(rows, lambda row: (row["experiment"], row["job"].source.path))
    for (experiment, path), runs in by_file.items():
        series = grouped(runs, lambda row: (row["instance"], _contestant(row)))
        varied = len({instance for instance, _ in series}) > 1
        curves = []
        for (instance, name), every in series.items():
            own = _longest(every)
            rounds, against = own[0]["rounds"], own[0]["regret_against"]
            columns = ("regret", "regret_high", "oracle_calls", "oracle_proven", "seconds")
            means = (mean(own, column) for column in columns)
            table.append([experiment, instance, name, rounds, len(own), against, *means])
            curves.append((f"{instance}: " * varied + f"{name}, against {against}", own))
        title = f"{experiment}: {path.stem if varied else runs[0]['instance']}"
        for part in _colourable(curves):
            legend, contestants = zip(*part, strict=True)
            panels.append(Panel(title, legend, partial(_draw_curves, contestants), wide=True))
    headers = ["Experiment", "Instance", "Learner", "Rounds", "Seeds", "Against", "Regret"]
    headers += ["At most", "Calls", "Proven calls", "Seconds"]
    text = (
        "Means over seeds at the longest horizon; bands span the seeds. Regret is against the true "
        "model, or against the best fixed solution that was found in hindsight. “At most” uses "
        "the proven bound on that solution."
    )
    return Section("regret", "Regret", text, [PageTable(headers, table)] if table else [], panels)


def _draw_curves(contestants: Sequence[Sequence[Row]]) -> list[str]:
    charts = []
    for axis, label in _AXES.items():
        lines = []
        for index, runs in enumerate(contestants):
            x, y = (np.array([row["curve"][name] for row in runs]) for name in (axis, "regret"))
            band = y.min(axis=0), y.max(axis=0)
            lines.append(Series(x.mean(axis=0), y.mean(axis=0), index, band=band))
        charts.append(chart(lines, label, "regret"))
    return charts


def effects(rows: Sequence[Row]) -> Section:
    panels = []
    for experiment, runs in grouped(rows, itemgetter("experiment")).items():
        for factor, label in _FACTORS.items():
            if runs[0]["job"].effect in (None, factor):
                known = [row for row in runs if row[factor] is not None]
                title = f"{experiment}: {factor}"
                panels += _effect(title, known, _family, itemgetter(factor), factor, label)
        bounded = [row for row in runs if row["oracle_error"] < math.inf]
        title, label = f"{experiment}: oracle error", "mean oracle error (objective − bound)"
        level = itemgetter("oracle")
        panels += _effect(title, bounded, _same_but_error, level, "oracle_error", label)
    text = (
        "Average regret and oracle time as one thing changes: between variants of an instance, or "
        "between oracles that differ only in the error that they may make."
    )
    title = "Effect of smoothness, dimension, modes and oracle error"
    return Section("effects", title, text, panels=panels)


def _effect(
    title: str,
    rows: Sequence[Row],
    series: Callable[[Row], tuple[Any, ...]],
    level: Callable[[Row], Any],
    column: str,
    label: str,
) -> list[Panel]:
    """A panel if some series has several levels. A series' key starts with its name."""
    legend, levels = [], []
    for (name, *_), own in grouped(rows, series).items():
        longest = _longest(own)
        if len(groups := list(grouped(longest, level).values())) > 1:
            legend.append(f"{name}, {longest[0]['rounds']} rounds")
            levels.append(sorted(groups, key=lambda group: mean(group, column)))

    def draw() -> list[str]:
        regrets, times = [], []
        for index, groups in enumerate(levels):
            x = [mean(group, column) for group in groups]
            values = [[row["regret"] / row["rounds"] for row in group] for group in groups]
            band = list(map(min, values)), list(map(max, values))
            regrets.append(Series(x, list(map(np.mean, values)), index, "marked", band))
            times.append(Series(x, [mean(g, "oracle_seconds") for g in groups], index, "marked"))
        log = "" if column in ("dimension", "modes") else "x"
        return [
            chart(regrets, label, "average regret", log),
            chart(times, label, "oracle seconds", log),
        ]

    return [Panel(title, legend, draw, wide=True)] if levels else []


def warm_starts(rows: Sequence[Row]) -> Section:
    table, panels = [], []
    for (experiment, instance, learner, *_), runs in grouped(rows, _same_but_start).items():
        starts = grouped(_longest(runs), lambda r: r["job"].oracle.options.get("warm_start", True))
        if len(starts) < 2:
            continue
        pair = [starts[True], starts[False]]
        warm, cold = (mean(side, "oracle_seconds") for side in pair)
        figures = [mean(side, name) for name in ("nodes", "regret") for side in pair]
        name = f"{learner}, {pair[0][0]['oracle']}"
        table.append([experiment, instance, name, warm, cold, cold / warm if warm else None])
        table[-1] += figures
        draw = partial(_draw_starts, pair)
        panels.append(Panel(f"{experiment}: {instance}, {name}", ["warm", "cold"], draw))
    headers = ["Experiment", "Instance", "Learner", "Oracle seconds, warm", "cold", "Cold ÷ warm"]
    headers += ["Nodes, warm", "cold", "Regret, warm", "cold"]
    text = "Oracles that differ only in whether a call starts from the last answer."
    tables = [PageTable(headers, table)] if table else []
    return Section("warm", "Warm against cold", text, tables, panels)


def _draw_starts(pair: Sequence[Sequence[Row]]) -> list[str]:
    lines = []
    for index, runs in enumerate(pair):
        calls = sorted((call["round"], call["seconds"]) for row in runs for call in row["calls"])
        rounds, seconds = np.reshape(calls, (-1, 2)).T
        lines.append(Series(rounds, np.cumsum(seconds) / len(runs), index, "steps"))
    return [chart(lines, "rounds", "oracle seconds so far")]


def _colourable(entries: list[Any]) -> list[list[Any]]:
    """Parts small enough for each entry to have its own colour."""
    return [entries[first : first + len(COLOURS)] for first in range(0, len(entries), len(COLOURS))]


def _contestant(row: Row) -> str:
    return str(row["learner"] + ("" if row["oracle"] == "default" else f", {row['oracle']}"))


def _longest(rows: Sequence[Row]) -> list[Row]:
    most = max(row["rounds"] for row in rows)
    return [row for row in rows if row["rounds"] == most]


def _family(row: Row) -> tuple[Any, ...]:
    """Separate files are compared only where the experiment names its `effect`."""
    if row["job"].effect:
        return (_contestant(row),)
    return f"{row['job'].source.path.stem}, {_contestant(row)}", row["job"].source.path


def _oracle_without(row: Row, names: Sequence[str]) -> tuple[Any, ...]:
    oracle = row["job"].oracle
    return oracle.name, *sorted(item for item in oracle.options.items() if item[0] not in names)


def _same_but_error(row: Row) -> tuple[Any, ...]:
    return f"{row['instance']}, {row['learner']}", *_oracle_without(row, _ERRORS)


def _same_but_start(row: Row) -> tuple[Any, ...]:
    return *_BY_INSTANCE(row), row["learner"], *_oracle_without(row, ["warm_start"])
