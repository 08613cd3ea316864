"""Say in a user's terms why a likelihood has no maximum, or why the one that was found is not the whole story."""

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.classical.centering import factorized_places, from_bases, uncenter
from bayesreg.classical.far_rows import far_column, in_a_level, levels
from bayesreg.classical.points import with_thresholds_moved
from bayesreg.errors import FitError, listing
from bayesreg.families.base import FamilyParameter
from bayesreg.families.response import EXACT, RIGHT
from bayesreg.likelihood.curvature import Curvature
from bayesreg.likelihood.likelihoods import Likelihoods, Linear
from bayesreg.likelihood.maxima import no_convergence
from bayesreg.likelihood.newton import DRIFTING, Maxima
from bayesreg.spec import Spec

_MOVED_SHARE = 1e-4  # A coefficient that a direction moves by less, beside the one it moves most, is not part of it.
_TAKEN_ALONG = 0.5  # The change in the mean's linear predictor, as a scalar's log changes by 1.
_LOG_OF_NO_MASS = -12.0
_CLOSE_HEIGHT = 3.0  # A second peak this close in log likelihood lies inside a 95% region for two parameters.
_DISTINCT_PEAKS = 2.0  # In standard errors.
_EXACT = 1e-12  # Residuals below this share of the outcome's size are rounding error.
_WIDEST_NOISE_RATIO = 3e6  # Its square is the information's condition number, and few digits are then left.


def moved_coefficients(spec: Spec, directions: Array, least_share: float = _MOVED_SHARE) -> list[int]:
    """The coefficients that any of these ``directions``, which are rows like points, moves noticeably."""
    lengths = np.concatenate([np.linalg.norm(qr.raw_triangle[:, :-1], axis=0) for qr, _ in factorized_places(spec)])
    moves = np.abs(uncenter(spec, from_bases(spec, directions))) * lengths
    return np.flatnonzero(np.any(moves > least_share * moves.max(axis=1, keepdims=True), axis=0)).tolist()


def unbounded_parameters(spec: Spec, problem: Likelihoods, curvature: Curvature) -> tuple[tuple[int, ...], list[str]]:
    """The parameters that have no finite estimate, and the causes."""
    unbounded, causes, linear = [], [], curvature.linear
    if curvature.separating is not None and curvature.separating.size:
        unbounded += moved_coefficients(spec, curvature.separating.T)
        causes.append(
            _no_estimate(spec, "The data show separation: in some rows a category can be ruled out", unbounded)
        )
    for number in (*range(1, len(problem.bases)), 0):
        basis, places, endless = problem.bases[number], problem.places[number], curvature.endless[number]
        if not endless.size:
            continue
        if basis.parameter is not None and basis.columns is None:
            unbounded.append(places.start)
            along = _taken_along(spec, problem, curvature, number)
            causes.append(describe_scalar(spec, basis.parameter, float(linear[number][0, 0]), along))
            unbounded += along
            continue
        directions = np.zeros((endless.shape[1], len(curvature.root)))
        directions[:, places] = endless.T
        moved = moved_coefficients(spec, directions)
        unbounded += moved
        if basis.parameter is None:
            cause = _describe_open_mean(spec, problem, curvature)
        else:
            at_edge = problem.at_edge(linear, number)[0]
            running = curvature.running[number] & _moved_rows(problem, curvature, number)
            cause = _describe_edges(spec, basis.parameter, linear[number][0], at_edge, running)
        causes.append(_no_estimate(spec, cause, moved))
    if any(index < spec.coefficient_count for index in unbounded):
        causes.append("Use sample(), where the priors keep it finite.")
    if flat := _flat_parameters(spec, curvature.flat, unbounded):
        causes.append(
            f"The likelihood is flat at its top, so the data do not determine {listing(spec.labels[k] for k in flat)}. "
            "Simplify the formulas, or use sample()."
        )
    return tuple(sorted({*unbounded, *flat})), causes


def _no_estimate(spec: Spec, cause: str, places: list[int]) -> str:
    names = listing(spec.labels[index] for index in places)
    return f"{cause}, so {names} {'has' if len(places) == 1 else 'have'} no finite estimate."


def _moved_rows(problem: Likelihoods, curvature: Curvature, number: int) -> Mask:
    moves = np.abs(problem.formulas[number] @ curvature.endless[number])
    return np.asarray(np.any(moves > _MOVED_SHARE * moves.max(axis=0), axis=1))


