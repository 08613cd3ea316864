"""What can be asked of a model at given rows, as functions of the outcome's distribution there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, check_choice
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.design.transforms import OutcomeTransform, outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import Link
from bayesreg.families.response import Response
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

KINDS = ("link", "mean", "prediction")
_DIFFERENCE = 1e-5  # The step of a central difference, on a link's scale.


@dataclass(frozen=True)
class Quantity:
    """The outcome's mean or a new observation; or one ``parameter`` of the family; or a linear predictor.

    ``family`` is the model's, or what a bootstrap puts in its place. ``transform`` is the outcome's, if the answer is
    wanted in the units from before it.

    A quantity is worked out in two steps: ``distribution`` binds the parameters that it reads to some rows, and
    calling it on that distribution gives its values.
    """

    spec: Spec
    kind: str
    family: Family
    transform: OutcomeTransform | None = None
    parameter: str | None = None

    # What it depends on.

    @property
    def subject(self) -> str:
        """The parameter whose linear predictor it follows."""
        return self.parameter or MEAN

    @cached_property
    def link(self) -> Link:
        """That of the ``subject``."""
        return next((each.link for each in self.family.parameters if each.name == self.parameter), self.family.link)

    @cached_property
    def other_parameters(self) -> tuple[str, ...]:
        """Those that it reads beside the ``subject``."""
        if self.parameter is not None or self.kind == "link":
            return ()
        if self.kind == "prediction" or self.transform is not None:
            return tuple(each.name for each in self.family.parameters)
        return self.family.parameters_in_mean

    @cached_property
    def formulas(self) -> FormulasRead:
        return FormulasRead(self.spec.design, (self.subject, *self.other_parameters))

    @cached_property
    def predictors(self) -> list[Predictor]:
        """Of the parameters that it reads and that have a formula."""
        return [each for each in self.spec.predictors if each.parameter in (self.subject, *self.other_parameters)]

    @property
    def needs_weights_or_trials(self) -> bool:
        return self.kind == "prediction" or (self.kind == "mean" and self.transform is not None)

    # Its shape, as a function of the linear predictor.

    @property
    def is_linear(self) -> bool:
        """Whether it is the linear predictor itself."""
        straight = self.kind == "link" or self.link.name == "identity"
        return straight and self.transform is None and (self.kind == "prediction" or not self.other_parameters)

    @property
    def is_unbounded(self) -> bool:
        """Whether it grows faster than the linear predictor without limit, as a probability does not."""
        return self.transform is not None or (self.kind != "link" and self.link.name == "log")

    @property
    def falls(self) -> bool:
        """Whether it falls as the modelled outcome rises, as y does in ``log(200 - y)``."""
        return self.transform is not None and self.transform.scale < 0

    def rising(self) -> "Quantity":
        """Minus the quantity if it falls, since limits and quantiles carry over only through a rising function."""
        return replace(self, transform=self.transform.negated()) if self.transform and self.falls else self

    # Words.

    @property
    def name(self) -> str:
        return self.parameter or "the mean"

    @property
    def units(self) -> str | None:
        """Words for a table of something that is neither a column nor the outcome, as a / b is for ``log(a / b)``."""
        if self.transform is None or self.transform.inner.kind == "name":
            return None
        return f"in units of {self.transform.name}"

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return table if self.units is None else table.rename_axis(columns=self.units)

    # The first step.

    def distribution(self, values: Array, encoded: EncodedRows, response: Response) -> OutcomeDistribution:
        """Rows by draws if ``values`` is draws by values, and one entry a row for a single vector of values."""
        etas = {each.parameter: each.linear(encoded, np.atleast_2d(values)) for each in self.predictors}
        if values.ndim == 1:
            etas = {name: eta[:, 0] for name, eta in etas.items()}
        return self._bound(values, etas, len(encoded), response)

    def drawn_distribution(self, sample: Sample, encoded: EncodedRows, response: Response) -> OutcomeDistribution:
        """Rows by draws. A cluster bootstrap's linear predictors are not those of its values, so it is asked."""
        etas = {each.parameter: sample.eta(encoded, each.parameter) for each in self.predictors}
        return self._bound(sample.values, etas, len(encoded), response)

    def _bound(self, values: Array, etas: Mapping[str, Array], rows: int, response: Response) -> OutcomeDistribution:
        """A parameter whose formula is not read is NaN. One that is asked for by itself stands as the only one."""
        spec = self.spec
        names = [scalar.name for scalar in spec.scalars]
        scalars = dict(zip(names, np.ascontiguousarray(values[..., spec.blocks.scalars].T), strict=True))
        if values.ndim == 2:
            response = response.mapped(lambda column: column[:, None])
        if self.parameter in scalars:
            eta = np.broadcast_to(self.link.forward(scalars[self.subject]), (rows, *values.shape[:-1]))
            return OutcomeDistribution(self.link, eta, (), response)
        if self.parameter is not None:
            return OutcomeDistribution(self.link, etas[self.parameter], (), response)
        parameters = [
            each.link.to_parameter(etas[each.name]) if each.name in etas else scalars.get(each.name, np.nan)
            for each in self.family.parameters
        ]
        return self.family.at(etas[MEAN], parameters, response)

    # The second step.

    def __call__(self, outcome: OutcomeDistribution) -> Array:
        """The quantity; for a new observation, its mean."""
        if self.kind == "link":
            return self.back(outcome.eta)
        transform = self.transform
        if transform is None:
            return self._mean(outcome)
        if transform.rate is None:  # E[y^2] = E[y]^2 + Var[y]
            return transform.from_argument(self._mean(outcome) ** 2 + outcome.variance())
        with np.errstate(over="ignore"):  # E[exp(r y)] = exp(r eta) E[exp(r error)]
            moment = np.exp(transform.rate * outcome.eta) * outcome.exponential_moment(transform.rate)
        return transform.from_argument(moment)

    def _mean(self, outcome: OutcomeDistribution) -> Array:
        if self.link.name != "log":
            return outcome.expected() if self.kind == "prediction" else outcome.mean()
        with np.errstate(over="ignore"):  # The link itself stops short of overflow, which suits fitting only.
            mean = np.exp(outcome.eta)
        if self.parameter is None and self.family.parameters_in_mean:
            return mean * outcome.at(np.zeros(())).mean()
        return mean

    def back(self, values: Array) -> Array:
        """From the modelled outcome's units to those wanted."""
        return values if self.transform is None else self.transform.inverse(values)

    def noise_variance(self, outcome: OutcomeDistribution) -> Array:
        """The variance of a new observation about its mean."""
        transform, variance = self.transform, outcome.variance()
        if transform is None:
            return variance
        if transform.rate is None:  # Of the square of a normal.
            return (4 * outcome.expected() ** 2 * variance + 2 * variance**2) / transform.scale**2
        first, second = (outcome.exponential_moment(k * transform.rate) for k in (1, 2))
        return np.exp(2 * transform.rate * outcome.eta) * (second - first**2) / transform.scale**2

    # Derivatives, each with respect to one parameter on its link's scale.

    def slope(self, outcome: OutcomeDistribution, parameter: str) -> Array:
        if parameter == self.subject and self.transform is None:
            return self(outcome) if self.link.name == "log" else self.link.slope(outcome.eta)
        step = _DIFFERENCE * (1 + np.abs(outcome.eta)) if parameter == self.subject else _DIFFERENCE
        ahead, behind = (self(self._moved(outcome, parameter, move)) for move in (step, -step))
        return (ahead - behind) / (2 * step)

    def slope_on_line(self, outcome: OutcomeDistribution, parameter: str) -> Array:
        """Of ``to_line`` of the quantity."""
        ahead, behind = (self._moved(outcome, parameter, move) for move in (_DIFFERENCE, -_DIFFERENCE))
        return (self.to_line(self(ahead)) - self.to_line(self(behind))) / (2 * _DIFFERENCE)

    def _moved(self, outcome: OutcomeDistribution, parameter: str, step: Array | float) -> OutcomeDistribution:
        if parameter == self.subject:
            return outcome.at(outcome.eta + step)
        return moved(self.family, outcome, parameter, step)

    # The line is the scale on which its estimate is nearest to normal: the link's, or the modelled outcome's.

    def to_line(self, values: Array) -> Array:
        return self.link.forward(values) if self.transform is None else self.transform.forward(values)

    def from_line(self, values: Array) -> Array:
        if self.transform is not None or self.kind == "link":
            return self.back(values)
        with np.errstate(over="ignore"):
            return np.exp(values) if self.link.name == "log" else self.link.inverse(values)

    def from_line_slope(self, values: Array) -> Array:
        if self.transform is not None:
            return np.exp(-self.transform.log_slope(np.abs(values) if self.transform.rate is None else values))
        if self.kind == "link":
            return np.ones_like(values)
        return self.from_line(values) if self.link.name == "log" else self.link.slope(values)


