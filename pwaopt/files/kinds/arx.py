"""A PWARX model or threshold autoregression: a function of lagged columns."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from pwaopt.files.kinds.function import FunctionFile
from pwaopt.files.schema import Count, Document, Index, Matrices


class ARXFile(Document):
    version: ClassVar[int] = 2  # adds trees
    holds: ClassVar[str] = "ARXModel"

    outputs: list[str]
    inputs: list[str]
    output_lags: list[Count]
    input_lags: list[Index]
    function: FunctionFile
    spans: Matrices | None = None

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        self.build()
        return self

    @classmethod
    def of(cls, model: Any, /) -> Self:
        return cls(
            outputs=list(model.output_names),
            inputs=list(model.input_names),
            output_lags=list(model.lags.outputs),
            input_lags=list(model.lags.inputs),
            function=FunctionFile.of(model.function),
            spans=None if model.spans is None else model.spans.tolist(),
        )

    def build(self) -> Any:
        from pwaopt.estimators.identification.arx import ARXModel
        from pwaopt.estimators.identification.lags import Lags

        lags = Lags(tuple(self.output_lags), tuple(self.input_lags))
        spans = None if self.spans is None else np.array(self.spans)
        return ARXModel(self.function.build(), lags, tuple(self.outputs), tuple(self.inputs), spans)
