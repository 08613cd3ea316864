"""A prior for every parameter of one model. This is the one place where it is assembled into factors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.matrix import MEAN
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.blocks import Blocks
from bayesreg.parts.parameters import CENTERED, Parameter
from bayesreg.parts.predictors import Parts
from bayesreg.parts.transforms import ORDERED, Bounds, CorrelationMatrix
from bayesreg.priors.distributions import Constant, Distribution, FisherZ, Flat, LogitNormal, Normal, Spaced
from bayesreg.priors.factors import CorrelationFactor, FixedFactor, IndependentFactor, JointNormalFactor, PriorFactor
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.priors.margins import margins
from bayesreg.priors.mixture_factor import MixtureFactor
from bayesreg.priors.prior_set import PriorSet, meanings_of
from bayesreg.priors.resolve import Matched, cut_to_range
from bayesreg.priors.scales import FISHER_Z
from bayesreg.priors.spacing import spaced_normal
from bayesreg.priors.thresholds import ThresholdFactor


@dataclass(frozen=True, eq=False)
class Centering:
    """One predictor's intercept stands for intercept + means @ coefficients; or each threshold for itself less that.

    ``places`` are the coefficients', and ``levels`` those of the intercept or of the thresholds.
    """

    places: slice
    means: Array  # Of the columns, with zero for the intercept's own.
    levels: slice

    @property
    def of_thresholds(self) -> bool:
        return self.levels.start >= self.places.stop

    def shift(self, coefficients: Any) -> Any:
        """What centring adds to the ``levels``."""
        return coefficients @ (-self.means if self.of_thresholds else self.means)


@dataclass(frozen=True, eq=False)
class PriorsInForce:
    """Each parameter has an entry in ``marginals``, or is one of the ``joint_indices``.

    The priors' coordinates are the parameters, except that an intercept in ``centerings`` is the linear predictor at
    its columns' means. Samplers work in these; ``reported`` converts.
    """

    blocks: Blocks
    names: tuple[str, ...]
    marginals: Mapping[int, Marginal]
    joint: JointPrior | None
    joint_indices: tuple[int, ...]
    defaults: frozenset[int]
    centerings: Mapping[str, Centering]

    @cached_property
    def factors(self) -> tuple[PriorFactor, ...]:
        """One for all coefficients with a kind of prior, one for each other parameter or matrix, and the joint one."""
        members: dict[object, list[int]] = {}
        for index, marginal in sorted(self.marginals.items()):
            parameter = self.blocks.parameters[index]
            if parameter.role == "coefficient" and not isinstance(marginal, MixtureMarginal):
                members.setdefault(marginal.distribution.kind, []).append(index)
            elif parameter.role == THRESHOLD:
                members.setdefault(THRESHOLD, []).append(index)
            else:
                members.setdefault(("cor", parameter.group) if parameter.role == "cor" else index, []).append(index)
        factors = [self._factor(tuple(places)) for places in members.values()]
        return (*factors, self.joint_factor) if self.joint_factor else tuple(factors)

    def _factor(self, places: tuple[int, ...]) -> PriorFactor:
        marginals, first = [self.marginals[index] for index in places], self.blocks.parameters[places[0]]
        prior = marginals[0].distribution
        if isinstance(mixture := marginals[0], MixtureMarginal):
            components = [IndependentFactor(places, [each]) for each in mixture.members]
            return MixtureFactor(places, np.array(mixture.weights), components)
        if isinstance(prior, Constant):
            values = np.array([marginal.bounds[0] for marginal in marginals])
            if first.role == "cor":
                values = CorrelationMatrix(first.position).to_sampled(values)
            return FixedFactor(places, ORDERED.to_sampled(values) if first.role == THRESHOLD else values)
        if isinstance(prior, Spaced):
            normal = spaced_normal(prior, [self.names[index] for index in places])
            return JointNormalFactor(places, normal, ORDERED.sampled_bounds(len(places)))
        if first.role == THRESHOLD:
            return ThresholdFactor(places, marginals)
        if isinstance(prior, FisherZ):
            shares = [Marginal(LogitNormal(*FISHER_Z.free_moments(each.distribution))) for each in marginals]
            return IndependentFactor(places, shares)
        if first.role == "cor":
            return CorrelationFactor(places, prior.arguments[0], CorrelationMatrix(first.position))
        return IndependentFactor(places, marginals)

    @cached_property
    def joint_factor(self) -> JointNormalFactor | MixtureFactor | None:
        if self.joint is None:
            return None
        places, components = self.joint_indices, self.joint.components
        ranges = Bounds(*np.transpose([self.blocks.parameters[index].sampled_range for index in places]))
        normals = [JointNormalFactor(places, each.normal, ranges) for each in components]
        if len(normals) == 1:
            return normals[0]
        return MixtureFactor(places, np.array([each.weight for each in components]), normals)

    @property
    def joint_normal_factor(self) -> JointNormalFactor | None:
        """The joint prior, unless it is a mixture."""
        return self.joint_factor if isinstance(self.joint_factor, JointNormalFactor) else None

    def is_quadratic(self, index: int) -> bool:
        """Whether the log prior is a quadratic in this coefficient, given all else. A flat one counts."""
        if index in self.marginals:
            return isinstance(self.marginals[index].distribution, Normal | Flat)
        return self.joint_normal_factor is not None

    @cached_property
    def bounds(self) -> Bounds:
        """Of every parameter, with shares in place of correlations."""
        lower, upper = np.empty((2, len(self.names)))
        for factor in self.factors:
            bounds, places = factor.bounds, list(factor.places)
            lower[places], upper[places] = bounds.lower, bounds.upper
        return Bounds(lower, upper)

    @cached_property
    def fixed(self) -> Mask:
        """Which reported parameters can take only one value."""
        fixed = np.array(self.bounds.lower == self.bounds.upper)
        for centering in self.centerings.values():
            fixed[centering.levels] &= fixed[centering.places][centering.means != 0].all()
        return fixed

    def log_density(self, values: Array) -> Array:
        """Of reported values, up to a constant. How effects vary about them is part of the model, not of the prior."""
        sampled = self.blocks.to_sampled(self.centered(values[..., : len(self.names)]))
        return np.sum([factor.log_density(sampled[..., factor.places]) for factor in self.factors], axis=0)

    def normalized_log_density(self, centered: Array) -> Array:
        """Of the parameters as samplers hold them, with every constant. The values are in the priors' coordinates."""
        sampled = self.blocks.to_sampled(centered[..., : len(self.names)])
        return np.sum([each.normalized_log_density(sampled[..., each.places]) for each in self.factors], axis=0)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Independent draws of the parameters, in the priors' coordinates and with shares."""
        sampled = np.empty((*shape, len(self.names)))
        for factor in self.factors:
            sampled[..., factor.places] = factor.draw(rng, shape)
        return sampled

    def reported(self, values: Array) -> Array:
        """From the priors' coordinates."""
        return self._moved(values, -1)

    def centered(self, values: Array) -> Array:
        """Into the priors' coordinates."""
        return self._moved(values, 1)

    def _moved(self, values: Array, sign: int) -> Array:
        moved = values.copy(order="K") if self.centerings else values
        for centering in self.centerings.values():
            moved[..., centering.levels] += sign * centering.shift(values[..., centering.places])[..., None]
        return moved

    def columns(self, matrix: Array, parameter: str = MEAN) -> Array:
        """One predictor's design matrix, for coefficients in the priors' coordinates."""
        centering = self.centerings.get(parameter)
        if centering is None:
            return matrix
        return matrix - (centering.means if centering.of_thresholds else np.outer(matrix[:, 0], centering.means))

    def reduced_columns(self, reduction: Array, parameter: str = MEAN) -> Array:
        """The same for a rotation of the rows. Beside thresholds it is of centred columns already."""
        centering = self.centerings.get(parameter)
        return reduction if centering is not None and centering.of_thresholds else self.columns(reduction, parameter)

    def marginal(self, index: int) -> Marginal:
        """The prior of one parameter by itself."""
        stated = self.marginals.get(index)
        if stated and not isinstance(stated.distribution, FisherZ) and self.blocks.parameters[index].role != THRESHOLD:
            return stated
        return self._margins[self.names[index]]

    @cached_property
    def _margins(self) -> dict[str, Marginal]:
        spelt_out = self.as_set(PriorSet())
        return margins(spelt_out.entries, spelt_out.joint, meanings_of(self.blocks.parameters))

    @cached_property
    def normal_approximation(self) -> tuple[Array, Array]:
        """Centre and whitener of the coefficients' priors: exact for normal ones, and rows of zeros for flat ones.

        A fixed coefficient is a unit normal about its value, like the coordinate that the sampler keeps for it.
        """
        count = self.blocks.coefficients.stop
        center, whitener = np.zeros(count), np.zeros((count, count))
        for index, marginal in self.marginals.items():
            if index < count and marginal.distribution.proper:
                center[index], scale = marginal.location_and_scale
                whitener[index, index] = 1 / (scale or 1.0)
        terms = self.joint.terms if self.joint else ()
        coefficients = [term for term, index in zip(terms, self.joint_indices, strict=True) if index < count]
        if self.joint is not None and coefficients:
            normal = self.joint.of(coefficients).nearest
            places = tuple(index for index in self.joint_indices if index < count)
            center[list(places)] = normal.mean
            whitener[np.ix_(places, places)] = JointNormalFactor(places, normal, Bounds()).whitener
        return center, whitener

    def as_set(self, given: PriorSet) -> PriorSet:
        """Every prior, spelt out; ``given`` says where they came from."""
        entries = {self.names[index]: self.marginals[index].distribution for index in sorted(self.marginals)}
        joint = self.joint and self.joint.renamed([self.names[index] for index in self.joint_indices])
        return replace(given, entries=entries, joint=joint)


