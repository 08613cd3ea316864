"""Match priors' names to a model's parameters, and fill the gaps with defaults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array
from bayesreg.design.matrix import INTERCEPT
from bayesreg.errors import PriorError, suggestion
from bayesreg.parameters import CENTERED_INTERCEPT, Names, Parameter, squashed
from bayesreg.priors.coding import DERIVE_AGAIN
from bayesreg.priors.distributions import LKJ, Distribution
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.prior_set import JointNormal, PriorSet


@dataclass(frozen=True)
class Matched:
    """The priors that were given, by the index of their parameter."""

    marginals: Mapping[int, Marginal]
    joint: JointNormal | None
    joint_indices: tuple[int, ...]
    centered: bool


@dataclass(frozen=True)
class PriorsInForce:
    """A prior for every parameter.

    The priors' own coordinates are the parameters, except that with ``centering`` the first is the
    linear predictor at the predictors' means. Samplers work in these; ``reported`` converts.
    """

    names: tuple[str, ...]
    marginals: Mapping[int, Marginal]
    joint: JointNormal | None
    joint_indices: tuple[int, ...]
    defaults: frozenset[int]
    centering: Array | None

    def reported(self, values: Array) -> Array:
        return self._moved(values, -1)

    def own(self, values: Array) -> Array:
        return self._moved(values, 1)

    def _moved(self, values: Array, sign: int) -> Array:
        if self.centering is None:
            return values
        moved = values.copy(order="K")
        moved[..., 0] += sign * (values[..., : len(self.centering)] @ self.centering)
        return moved

    def columns(self, matrix: Array) -> Array:
        """A design matrix, or a reduction of one, for coefficients in the priors' coordinates."""
        return matrix if self.centering is None else matrix - np.outer(matrix[:, 0], self.centering)

    def marginal(self, index: int) -> Marginal:
        if self.joint is not None and index not in self.marginals:
            return Marginal(self.joint.marginal(self.joint_indices.index(index)))
        return self.marginals[index]

    @cached_property
    def joint_whitener(self) -> Array:
        """The matrix that takes the joint terms' deviations to independent standard normals."""
        root = self.joint.root if self.joint else np.eye(0)
        return np.asarray(solve_triangular(root, np.eye(len(root)), lower=True))

    def normal_approximation(self, count: int) -> tuple[Array, Array]:
        """Centre and whitener of the first ``count`` priors; exact for normals, zero rows for flat ones."""
        center, whitener = np.zeros(count), np.zeros((count, count))
        for index, marginal in self.marginals.items():
            if index < count and marginal.distribution.proper:
                center[index], scale = marginal.location_and_scale
                whitener[index, index] = 1 / scale
        if self.joint is not None:
            center[list(self.joint_indices)] = self.joint.mean
            whitener[np.ix_(self.joint_indices, self.joint_indices)] = self.joint_whitener
        return center, whitener

    def as_set(self, given: PriorSet) -> PriorSet:
        """Every prior, spelt out; ``given`` says where they came from."""
        entries = {self.names[index]: self.marginals[index].distribution for index in sorted(self.marginals)}
        return replace(given, entries=entries, joint=self.joint)


def absent_levels(given: PriorSet, names: Names) -> set[str]:
    """The coefficients of derived priors that a model lacks only because its data lack a level."""
    if given.coding is None:
        return set()
    present = {squashed(level) for each in names.parameters if each.column for level in each.column.levels}
    return {
        name
        for name, levels in given.coding.levels.items()
        if any(squashed(level) not in present for level in levels)
        and names.find_term(given.coding.terms.get(name, ""))
        and names.find(name) is None
    }


