"""Signs of a change of regime: losses that rise, or older rows that the model fits worse."""

import math
from dataclasses import dataclass

import numpy as np

from pwaopt.numerics.arrays import Floats

CAP = 16.0  # no row counts as more than this many usual losses
ALLOWANCE = 1.2  # losses up to this many times the usual are no evidence
THRESHOLD = 80.0
MEMORY = 2000  # rounds, of the mean loss
WARM_UP = 30  # rounds


@dataclass(eq=False)
class Detector:
    """Page's cumulative sum of the losses, against the lowest level that their mean has had.

    Since that level never rises, a slow drift is noticed too. `since` is the round in which the
    sum last left 0.
    """

    mean: float = 0.0
    level: float = math.inf
    count: int = 0
    evidence: float = 0.0
    since: int = 0
    threshold: float = THRESHOLD

    def add(self, loss: float, round: int) -> bool:
        """Take in a round's loss. Returns whether the evidence is enough for an alarm."""
        self.count = count = self.count + 1
        memory = MEMORY if count > 4 * MEMORY else min(1 + count / 4, count)
        is_large = count > WARM_UP and loss > CAP * self.mean > 0
        self.mean += ((CAP * self.mean if is_large else loss) - self.mean) / memory
        if count % WARM_UP == 0:
            # Two standard errors keep a lucky stretch from setting the level.
            margin = 1 + 2 / math.sqrt(memory)
            self.level = min(self.level, margin * self.mean + 1e-300)
        ratio = loss / self.level
        evidence = self.evidence + (ratio if ratio < CAP else CAP) - ALLOWANCE
        if evidence <= 0:
            self.evidence, self.since = 0.0, round + 1
            return False
        self.evidence = evidence
        return evidence > self.threshold

    def capped(self, losses: Floats) -> Floats:
        return np.minimum(losses, CAP * self.level)

    def dismiss(self, round: int) -> None:
        """The alarm was false: accept the present level, and ask for more evidence next time."""
        self.level = max(self.level, self.mean)
        self.evidence, self.since = 0.0, round
        self.threshold = min(1.5 * self.threshold, 10 * THRESHOLD)


def typical(losses: Floats) -> float:
    """The mean of losses that are capped, so that a few rows beyond a boundary do not set it."""
    return float(np.minimum(losses, 2 * CAP * np.median(losses)).mean()) + 1e-300


def spread_ratio(first: Floats, second: Floats) -> float:
    """The variance of the first inputs over that of the second, as a mean over all directions."""
    first, second = first - first[0], second - second[0]
    units = np.vstack([first, second]).std(axis=0) + 1e-300
    own, other = (
        np.atleast_2d(np.cov((X / units).T)) + 1e-6 * np.eye(len(units)) for X in (first, second)
    )
    return float(np.linalg.solve(other, own).diagonal().mean())


def step_in(losses: Floats, *, rising: bool, least: int) -> tuple[int, float, float]:
    """Where the mean loss most likely steps up, or down, with `least` rows on each side.

    Returns the first position after the step, the ratio of the means, and twice the log-likelihood
    ratio for normal errors.
    """
    n = len(losses)
    if n < 2 * least:
        return 0, 1.0, 0.0
    losses = losses + 1e-9 * losses.mean() + 1e-300
    cuts = np.arange(least, n - least + 1)
    before = np.cumsum(losses)[cuts - 1] / cuts
    after = np.cumsum(losses[::-1])[n - cuts - 1] / (n - cuts)
    ratios = after / before if rising else before / after
    gains = n * np.log(losses.mean()) - cuts * np.log(before) - (n - cuts) * np.log(after)
    gains[ratios <= 1] = 0.0
    best = int(gains.argmax())
    return int(cuts[best]), float(ratios[best]), float(gains[best])
