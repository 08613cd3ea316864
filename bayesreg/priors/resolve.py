"""Match the names of priors to a model's parameters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bayesreg.design.matrix import INTERCEPT, MEAN
from bayesreg.errors import PriorError, listing, nearest, suggestion
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import CENTERED, CENTERED_INTERCEPT, Names, Parameter, squashed
from bayesreg.priors.coding import DERIVE_AGAIN
from bayesreg.priors.distributions import LKJ, Constant, Distribution, FisherZ, Spaced
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.marginal import Marginal, marginal_of
from bayesreg.priors.mixture import Mixture
from bayesreg.priors.prior_set import Meaning, PriorSet, uncentered
from bayesreg.priors.scales import Scale, scale_of
from bayesreg.priors.thresholds import check_threshold_priors, check_thresholds_go_together

_LEAST_MASS = 1e-250


@dataclass(frozen=True)
class Matched:
    """The priors that were given, by the index of their parameter. The ``centered`` intercepts' are at the means."""

    marginals: Mapping[int, Marginal]
    joint: JointPrior | None
    joint_indices: tuple[int, ...]
    centered: frozenset[int]


def absent_levels(given: PriorSet, names: Names) -> set[str]:
    """The coefficients of derived priors that a model lacks only because its data lack a level."""
    with_levels = {name: meaning for name, meaning in given.meanings.items() if meaning.levels}
    if not with_levels:
        return set()
    present = {squashed(level) for each in names.parameters if each.column for level in each.column.levels}
    return {
        name
        for name, meaning in with_levels.items()
        if any(squashed(level) not in present for level in meaning.levels)
        and names.find_term(meaning.term)
        and names.find(name) is None
    }


def match(given: PriorSet, names: Names, *, centers_thresholds: bool = False) -> Matched:
    """The most specific name wins: one column, a whole term, the joint prior, then ``"*"`` or ``"sigma_*"``.

    Under the categorical family, a name for one category comes before the same name for all.
    """
    parameters = names.parameters
    # Their priors are simply not needed. So are those of correlations that a model has left out with ``||``.
    absent = absent_levels(given, names)
    absent |= {name for name, meaning in given.meanings.items() if meaning.role == "cor" and names.find(name) is None}
    intercepts = {p.prefix + CENTERED_INTERCEPT: k for k, p in enumerate(parameters) if p.role == "intercept"}
    thresholds = [index for index, parameter in enumerate(parameters) if parameter.role == THRESHOLD]
    at_means = intercepts | {CENTERED + parameters[index].name: index for index in thresholds if centers_thresholds}
    chosen = _by_whole_matrix(_named(given, names, at_means, absent), given, parameters)
    joint, in_joint = _joint_places(given, names, chosen, absent)
    _check_matrices_are_covered({*chosen, *in_joint}, parameters)
    has_wildcard = any(name.endswith("*") for name in given.entries)
    for index, parameter in enumerate(parameters):
        if has_wildcard and parameter.role == "coefficient" and index not in in_joint:
            for wildcard in filter(given.entries.__contains__, Meaning.of(parameter).wildcards):
                chosen.setdefault(index, wildcard)
    marginals = {index: cut_to_range(given.entries[name], parameters[index]) for index, name in chosen.items()}
    if thresholds:
        check_thresholds_go_together({index: parameters[index] for index in thresholds}, chosen, in_joint)
    if thresholds and thresholds[0] in chosen:
        check_threshold_priors([parameters[k] for k in thresholds], [marginals[k] for k in thresholds])
    for_all = (CENTERED_INTERCEPT, CENTERED + THRESHOLD)
    centered = [k for name, k in at_means.items() if chosen.get(k, name) in (name, *for_all) and k not in in_joint]
    return Matched(marginals, joint, tuple(in_joint), frozenset(centered))


def _is_for_thresholds(name: str, names: Names) -> bool:
    """A column that has their name goes by it in backticks."""
    return name == THRESHOLD and any(parameter.role == THRESHOLD for parameter in names.parameters)


def _covered(name: str, names: Names, at_means: Mapping[str, int]) -> list[int]:
    """The parameters that a name for several of them stands for."""
    if _is_for_thresholds(name, names):
        return [index for index, parameter in enumerate(names.parameters) if parameter.role == THRESHOLD]
    if name == CENTERED + THRESHOLD:
        return [index for each, index in at_means.items() if each.startswith(name)]
    if name == CENTERED_INTERCEPT:
        return [index for index in at_means.values() if names.parameters[index].category is not None]
    return names.find_term(name)


def _breadth(name: str, parameter: Parameter) -> int:
    """Of a name for several parameters: 0 for one predictor's term, 1 for a column in every category's, else 2."""
    if parameter.category is None or squashed(name) in map(squashed, parameter.term_spellings()):
        return 0
    is_one_column = squashed(name) in map(squashed, parameter.unprefixed().spellings())
    return 1 if is_one_column or parameter.role == "intercept" else 2