def match(given: PriorSet, names: Names) -> Matched:
    """The most specific name wins: one column, a whole term, the joint prior, then ``"*"``."""
    parameters = names.parameters
    has_intercept = parameters[0].role == "intercept"
    absent = absent_levels(given, names)  # Their priors are simply not needed.
    derived_terms = given.coding.terms if given.coding else {}
    by_hand = given.source.by_hand if given.source else ()
    by_column: dict[int, str] = {}
    by_term: dict[int, str] = {}
    for name in given.entries:
        index = 0 if name == CENTERED_INTERCEPT and has_intercept else names.find(name)
        if index is None and name in derived_terms and name not in by_hand:
            # It was one parameter, and must not spread over a term that now has several. Correlations may go.
            if name in absent or isinstance(given.entries[name], LKJ):
                continue
            raise _matches_nothing(name, names, given)
        claimed, indices = (by_term, names.find_term(name)) if index is None else (by_column, [index])
        if not indices and name != "*" and name not in absent:
            raise _matches_nothing(name, names, given)
        for position in indices:
            if claimed.setdefault(position, name) != name:
                raise PriorError(f"The priors {claimed[position]!r} and {name!r} are for the same parameter; keep one.")
    chosen = {**by_term, **by_column}

    joint = given.joint
    places: dict[str, int] = {}
    for term in joint.terms if joint else ():
        index = names.find(term)
        if index is None and term not in absent:
            raise _matches_nothing(term, names, given)
        if index is not None and (parameters[index].column is None or index in places.values()):
            raise PriorError(f"The joint prior is for coefficients, each once; it cannot hold {term!r}.")
        if index is not None and index not in chosen:
            places[term] = index
    joint = joint and joint.without(set(joint.terms) - set(places))
    if "*" in given.entries:
        taken = {*chosen, *places.values()}
        chosen |= {
            k: "*" for k, parameter in enumerate(parameters) if parameter.role == "coefficient" and k not in taken
        }
    chosen = _by_whole_matrix(chosen, given, parameters)
    marginals = {index: cut_to_range(given.entries[name], parameters[index]) for index, name in chosen.items()}
    centered = has_intercept and chosen.get(0, CENTERED_INTERCEPT) == CENTERED_INTERCEPT and 0 not in places.values()
    return Matched(marginals, joint, tuple(places.values()), centered)


def _by_whole_matrix(chosen: dict[int, str], given: PriorSet, parameters: Sequence[Parameter]) -> dict[int, str]:
    """A prior on one correlation is a prior on the matrix that it is part of."""
    by_group: dict[int, str] = {}
    for index, name in chosen.items():
        if parameters[index].role == "cor":
            other = by_group.setdefault(parameters[index].group, name)
            if given.entries[other] != given.entries[name]:
                raise PriorError(
                    f"{other!r} and {name!r} are parts of one matrix, which has one lkj() prior; keep one."
                )
    return chosen | {k: by_group[p.group] for k, p in enumerate(parameters) if p.role == "cor" and p.group in by_group}


def _matches_nothing(name: str, names: Names, given: PriorSet) -> PriorError:
    if given.coding is not None and name in given.coding.terms:
        remedy = "Write that term as it was."
        if names.find_term(name):
            remedy = "It had one column there: give any factor or logical in it as numbers, as with .astype(int)."
        return PriorError(
            f"The prior for {name!r} matches no parameter of the model. The priors come from a fit that had it, and "
            f"parameters change their meaning when a term is dropped or coded another way. {remedy} {DERIVE_AGAIN}"
        )
    if name in (INTERCEPT, CENTERED_INTERCEPT):
        return PriorError(f"There is a prior for {name!r}, but the model has no intercept.")
    return PriorError(f"The prior for {name!r} matches no parameter of the model. {suggestion(name, names.known())}")


def parameter_marginal(distribution: Distribution, parameter: Parameter) -> Marginal:
    return Marginal(
        distribution, parameter.lower, parameter.upper, parameter.position if parameter.role == "cor" else 2
    )


def cut_to_range(distribution: Distribution, parameter: Parameter) -> Marginal:
    if isinstance(distribution, LKJ) != (parameter.role == "cor"):
        raise PriorError(
            f"{parameter.name!r} cannot have the prior {distribution!r}: correlations take lkj(eta), and only they do."
        )
    marginal = parameter_marginal(distribution, parameter)
    if distribution.proper and marginal.mass < 1e-250:
        raise PriorError(
            f"The prior {distribution!r} for {parameter.name!r} has no mass in that parameter's range, "
            f"{parameter.lower:g} to {parameter.upper:g}."
        )
    return marginal


def complete(
    matched: Matched, parameters: Sequence[Parameter], default: Callable[[int, Parameter], Distribution], means: Array
) -> PriorsInForce:
    """Give a default to every parameter still without a prior. ``means`` are those of the design's columns."""
    given = {*matched.marginals, *matched.joint_indices}
    defaults = {
        index: cut_to_range(default(index, parameter), parameter)
        for index, parameter in enumerate(parameters)
        if index not in given
    }
    names = [parameter.name for parameter in parameters]
    if matched.centered:
        names[0] = CENTERED_INTERCEPT
    return PriorsInForce(
        tuple(names),
        {**matched.marginals, **defaults},
        matched.joint,
        matched.joint_indices,
        frozenset(defaults),
        np.append(0.0, means[1:]) if matched.centered else None,
    )
