"""With modes fixed, every state is affine in the plan: write the convex program that is left."""

import numpy as np

from pwaopt.core.planning.tables import EXCESS
from pwaopt.numerics.arrays import Bools, Floats, Ints
from pwaopt.numerics.compilation import helper, kernel
from pwaopt.numerics.interior_point import COST, GUARD, HINGE, LIMIT, STRICT_GUARD

UNDECIDED = -1
# The entries of a row: the error of its value, its value at t = 0, and from there on its slopes.
ROUNDING, OFFSET, SLOPES = range(3)
_EPSILON = 1e-15


@helper
def _form(
    row: Floats, z: Floats, width: int, low: Floats, high: Floats, out: Floats
) -> tuple[float, float, float, float]:
    """out = row·z. Returns its least and greatest value, its slopes' 1-norm and its rounding."""
    for j in range(width + 1):
        out[j] = 0.0
    terms = 0.0
    for i in range(len(row)):
        if row[i] != 0:
            terms += abs(row[i] * z[i, 0])
            for j in range(width + 1):
                out[j] += row[i] * z[i, j]
    least, most, norm = out[0], out[0], 0.0
    for j in range(width):
        least += min(out[j + 1] * low[j], out[j + 1] * high[j])
        most += max(out[j + 1] * low[j], out[j + 1] * high[j])
        norm += abs(out[j + 1])
    return least, most, norm, _EPSILON * (terms + norm)


@kernel
def condense(
    starts: Floats,
    guards: Floats,
    dynamics: Floats,
    costs: Floats,
    limits: Floats,
    tolerance: Floats,
    terms: Ints,
    keeps_ties: bool,
    origin: Floats,
    unit: Floats,
    low: Floats,
    high: Floats,
    modes: Ints,
    prices: Floats,
    depth: int,
    choices: Bools,
    rows: Floats,
    kinds: Ints,
    priced: Floats,
) -> tuple[int, int, int, int]:
    """Fill `rows` with (rounding, offset, slopes) in t, where the plan is origin + unit·t.

    Each coordinate of z = (x, u, 1) is held as an affine function of t, and a step in mode k
    maps it to x⁺ = dynamics[k] z. A mode is ruled out only if a rival's guard beats it in the
    whole box by more than rounding, and a constraint is dropped only if the whole box meets it.
    Where the box does not move a guard, the tie rule decides, unless the caller `keeps_ties`.

    Each scenario runs until a step at which the box allows several modes; `modes` gains those
    that it forces. Returns the count of rows (−1 if no plan has these modes), the count of
    coordinates that they use, and the earliest open scenario and step, whose possible modes are
    put in `choices`. That scenario is −1 when nothing is open. If there are `prices`, by step and
    scenario, that of the state at which each scenario stops is added to `priced`, laid out as a
    row. No scenario goes beyond the guards of step `depth`.
    """
    N, H, K, m, w = dynamics.shape
    d, n = w - m - 1, len(origin)
    z, after, form, row = np.empty((w, n + 1)), np.empty((m, n + 1)), np.empty(n + 1), np.empty(w)
    allowed = np.empty(K, dtype=np.bool_)
    count, used, open_scenario, open_step = 0, 0, -1, H
    for s in range(N):
        for i in range(w):
            for j in range(n + 1):
                z[i, j] = 0.0
        for i in range(m):
            z[i, 0] = starts[s, i]
        z[w - 1, 0], end = 1.0, H
        for h in range(H):
            width = (h + 1) * d
            for i in range(d):
                at = h * d + i
                z[m + i, 0], z[m + i, at + 1] = origin[at], unit[at]
                if h > 0:
                    z[m + i, at + 1 - d] = 0.0
            if modes[s, h] == UNDECIDED:
                options = last = 0
                for k in range(K):
                    allowed[k] = True
                    for rival in range(K):
                        if rival != k and allowed[k]:
                            for i in range(w):
                                row[i] = guards[s, h, rival, i] - guards[s, h, k, i]
                            least, _, norm, error = _form(row, z, width, low, high, form)
                            is_exact = norm == 0 and not (keeps_ties and error > 0)
                            tie_lost = is_exact and least == 0 and rival < k
                            allowed[k] = not (least > (0.0 if is_exact else error) or tie_lost)
                    if allowed[k]:
                        options, last = options + 1, k
                if options == 0:
                    return -1, 0, -1, H
                if options > 1:
                    if h < open_step:
                        open_scenario, open_step = s, h
                        for k in range(K):
                            choices[k] = allowed[k]
                    end = h
                    break
                modes[s, h] = last
            k, used = modes[s, h], max(used, width)
            # The rival guards act on the state before the step, the costs and limits after it.
            for r in range(K if h == depth else K + costs.shape[2] + limits.shape[1]):
                if r == K:
                    for i in range(m):
                        _form(dynamics[s, h, k, i], z, width, low, high, after[i])
                    for i in range(m):
                        for j in range(width + 1):
                            z[i, j] = after[i, j]
                limit = r - K - costs.shape[2]
                for i in range(w):
                    if r < K:
                        row[i] = guards[s, h, r, i] - guards[s, h, k, i]
                    else:
                        row[i] = costs[s, h, r - K, i] if limit < 0 else limits[h, limit, i]
                least, most, norm, error = _form(row, z, width, low, high, form)
                kind = STRICT_GUARD if r < k else GUARD if r < K else COST if limit < 0 else LIMIT
                if kind == COST and terms[r - K] == EXCESS:
                    kind = HINGE
                    if most <= 0:
                        continue
                if kind >= LIMIT:
                    if kind == LIMIT and least > error + tolerance[h, limit]:
                        return -1, 0, -1, H
                    if kind >= GUARD and norm == 0 and least > error:
                        return -1, 0, -1, H
                    if norm == 0 or most < -1e-4 * norm:
                        continue
                scale = 1.0 if kind < LIMIT else 1 / norm
                rows[ROUNDING, count], kinds[count] = error * scale, kind
                for j in range(n + 1):
                    rows[OFFSET + j, count] = form[j] * scale if j <= width else 0.0
                count += 1
            if h == depth:
                end = h
                break
        if len(prices):
            _, _, _, error = _form(prices[end, s], z, n, low, high, form)
            priced[ROUNDING] += error
            for j in range(n + 1):
                priced[OFFSET + j] += form[j]
    return count, used, open_scenario, open_step
