"""The highest maximum of one likelihood, climbing from starts that outliers cannot all mislead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import FitError
from bayesreg.families.base import Family
from bayesreg.likelihood.inside import moved_inside
from bayesreg.likelihood.likelihoods import Likelihoods, weighted_gram
from bayesreg.likelihood.newton import Maxima, maximize
from bayesreg.likelihood.penalized import Regression
from bayesreg.likelihood.resistant import rests_on_few_rows
from bayesreg.likelihood.starts import FAR_APART, resistant_starts, side_fits, trusting_fits
from bayesreg.likelihood.tilts import tilted_starts

_LEFT_OUT = 1e-12  # The count of a row that is left out. A level of such rows alone still needs a start.


def _starts(problem: Likelihoods) -> Array:
    family, columns, y = problem.family, problem.formulas[0], problem.y[0]
    offset, counts = (np.broadcast_to(values, len(y)) for values in (problem.bases[0].offset, problem.counts[0]))
    counts = np.maximum(counts, _LEFT_OUT)
    rows = Regression(family, columns, offset, replace(problem.response, values=y), counts)
    linked = rows.linked_outcome
    weights = counts * rows.at(linked, family.neutral_parameters()).information()
    gram = weighted_gram(columns, weights[None])[0]
    first = np.linalg.lstsq(gram, (weights * (linked - offset)) @ columns, rcond=None)[0]

    fits, sides = [first], []
    if len(first) and not family.has_one_peak:
        if trusting := trusting_fits(rows, first, apart=0.0):  # It is the better start, so it stands in for a near one.
            fits = [*trusting, first] if np.abs(columns @ (trusting[0] - first)).max() > FAR_APART else trusting
        fits += resistant_starts(rows, np.zeros(len(first)))
        others = zip(problem.bases[1:], problem.formulas[1:], strict=False)
        sides = side_fits(rows, first, [each if basis.matrix is None else basis.matrix for basis, each in others])
    fits = [moved_inside(family, columns, offset, fit, linked) for fit in fits]
    starts = [
        point_near(problem, fit, family.start_parameters(rows.response, columns @ fit + offset, counts)) for fit in fits
    ]
    if problem.several_formulas and not family.has_one_peak:
        starts += list(tilted_starts(problem, starts[0], linked))
    starts += list(_with_other_scatters(problem, starts[0]))
    return np.array([*starts, *(point_near(problem, side.coefficients, side.parameters) for side in sides)])


def _with_other_scatters(problem: Likelihoods, point: Array) -> Iterator[Array]:
    """Beside known errors that differ widely, the likelihood can peak at sigma = 0, and where any rows disagree."""
    for number, basis in enumerate(problem.bases):
        parameter = basis.parameter
        if parameter is not None and basis.columns is None and parameter.in_outcome_units and parameter.levels_off:
            residuals = problem.y[0] - problem.at(problem.linear(point[None])).expected()[0]
            least = float(np.min(problem.response.errors))
            for log_sigma in (problem.edges[number][0], np.log(least), np.log(least + np.abs(residuals).max())):
                moved = point.copy()
                moved[problem.places[number]] = log_sigma
                yield moved


def starts_for_resamples(problem: Likelihoods, maximum: Array) -> list[Array]:
    """The data's own ``maximum``; and a start well inside if that is at an edge, from which no climb comes back."""
    starts, linear = [maximum, *_with_other_scatters(problem, maximum)], problem.linear(maximum[None])
    scalars = range(len(problem.formulas), len(problem.bases))
    if any(problem.at_edge(linear, number).any() for number in scalars):
        starts.append(_starts(problem)[0])
    return starts


def highest_of(problems: Likelihoods, starts: Sequence[Array], count: int, tolerance: float) -> Maxima:
    """For each of ``count`` problems, the highest end of a climb from these ``starts``."""
    found = [maximize(problems, np.tile(start, (count, 1)), tolerance) for start in starts]
    if len(found) == 1:
        return found[0]
    best = np.argmax([np.where(each.converged, problems.heights(each.points), -np.inf) for each in found], axis=0)
    parts = zip(*(vars(each).values() for each in found), strict=True)
    return Maxima(*(np.array(part)[best, np.arange(count)] for part in parts))


def point_near(problem: Likelihoods, of_mean: Array, parameters: Sequence[float] | Array) -> Array:
    """The point with these coordinates for the mean, and as near as it can be to these values of the other parameters.

    They are in the family's order. Each is one number, or has one for every row.
    """
    point, by_name = [of_mean], dict(zip((each.name for each in problem.family.parameters), parameters, strict=True))
    for number, basis in enumerate(problem.bases):
        if basis.parameter is not None:
            inside = np.maximum(by_name[basis.parameter.name], basis.parameter.lower + 1e-150)
            free = basis.parameter.link.forward(inside) - basis.offset
            if basis.columns is None:
                point.append(np.mean(free, keepdims=True).reshape(1))
            else:
                point.append(problem.projected(number, np.broadcast_to(free, len(basis.columns))))
    return np.concatenate(point)


def all_maxima(problem: Likelihoods, tolerance: float = 1e-13) -> tuple[Maxima, Array]:
    """Where the climb from each start ended, and its log likelihood there: minus infinity if that is no true peak."""
    found = maximize(problem, _starts(problem), tolerance)
    linear = problem.linear(found.points)
    if any(problem.at_edge(linear, number).any() for number in range(1, len(problem.formulas))):
        # Nothing pulls a climb back from an edge, where all is flat, so try again from well inside.
        of_mean = found.points[np.argmax(problem.heights(found.points)), problem.places[0]]
        again = maximize(problem, point_near(problem, of_mean, problem.family.neutral_parameters())[None], tolerance)
        found = Maxima(*map(np.concatenate, zip(vars(found).values(), vars(again).values(), strict=True)))
        linear = problem.linear(found.points)
    heights = np.where(found.converged & ~problem.noiseless(linear).any(axis=1), problem.heights(found.points), -np.inf)
    if problem.family.resists_outliers:
        with np.errstate(all="ignore"):
            standardized = (problem.y - linear[0]) / problem.at(linear).spread()
        width, frequencies = problem.bases[0].width, problem.response.frequencies
        heights[[rests_on_few_rows(each, width, frequencies) for each in standardized]] = -np.inf
    return found, heights


def best_maximum(problem: Likelihoods, tolerance: float = 1e-13) -> tuple[Maxima, float]:
    """The highest of the maxima reached from each start, and its log likelihood."""
    found, heights = all_maxima(problem, tolerance)
    if not np.isfinite(heights).any():
        raise no_convergence(problem.family)
    return found.only(int(np.argmax(heights))), float(heights.max())


def no_convergence(family: Family) -> FitError:
    if family.link.is_bounded:
        return FitError(
            f"Maximum likelihood did not converge under the {family.link.name} link. Perhaps no coefficients give "
            f"every row a possible mean. Check the intercept and any offset, or use the {family.links[0].name} link."
        )
    return FitError(
        f"Maximum likelihood did not converge for the {family.name} family. The likelihood may have no "
        "maximum, as when the model can fit many rows exactly. Simplify the model, or use sample()."
    )