def _named(given: PriorSet, names: Names, at_means: Mapping[str, int], absent: set[str]) -> dict[int, str]:
    """For each parameter that an entry names, by itself or by its term, that entry's name.

    ``at_means`` has the names of intercepts and thresholds at the predictors' means.
    """
    wildcards = {"*", *(parameter.prefix + "*" for parameter in names.parameters if parameter.column)}
    by_hand, with_formula = given.source.by_hand if given.source else (), _with_formula(names)
    claims: dict[tuple[int, int], str] = {}  # By how broad the name is, and then by parameter.
    for name in given.entries:
        index = None if _is_for_thresholds(name, names) else at_means.get(name, names.find(name))
        if index is not None and name not in names.exact and name in with_formula:
            raise _matches_nothing(name, names, given)  # It does not mean a column that happens to have its name.
        if index is None and name in given.meanings and name not in by_hand:
            # It was one parameter, and must not spread over a term that now has several.
            if name in absent:
                continue
            raise _matches_nothing(name, names, given)
        indices = _covered(name, names, at_means) if index is None else [index]
        if not indices and name not in wildcards and name not in absent:
            raise _matches_nothing(name, names, given)
        for position in indices:
            claim = (_breadth(name, names.parameters[position]) if index is None else -1, position)
            if claims.setdefault(claim, name) != name:
                raise PriorError(f"The priors {claims[claim]!r} and {name!r} are for the same parameter; keep one.")
    return {position: claims[breadth, position] for breadth, position in sorted(claims, key=lambda claim: -claim[0])}


def _joint_places(
    given: PriorSet, names: Names, chosen: Mapping[int, str], absent: set[str]
) -> tuple[JointPrior | None, dict[int, str]]:
    """The joint prior's margin over the parameters that no entry has ``chosen``, and their indices."""
    joint, places = given.joint, dict[int, str]()
    for term, scale in zip(joint.terms, joint.scales, strict=True) if joint else ():
        index = names.find(term)
        if index is None and term not in absent:
            raise _cannot_be_joint(term, names, given)
        if index in places:
            raise PriorError(f"The joint prior holds each parameter once, and {term!r} is {places[index]!r} again.")
        if index is not None and index not in chosen:
            _check_scale(term, scale, names.parameters[index])
            places[index] = term
    return joint and joint.without(set(joint.terms) - set(places.values())), places


def _cannot_be_joint(term: str, names: Names, given: PriorSet) -> PriorError:
    """Some names that serve under [priors] are not those of one parameter."""
    if term in given.meanings:
        return _matches_nothing(term, names, given)
    if term != uncentered(term) and uncentered(term) in names.exact:
        return PriorError(
            f"The joint prior cannot hold {term!r}. Restate it for {uncentered(term)!r}, where every predictor is "
            f"zero, or give {term!r} a prior of its own under [priors]."
        )
    members = names.find_term(term) or [
        index for index, each in enumerate(names.parameters) if each.role == "coefficient" and each.prefix + "*" == term
    ]
    if not members:
        return _matches_nothing(term, names, given)
    return PriorError(
        f"The joint prior holds single parameters, and {term!r} is a name for a set of them. Write out "
        f"{listing(names.parameters[index].name for index in members)}, or give {term!r} a prior under [priors]."
    )


def _check_scale(term: str, stated: Scale, parameter: Parameter) -> None:
    if stated != scale_of(parameter):
        raise PriorError(
            f"The joint prior has {term!r} on the {stated.name} scale, but it can hold that parameter only on the "
            f"{scale_of(parameter).name} scale. Restate it so, or give it a prior of its own under [priors]."
        )


def _by_whole_matrix(chosen: dict[int, str], given: PriorSet, parameters: Sequence[Parameter]) -> dict[int, str]:
    """lkj() or constant() on one correlation is a prior on the matrix that it is part of."""
    correlations = {index: name for index, name in chosen.items() if parameters[index].role == "cor"}
    by_group = {
        parameters[index].group: name
        for index, name in correlations.items()
        if not isinstance(given.entries[name], FisherZ)
    }
    for index, name in correlations.items():
        other = by_group.get(parameters[index].group, name)
        if given.entries[other] != given.entries[name]:
            raise PriorError(f"{name!r} and {other!r} are parts of one matrix, which has one prior; keep one.")
    return chosen | {k: by_group[p.group] for k, p in enumerate(parameters) if p.role == "cor" and p.group in by_group}


def _check_matrices_are_covered(covered: Collection[int], parameters: Sequence[Parameter]) -> None:
    matrices = {parameters[index].group for index in covered if parameters[index].role == "cor"}
    for index, parameter in enumerate(parameters):
        if parameter.role == "cor" and parameter.group in matrices and index not in covered:
            raise PriorError(
                f"The priors cover part of a matrix of correlations, but not {parameter.name!r}. Give that a "
                f"fisher_z() prior too, or give the whole matrix one, as in priors | {{{parameter.term!r}: 'lkj(1)'}}."
            )