def _describe_open_mean(spec: Spec, problem: Likelihoods, curvature: Curvature) -> str:
    """By what the rows that the endless directions move have in common."""
    rows = _moved_rows(problem, curvature, 0)
    kinds = np.broadcast_to(spec.response.censoring, len(spec))[rows]
    if problem.silent[0, rows].all():
        return (
            f"Some rows ({spec.table.locate(rows)}) are all 0, and leave the size of their other outcomes undetermined"
        )
    if np.all(kinds != EXACT):
        which = "have no event: they are all right-censored" if np.all(kinds == RIGHT) else "are all censored"
        return f"Some rows ({spec.table.locate(rows)}) {which}"
    if problem.silent.any() and np.all(spec.y[rows] <= 1):
        return f"In some rows ({spec.table.locate(rows)}) no count is above 1"
    return "The data show separation: some rows can be predicted perfectly"


def _runs_to_zero(parameter: FamilyParameter, linear: float) -> bool:
    """Whether it is at an end of its range for which the family has no words."""
    return parameter.role == "scalar" and not parameter.edge[0] and linear < 0


def _taken_along(spec: Spec, problem: Likelihoods, curvature: Curvature, number: int) -> list[int]:
    """The coefficients that must keep moving as a scalar runs to zero, as the mean does with a hurdle's theta."""
    parameter = problem.bases[number].parameter
    assert parameter is not None
    if not parameter.levels_off or not _runs_to_zero(parameter, float(curvature.linear[number][0, 0])):
        return []
    shared = problem.gradient_and_information(curvature.derivatives)[1][0, problem.places[number].start]
    direction, own = np.zeros(len(shared)), problem.places[0]
    direction[own] = (curvature.root @ (shared @ curvature.root))[own]
    if np.abs(problem.formulas[0] @ direction[own]).max(initial=0) < _TAKEN_ALONG:
        return []
    return moved_coefficients(spec, direction[None], _TAKEN_ALONG / 10)


def describe_scalar(spec: Spec, parameter: FamilyParameter, linear: float, along: list[int]) -> str:
    cause = f"{parameter.name} has no estimate inside its range: "
    if not parameter.levels_off:
        return f"{cause}the mean can meet every row's limits, and the noise then shrinks to nothing."
    if not _runs_to_zero(parameter, linear):
        return f"{cause}{parameter.at_edge}."
    cause += "it runs to 0, as the outcomes vary more than any other value allows"
    return _no_estimate(spec, f"{cause}. The mean runs off with it", along) if along else f"{cause}."


def check_within_range(spec: Spec, problem: Likelihoods, maximum: Maxima) -> None:
    """Refuse a maximum at an end of a bounded link's range. The likelihood is not level there, as theory assumes."""
    if not (rows := maximum.on_boundary[0]).any():
        return
    family, means = spec.family, spec.family.link.inverse(problem.linear(maximum.points)[0][0, rows])
    if family.takes_trials:
        what = f"probability is {' or '.join(f'{each:.0f}' for each in np.unique(np.abs(means).round()))}"
    else:
        what = "mean is infinite" if family.link.falls else "mean is 0"
    raise FitError(
        f"Under the {family.link.name} link the maximum is on the boundary: the fitted {what} in "
        f"{spec.table.locate(rows)}. Standard errors and tests mean nothing there. Use the {family.links[0].name} "
        "link, whose marginal_effects() are on the outcome's own scale, or use sample()."
    )


def with_open_thresholds(
    spec: Spec, problem: Likelihoods, maximum: Maxima, unbounded: tuple[int, ...], causes: list[str]
) -> tuple[tuple[int, ...], list[str]]:
    """Adds the thresholds that separation takes along, and those beside an empty category."""
    places, edges = np.arange(len(spec.parameters))[spec.blocks.thresholds], problem.edges_in_use[0]
    drift = with_thresholds_moved(spec, from_bases(spec, maximum.drift))[0, places]
    is_open = np.isin(edges[1:-1], [0, len(edges) - 1])
    if empty := [name for name, width in zip(spec.family.categories, np.diff(edges), strict=True) if not width]:
        names = listing(spec.labels[k] for k in places[is_open])
        at_ends = f", and {names} no finite estimate" if is_open.any() else ""
        causes = [*causes, f"No row has the category {listing(empty)}, so it gets a probability of 0{at_ends}."]
    is_open |= maximum.separated[0] & (np.abs(drift) > DRIFTING)
    return tuple(sorted({*unbounded, *places[is_open].tolist()})), causes


