"""The shape of a likelihood at its maximum: the covariance that it gives, and the directions in which it gives none."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.likelihood.likelihoods import Derivatives, Likelihoods, Linear
from bayesreg.likelihood.newton import Maxima, drifting_rows, hold, inverse_root, units
from bayesreg.likelihood.ordinal import OrdinalDerivatives

_UNSEEN = 1e-9  # A unit direction that moves the settled rows by less than this does not move them.
_FLAT = 1e-14  # An eigenvalue of the scaled information that is lost in rounding.
_SEPARATED_ERROR = 1e6


@dataclass(frozen=True)
class Curvature:
    """``root`` times its transpose is the covariance of a point.

    For each basis, the columns of ``endless`` are the directions in which the likelihood rises for ever, and
    ``running`` marks the rows that they move. The mean has a vast error in those directions, and any other parameter
    is held where it stopped. The columns of ``flat`` are any further directions of the point that have no curvature.
    """

    root: Array
    linear: Linear
    derivatives: Derivatives | OrdinalDerivatives
    running: list[Mask]
    endless: list[Array]
    flat: Array


def running_rows(problems: Likelihoods, found: Maxima, linear: Linear, number: int) -> Mask:
    """Problems by rows: where one linear predictor is at an edge, or on its way to infinity."""
    if number == 0:
        return drifting_rows(problems, found.points, found.drift, 0) & problems.family.can_separate
    if number >= len(problems.formulas):
        return problems.at_edge(linear, number)
    return problems.at_edge(linear, number) | drifting_rows(problems, found.points, found.drift, number)


def curvature_at(problem: Likelihoods, maximum: Maxima) -> Curvature:
    linear = problem.linear(maximum.points)
    with np.errstate(all="ignore"):
        derivatives = problem.derivatives(linear, problem.rows(linear))
    information = problem.gradient_and_information(derivatives)[1][0]
    running = [running_rows(problem, maximum, linear, number)[0] for number in range(len(linear))]
    axes, endless = [np.eye(basis.width) for basis in problem.bases], []
    for number, basis in enumerate(problem.bases):
        if basis.columns is None:
            endless.append(running[number])
        elif running[number].any() and problem.several_formulas:
            # A few far rows may be at an edge under a finite slope, so ask what the other rows leave open.
            _, lengths, turned = np.linalg.svd(upper_triangle(basis.columns[~running[number]]))
            axes[number] = turned.T
            endless.append(lengths < _UNSEEN)
        else:
            endless.append(np.zeros(basis.width, dtype=bool))
    directions, held = [each[:, mask] for each, mask in zip(axes, endless, strict=True)], np.concatenate(endless)
    if not problem.several_formulas:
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


def _root_beside_thresholds(problem: Likelihoods, information: Array) -> Array:
    """The two thresholds of an empty category move as one, and one that no row lies beyond is held."""
    count, edges = problem.bases[0].width, problem.edges_in_use[0]
    unread = np.append(np.zeros(count, dtype=bool), (edges != np.arange(len(edges)))[1:-1])
    root = inverse_root(hold(information, unread), problem.places) * ~unread[:, None]
    return np.vstack([root[:count], np.pad(root[count:], [(1, 1), (0, 0)])[edges[1:-1]]])
