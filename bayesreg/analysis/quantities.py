"""What can be asked of a model at given rows, as functions of the outcome's distribution there."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, check_choice
from bayesreg.design.transforms import OutcomeTransform, outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.spec import Spec

KINDS = ("link", "mean", "prediction")
_DIFFERENCE = 1e-5


@dataclass(frozen=True)
class Quantity:
    """``transform`` is the outcome's, if the answer is wanted in the units from before it."""

    kind: str
    family: Family
    transform: OutcomeTransform | None = None

    @property
    def sized(self) -> bool:
        """Whether it depends on a row's weight or trials."""
        return self.kind == "prediction" or (self.kind == "mean" and self.transform is not None)

    @property
    def uses_parameters(self) -> bool:
        return self.kind != "link" and (self.family.mean_uses_parameters or self.transform is not None)

    @property
    def is_linear(self) -> bool:
        """Whether it is the linear predictor itself."""
        return self.transform is None and (self.kind == "link" or self.family.link.name == "identity")

    @property
    def is_unbounded(self) -> bool:
        """Whether it grows faster than the linear predictor without limit, as a probability does not."""
        return self.transform is not None or (self.kind != "link" and self.family.link.name == "log")

    @property
    def falls(self) -> bool:
        """Whether it falls as the modelled outcome rises, as y does in ``log(200 - y)``."""
        return self.transform is not None and self.transform.scale < 0

    def rising(self) -> "Quantity":
        """Minus the quantity if it falls, since limits and quantiles carry over only through a rising function."""
        return replace(self, transform=self.transform.negated()) if self.transform and self.falls else self

    @property
    def units(self) -> str | None:
        """Words for a table of something that is neither a column nor the outcome, as a / b is for ``log(a / b)``."""
        if self.transform is None or self.transform.inner.kind == "name":
            return None
        return f"in units of {self.transform.name}"

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.units is None else table.rename_axis(columns=self.units)

    def back(self, values: Array) -> Array:
        return values if self.transform is None else self.transform.inverse(values)

    def __call__(self, outcome: OutcomeDistribution) -> Array:
        """The quantity; for a new observation, its mean."""
        family, transform, eta = self.family, self.transform, outcome.eta
        if self.kind == "link":
            return self.back(eta)
        if family.link.name == "log":  # The link itself stops short of overflow, which suits fitting only.
            with np.errstate(over="ignore"):
                mean = np.exp(eta)
            if family.mean_uses_parameters:
                mean = mean * outcome.at(np.zeros(())).mean()
        else:
            mean = outcome.expected() if self.kind == "prediction" else outcome.mean()
        if transform is None:
            return mean
        if transform.rate is None:
            return transform.from_argument(mean**2 + outcome.variance())
        with np.errstate(over="ignore"):
            return transform.from_argument(np.exp(transform.rate * eta) * outcome.exponential_moment(transform.rate))

    def slope(self, outcome: OutcomeDistribution) -> Array:
        """The mean's derivative with respect to the linear predictor."""
        eta = outcome.eta
        if self.transform is not None:
            step = _DIFFERENCE * (1 + np.abs(eta))
            return (self(outcome.at(eta + step)) - self(outcome.at(eta - step))) / (2 * step)
        return self(outcome) if self.family.link.name == "log" else self.family.link.slope(eta)

    def noise_variance(self, outcome: OutcomeDistribution) -> Array:
        """The variance of a new observation about its mean."""
        transform, variance = self.transform, outcome.variance()
        if transform is None:
            return variance
        if transform.rate is None:
            return (4 * outcome.expected() ** 2 * variance + 2 * variance**2) / transform.scale**2
        first, second = (outcome.exponential_moment(k * transform.rate) for k in (1, 2))
        return np.exp(2 * transform.rate * outcome.eta) * (second - first**2) / transform.scale**2

    def to_line(self, values: Array) -> Array:
        """The scale on which a mean's estimate is nearest to normal."""
        return self.family.link.forward(values) if self.transform is None else self.transform.forward(values)

    def from_line(self, values: Array) -> Array:
        if self.transform is not None or self.kind == "link":
            return self.back(values)
        with np.errstate(over="ignore"):
            return np.exp(values) if self.family.link.name == "log" else self.family.link.inverse(values)

    def line_slope(self, values: Array) -> Array:
        if self.transform is not None:
            return np.exp(-self.transform.log_slope(np.abs(values) if self.transform.rate is None else values))
        if self.kind == "link":
            return np.ones_like(values)
        return self.from_line(values) if self.family.link.name == "log" else self.family.link.slope(values)


def make_quantity(spec: Spec, family: Family, kind: object, back_transform: bool) -> Quantity:
    kind = check_choice("kind", kind, KINDS)
    if not back_transform:
        return Quantity(kind, family)
    transform = outcome_transform(spec.design)
    if transform is None:
        raise BayesregError(
            f"back_transform=True undoes a log or square root of the outcome, and {spec.design.outcome.text} "
            "is neither. "
            "Predictions of kind='mean' are already in its units."
        )
    if kind == "link" and family.link.name != "identity":
        raise BayesregError("back_transform=True applies to the outcome, not to the link; use kind='mean'.")
    return Quantity(kind, family, transform)