def _flat_parameters(spec: Spec, flat: Array, known: list[int]) -> list[int]:
    if not flat.size:
        return []
    # A scalar's column is ones, where the other coordinates' have length 1.
    sizes = np.abs(flat) * np.where(np.arange(len(flat)) < spec.coefficient_count, 1, np.sqrt(spec.case_count))[:, None]
    involved = sizes > _MOVED_SHARE * sizes.max(axis=0)
    scalars = np.flatnonzero(involved[spec.blocks.scalars].any(axis=1)) + spec.coefficient_count
    return sorted({*moved_coefficients(spec, (flat * involved).T), *scalars.tolist()} - set(known))


def _describe_edges(spec: Spec, parameter: FamilyParameter, linear: Array, at_edge: Mask, running: Mask) -> str:
    """A formula can run to either end of its parameter's range. The family explains the end that a scalar runs to."""
    if not at_edge.any():
        return f"The data leave {parameter.name} open in {spec.table.locate(running)}"
    falling, rising, clauses = at_edge & (linear < 0), at_edge & (linear >= 0), []
    top = "1" if parameter.upper == 1 else "infinity"
    for rows, end, explained in (
        (falling, "0", parameter.edge[0] > 0),
        (rising, top, parameter.edge[1] < parameter.upper),
    ):
        if rows.any():
            meaning = f", where {parameter.at_edge}" if explained else ""
            clauses.append(f"to {end} in {spec.table.locate(rows)}{meaning}")
    return f"{parameter.name} runs {', and '.join(clauses)}"


def _noise_parameter(problem: Likelihoods) -> tuple[int, FamilyParameter] | None:
    """The parameter that can take all noise out of some rows, if it has a formula; and the number of its basis."""
    for number, basis in enumerate(problem.bases[: len(problem.formulas)]):
        if basis.parameter is not None and basis.parameter.log_noise_slope and not basis.parameter.levels_off:
            return number, basis.parameter
    return None


def _describe_collapse(parameter: FamilyParameter, where: str) -> str:
    end = "infinity" if parameter.is_precision else "zero"
    return (
        f"the mean can fit {where} exactly, as it can one row or tied values, and the likelihood then rises without "
        f"end as {parameter.name} goes to {end} there"
    )


def advise_on_exact_rows(spec: Spec, number: int, rows: Mask) -> str:
    """What to do when predictor ``number`` can take the noise out of ``rows`` that are fitted exactly."""
    if far := far_column(spec, number, rows):
        return f"Note that {far.evidence}. Try {far.remedy}."
    remedy = f"the formula for {spec.predictors[number].parameter}, or use sample() with tight priors on it."
    if in_a_level(spec, number, rows):
        return f"Is the outcome the same throughout a level? Merge small levels, simplify {remedy}"
    return f"Are those outcomes tied, or computed from the predictors? Simplify {remedy}"


def _describe_exact_level(spec: Spec, problem: Likelihoods) -> str:
    """Why the likelihood has no upper limit, and the remedy, if a level with its own noise can be fitted exactly."""
    if (noise := _noise_parameter(problem)) is None:
        return ""
    number, parameter = noise
    shown = (spec.response.censoring == EXACT) & ~problem.silent[0]
    with np.errstate(all="ignore"):
        linked = spec.family.link.forward(spec.y) - spec.encoded.mean.offset
    shown &= np.isfinite(linked)
    linked, counts = np.where(shown, linked, 0.0), np.broadcast_to(spec.response.frequencies, len(spec))
    for term, level in levels(spec, number):
        # The formula can move these rows alone if their indicator lies in the span of its basis.
        if np.sum((counts[level] @ problem.formulas[number][level]) ** 2) < (1 - 1e-9) * counts[level].sum():
            continue
        rows = level & ~problem.silent[0]
        if not rows.any() or not shown[rows].all():
            continue
        columns, outcome = problem.formulas[0][rows], linked[rows]
        residuals = outcome - columns @ np.linalg.lstsq(columns, outcome, rcond=_EXACT)[0]
        if np.abs(residuals).max() <= _EXACT * np.abs(outcome - linked.mean()).max() + 1e-15 * np.abs(outcome).max():
            which = "every row" if rows.all() else f"a level of {term!r} ({spec.table.locate(rows)})"
            return f"{_describe_collapse(parameter, which)}. {advise_on_exact_rows(spec, number, rows)}"
    return ""


