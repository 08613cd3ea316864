"""The shape of a likelihood at its maximum: the covariance that it gives, and the directions in which it gives none."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.categorical import CategoricalDerivatives
from bayesreg.likelihood.likelihoods import AnyDerivatives, Likelihoods, Linear
from bayesreg.likelihood.newton import DRIFTING, UNSEEN, Maxima, drifting_rows, hold, inverse_root, units

_FLAT = 1e-14  # An eigenvalue of the scaled information that is lost in rounding.
_LOG_OF_NO_MEAN = -16.0
_SEPARATED_ERROR = 1e6
_NO_CASES = 1e-10  # A category that a row expects less often has no chance there.
_NO_CURVATURE = 1e-12  # An eigenvalue of cross-products that are near 1 in the directions which the data settle.


@dataclass(frozen=True)
class Curvature:
    """``root`` times its transpose is the covariance of a point.

    For each basis, the columns of ``endless`` are the directions in which the likelihood rises for ever, and
    ``running`` marks the rows that they move. The mean has a vast error in those directions, and any other parameter
    is held where it stopped. The columns of ``flat`` are any further directions of the point that have no curvature.
    Categories run off together, so theirs are the columns of ``separating``, which are whole points.
    """

    root: Array
    linear: Linear
    derivatives: AnyDerivatives
    running: list[Mask]
    endless: list[Array]
    flat: Array
    separating: Array | None = None


def running_rows(problems: Likelihoods, found: Maxima, linear: Linear, number: int) -> Mask:
    """Problems by rows: where one linear predictor is at an edge, or on its way to infinity."""
    family, parameter = problems.family, problems.bases[number].parameter
    if parameter is None:
        running = (drifting_rows(problems, found.points, found.drift, 0) & family.can_separate) | problems.silent
        if family.discrete and problems.silent.any():  # This far down, rounding can hide that a climb would go on.
            running |= linear[0] < _LOG_OF_NO_MEAN
        return running
    running = problems.at_edge(linear, number)
    if number < len(problems.formulas):
        running = running | drifting_rows(problems, found.points, found.drift, number)
        return running if parameter.governs == "zeros" else running | problems.silent
    if parameter.log_noise_slope and family.can_separate:  # Censored rows are fitted ever better as the noise vanishes.
        return running | (np.abs(found.drift[:, problems.places[number]]) > DRIFTING)
    return running


def curvature_at(problem: Likelihoods, maximum: Maxima) -> Curvature:
    linear = problem.linear(maximum.points)
    with np.errstate(all="ignore"):
        derivatives = problem.derivatives(linear, problem.rows(linear))
    information = problem.gradient_and_information(derivatives)[1][0]
    if isinstance(derivatives, CategoricalDerivatives):
        return _among_categories(problem, maximum, derivatives, information)
    by_direction = problem.several_formulas or problem.silent.any()
    running = [running_rows(problem, maximum, linear, number)[0] for number in range(len(linear))]
    axes, endless = [np.eye(basis.width) for basis in problem.bases], []
    for number, basis in enumerate(problem.bases):
        if basis.columns is None:
            endless.append(running[number])
        elif running[number].any() and by_direction:
            # A few far rows may be at an edge under a finite slope, so ask what the other rows leave open.
            _, lengths, turned = np.linalg.svd(upper_triangle(basis.columns[~running[number]]))
            axes[number] = turned.T
            endless.append(lengths < UNSEEN)
        else:
            endless.append(np.zeros(basis.width, dtype=bool))
    directions, held = [each[:, mask] for each, mask in zip(axes, endless, strict=True)], np.concatenate(endless)
    if not by_direction:
        if maximum.separated[0]:
            directions[0] = maximum.drift[:, problem.places[0]].T
        if problem.family.thresholds_replace_intercept:
            root = _root_beside_thresholds(problem, information)
        else:
            root = inverse_root(hold(information, held), problem.places) * ~held[:, None]
        return Curvature(root, linear, derivatives, running, directions, np.zeros((len(held), 0)))

    rotation = block_diag(*axes)
    information = hold(rotation.T @ information @ rotation, held)
    errors = np.where(held, 0.0, 1.0)
    for number in problem.locations:
        errors[problem.places[number]][endless[number]] = _SEPARATED_ERROR
    unit = units(information, problem.places)
    sizes, vectors = np.linalg.eigh(information * unit * unit[:, None])
    flat = rotation @ (unit[:, None] * vectors[:, sizes < _FLAT])
    root = rotation @ (errors[:, None] * inverse_root(information, problem.places))
    return Curvature(root, linear, derivatives, running, directions, flat)


def _among_categories(
    problem: Likelihoods, maximum: Maxima, derivatives: CategoricalDerivatives, information: Array
) -> Curvature:
    """A direction is endless if, in every row, it moves alike all the categories that still have a chance there."""
    chances, counts = derivatives.chances, problem.counts
    by_category = [basis.times(maximum.drift[:, own]) for basis, own in zip(problem.bases, problem.places, strict=True)]
    moves = np.stack([np.zeros_like(by_category[0]), *by_category])
    vanishing = (moves < np.sum(chances * moves, axis=0) - DRIFTING) | (counts * chances < _NO_CASES)
    vanishing &= problem.y != np.arange(len(chances))[:, None, None]
    axes, endless = np.eye(len(information)), np.zeros(len(information), dtype=bool)
    if vanishing.any():
        even = CategoricalDerivatives(~vanishing / np.sum(~vanishing, axis=0), problem.y)
        sizes, axes = np.linalg.eigh(even.information(problem.formulas, problem.places, counts)[0])
        endless = sizes < _NO_CURVATURE
    errors = np.where(endless, _SEPARATED_ERROR, 1.0)
    root = axes @ (errors[:, None] * inverse_root(hold(axes.T @ information @ axes, endless)))
    running = list((vanishing[1:] | vanishing[0])[:, 0] & endless.any())
    none = [np.zeros((basis.width, 0)) for basis in problem.bases]
    flat = np.zeros((len(root), 0))
    return Curvature(root, problem.linear(maximum.points), derivatives, running, none, flat, axes[:, endless])


def _root_beside_thresholds(problem: Likelihoods, information: Array) -> Array:
    """The two thresholds of an empty category move as one, and one that no row lies beyond is held."""
    count, edges = problem.bases[0].width, problem.edges_in_use[0]
    unread = np.append(np.zeros(count, dtype=bool), (edges != np.arange(len(edges)))[1:-1])
    root = inverse_root(hold(information, unread), problem.places) * ~unread[:, None]
    return np.vstack([root[:count], np.pad(root[count:], [(1, 1), (0, 0)])[edges[1:-1]]])
