"""The meta-analytic predictive prior (Neuenschwander and others, 2010), for all of a model's parameters at once.

On the free scale, fit j estimates its own parameters t_j as m_j, with covariance S_j. Those scatter about an average:

    m_j ~ normal(t_j, S_j),    t_j = center + B (mu + tau z_j),    z_j ~ standard normal.

B is chosen so that the entries of mu are the level at the predictors' means, then each slope given the columns before
it, then the other parameters; each in its natural unit. So no origin or unit of a column changes the answer.

With S_j = L_j L_j', the rows of inverse(L_j) (m_j - center) are a regression with known errors of 1 and a group term,
which the sampler takes as it would any other. The prior is the distribution of t for a new study.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.arguments import Array
from bayesreg.bayes.request import Request
from bayesreg.design.factorization import upper_triangle
from bayesreg.families import make_family
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import Parameter
from bayesreg.priors.distributions import Flat, StudentT
from bayesreg.priors.joint import Component, JointNormal, JointPrior, informed_part, mixed
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec import Spec
from bayesreg.spec.building import build_spec

SPREAD_DF = 4
_UNIT_OF_A_LOG = 0.5  # Or of a logit. Studies differ less in their sigma, or its like, than in their means.
_DRAWS, _CHAINS = 2500, 4
_ONE_PART = 2.5  # In log volume. Normals that differ by more would make a funnel, and so are sampled apart.
_BANDS = (0.0, 0.35, 0.7, 0.92, 0.99, 1.0)  # Of tau's posterior. Each gives one normal, so the prior has heavy tails.


@dataclass(frozen=True, eq=False)
class MetaAnalysis:
    """``between`` has draws of each parameter's sd from study to study, on its free scale.

    The prior is ``widening`` times as wide as if all the rows had been one study, on geometric average.
    """

    average: JointNormal
    predictive: JointPrior
    between: Array
    widening: float
    diagnostics: Diagnostics | None


def analyse_fits(specs: Sequence[Spec], estimates: Sequence[JointNormal], spread: float, seed: int) -> MetaAnalysis:
    """The ``estimates`` all have the same terms. Each tau has a half-t prior with the scale ``spread``."""
    first, whiteners = estimates[0], [np.linalg.inv(each.root) for each in estimates]
    parameters = [specs[0].parameters[specs[0].labels.index(term)] for term in first.terms]
    order = np.argsort([not _is_level(each) for each in parameters], kind="stable")
    triangle = upper_triangle(np.vstack(whiteners)[:, order])
    basis = np.empty_like(triangle)
    basis[order] = solve_triangular(triangle, np.diag(triangle.diagonal() * _units(specs, parameters)[order]))
    center = np.mean([each.mean for each in estimates], axis=0)

    gaps = np.concatenate([rows @ (each.mean - center) for rows, each in zip(whiteners, estimates, strict=True)])
    regression = _regression(gaps, np.vstack(whiteners) @ basis, len(estimates), spread)
    chains, _, diagnostics = sample_and_diagnose(regression, Request("nutpie", _DRAWS, _CHAINS, seed), likelihood=True)
    mu, tau = np.split(chains.pooled()[:, : 2 * len(center)], 2, axis=1)

    def normal(mean: Array, factor: Array) -> JointNormal:
        return JointNormal.from_factor(first.terms, first.scales, center + basis @ mean, basis @ factor)

    unit_root = np.linalg.cholesky(np.atleast_2d(np.corrcoef(mu.T)))
    # Each entry is sorted by its own tau. That keeps every margin, and lets the wide cases fall together.
    ranks, components = np.argsort(tau, axis=0), []
    for low, high in itertools.pairwise(_BANDS):
        band = ranks[round(low * len(tau)) : round(high * len(tau))]
        means, sds = np.take_along_axis(mu, band, axis=0), np.take_along_axis(tau, band, axis=0)
        factor = np.hstack([means.std(axis=0)[:, None] * unit_root, np.diag(np.sqrt(np.mean(sds**2, axis=0)))])
        components.append(Component(round(high - low, 9), normal(means.mean(axis=0), factor)))
    narrowest = components[0].normal.log_volume
    parts = np.unique(
        [max(0, each.normal.log_volume - narrowest) // _ONE_PART for each in components], return_inverse=True
    )[1]
    predictive = mixed(each._replace(part=informed_part(k)) for each, k in zip(components, parts.tolist(), strict=True))
    log_ratio = predictive.nearest.log_volume + np.log(np.abs(triangle.diagonal())).sum()
    average = normal(mu.mean(axis=0), mu.std(axis=0)[:, None] * unit_root)
    between = np.sqrt(tau**2 @ (basis**2).T)
    return MetaAnalysis(average, predictive, between, float(np.exp(log_ratio / len(center))), diagnostics)


def _is_level(parameter: Parameter) -> bool:
    return parameter.role == "intercept" or (parameter.role == THRESHOLD and not parameter.position)


def _units(specs: Sequence[Spec], parameters: Sequence[Parameter]) -> Array:
    """For a coefficient, what moves the linear predictor by one unit of the default priors."""
    units = {}
    for number, predictor in enumerate(specs[0].predictors):
        qrs = [spec.factorizations[number] for spec in specs]
        left_over = np.sqrt(np.mean([qr.triangle.diagonal()[:-1] ** 2 / qr.total_weight for qr in qrs], axis=0))
        coefficients = specs[0].parameters[predictor.coefficients.places]
        for parameter, size in zip(coefficients, left_over, strict=True):
            units[parameter.name] = _unit_of_all_rows(specs, parameter, is_mean=not number) / size
    return np.array(
        [units.get(parameter.name, 1.0 if parameter.role == THRESHOLD else _UNIT_OF_A_LOG) for parameter in parameters]
    )


def _unit_of_all_rows(specs: Sequence[Spec], parameter: Parameter, *, is_mean: bool) -> float:
    variance = np.mean([spec.defaults.effect_unit(parameter) ** 2 for spec in specs])
    if is_mean and specs[0].family.link.name == "identity":
        variance += np.var([spec.factorization.means[-1] for spec in specs])
    return float(np.sqrt(variance))


def _regression(outcome: Array, columns: Array, studies: int, spread: float) -> Spec:
    names = [f"c{number}" for number in range(columns.shape[1])]
    frame = pd.DataFrame(columns, columns=names).assign(y=outcome, e=1.0, study=np.arange(studies).repeat(len(names)))
    terms, priors = " + ".join(["0", *names]), PriorSet({"*": Flat(), "sd(study)": StudentT(SPREAD_DF, 0, spread)})
    return build_spec(f"y | se(e) ~ {terms} + ({terms} || study)", frame, make_family("gaussian", None), priors, None)
