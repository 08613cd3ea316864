"""Keep the meaning of derived priors in a model that is not the one they came from, or refuse them."""

import copy
from collections.abc import Mapping

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.matrix import MEAN
from bayesreg.errors import DataError, PriorError, PriorWarning, listing, warn
from bayesreg.parts.parameters import Names
from bayesreg.priors.added_terms import carry_over, moved_column, told_apart
from bayesreg.priors.coding import DERIVE_AGAIN, added_columns, added_group_terms, check_same_parameter
from bayesreg.priors.distributions import Constant, FisherZ
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.other_predictors import changed_formulas, with_lone_intercepts_converted
from bayesreg.priors.prior_set import Coding, PriorSet, derived_names, part_of
from bayesreg.spec import Spec
from bayesreg.spec.reduced import ReducedSpec

_SPARE_ROWS = 10  # With fewer, the sampling error in the conversion cannot itself be judged.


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
    # The priors of a model that has carried them over already cover its added columns.
    covered = {names.find(name) for name in derived}
    added = [k for k in added_columns(then, names) if k not in covered and part_of(spec.parameters[k]) == MEAN]
    changed = changed_formulas(given, now, names)
    differences = [f"had another formula for {listing(changed)}"] if changed else []
    if added:
        differences.append(f"lacked {listing(dict.fromkeys(spec.parameters[index].term for index in added))}")
    if bool(then.weights) != bool(now.weights) and spec.family.parameters and not spec.family.takes_trials:
        differences.append("had weights" if then.weights else "had no weights")
    origin = f"These priors come from a model that {' and '.join(differences)}"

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
        if obstacle := _obstacle(spec, added, in_force):
            raise PriorError(
                f"{origin}, so its parameters meant something else, and they cannot be converted: {obstacle}. "
                f"{DERIVE_AGAIN}"
            )
        spec = spec.with_priors_frozen(_converted(spec, list(in_force), added))
        consequences.append(
            "They were converted so that they say nothing of what was added, which takes both sets of rows to be from "
            "one population."
        )
    if parameters := sorted({_describes(name, then, names) for name in outdated} & _left_to_defaults(spec)):
        consequences.append(f"The default prior is used for {listing(parameters)}, whose meaning has changed.")
    if consequences:
        warn(f"{origin}. {' '.join(consequences)}", PriorWarning)
    return spec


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


def _converted(spec: Spec, derived: list[int], added: list[int]) -> PriorsInForce:
    priors = priors_in_force(spec)
    _require_normal(priors, added)
    rows = spec.given.source.rows if spec.given.source else round(spec.case_count)
    matrix, weights = spec.encoded.mean.matrix, spec.response.weights
    return carry_over(priors, derived, added, spec.factorization, matrix, weights, _counts(spec), rows)


def _counts(spec: Spec) -> Array:
    return np.broadcast_to(spec.response.frequencies, len(spec))


def priors_in_force(spec: Spec) -> PriorsInForce:
    """The spec's priors. Where a default needs an outcome that is absent, the error says that first."""
    try:
        return spec.priors
    except PriorError as error:
        if spec.design.has_outcome:
            raise
        raise DataError(f"{spec.describe_absent_outcome()} {error}") from None


def _obstacle(spec: Spec, added: list[int], derived: Mapping[int, str]) -> str:
    """Why priors cannot be carried into a model with these columns added, or nothing if they can."""
    if not spec.least_squares or spec.groups or not spec.in_memory:
        return (
            "that is exact only for a gaussian model that least squares can fit, without group terms or a second "
            "formula, on rows in memory"
        )
    if fixed := [name for name in derived.values() if isinstance(spec.given.entries.get(name), Constant)]:
        return f"it held {listing(fixed)} constant"
    qr = spec.factorization
    if qr.constant[added].any():
        return "it had no intercept"
    if spec.case_count < spec.coefficient_count + _SPARE_ROWS:
        return "these rows are too few to show what the added terms were like in the earlier ones"
    if not told_apart(qr, added):
        return "these rows cannot tell its coefficients apart"
    source = spec.given.source
    if source is None or not source.fits or not all(fit.moments for fit in source.fits):
        return "they do not record what its predictors were like"
    for fit in source.fits:
        if name := moved_column(
            fit, spec.labels[: spec.coefficient_count], qr, spec.encoded.mean.matrix, _counts(spec)
        ):
            return f"{name!r} has another mean or spread in these rows, so they are from another population"
    return ""


def _require_normal(priors: PriorsInForce, added: list[int]) -> None:
    for index in set(added) - priors.defaults:
        if (prior := priors.marginals[index].distribution).kind != "normal":
            raise PriorError(
                f"These priors come from a model that lacked {priors.names[index]!r}. They can be converted only if "
                f"its own prior is normal, not {prior!r}. Give it a normal prior, or leave it the default."
            )