def _with_formula(names: Names) -> set[str]:
    """The family's parameters, but for the mean, that have a formula."""
    return {each.describes for each in names.parameters if each.column and each.category is None} - {MEAN}


def _matches_nothing(name: str, names: Names, given: PriorSet) -> PriorError:
    with_formula = _with_formula(names)
    if name in given.meanings and name not in with_formula:
        remedy = "Write that term as it was."
        if names.find_term(name):
            remedy = "It had one column there: give any factor or logical in it as numbers, as with .astype(int)."
        return PriorError(
            f"The prior for {name!r} matches no parameter of the model. The priors come from a fit that had it, and "
            f"parameters change their meaning when a term is dropped or coded another way. {remedy} {DERIVE_AGAIN}"
        )
    if name in with_formula:
        return PriorError(
            f"{name} has a formula, so it is no longer one parameter. Give priors to its terms, on the scale of its "
            f"link: '{name}_{INTERCEPT}', and '{name}_*' for the slopes."
        )
    for scalar in (parameter.name for parameter in names.parameters if parameter.role == "family"):
        like_a_column = (nearest(name, names.known()) or "").startswith(f"{scalar}_")
        if name.startswith((f"{scalar}_", f"sd({scalar}_")) and not like_a_column:
            return PriorError(
                f"There is a prior for {name!r}, but {scalar} has no formula. Give it one, as in "
                f"'y ~ x; {scalar} ~ x', or give the prior to {scalar!r} itself."
            )
    for parameter in with_formula:
        if name in (f"{parameter}_{INTERCEPT}", f"{parameter}_{CENTERED_INTERCEPT}"):
            return PriorError(f"There is a prior for {name!r}, but the formula for {parameter} has no intercept.")
    if name in (INTERCEPT, CENTERED_INTERCEPT):
        instead = f" Its thresholds take that place: name them {THRESHOLD!r}." if names.find_term(THRESHOLD) else ""
        return PriorError(f"There is a prior for {name!r}, but the model has no intercept.{instead}")
    if name.startswith(CENTERED + THRESHOLD) and INTERCEPT in names.exact and names.find_term(THRESHOLD):
        return PriorError(
            f"There is a prior for {name!r}, but these thresholds stand beside an intercept and are never centred. "
            f"Name them {uncentered(name)!r}."
        )
    wildcards = sorted({each.prefix + "*" for each in names.parameters if each.column and each.prefix})
    advice = suggestion(name, [*names.known(), *wildcards])
    return PriorError(f"The prior for {name!r} matches no parameter of the model. {advice}")


def cut_to_range(distribution: Distribution, parameter: Parameter) -> Marginal:
    if isinstance(distribution, Mixture):
        _check_mixture(distribution, parameter)
    elif isinstance(distribution, Constant):
        _check_constant(distribution, parameter)
    elif isinstance(distribution, LKJ | FisherZ) != (parameter.role == "cor"):
        raise PriorError(
            f"{parameter.name!r} cannot have the prior {distribution!r}: correlations take lkj(eta) or "
            "fisher_z(mu, sd), and only they do."
        )
    if isinstance(distribution, Spaced) and parameter.role != THRESHOLD:
        raise PriorError(f"{parameter.name!r} cannot have the prior {distribution!r}, which is for thresholds.")
    marginal = marginal_of(distribution, parameter.lower, parameter.upper, parameter.position if parameter.pair else 2)
    if distribution.proper and marginal.mass < _LEAST_MASS:
        raise PriorError(
            f"The prior {distribution!r} for {parameter.name!r} has no mass in that parameter's range, "
            f"{parameter.lower:g} to {parameter.upper:g}."
        )
    return marginal


def _check_mixture(mixture: Mixture, parameter: Parameter) -> None:
    if parameter.role in ("cor", THRESHOLD):
        raise PriorError(
            f"{parameter.name!r} cannot have a mixture to itself, since its prior is tied to its fellows'. Put it in "
            "the [joint] table of a prior file, or keep the priors that to_priors() gave whole."
        )
    if len({cut_to_range(each, parameter).bounds for each in mixture.components}) > 1:
        raise PriorError(
            f"The parts of the mixture for {parameter.name!r} must all allow the same range of values; got {mixture!r}."
        )


def _check_constant(constant: Constant, parameter: Parameter) -> None:
    # k effects can all share a correlation only if it is above -1 / (k - 1).
    lower = -1 / (parameter.position - 1) if parameter.role == "cor" else parameter.lower
    if not lower < constant.value < parameter.upper:
        remedy = " For no variation at all, drop that group term." if parameter.role == "sd" else ""
        raise PriorError(
            f"{parameter.name!r} cannot be {constant!r}: it lies strictly between {lower:g} and {parameter.upper:g}."
            + remedy
        )
