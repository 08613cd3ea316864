"""Find the highest peak of a likelihood with group terms, and its curvature."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Mask
from bayesreg.classical.points import own_basis, span_weights
from bayesreg.errors import FitError
from bayesreg.mixed import checks, quadrature
from bayesreg.mixed.criterion import Criterion, inverse_cholesky
from bayesreg.mixed.descent import hessian
from bayesreg.mixed.gaussian import EXACT, REML, GaussianCriterion, has_normal_errors
from bayesreg.mixed.laplace import LaplaceCriterion
from bayesreg.mixed.quadrature import QuadratureCriterion
from bayesreg.mixed.summit import NOTICED, Summit
from bayesreg.spec import Spec

# Squares of the step still to take, in standard errors: to search for, to stop at, and to accept in the end.
_TOLERANCE, _AT_PEAK, _NEAR_PEAK = 1e-9, 1e-5, 1e-3
_ROUNDS = 6
_ZERO = 2e-3  # An entry of theta below this many rough standard errors is on the boundary.
_FLAT = 1e-3  # A curvature, in rough standard errors.
_MOVES = 0.1  # A direction of that length moves a variance if by more of the variance's own rough error.
_SMALL, _LARGE = 0.2, 8.0  # Other starts for theta, in units of the noise.
_MANY_LEVELS = 20
_CHEAP_CELLS = 10_000
_NO_CORRECTION = 0.1  # In the log likelihood, summed without signs over the levels.
_FAILED_LAPLACE, _FAILED_QUADRATURE = 0.2, 0.02  # One level's. Binary pairs with an sd of 2.5 have about 0.05.
_VANISHING_NOISE = 1e4  # Effects this many times the noise leave the sums of squares few digits.


def find_summit(spec: Spec, *, restricted: bool, by_quadrature: bool = False) -> Summit:
    checks.check_can_integrate(spec)
    if has_normal_errors(spec):
        criterion: Criterion = GaussianCriterion(spec, REML if restricted else EXACT)
    else:
        criterion = LaplaceCriterion(spec)
    for number, predictor in enumerate(spec.predictors):
        if predictor.groups:
            checks.check_terms_are_free(
                criterion, number, own_basis(spec, number), span_weights(spec, predictor.parameter)
            )
    checks.check_variances_differ(criterion)
    with np.errstate(all="ignore"):
        if not isinstance(criterion, LaplaceCriterion):
            return _climb(criterion, criterion.starts(_guesses(criterion)))
        criterion.ungrouped = checks.ungrouped_maximum(spec, criterion.likelihoods)
        return _checked(_climb(criterion, criterion.starts(_guesses(criterion))), by_quadrature)


def _guesses(criterion: Criterion) -> Array:
    """With few levels the likelihood can have a peak for small effects and one for large; or one for each grouping."""
    groupings = criterion.groupings
    usual = np.zeros(groupings.theta_size)
    usual[groupings.diagonal] = 1.0
    if criterion.cells > _CHEAP_CELLS and min(each.levels for each in groupings.all) >= _MANY_LEVELS:
        return usual[None]
    if not isinstance(criterion, GaussianCriterion):
        return np.array([usual, _SMALL * usual])
    guesses = [usual, _SMALL * usual, _LARGE * usual]
    if criterion.cells <= _CHEAP_CELLS and len(groupings.diagonal) > 1:
        guesses += [np.where(np.arange(len(usual)) == k, _LARGE, _SMALL * usual) for k in groupings.diagonal[:_ROUNDS]]
    return np.array(guesses) if criterion.cells <= 10 * _CHEAP_CELLS else usual[None]


def on_boundary(criterion: Criterion, points: Array, errors: Array) -> Array:
    """With exact zeros where theta is all but zero on a diagonal, and below such a place. ``errors`` are theta's."""
    points, groupings = points.copy(), criterion.groupings
    small = np.abs(points[:, criterion.theta]) < _ZERO * errors
    for each, marks in zip(groupings.all, groupings.roots(small), strict=True):
        small[:, each.theta] &= marks.diagonal(0, 1, 2)[:, each.entries[1]] > 0
    points[:, criterion.theta][small] = 0.0
    return points


def _held(criterion: Criterion, point: Array) -> Mask:
    """Among the searched values, the scalars that have run to an edge."""
    held = np.zeros(len(point), dtype=bool)
    if isinstance(criterion, LaplaceCriterion):
        likelihoods = criterion.likelihoods
        linear = likelihoods.linear(point[None])
        for number in range(len(likelihoods.formulas), len(linear)):
            held[likelihoods.places[number]] = likelihoods.at_edge(linear, number)[0]
    return held[criterion.searched]


