"""Keep the meaning of derived priors in a model that is not the one they came from, or refuse them."""

import copy
from collections.abc import Mapping

from bayesreg.errors import DataError, PriorError, PriorWarning, listing, warn
from bayesreg.priors.added_terms import carry_over, moved_column, told_apart
from bayesreg.priors.coding import DERIVE_AGAIN, added_columns, added_group_terms
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.prior_set import Coding
from bayesreg.spec import Spec

_SPARE_ROWS = 10  # With fewer, the sampling error in the conversion cannot itself be judged.


def derived_parameters(spec: Spec) -> dict[int, str]:
    """The parameters whose priors come from a fit, rather than from the user or a default, with those priors' names."""
    given, matched = spec.given, spec.matched
    if given.coding is None:
        return {}
    found = dict(zip(matched.joint_indices, matched.joint.terms, strict=True)) if matched.joint else {}
    for name in given.entries.keys() - set(given.source.by_hand if given.source else ()):
        if (index := spec.names.find(name)) is None:
            continue
        parameter = spec.parameters[index]
        if parameter.column is not None and (given.joint is not None or given.entries[name].kind != "normal"):
            continue  # A fit gives its coefficients normal priors, all joint or none, so this was edited in.
        if parameter.role == "family" or name in given.coding.terms:
            found[index] = name
    return found


def carry_priors(spec: Spec, coding: Coding, derived: Mapping[int, str]) -> Spec:
    """Where this model differs from the priors' own, put in force the priors that keep their meaning."""
    if varying := added_group_terms(coding, spec.design):
        raise PriorError(
            f"These priors come from a model that lacked the group term {listing(varying)}. It took related rows for "
            f"independent ones, and its parameters stood for all groups together, not for one. {DERIVE_AGAIN}"
        )
    # The priors of a model that has carried them over already cover its added columns.
    added = [index for index in added_columns(coding, spec.design) if index not in derived]
    differences = []
    if added:
        differences.append(f"lacked {listing(dict.fromkeys(spec.parameters[index].term for index in added))}")
        if obstacle := _obstacle(spec, added):
            raise PriorError(
                f"These priors come from a model that {differences[0]}, so its parameters meant something else, and "
                f"they cannot be converted: {obstacle}. {DERIVE_AGAIN}"
            )
    if bool(coding.weights) != bool(spec.weights) and spec.scalars:
        differences.append("had weights" if coding.weights else "had no weights")
    if not differences:
        return spec
    # Added terms explain some of what was noise, and weights change its unit.
    outdated = [name for index, name in derived.items() if spec.parameters[index].role == "family"]
    priors = _priors_without(spec, outdated)
    consequences = []
    if coefficients := [index for index in derived if added and index < spec.coefficient_count]:
        _require_normal(priors, added)
        rows = spec.given.source.rows if spec.given.source else len(spec)
        priors = carry_over(
            priors, coefficients, added, spec.factorization, spec.encoded.mean.matrix, spec.response.weights, rows
        )
        consequences.append(
            "They were converted so that they say nothing of what was added, which takes both sets of rows to be from "
            "one population."
        )
    if outdated:
        consequences.append(f"The default prior is used for {listing(sorted(outdated))}, whose meaning has changed.")
    if consequences:
        warn(f"These priors come from a model that {' and '.join(differences)}. {' '.join(consequences)}", PriorWarning)
    return spec.with_priors_frozen(priors)


def _priors_without(spec: Spec, names: list[str]) -> PriorsInForce:
    twin = copy.copy(spec)
    vars(twin)["given"] = spec.given.without(names)
    del vars(twin)["matched"]
    return priors_in_force(twin)


def priors_in_force(spec: Spec) -> PriorsInForce:
    """The spec's priors. Where a default needs an outcome that is absent, the error says that first."""
    try:
        return spec.priors
    except PriorError as error:
        if spec.design.has_outcome:
            raise
        raise DataError(f"{spec.describe_absent_outcome()} {error}") from None


def _obstacle(spec: Spec, added: list[int]) -> str:
    """Why priors cannot be carried into a model with these columns added, or nothing if they can."""
    if not spec.least_squares or spec.groups or not spec.in_memory:
        return "that is exact only for a gaussian model without group terms, whose rows are in memory"
    qr = spec.factorization
    if qr.constant[added].any():
        return "it had no intercept"
    if len(spec) < spec.coefficient_count + _SPARE_ROWS:
        return "these rows are too few to show what the added terms were like in the earlier ones"
    if not told_apart(qr, added):
        return "these rows cannot tell its coefficients apart"
    source = spec.given.source
    if source is None or not source.fits or not all(fit.moments for fit in source.fits):
        return "they do not record what its predictors were like"
    for fit in source.fits:
        if name := moved_column(fit, spec.labels[: spec.coefficient_count], qr, spec.encoded.mean.matrix):
            return f"{name!r} has another mean or spread in these rows, so they are from another population"
    return ""


def _require_normal(priors: PriorsInForce, added: list[int]) -> None:
    for index in set(added) - priors.defaults:
        if (prior := priors.marginals[index].distribution).kind != "normal":
            raise PriorError(
                f"These priors come from a model that lacked {priors.names[index]!r}. They can be converted only if "
                f"its own prior is normal, not {prior!r}. Give it a normal prior, or leave it the default."
            )
