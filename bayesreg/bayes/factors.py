"""State a model's likelihood and its prior as the kernel's factors."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.layout import ThetaLayout
from bayesreg.bayes.kernel.target import Factor, LinearInput
from bayesreg.bayes.rows import ReducedRows
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.factors import PriorFactor
from bayesreg.spec import Spec


def likelihood_factors(
    spec: Spec, rows: ReducedRows, inputs: Sequence[LinearInput], place_of: Mapping[int, int]
) -> list[Factor]:
    """``inputs`` are the predictors. ``place_of`` takes a parameter's index to its place in the target."""
    family, known = spec.family, rows.response.known_columns()
    scalars = {scalar.name: place_of[spec.blocks.places(scalar.name).start] for scalar in spec.scalars}
    term_reads = family.outcome_term_parameters
    has_term_apart = bool(term_reads) and all(name in scalars for name in term_reads)
    varying = [predictor.parameter for predictor in spec.predictors[1:]]
    density = densities.likelihood(family, varying, list(known), whole=not has_term_apart)
    factors = [Factor(density, [rows.y, *known.values()], inputs, counts=rows.counts, shared=list(scalars.values()))]
    if has_term_apart:
        outcomes, which = np.unique(rows.y, return_inverse=True)
        counts, shared = np.bincount(which, rows.counts), [scalars[name] for name in term_reads]
        factors.append(Factor(densities.outcome_term(family), [outcomes], [], counts=counts, shared=shared))
    return factors


def prior_factors(priors: Iterable[PriorFactor], place_of: Mapping[int, int], dimension: int) -> list[Factor]:
    """Independent priors of one kind share a factor, whatever their parameters are."""
    factors, layout = [], ThetaLayout(dimension)
    by_kind: dict[type[Distribution], list[tuple[Array, Array]]] = {}
    for prior in priors:
        if (form := prior.kernel_form()) is None:
            continue
        places = np.array([place_of[index] for index in prior.places])
        if prior.on_free_scale:
            places = layout.free(places)
        if form.matrix is None:
            by_kind.setdefault(form.kind, []).append((places, form.arguments))
        else:
            linear = LinearInput(places, form.matrix, form.offset)
            factors.append(Factor(densities.prior(form.kind), list(form.arguments), [linear]))
    for kind, members in by_kind.items():
        places, arguments = (np.concatenate(parts, axis=-1) for parts in zip(*members, strict=True))
        factors.append(Factor(densities.prior(kind), list(arguments), [LinearInput(places)]))
    return factors


def places_without_jacobian(spec: Spec, place_of: Mapping[int, int]) -> list[int]:
    on_free_scale = [index for prior in spec.priors.factors if prior.on_free_scale for index in prior.places]
    return [place_of[index] for index in on_free_scale if index in place_of]
