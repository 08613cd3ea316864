"""What can be asked of a model at given rows, as functions of the outcome's distribution there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import never_occur, probabilities
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.lines import Line
from bayesreg.analysis.sample import Sample, Uncertainty, is_classical
from bayesreg.arguments import Array, Mask, check_choice
from bayesreg.design.additions import Additions
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.expressions import columns_in
from bayesreg.design.matrix import MEAN
from bayesreg.design.transforms import OutcomeTransform, outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import LARGEST_LOG, Identity, Link
from bayesreg.families.response import Response
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

KINDS = ("link", "mean", "prediction")
_DIFFERENCE = 1e-5  # The step of a central difference, on a link's scale.
_FAR_OUT = 100.0  # From this linear predictor up, a mean under the log link is proportional to its exponential.


@dataclass(frozen=True)
class Quantity:
    """The outcome's mean or a new observation; or one ``parameter`` of the family; or a linear predictor.

    ``family`` is the model's, or what a bootstrap puts in its place. ``transform`` is the outcome's, if the answer is
    wanted in the units from before it.

    Categories have no mean, and their probabilities take its place: that of one ``category``, or if the quantity is
    ``by_category`` all of them, along a new first axis.

    A quantity is worked out in two steps: ``distribution`` binds the parameters that it reads to some rows, and
    calling it on that distribution gives its values.
    """

    spec: Spec
    kind: str
    family: Family
    transform: OutcomeTransform | None = None
    parameter: str | None = None
    category: str | None = None

    # Categories.

    @property
    def by_category(self) -> bool:
        if self.parameter is not None or self.category is not None:
            return False
        return self.family.predictor_for_each_category if self.kind == "link" else self.family.has_categories

    @property
    def is_of_categories(self) -> bool:
        """Whether it is the probability of one category, or has an entry for each."""
        return self.by_category or self.category is not None

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels along its first axis, if it is ``by_category``. The baseline has no linear predictor."""
        if not self.by_category:
            return ()
        return self.family.categories[1:] if self.kind == "link" else self.family.categories

    @property
    def width(self) -> int:
        """How many numbers it has for each row."""
        return len(self.categories) or 1

    def at_edge(self, uncertainty: Uncertainty) -> Mask:
        """For each of a row's numbers, whether it can have no interval because its category never occurs."""
        if not (self.is_of_categories and self.is_of_outcome and is_classical(uncertainty)):
            return np.zeros(self.width, dtype=bool)
        absent = never_occur(self.spec)
        return absent if self.category is None else absent[[self.family.categories.index(self.category)]]

    def each_category(self) -> dict[str, "Quantity"]:
        """By label, quantities that have one number for each row."""
        if self.kind == "link":
            return {label: replace(self, parameter=check_parameter(self.family, label)) for label in self.categories}
        return {label: replace(self, category=label) for label in self.categories}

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
        if self.parameter is not None or (self.kind == "link" and not self.by_category):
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

    @cached_property
    def additions(self) -> Additions:
        """Those that describe a new row. How often it counts does not, nor when its lifetime came to be watched."""
        given = self.spec.design.additions
        lower = None if given.lower_is_entry else given.lower
        return Additions(lower=lower, upper=given.upper, errors=given.errors, trials=given.trials)

    @property
    def is_truncated(self) -> bool:
        return self.is_of_outcome and self.additions.is_truncated

    @property
    def is_of_outcome(self) -> bool:
        return self.parameter is None and self.kind != "link"

    @property
    def needs_weights_or_trials(self) -> bool:
        """Whether it depends on the outcome's whole distribution, and so also on known errors and bounds."""
        return self.is_of_outcome and (self.kind == "prediction" or self.transform is not None or self.is_truncated)

    @property
    def known_columns(self) -> list[str]:
        """The columns of ``weights=``, ``se()``, ``trials()`` and ``trunc()`` that new rows need."""
        if not self.needs_weights_or_trials:
            return []
        names = columns_in(self.additions.known, self.spec.design.columns)
        return names if self.spec.weights is None else list(dict.fromkeys([self.spec.weights, *names]))

    # Its shape, as a function of the linear predictor.

    @property
    def follows_link(self) -> bool:
        """Whether the linear predictor alone gives it, as a function that rises or falls."""
        if not self.is_of_outcome:
            return not self.by_category
        return self.family.mean_is_linked and self.transform is None

    @property
    def is_linear(self) -> bool:
        """Whether it is the linear predictor itself."""
        straight = self.kind == "link" or (isinstance(self.link, Identity) and not self.link.is_bounded)
        return straight and self.transform is None and self.follows_link

    @property
    def _is_exponential(self) -> bool:
        return self.kind != "link" and self.link.name == "log" and not self.link.is_bounded

    @property
    def is_unbounded(self) -> bool:
        """Whether it grows faster than the linear predictor without limit, as a probability does not."""
        return self.transform is not None or self._is_exponential or self.falls_with_eta

    @property
    def falls_with_eta(self) -> bool:
        return self.kind != "link" and self.link.falls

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
        if self.category is not None:
            return f"the probability of {self.category}"
        if self.parameter is not None and self.family.predictor_for_each_category:
            return f"the {self.predictors[0].linked_name}"
        return self.parameter or ("each category's probability" if self.family.has_categories else "the mean")

    @property
    def subject_name(self) -> str:
        """What a heading says that it is of."""
        if self.transform is not None:
            return self.transform.name
        return self.parameter or self.spec.design.outcome_name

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
        if self.by_category:
            return np.array([outcome.eta, *outcome.parameters]) if self.kind == "link" else probabilities(outcome)
        if self.category is not None:  # Crossed thresholds leave no chance, and the log of that is NaN.
            return np.fmax(np.exp(outcome.log_density(np.array(self.family.categories.index(self.category)))), 0)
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
        if not self._is_exponential or self.is_truncated:
            return outcome.expected() if self.kind == "prediction" else outcome.mean()
        with np.errstate(over="ignore"):  # The link itself stops short of overflow, which suits fitting only.
            if self.parameter is not None or self.family.mean_is_linked:
                return np.exp(outcome.eta)
            nearer = np.minimum(outcome.eta, _FAR_OUT)
            mean = outcome.at(nearer).mean()
            return np.where(mean >= np.exp(LARGEST_LOG), np.inf, mean * np.exp(outcome.eta - nearer))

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
            if self.follows_link:
                return self(outcome) if self._is_exponential else self.link.slope(outcome.eta)
            slope = outcome.expected_slope() / outcome.response.trials
            if self._is_exponential and not self.is_truncated and (capped := slope > np.exp(_FAR_OUT)).any():
                return np.where(capped, self(outcome), slope)
            return slope
        step = _DIFFERENCE * (1 + np.abs(outcome.eta)) if parameter == self.subject else _DIFFERENCE
        ahead, behind = (self(self.moved(outcome, parameter, move)) for move in (step, -step))
        return (ahead - behind) / (2 * step)

    def moved(self, outcome: OutcomeDistribution, parameter: str, step: Array | float) -> OutcomeDistribution:
        """With ``step`` added to one parameter, on its link's scale."""
        if parameter == self.subject:
            return outcome.at(outcome.eta + step)
        return moved(self.family, outcome, parameter, step)

    # The line is the scale on which its estimate is nearest to normal: the link's, or the modelled outcome's.

    def range_line(self, rows: OutcomeDistribution | Response) -> Line:
        """For a mean that does not follow the link, the line is its own range stretched out."""
        (low, high), response = self.family.support, rows if isinstance(rows, Response) else rows.response
        low, high = np.maximum(low, response.lower), np.minimum(high, response.upper)
        if self.family.takes_trials:
            low, high = low / response.trials, np.minimum(high / response.trials, 1.0)
        return Line(np.reshape(low, (-1, 1)), np.reshape(high, (-1, 1)))

    def from_line(self, values: Array) -> Array:
        if self.transform is not None or self.kind == "link":
            return self.back(values)
        with np.errstate(over="ignore"):
            return np.exp(values) if self._is_exponential else self.link.inverse(values)

    def from_line_slope(self, values: Array) -> Array:
        if self.transform is not None:
            return np.exp(-self.transform.log_slope(np.abs(values) if self.transform.rate is None else values))
        if self.kind == "link":
            return np.ones_like(values)
        return self.from_line(values) if self._is_exponential else self.link.slope(values)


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
    """Its name in the family. Users name a category's log odds by the category's label."""
    names = [MEAN, *(each.name for each in family.parameters)]
    shown = list(family.categories[1:]) if family.predictor_for_each_category else names
    return names[shown.index(check_choice(f"For the {family.name} family, parameter", parameter, shown))]