def complete(
    matched: Matched, parts: Parts, default: Callable[[int, Parameter], Distribution], means: Sequence[Array]
) -> PriorsInForce:
    """Give a default to every parameter still without a prior. ``means`` are those of each predictor's columns."""
    parameters, given = parts.blocks.parameters, {*matched.marginals, *matched.joint_indices}
    defaults = {
        index: cut_to_range(default(index, parameter), parameter)
        for index, parameter in enumerate(parameters)
        if index not in given
    }
    names, centerings = [parameter.name for parameter in parameters], {}
    for predictor, column_means in zip(parts.predictors, means, strict=True):
        places, thresholds = predictor.coefficients.places, parts.blocks.thresholds
        if predictor.coefficients.layout.terms.intercept and places.start in matched.centered:
            names[places.start], intercept = predictor.centered_intercept, slice(places.start, places.start + 1)
            centerings[predictor.parameter] = Centering(places, np.append(0.0, column_means[1:]), intercept)
        elif thresholds.start in matched.centered:
            names[thresholds] = [CENTERED + name for name in names[thresholds]]
            centerings[predictor.parameter] = Centering(places, column_means, thresholds)
    marginals = {**matched.marginals, **defaults}
    return PriorsInForce(
        parts.blocks, tuple(names), marginals, matched.joint, matched.joint_indices, frozenset(defaults), centerings
    )