def _climb(criterion: Criterion, starts: Array) -> Summit:
    """BFGS can stop on a saddle, as at a variance of zero, so the Hessian has the last word."""
    searched, count = criterion.searched, criterion.groupings.theta_size
    found = criterion.minimize(starts, criterion.rough_root(starts), _TOLERANCE)
    for remaining in range(_ROUNDS, -1, -1):
        point = found.points[np.argmin(found.values)]
        _check_noise_remains(criterion, point if np.isfinite(point).all() else starts[0])
        if not np.isfinite(found.values).any():
            break
        criterion = criterion.settled_at(point)
        rough = criterion.rough_root(point[None])[0]
        point = on_boundary(criterion, point[None], np.diag(rough)[-count:])[0]
        held = _held(criterion, point)
        axes = rough if not held.any() else np.linalg.svd(rough[~held])[2][: np.sum(~held)].T
        if held.any():
            axes = np.where(held[:, None], 0.0, rough) @ axes
        value, gradient, curvature = hessian(criterion, point[searched], axes)
        if not np.isfinite(curvature).all():
            break
        bends, turn = np.linalg.eigh(curvature)
        axes, pulls = axes @ turn, gradient @ turn
        flat = (np.abs(bends) < _FLAT) & (np.linalg.norm(axes[-count:].T / np.diag(rough)[-count:], axis=1) > _MOVES)
        errors = np.where(flat, 1.0, np.maximum(np.abs(bends), 1e-8) ** -0.5)
        gain, saddle = np.sum((pulls * errors) ** 2), bends[0] < -_FLAT
        if not saddle and gain < (_AT_PEAK if remaining else _NEAR_PEAK):
            if not isinstance(criterion, GaussianCriterion):  # Whose variances ``checks`` has told apart exactly.
                _check_identified(criterion, point, axes[:, flat], np.diag(rough)[-count:])
            return Summit(criterion, point, -value, _whole_root(criterion, point, axes * errors))
        starts = np.tile(point, (1 + 2 * saddle, 1))
        if saddle:
            starts[1:, searched] += np.outer([0.5, -0.5], axes[:, 0] * min(errors[0], 1.0))
        found = criterion.minimize(starts, (axes * np.minimum(errors, 10.0))[None], _TOLERANCE)
    raise FitError(
        "The search for the likelihood's peak did not converge. The data may say too little for these group terms: "
        "drop a varying slope, write (x || g) for (x | g), or use sample()."
    )


def _whole_root(criterion: Criterion, point: Array, root: Array) -> Array:
    """Under normal errors the coefficients' estimates are independent of the variances'."""
    root = np.pad(root, [(0, 0), (0, len(root) - root.shape[1])])
    if not isinstance(criterion, GaussianCriterion):
        return root
    return block_diag(inverse_cholesky(criterion.coefficient_information(point[None]))[0].T, root)[-len(point) :]


def _check_noise_remains(criterion: Criterion, point: Array) -> None:
    if isinstance(criterion, GaussianCriterion) and criterion.has_sigma:
        sigma = np.exp(point[criterion.searched.start])
        if not np.abs(point[criterion.theta]).max() < _VANISHING_NOISE * sigma:
            raise FitError(
                f"The group effects fit {criterion.spec.design.outcome_name} all but exactly, so sigma runs to zero. "
                "If the outcome is the same throughout each group, keep one row of each and drop the group term. "
                "Otherwise let fewer terms vary by group, or make the grouping a factor and use ols()."
            )


def _check_identified(criterion: Criterion, point: Array, flat: Array, errors: Array) -> None:
    """The likelihood is level along the columns of ``flat``. That does no harm if they leave each covariance alone."""
    theta, names = point[criterion.theta], []
    for term in criterion.groupings.terms:
        root, scale = term.root(theta), np.diag(term.root(errors)) * np.sqrt(2 * len(term.group.term.levels))
        changes = term.root(flat[-len(theta) :].T) @ root.T
        if np.any(np.abs(changes + changes.mT) > _MOVES * np.outer(scale, np.diag(term.root(errors)))):
            names.append(term)
    if names:
        raise checks.undetermined(names)


def _error_of(summit: Summit, nodes: dict[int, int], less: dict[int, int]) -> float:
    """The largest move of any value, in its standard errors, by one Newton step from ``less`` nodes to more.

    Where one level's correction is large, the standard errors mean as little as the estimates, so it is infinite.
    """
    criterion, point, first = summit.criterion, summit.point[None], np.zeros(1, dtype=np.intp)
    assert isinstance(criterion, LaplaceCriterion)
    mode = criterion.mode(point, first)
    sizes = quadrature.corrections(criterion, mode, first, nodes)
    sizes = np.abs(sizes - quadrature.corrections(criterion, mode, first, less) if less else sizes)
    if sizes.sum() < _NO_CORRECTION:
        return 0.0
    if not sizes.max() < (_FAILED_QUADRATURE if less else _FAILED_LAPLACE):
        return np.inf
    slopes = quadrature.correction_slopes(criterion, point, first, summit.root, nodes)[0]
    if less:
        slopes -= quadrature.correction_slopes(criterion, point, first, summit.root, less)[0]
    errors = np.linalg.norm(summit.root, axis=1)
    return float(np.nan_to_num(np.abs(summit.root @ slopes) / np.where(errors > 0, errors, 1.0), nan=np.inf).max())


def _checked(summit: Summit, by_quadrature: bool) -> Summit:
    """Laplace's fit with its error; or where that is large and there is one grouping, the fit by quadrature."""
    criterion = summit.criterion
    assert isinstance(criterion, LaplaceCriterion)
    summit = replace(summit, laplace_error=_error_of(summit, quadrature.FEW_NODES, {}))
    first, *others = criterion.groupings.all
    too_far = FitError(
        "The groups differ so much, for the little that each says, that no approximation to the likelihood can be "
        "trusted. Most groups may have one outcome in every row, or be separated by a predictor. Use sample()."
    )
    if not (summit.is_badly_off or by_quadrature) or others or first.width not in quadrature.MANY_NODES:
        if summit.laplace_error == np.inf:
            raise too_far
        return summit
    usual = _guesses(criterion)[:1]  # Laplace's peak may be far out, where quadrature is poor too.
    criterion = criterion.settled_at(np.append(criterion.ungrouped, usual))
    start = criterion.starts(usual)
    exact = QuadratureCriterion(criterion, criterion.rough_root(start)[0])
    try:
        found = _climb(exact, start)
    except FitError:
        raise too_far from None
    if _error_of(found, quadrature.MOST_NODES, quadrature.MANY_NODES) > NOTICED:
        raise too_far
    return found
