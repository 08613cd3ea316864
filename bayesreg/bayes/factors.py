"""State a model's likelihood and its prior as the kernel's factors."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.layout import ThetaLayout
from bayesreg.bayes.kernel.target import Factor, LinearInput, as_mixture
from bayesreg.bayes.rows import ReducedRows
from bayesreg.families.base import Family
from bayesreg.families.thresholds import FAR
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.factors import KernelForm, PriorFactor
from bayesreg.priors.mixture_factor import MixtureFactor
from bayesreg.spec import Spec


def likelihood_factors(
    spec: Spec, rows: ReducedRows, inputs: Sequence[LinearInput], place_of: Mapping[int, int]
) -> list[Factor]:
    """``inputs`` are the predictors. ``place_of`` takes a parameter's index to its place in the target."""
    scalars = [place_of[index] for index in range(len(spec.parameters))[spec.blocks.scalars]]
    if spec.family.thresholds_replace_intercept:
        return [_ordinal_factor(spec.family, rows, inputs[0], np.array(scalars))]
    with_formula = {predictor.parameter for predictor in spec.predictors}
    is_varying = [parameter.name in with_formula for parameter in spec.family.parameters]
    factors = []
    for family, members, response in spec.family.kernel_pieces(rows.response):
        varying = [parameter.name for parameter in itertools.compress(family.parameters, is_varying)]
        places = dict(zip((each.name for each in family.parameters if each.name not in varying), scalars, strict=True))
        term_reads, known, counts = family.outcome_term_parameters, response.known_columns(), rows.counts[members]
        has_term_apart = bool(term_reads) and all(name in places for name in term_reads)
        constants = {name: float(known.pop(name)) for name in list(known) if not np.ndim(known[name])}
        density = densities.likelihood(family, varying, list(known), constants, whole=not has_term_apart)
        of_members = [linear[members] for linear in inputs]
        factors.append(Factor(density, [response.y, *known.values()], of_members, counts=counts, shared=scalars))
        if has_term_apart:
            outcomes, which = np.unique(response.y, return_inverse=True)
            totals, shared = np.bincount(which, counts), [places[name] for name in term_reads]
            factors.append(Factor(densities.outcome_term(family), [outcomes], [], counts=totals, shared=shared))
    return factors


def _ordinal_factor(family: Family, rows: ReducedRows, eta: LinearInput, places: Indices) -> Factor:
    """A row reads one threshold and one gap, as two more predictors, so one loop serves any number of categories.

    ``places`` hold the first threshold and then the gaps. The threshold is the one above the row's category, or for the
    last category the one below.
    """
    codes, last = rows.y.astype(np.intp), len(places)
    numbers, at_an_end = np.minimum(codes, last - 1), (codes == 0) | (codes == last)
    threshold = LinearInput(places, np.tri(last)[numbers])
    gap = LinearInput((), np.empty((len(codes), 0)), FAR * at_an_end, (places[numbers, None], 1.0 - at_an_end[:, None]))
    return Factor(densities.between_thresholds(family.link), [codes == last], [eta, threshold, gap], counts=rows.counts)


def prior_factors(priors: Iterable[PriorFactor], place_of: Mapping[int, int], dimension: int) -> list[Factor]:
    """Independent priors of one kind share a factor, whatever their parameters are."""
    factors, layout = [], ThetaLayout(dimension)
    by_kind: dict[type[Distribution], list[tuple[Array, Array]]] = {}
    for prior in priors:
        places = np.array([place_of[index] for index in prior.places])
        if prior.on_free_scale:
            places = layout.free(places)
        if isinstance(prior, MixtureFactor):
            forms = prior.kernel_forms()
            factors += as_mixture([_of_form(form, places) for form in forms], [form.log_constant for form in forms])
        elif (form := prior.kernel_form()) is not None and form.matrix is None:
            by_kind.setdefault(form.kind, []).append((places, form.arguments))
        elif form is not None:
            factors.append(_of_form(form, places))
    for kind, members in by_kind.items():
        places, arguments = (np.concatenate(parts, axis=-1) for parts in zip(*members, strict=True))
        factors.append(_of_form(KernelForm(kind, arguments), places))
    return factors


def _of_form(form: KernelForm, places: Indices) -> Factor:
    return Factor(densities.prior(form.kind), list(form.arguments), [LinearInput(places, form.matrix, form.offset)])


def places_without_jacobian(spec: Spec, place_of: Mapping[int, int]) -> list[int]:
    on_free_scale = [index for prior in spec.priors.factors if prior.on_free_scale for index in prior.places]
    return [place_of[index] for index in on_free_scale if index in place_of]
