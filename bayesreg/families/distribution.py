"""A family bound to rows and to values of its parameters: all that the analyses need to know of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError
from bayesreg.families.links import NUMERIC, Link, Math
from bayesreg.families.response import Response
from bayesreg.families.tails import Tails

SATURATED = 50.0  # A linear predictor this far out stands for the infinite one of an outcome at the edge of its range.
_CURVATURE_STEP = 1e-2


@dataclass(frozen=True, eq=False)
class OutcomeDistribution:
    """The distribution of the outcome in each row.

    ``eta`` is the mean's linear predictor, with rows along its first axis and any draws along its second.
    ``parameters`` are the family's others, in its order and on their own scale. One that has a formula is shaped like
    ``eta``, and one that all rows share lacks the first axis. Under symbolic ``math`` all are PyTensor variables.
    """

    link: Link
    eta: Any
    parameters: Sequence[Any]
    response: Response
    math: Math = NUMERIC

    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    discrete: ClassVar[bool] = False

    # What a family must say.

    def log_density(self, y: Any) -> Any:
        """Written in ``self.math``, so that this one formula serves NumPy and the kernel."""
        raise NotImplementedError

    def cdf(self, y: Array) -> Array:
        raise NotImplementedError

    def variance(self) -> Array:
        raise NotImplementedError

    def simulate(self, rng: np.random.Generator) -> Array:
        """One outcome for each element of ``eta``."""
        raise NotImplementedError

    # What a family must say for a wrapper to take it.

    def log_tails(self, y: Any) -> Tails:
        """For censoring and truncation; written in ``self.math``."""
        raise NotImplementedError

    def log_zero_chance(self) -> Any:
        """For a hurdle on counts; written in ``self.math``, and with its digits even where a zero is nearly sure."""
        raise NotImplementedError

    def simulate_positive(self, rng: np.random.Generator) -> Array:
        """For a hurdle on counts: outcomes, given that they are not zero."""
        raise NotImplementedError

    # What follows from those, unless a family knows better.

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        """A PyMC distribution and its parameters. PyMC's own, if it has one, is a check on ``log_density``."""
        import pymc as pm
        import pytensor.tensor as pt

        columns = {name: column for name, column in vars(self.response).items() if isinstance(column, pt.Variable)}
        count = len(self.parameters)

        def bound(math: Math, eta: Any, *rest: Any) -> OutcomeDistribution:
            response = Response(None, **dict(zip(columns, rest[count:], strict=True)))
            return replace(self, eta=eta, parameters=rest[:count], response=response, math=math)

        def logp(y: Any, *inputs: Any) -> Any:
            return bound(self.math, *inputs).log_density(y)

        def random(eta: Array, *rest: Array, rng: np.random.Generator, size: tuple[int, ...] | None) -> Array:
            return bound(NUMERIC, np.broadcast_to(eta, size or np.shape(eta)), *rest).simulate(rng)

        def custom(name: str, inputs: Sequence[Any], **options: Any) -> Any:
            dtype = "int64" if self.discrete else "float64"
            inputs = [pt.as_tensor(each).astype("float64") for each in inputs]
            return pm.CustomDist(name, *inputs, logp=logp, random=random, dtype=dtype, **options)

        return custom, {"inputs": [self.eta, *self.parameters, *columns.values()]}

    def log_mass(self) -> Any:
        """The log of the chance that an outcome is within its truncation."""
        return 0.0

    def rank_range(self, y: Array) -> tuple[Array, Array]:
        """The chances of an outcome below what each row shows, and of one that is not above it."""
        reached = self.cdf(y)
        return self.cdf(y - 1) if self.discrete else reached, reached

    def mean(self) -> Array:
        """The expected outcome; of one trial, where there are trials."""
        return self.link.inverse(self.eta)

    def expected(self) -> Array:
        """The expected outcome, on the scale of ``y``."""
        return self.mean()

    def expected_slope(self) -> Array:
        """The derivative of ``expected`` with respect to ``eta``."""
        return self.link.slope(self.eta)

    def spread(self) -> Array:
        """The standard deviation, or a scale in its place where that can be infinite."""
        return np.sqrt(self.variance())

    def information(self) -> Array:
        """Each row's expected information about ``eta``: (d mean / d eta)^2 / variance."""
        return np.asarray(self.expected_slope() ** 2 / np.maximum(self.variance(), 1e-300))

    def eta_unit(self) -> Array:
        """The standard error of ``eta`` from one row that shows all it can; or less, if the link bends sooner."""
        if self.link.name == "identity" and not self.link.is_bounded:
            return self.information() ** -0.5
        low, high = self.link.eta_range
        reach = np.minimum(np.abs(self.eta - low), np.abs(high - self.eta)) + 1e-150 if self.link.is_bounded else 1.0
        return np.minimum((self.information() + 1e-300) ** -0.5, reach)

    def curvature(self, y: Array, unit: Array | float = 1.0) -> Array:
        """Minus the second derivative of each row's log density in ``eta``, which changes on the scale of ``unit``."""
        step = _CURVATURE_STEP * unit
        with np.errstate(all="ignore"):
            behind, here, ahead = (self.at(self.eta + move).log_density(y) for move in (-step, 0.0, step))
            return np.asarray((2 * here - behind - ahead) / step**2)

    def predictor_derivatives(self, y: Array) -> tuple[list[Array], dict[tuple[int, int], Array]] | None:
        """If they have a closed form: the scores in every parameter on its link's scale, and minus the Hessian."""
        return None

    def link_variance(self, between: Array) -> Array:
        """An observation's own variance on the link scale, where groups vary by ``between`` about ``eta``."""

        def moments(eta: Array) -> tuple[Array, Array]:
            moved = self.at(eta)
            return moved.mean(), moved.variance()

        return self.link.linked_variance(self.eta, between, moments)

    def exponential_moment(self, rate: float) -> Array:
        """The mean of ``exp(rate * error)``, which undoing a log outcome needs."""
        raise BayesregError(
            "Only under the gaussian family can the mean be taken back to the outcome's own units. "
            "kind='link' gives the median there, and kind='prediction' the range of a new observation."
        )

    @property
    def log_mean(self) -> Any:
        return self.link.log_mean(self.eta, self.math)

    def outcome_term(self, y: Any) -> Any:
        """A costly part of the log density that is free of eta, which the kernel sums over the distinct outcomes."""
        return 0.0

    def as_in_glm(self) -> Self:
        """As R's ``glm`` takes it for deviances and Pearson residuals: at a dispersion of 1, if it has one."""
        return self

    def perfect_eta(self, y: Array) -> Array:
        """The linear predictor that fits each outcome exactly."""
        return np.clip(self.link.forward(y), -SATURATED if self.discrete else -math.inf, math.inf)

    def deviance(self, y: Array) -> Array:
        """Each row's shortfall from a perfect fit."""
        fitted = self.as_in_glm()
        return np.maximum(2 * (fitted.at(self.perfect_eta(y)).log_density(y) - fitted.log_density(y)), 0)

    # The same distribution elsewhere, or in part.

    def at(self, eta: Any) -> Self:
        """With another linear predictor for the mean."""
        return replace(self, eta=eta)

    def varies_by_row(self, parameter: Any) -> bool:
        return np.shape(parameter) == np.shape(self.eta)

    def __getitem__(self, rows: Any) -> Self:
        parameters = [values[rows] if self.varies_by_row(values) else values for values in self.parameters]
        return replace(self, eta=self.eta[rows], parameters=parameters, response=self.response[rows])

    def only_draws(self, draws: Any) -> Self:
        parameters = [values[..., draws] if np.ndim(values) else values for values in self.parameters]
        return replace(self, eta=self.eta[:, draws], parameters=parameters)

    def draws_first(self) -> Self:
        """Draws by rows, where whole data sets are simulated. It can then no longer be indexed by row."""
        parameters = [values.T if self.varies_by_row(values) else values[:, None] for values in self.parameters]
        return replace(
            self, eta=np.ascontiguousarray(self.eta.T), parameters=parameters, response=self.response.mapped(np.ravel)
        )
