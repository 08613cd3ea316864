"""Classical fits whose errors allow for rows that depend on each other: in clusters, in two ways, or over time."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from bayesreg.arguments import Array, check_choice
from bayesreg.classical.cluster_effects import variance_parts
from bayesreg.classical.clusters import Clusters, crossed, read_periods, read_ways
from bayesreg.classical.estimates import Estimates, check_some_interval
from bayesreg.classical.maximum_likelihood import fit_maximum_likelihood
from bayesreg.classical.sandwich import COVARIANCES, UNCORRECTED, Sandwich, Way, root_of, unit_scores
from bayesreg.classical.serial import Serial, bandwidth
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.errors import BayesregError, FitError
from bayesreg.spec import Spec


def fit_classically(spec: Spec, cov: object, cluster: object, order: object) -> Estimates:
    cov, ways = check_choice("cov", cov, (*COVARIANCES, "HAC")), read_ways(spec, cluster)
    if cov == "HAC" and ways:
        raise BayesregError(
            "cov='HAC' takes no cluster=. Clusters already allow for any correlation within each. For a panel whose "
            "units share shocks that last, leave cluster out and name the time with order=."
        )
    if cov == "HAC":
        return fit_over_time(spec, read_periods(spec, order))
    if order is not None:
        raise BayesregError("order= gives the order in time for cov='HAC', and no other errors use it.")
    if len(ways) == 2:
        return _in_two_ways(spec, cov, ways)
    return fit_maximum_likelihood(spec, cov, ways[0] if ways else None)


def fit_over_time(spec: Spec, periods: Clusters) -> Estimates:
    plain = fit_maximum_likelihood(spec)
    rows, count = weighted_rows(spec, plain.values), spec.coefficient_count
    sandwich, row_scores = unit_scores(spec, rows, "HC1", None)
    scores = periods.totals(row_scores)
    # As in R, the bandwidth comes from the scores of the coefficients as reported, but for the intercept's.
    reported = (scores @ np.linalg.inv(rows.coordinates))[:, :count] @ np.linalg.inv(plain.gradients)
    slopes = [parameter.role != "intercept" for parameter in spec.parameters[:count]]
    serial = Serial(periods, scores, bandwidth(reported[:, slopes] if any(slopes) else scores))

    fit = fit_maximum_likelihood(spec, "HC1", meat=serial.meat)
    root, parts = fit.root.copy(), None
    if spec.least_squares and (parts := variance_parts(rows.basis, rows.residuals, serial.runs, rows.weights)):
        root[count, count] = parts.log_error
    sandwich = replace(sandwich, cov="HAC", clusters=serial.runs, variance_parts=parts, serial=serial)
    errors = f"HAC (in order of {periods.name or 'the rows'}, bandwidth {serial.bandwidth:.3g})"
    fit = replace(fit, root=root, df=max(plain.df_residual, 1), errors=errors, sandwich=sandwich)
    check_some_interval(fit)
    return fit


def _in_two_ways(spec: Spec, cov: str, ways: list[Clusters]) -> Estimates:
    """V = V_a + V_b - V_ab (Cameron, Gelbach and Miller, 2011), where the last is clustered by the cells of both.

    In any direction where that is negative, or by default less than V_ab, it is raised to V_ab. The directions are
    those of the model's own covariance, so that units and coding make no difference.
    """
    plain = fit_maximum_likelihood(spec)
    if plain.trouble:
        raise FitError(f"Clustering in two ways needs a fit without trouble. {plain.trouble}")
    few, many, cells = (fit_maximum_likelihood(spec, cov, each) for each in (*ways, crossed(*ways)))
    assert few.sandwich is not None
    assert many.sandwich is not None
    sandwich = replace(
        few.sandwich,
        decided=np.vstack([few.sandwich.decided, many.sandwich.decided]),
        ways=(Way(few.sandwich, few.root, few.df), Way(many.sandwich, many.root, many.df)),
    )
    shown = _shown_directions(plain, sandwich)
    of_few, of_many, of_cells = (shown.T @ np.linalg.solve(plain.root, each.root) for each in (few, many, cells))
    by_cells = of_cells @ of_cells.T
    both = of_few @ of_few.T + of_many @ of_many.T - by_cells
    raised = _without_negatives(both, by_cells) if cov in UNCORRECTED else _at_least(both, by_cells)
    whitened = shown @ raised @ shown.T + np.eye(len(shown)) - shown @ shown.T
    root = plain.root @ root_of(whitened)
    counts = " and ".join(f"{each.count:,}" for each in ways)
    errors = f"clustered by {ways[0].name} and {ways[1].name} ({counts} clusters, {sandwich.cov})"
    fit = replace(few, root=root, errors=errors, sandwich=replace(sandwich, root=root))
    check_some_interval(fit)
    return fit


def _without_negatives(covariance: Array, stand_in: Array) -> Array:
    """Raised only to zero, a negative variance would claim that the estimate is exact."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.where(variances > 0, variances, np.sum(axes * (stand_in @ axes), axis=0))) @ axes.T


def _at_least(covariance: Array, floor: Array) -> Array:
    excess = root_of(covariance - floor)
    return floor + excess @ excess.T


def _shown_directions(plain: Estimates, sandwich: Sandwich) -> Array:
    """Orthonormal columns, where the model's covariance is 1, for all that no single cluster decides."""
    size, count = len(plain.root), plain.spec.coefficient_count
    if not len(sandwich.decided):
        return np.eye(size)
    moves = np.zeros((size, len(sandwich.decided)))
    moves[:count] = sandwich.coordinates[:count] @ sandwich.decided.T
    if plain.threshold_gradient is not None:
        moves[plain.spec.blocks.thresholds.start] = plain.threshold_gradient @ sandwich.coordinates @ sandwich.decided.T
    whitened = np.linalg.solve(plain.root, moves)
    return np.asarray(null_space((whitened / np.linalg.norm(whitened, axis=0)).T, rcond=1e-8))