def moved(family: Family, outcome: OutcomeDistribution, parameter: str, step: Array | float) -> OutcomeDistribution:
    """With ``step`` added to one parameter, on its link's scale."""
    if parameter == MEAN:
        return outcome.at(outcome.eta + step)
    parameters = [
        each.link.to_parameter(each.link.forward(values) + step) if each.name == parameter else values
        for each, values in zip(family.parameters, outcome.parameters, strict=True)
    ]
    return replace(outcome, parameters=parameters)


def check_parameter(family: Family, parameter: object) -> str:
    names = [MEAN, *(each.name for each in family.parameters)]
    return check_choice(f"For the {family.name} family, parameter", parameter, names)


def make_quantity(spec: Spec, family: Family, kind: object, back_transform: bool, parameter: object = None) -> Quantity:
    kind = check_choice("kind", kind, KINDS)
    if parameter is not None:
        return _of_parameter(spec, family, kind, back_transform, check_parameter(family, parameter))
    if not back_transform:
        return Quantity(spec, kind, family)
    transform = outcome_transform(spec.design)
    if transform is None:
        raise BayesregError(
            f"back_transform=True undoes a log or square root of the outcome, and {spec.design.outcome.text} "
            "is neither. Predictions of kind='mean' are already in its units."
        )
    if kind == "link" and family.link.name != "identity":
        raise BayesregError("back_transform=True applies to the outcome, not to the link; use kind='mean'.")
    return Quantity(spec, kind, family, transform)


def _of_parameter(spec: Spec, family: Family, kind: str, back_transform: bool, parameter: str) -> Quantity:
    if kind == "prediction":
        raise BayesregError(
            f"kind='prediction' is a new observation of the outcome, and {parameter} is never observed. Leave out "
            f"parameter=, or use kind='mean' for {parameter} itself."
        )
    if back_transform:
        raise BayesregError(
            f"{parameter} describes {spec.design.outcome.text} as it is modelled, and back_transform=True applies only "
            "to the outcome. Leave out one of the two."
        )
    return Quantity(spec, kind, family, parameter=parameter)
