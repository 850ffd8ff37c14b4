"""The solution of a planning instance: inputs by step, or a feedback law."""

import numpy as np

from pwaopt.files.schema import Document, Matrix, Number
from pwaopt.numerics.arrays import Floats


class PlanFile(Document):
    plan: Matrix
    status: str | None = None
    objective: Number | None = None

    def build(self) -> Floats:
        return np.array(self.plan)
