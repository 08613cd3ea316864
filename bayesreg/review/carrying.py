"""Keep the meaning of derived priors in a model that is not the one they came from, or refuse them."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from bayesreg.design.matrix import MEAN
from bayesreg.errors import DataError, PriorError, PriorWarning, listing, warn
from bayesreg.parts.parameters import Names
from bayesreg.priors.coding import DERIVE_AGAIN, added_columns, added_group_terms, check_same_parameter
from bayesreg.priors.distributions import FisherZ
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.other_predictors import changed_formulas, with_lone_intercepts_converted
from bayesreg.priors.prior_set import Coding, PriorSet, derived_names, part_of
from bayesreg.review.converting import Conversion
from bayesreg.review.subgroup import subgroup_of
from bayesreg.spec import Spec
from bayesreg.spec.reduced import ReducedSpec


def derived_parameters(spec: Spec) -> dict[int, str]:
    """The parameters on which derived priors are in force, with those priors' names."""
    matched, derived = spec.matched, set(derived_names(spec.given))
    found = dict(zip(matched.joint_indices, matched.joint.terms, strict=True)) if matched.joint else {}
    found |= {index: name for name in spec.given.entries if (index := spec.names.find(name)) is not None}
    return {index: name for index, name in found.items() if name in derived}


def carry_priors(spec: Spec, now: Coding) -> Spec:
    """Where this model differs from the priors' own, put in force the priors that keep their meaning."""
    given = with_lone_intercepts_converted(spec.given, now)
    then, derived, names = given.coding, derived_names(given), spec.names
    assert then is not None
    if not derived:
        return spec
    conversion = _conversion(spec, given)
    added, is_exact = conversion.added, conversion.is_exact
    changed = changed_formulas(given, now, names)
    differences = [f"had another formula for {listing(changed)}"] if changed else []
    lacked = f"lacked {listing(dict.fromkeys(spec.parameters[index].term for index in added))}"
    if not is_exact:
        differences.append(lacked)
    if bool(then.weights) != bool(now.weights) and spec.family.parameters and not spec.family.takes_trials:
        differences.append("had weights" if then.weights else "had no weights")
    origin = f"These priors come from a model that {' and '.join(differences) or lacked}"

    # Added terms explain some of what was noise, and weights change its unit. The family's parameters share the
    # scatter between them, as sigma and nu do, so another formula for one of them changes them all.
    outdated = [name for name in derived if differences and _describes(name, then, names) != MEAN]
    if outdated or given is not spec.given:
        spec = _with_given(spec, given.without(outdated))
    in_force = derived_parameters(spec)
    if in_force:
        _check_carried(spec, then, in_force, changed)
    consequences = []
    if added and in_force:
        conversion = replace(conversion, spec=spec)
        if obstacle := conversion.obstacle(in_force):
            raise PriorError(
                f"{origin}, so its parameters meant something else, and they cannot be converted: {obstacle}. "
                f"{DERIVE_AGAIN}"
            )
        spec = spec.with_priors_frozen(conversion.converted(priors_in_force(spec), in_force))
        if not is_exact:
            consequences.append(_describe_conversion(conversion))
    if parameters := sorted({_describes(name, then, names) for name in outdated} & _left_to_defaults(spec)):
        consequences.append(f"The default prior is used for {listing(parameters)}, whose meaning has changed.")
    if consequences:
        warn(f"{origin}. {' '.join(consequences)}", PriorWarning)
    return spec


def _conversion(spec: Spec, given: PriorSet) -> Conversion:
    assert given.coding is not None
    # The priors of a model that has carried them over already cover its added columns.
    covered = {spec.names.find(name) for name in derived_names(given)}
    added = [k for k in added_columns(given.coding, spec.names) if k not in covered]
    return Conversion(spec, [k for k in added if part_of(spec.parameters[k]) == MEAN], subgroup_of(spec))


def converted_again(spec: Spec) -> PriorsInForce:
    """For other rows of a model whose priors were converted. Nothing is checked, and nothing is warned of."""
    return _conversion(spec, spec.given).converted(spec.priors, derived_parameters(spec))


def _describe_conversion(conversion: Conversion) -> str:
    words = "They were converted so that they say nothing of what was added, which takes"
    if conversion.subgroup is not None:
        return f"{words} the earlier rows and those here with {conversion.subgroup.name} to be from one population."
    return (
        f"{words} both sets of rows to be from one population. If the earlier rows were all of one kind, as controls "
        "are, that is wrong: say which kind, as in priors.where({'arm': 'control'})."
    )


def _describes(name: str, then: Coding, names: Names) -> str:
    """The parameter of the family that a prior is part of."""
    if name in then.parameters:
        return then.parameters[name].describes
    index = names.find(name)
    return MEAN if index is None else part_of(names.parameters[index])


def _left_to_defaults(spec: Spec) -> set[str]:
    """The family's parameters of which some part has no prior given."""
    covered = {*spec.matched.marginals, *spec.matched.joint_indices}
    return {part_of(parameter) for index, parameter in enumerate(spec.parameters) if index not in covered}


def _with_given(spec: Spec, given: PriorSet) -> Spec:
    """A copy that keeps what has been worked out from the rows."""
    twin = copy.copy(spec)
    vars(twin)["given"] = given
    vars(twin).pop("matched", None)
    if isinstance(spec, ReducedSpec):
        vars(twin)["outline"] = _with_given(spec.outline, given)
    return twin


def _check_carried(spec: Spec, then: Coding, in_force: Mapping[int, str], changed: list[str]) -> None:
    """Refuse the changes of meaning for which there is no conversion."""
    if varying := [sd for sd in added_group_terms(then, spec.names) if part_of(sd) == MEAN]:
        terms = listing(dict.fromkeys(f"{':'.join(sd.varying)} | {sd.grouping}" for sd in varying))
        raise PriorError(
            f"These priors come from a model that lacked the group term {terms}. It took related rows for "
            f"independent ones, and its parameters stood for all groups together, not for one. {DERIVE_AGAIN}"
        )
    probabilities = [each.name for each in spec.family.parameters if each.upper == 1 and not each.stands_apart]
    if changed and probabilities:
        raise PriorError(
            f"These priors come from a model that had another formula for {listing(changed)}. The outcome's mean "
            f"depends on {probabilities[0]} too, so the coefficients meant something else there. {DERIVE_AGAIN}"
        )
    for index, name in in_force.items():
        if name in then.parameters:
            parameter, entry = spec.parameters[index], spec.given.entries.get(name)
            is_partial = parameter.role == "cor" and (entry is None or isinstance(entry, FisherZ))
            check_same_parameter(name, then.parameters[name], parameter, is_partial=is_partial)


def priors_in_force(spec: Spec) -> PriorsInForce:
    """The spec's priors. Where a default needs an outcome that is absent, the error says that first."""
    try:
        return spec.priors
    except PriorError as error:
        if spec.design.has_outcome:
            raise
        raise DataError(f"{spec.describe_absent_outcome()} {error}") from None
