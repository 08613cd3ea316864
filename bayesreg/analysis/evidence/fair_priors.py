"""Refuse priors that would decide an evidence or a Bayes factor without the user's having chosen them.

A default is made wide, from the data's own spread, so as to leave estimates alone. The evidence falls in proportion to
that width. It cancels only between models that give the same prior to the same parameter.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesreg.analysis.evidence.refitting import WeighedFit
from bayesreg.arguments import Array
from bayesreg.design.matrix import MEAN
from bayesreg.errors import PriorError, listing
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.mixture import Mixture
from bayesreg.spec import Spec

_ROUNDING = 1e-9
_HARMLESS_CHANGE = 0.1  # In the log evidence.


def check_proper(spec: Spec, verb: str) -> None:
    priors = spec.priors
    flat = [
        priors.names[index]
        for index, marginal in sorted(priors.marginals.items())
        if not marginal.distribution.proper and math.isinf(marginal.bounds[1])
    ]
    if flat:
        raise PriorError(
            f"{verb} needs proper priors, and that of {listing(flat)} is flat, which leaves the evidence undefined. "
            "Give a prior such as 'normal(0, 10)', and sample again."
        )


def check_chosen(spec: Spec, indices: Collection[int], verb: str, why: str) -> None:
    """``why`` says why the priors of these parameters matter."""
    if defaults := sorted(spec.priors.defaults & set(indices)):
        priors = spec.priors
        first, prior = spec.parameters[defaults[0]], priors.marginals[defaults[0]].distribution
        name = first.term if first.role in (THRESHOLD, "cor") else priors.names[defaults[0]]
        raise PriorError(
            f"{verb} would be decided by the default prior of {listing(priors.names[k] for k in defaults)} in "
            f"{spec.design.formula!r}: {why}. A default, such as {{{name!r}: {prior.rounded()!r}}} here, is only meant "
            "to be wide. Say in priors= what sizes are plausible, and sample again."
        )


def unshared(fit: WeighedFit, other: Spec) -> list[int]:
    """The parameters that are not fixed, and that the ``other`` model lacks or has with another prior or meaning.

    Each model widens its defaults to reach its own estimates, so two may differ a little. They count as the same if
    taking the other's would hardly move this one's evidence.
    """
    spec, priors = fit.fit.sample.spec, fit.priors
    if not np.array_equal(spec.y, other.y) or spec.family.categories != other.family.categories:
        return varying(spec)
    places = {name: index for index, name in enumerate(other.priors.names)}
    named = {index: places[priors.names[index]] for index in varying(spec) if priors.names[index] in places}
    matches = {index: match for index, match in named.items() if _same_meaning(spec, index, other, match)}
    shared = {index for index, match in matches.items() if _same_prior(spec, index, other, match)}
    theirs = {
        index: other.priors.marginals[match]
        for index, match in matches.items()
        if index in priors.defaults - shared and match in other.priors.defaults
    }
    if theirs:
        change = fit.log_mean(fit.log_weights(replace(priors, marginals={**priors.marginals, **theirs})))
        if abs(change.value) < _HARMLESS_CHANGE:
            shared |= set(theirs)
    return [index for index in varying(spec) if index not in shared]


def varying(spec: Spec) -> list[int]:
    return np.flatnonzero(spec.priors.bounds.lower < spec.priors.bounds.upper).tolist()


def _same_prior(spec: Spec, index: int, other: Spec, match: int) -> bool:
    ours, theirs = spec.priors.marginal(index).distribution, other.priors.marginal(match).distribution
    if isinstance(ours, Mixture):
        return ours == theirs
    return ours.kind == theirs.kind and np.allclose(ours.arguments, theirs.arguments, rtol=_ROUNDING, atol=0)


def _same_meaning(spec: Spec, index: int, other: Spec, match: int) -> bool:
    (words, columns), (other_words, other_columns) = _meaning(spec, index), _meaning(other, match)
    return words == other_words and all(
        np.allclose(ours, theirs, rtol=_ROUNDING, atol=0) for ours, theirs in zip(columns, other_columns, strict=True)
    )


def _meaning(spec: Spec, index: int) -> tuple[list[object], list[Array]]:
    """What a parameter describes and on what scale, and the columns of the data that give it its unit."""
    parameter = spec.parameters[index]
    words: list[object] = [
        parameter.role,
        [each for each in spec.family.parameters if each.name == parameter.describes],
    ]
    if parameter.role == "family":
        return words, [spec.response.weights]
    predictor = spec.predictor(MEAN if parameter.role == THRESHOLD else parameter.describes)
    rows = spec.encoded.predictors[predictor.number]
    words.append(predictor.link.name)
    if parameter.role == "coefficient":
        return words, [rows.matrix[:, index - predictor.coefficients.places.start]]
    if parameter.role in ("intercept", THRESHOLD):
        return words, [rows.offset]
    group_rows = spec.group_rows(spec.groups[parameter.group])
    if parameter.role == "cor":
        return [*words, parameter.position], [group_rows.levels]
    return words, [group_rows.levels, group_rows.values[:, parameter.position]]