def make_quantity(spec: Spec, family: Family, kind: object, back_transform: bool, parameter: object = None) -> Quantity:
    kind = check_choice("kind", kind, KINDS)
    if parameter is not None:
        return _of_parameter(spec, family, kind, back_transform, check_parameter(family, parameter))
    if not back_transform:
        return Quantity(spec, kind, family)
    transform = None if family.has_categories else outcome_transform(spec.design)
    if transform is None:
        raise BayesregError(
            f"back_transform=True undoes a log or square root of the outcome, and {spec.design.outcome.text} "
            "is neither. Predictions of kind='mean' are already in its units."
        )
    if kind == "link" and family.link.name != "identity":
        raise BayesregError("back_transform=True applies to the outcome, not to the link; use kind='mean'.")
    return Quantity(spec, kind, family, transform)


def _of_parameter(spec: Spec, family: Family, kind: str, back_transform: bool, parameter: str) -> Quantity:
    quantity = Quantity(spec, kind, family, parameter=parameter)
    name = quantity.name
    if family.thresholds_replace_intercept and parameter == MEAN and kind == "mean":
        raise BayesregError(
            f"The {family.name} family has no mean of its own. Leave out parameter= for each category's probability, "
            "or use kind='link' for the linear predictor."
        )
    if kind == "prediction":
        raise BayesregError(
            f"kind='prediction' is a new observation of the outcome, and {name} is never observed. Leave out "
            f"parameter=, or use kind='mean' for {name} itself."
        )
    if back_transform:
        raise BayesregError(
            f"{name} describes {spec.design.outcome.text} as it is modelled, and back_transform=True applies only "
            "to the outcome. Leave out one of the two."
        )
    return quantity
