"""Clustered errors for the formulas other than the mean's, by refitting without each cluster.

CR2 corrects a formula's scores for its own leverages. But sigma, say, is also understated because the mean absorbs part
of each cluster's effect. A refit shows both. If leaving out cluster g of G moves the estimates by d_g, then

    variance = (G - 1) / G * sum of d_g d_g',    bias = sum of (1 - g's share of the rows) * (d_g + V s_g),

where -V s_g, the model's covariance times the cluster's score, is the linear part of d_g. The estimates stay those of
maximum likelihood, so their error is the root of the mean square: variance + bias bias'. The mean keeps CR2.
"""

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.absorbed_noise import absorption_bias, other_coefficients
from bayesreg.classical.centering import center, from_bases
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.likelihood_bootstrap import LikelihoodBootstrap
from bayesreg.classical.resampling import Plan
from bayesreg.classical.weighted_rows import mean_rows
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.curvature import Curvature

# For a cluster with less than this share of the leverage, a refit adds little to CR2. So there are at most 200 refits.
_REFITTED_SHARE = 1 / 200


def jackknifed_root(fit: Estimates, curvature: Curvature, scores: Array) -> Array:
    """What replaces ``fit.root``. ``scores`` are CR2's, which also serve where a refit fails."""
    spec, sandwich, clusters = fit.spec, fit.sandwich, fit.clusters
    assert sandwich is not None
    assert sandwich.satterthwaite is not None
    assert clusters is not None
    engine, leverage = LikelihoodBootstrap(fit, Plan("cases", 0, 0, clusters)), sandwich.satterthwaite.leverage
    model_root, others = from_bases(spec, curvature.root.T).T, other_coefficients(spec)
    scores_to_moves = -curvature.root @ model_root.T
    moves, bias = scores @ scores_to_moves, np.zeros(len(fit.values))

    chosen = np.flatnonzero(leverage > _REFITTED_SHARE * leverage.sum())
    if len(chosen):
        refits = center(spec, engine.leave_out(clusters.codes, chosen)[:, :-1] - fit.values)[:, others]
        found = np.isfinite(refits).all(axis=1)
        chosen, refits = chosen[found], refits[found]
        by_basis = zip(engine.problem.bases, curvature.derivatives.scores, strict=True)
        uncorrected = np.hstack(
            [
                clusters.totals((engine.problem.counts * score).T * (1.0 if basis.columns is None else basis.columns))
                for basis, score in by_basis
            ]
        )
        linear_part = uncorrected[chosen] @ scores_to_moves[:, others]
        bias[others] = (1 - clusters.cases[chosen] / spec.case_count) @ (refits - linear_part)
        moves[chosen, others] = np.sqrt(1 - 1 / clusters.count) * refits

    if len(sandwich.decided):
        # A cluster's own coefficients absorb as much noise whichever other cluster is left out, so no refit shows it.
        directions = sandwich.decided[:, spec.mean.coefficients.places]
        decided_leverage = np.sum((mean_rows(spec, fit.values).basis @ directions.T) ** 2, axis=1)
        bias += absorption_bias(spec, fit.values, model_root, decided_leverage)
    return np.ascontiguousarray(upper_triangle(np.vstack([moves, bias])).T)