def _describe_runaway(spec: Spec, problem: Likelihoods, found: Maxima, peak: float = -np.inf) -> str:
    """The cause and the remedy, if a climb passed the height of this ``peak`` on its way to no noise in some rows."""
    if (noise := _noise_parameter(problem)) is None:
        return ""
    noiseless, heights = problem.noiseless(problem.linear(found.points)), problem.heights(found.points)
    ran_off = noiseless.any(axis=1) & (heights >= peak)
    if spec.family.resists_outliers and np.isfinite(peak):  # Every such likelihood has spikes with no noise anywhere.
        ran_off &= noiseless.mean(axis=1) < 0.5
    if not ran_off.any():
        return ""
    (number, parameter), rows = noise, noiseless[ran_off][np.argmax(heights[ran_off])]
    end = "infinity" if parameter.is_precision else "zero"
    return (
        f"the mean can fit some rows ({spec.table.locate(rows)}) exactly, and the likelihood keeps rising as "
        f"{parameter.name} goes towards {end} there. {advise_on_exact_rows(spec, number, rows)}"
    )


def no_maximum(spec: Spec, problem: Likelihoods, found: Maxima) -> FitError:
    """The refusal when no climb ended on a peak."""
    if cause := _describe_exact_level(spec, problem) or _describe_runaway(spec, problem, found):
        return FitError(f"The likelihood has no maximum: {cause}")
    check_noise_ratio(spec, problem, found.points[:1])
    if spec.design.additions.is_truncated and not problem.noiseless(problem.linear(found.points)).any():
        return FitError(
            f"Maximum likelihood did not converge for the truncated {spec.family.name} family. If the outcomes pile up "
            "at a bound, the likelihood may rise for ever as the mean moves beyond it. Choose another family, or use "
            "sample()."
        )
    return no_convergence(spec.family)


def escapes_its_bounds(problems: Likelihoods, linear: Linear) -> Mask:
    """For each problem: whether every row's truncation holds next to none of the fitted distribution."""
    with np.errstate(all="ignore"):
        log_mass = problems.at(linear).log_mass()
    return np.all((np.broadcast_to(log_mass, linear[0].shape) < _LOG_OF_NO_MASS) | (problems.counts == 0), axis=1)


def check_truncation_holds_mass(spec: Spec, problem: Likelihoods, point: Array) -> None:
    """Far tails all look alike, so a likelihood that prefers one rises without end, too gently for a climb to tell."""
    if spec.design.additions.is_truncated and escapes_its_bounds(problem, problem.linear(point))[0]:
        raise FitError(
            f"The likelihood has no maximum: within its truncation, {spec.design.outcome_name} falls off more slowly "
            f"than the {spec.family.name} family can, and the fit runs off into an ever farther tail. Try a family "
            "with a longer tail or the log of the outcome, or use sample() with priors that you can defend."
        )


def check_noise_ratio(spec: Spec, problem: Likelihoods, point: Array) -> None:
    """Refuse where the mean rests on a few rows so precise that the others are lost in rounding."""
    if (noise := _noise_parameter(problem)) is None or not noise[1].in_outcome_units:
        return
    with np.errstate(all="ignore"):
        spreads = problem.at(problem.linear(point)).spread()[0]
    precise = spreads < _WIDEST_NOISE_RATIO * spreads.min()
    if (
        precise.any()
        and not precise.all()
        and np.linalg.matrix_rank(problem.formulas[0][precise]) < problem.bases[0].width
    ):
        raise FitError(
            f"{noise[1].name} is millions of times smaller in some rows ({spec.table.locate(precise)}) than in others, "
            f"which is more than one fit can resolve. Fit those rows apart, or simplify its formula."
        )


def describe_other_peaks(spec: Spec, problem: Likelihoods, found: Maxima, heights: Array, root: Array) -> list[str]:
    """Cautions about a fit of several formulas. ``root`` is that of the covariance at the highest peak."""
    cautions, best = [], int(np.argmax(heights))
    if cause := _describe_exact_level(spec, problem) or _describe_runaway(spec, problem, found, heights[best]):
        cautions.append(f"These estimates are at a local peak only: {cause}")
    gradients = uncenter(spec, from_bases(spec, root.T))[:, spec.mean.coefficients.places]
    estimates = uncenter(spec, from_bases(spec, found.points))[:, spec.mean.coefficients.places]
    distances = np.abs(estimates - estimates[best]) / np.maximum(np.linalg.norm(gradients, axis=0), 1e-300)
    close = (heights > heights[best] - _CLOSE_HEIGHT) & (distances.max(axis=1, initial=0) > _DISTINCT_PEAKS)
    if close.any():
        second = int(np.argmax(np.where(close, heights, -np.inf)))
        index = int(np.argmax(distances[second]))
        cautions.append(
            f"The likelihood has a second peak, only {heights[best] - heights[second]:.2f} lower, where "
            f"{spec.labels[index]!r} is {estimates[second, index]:.4g} and not {estimates[best, index]:.4g}. The "
            "standard errors describe the first alone. The mean's formula may lack a term that another formula has."
        )
    return cautions
