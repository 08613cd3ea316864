"""Refuse priors that would decide an evidence or a Bayes factor without the user's having chosen them.

A default is made wide, from the data's own spread, so as to leave estimates alone. The evidence falls in proportion to
that width. It cancels only between models that give the same prior to the same parameter.
"""

import math
from collections.abc import Collection

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.matrix import MEAN
from bayesreg.errors import PriorError, listing
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.spec import Spec

_ROUNDING = 1e-9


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
        example = "lkj(2)" if spec.parameters[defaults[0]].role == "cor" else "normal(0, 1)"
        name = priors.names[defaults[0]]
        if spec.parameters[defaults[0]].role in (THRESHOLD, "cor"):
            name = spec.parameters[defaults[0]].term
        raise PriorError(
            f"{verb} would be decided by the default prior of {listing(priors.names[k] for k in defaults)} in "
            f"{spec.design.formula!r}: {why}, and a default is only meant to be wide. Say what sizes are plausible, "
            f"as in priors={{{name!r}: {example!r}}}, and sample again."
        )


def unshared(spec: Spec, other: Spec) -> list[int]:
    """The parameters that are not fixed, and that the ``other`` model lacks or has with another prior or meaning."""
    theirs = {name: index for index, name in enumerate(other.priors.names)}
    same_outcome = np.array_equal(spec.y, other.y) and spec.family.categories == other.family.categories

    def is_shared(index: int) -> bool:
        match = theirs.get(spec.priors.names[index])
        return (
            same_outcome
            and match is not None
            and _same_prior(spec, index, other, match)
            and _same_meaning(spec, index, other, match)
        )

    return [index for index in varying(spec) if not is_shared(index)]


def varying(spec: Spec) -> list[int]:
    return np.flatnonzero(spec.priors.bounds.lower < spec.priors.bounds.upper).tolist()


def _same_prior(spec: Spec, index: int, other: Spec, match: int) -> bool:
    ours, theirs = spec.priors.marginal(index).distribution, other.priors.marginal(match).distribution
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
