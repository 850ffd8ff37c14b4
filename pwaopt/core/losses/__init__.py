"""The losses of a regression problem, one to a file, and the table of their names."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from pwaopt.core.arrays import check_choice
from pwaopt.core.errors import InputError
from pwaopt.core.losses.absolute import AbsoluteLoss
from pwaopt.core.losses.base import LossFunction
from pwaopt.core.losses.custom import CustomLoss, PieceLoss
from pwaopt.core.losses.logistic import LogisticLoss
from pwaopt.core.losses.poisson import PoissonLoss
from pwaopt.core.losses.quantile import QuantileLoss
from pwaopt.core.losses.squared import SquaredLoss
from pwaopt.core.losses.zero_one import ZeroOneLoss

# What a user may give as `loss`.
Loss = str | PieceLoss | Sequence[PieceLoss]

LOSSES: dict[str, LossFunction] = {
    loss.name: loss
    for loss in (
        SquaredLoss(),
        AbsoluteLoss(),
        QuantileLoss(),
        ZeroOneLoss(),
        LogisticLoss(),
        PoissonLoss(),
    )
}
# The options of a problem that are parameters of one loss, and that loss's name.
_PARAMETERS = {field.name: name for name, loss in LOSSES.items() for field in fields(loss)}


def loss_of(options: Mapping[str, Any]) -> LossFunction:
    """The loss that these options of `ERMProblem` state."""
    loss = options.get("loss", "squared")
    parameters = {name: options[name] for name in _PARAMETERS if options.get(name) is not None}
    if isinstance(loss, str):
        check_choice(loss, "loss", LOSSES)
    for name in parameters:
        if loss != _PARAMETERS[name]:
            raise InputError(f"{name} needs loss={_PARAMETERS[name]!r}")
    if isinstance(loss, str):
        return replace(LOSSES[loss], **parameters)
    return CustomLoss.of(loss, options.get("n_modes"))
