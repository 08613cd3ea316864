"""Predictions of a classical fit, from the normal approximation to its estimates."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesreg.analysis.by_category import logits, probabilities, row_by_row
from bayesreg.analysis.heavy_tails import CENTRAL, with_medians
from bayesreg.analysis.mixture import OutcomeMixture
from bayesreg.analysis.negation import negated_spread
from bayesreg.analysis.new_observation import new_observation, or_infinite
from bayesreg.analysis.open_directions import open_rows
from bayesreg.analysis.quantities import Quantity, moved
from bayesreg.analysis.sample import normal_nodes, normal_scores
from bayesreg.analysis.spread import Spread, t_spread
from bayesreg.analysis.summaries import parameter_spread
from bayesreg.arguments import Array, Mask
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.parts.predictors import Predictor

_NODES = 256
_HEAVY_TAIL_NODES = 1024  # In the tail of a t with few degrees of freedom, 256 nodes are far apart.
_FEW_DF = 10
_LARGEST_ETA = 300.0  # A mean of exp(300) can still be squared.
_SEPARATED_ERROR = 1e3  # On a link's scale, an error this large marks a row whose estimate has run off.
_WIDEST_NEAR_EDGE = 1.0  # A likelihood that levels off gives a vast error, which says nothing of the other side.
_SETTLED = 0.01  # The outcome moves by less than this many standard deviations for a unit of the linear predictor.
_STEP = 1e-5  # Of a central difference in a threshold or a linear predictor.
_RIDGE = 1e-9  # Keeps the correlation matrix of the linear predictors from being singular.


def theory_spread(
    fit: Estimates, encoded: EncodedRows, response: Response, quantity: Quantity, point: str | None
) -> Spread:
    if not quantity.predictors:
        return _of_scalar(fit, len(encoded), quantity)
    fitted = quantity.distribution(fit.values, encoded, response)
    if quantity.is_of_categories:
        return _of_categories(fit, encoded, fitted, quantity)
    if quantity.kind != "prediction":
        return _by_delta_method(fit, encoded, fitted, quantity)
    if fit.spec.least_squares:
        return _normal_observation(fit, encoded, fitted, quantity, point)
    return _mixed_observation(fit, encoded, fitted, quantity, point).blanked(still_moving(fit, encoded, fitted))


def cells_per_row(fit: Estimates, quantity: Quantity) -> int:
    """About how many numbers ``theory_spread`` holds at once for each row."""
    if quantity.is_of_categories:
        return len(quantity.family.categories) * (len(fit.root) + len(quantity.family.categories))
    mixed = quantity.kind == "prediction" and not fit.spec.least_squares
    columns = len(fit.root) * len(fit.spec.predictors) if fit.spec.groups else fit.spec.coefficient_count
    return columns + (_node_count(fit) if mixed else 0)


def _root(fit: Estimates, encoded: EncodedRows, parameter: str) -> Array:
    """For each row, a vector whose length is the standard error of the parameter on its link's scale.

    The product of two parameters' vectors is their covariance. A parameter with no formula has one for all rows.
    """
    spec = fit.spec
    if any(scalar.name == parameter for scalar in spec.scalars):
        return fit.scalar_root(spec.scalar_index(parameter))
    if isinstance(fit, GroupedEstimates):
        return fit.row_roots(encoded)[spec.predictor(parameter).number]
    return fit.eta_root(encoded.predictors[spec.predictor(parameter).number].matrix, parameter)


def _lengths(root: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", root, root))


def _reference(fit: Estimates, encoded: EncodedRows, slopes: dict[str, Array | float]) -> Reference:
    """For a sum of linear predictors, with these multipliers by parameter."""
    if fit.has_one_reference:
        return Reference(fit.df)
    if isinstance(fit, GroupedEstimates):
        return fit.row_reference(encoded)
    gradients = [
        np.reshape(slopes[each.parameter], (-1, 1)) * fit.eta_gradients(rows.matrix, each.parameter)
        for each, rows in zip(fit.spec.predictors, encoded.predictors, strict=True)
        if each.parameter in slopes
    ]
    return fit.reference(np.sum(gradients, axis=0))


def _of_scalar(fit: Estimates, rows: int, quantity: Quantity) -> Spread:
    """A parameter with no formula has, in every row, the estimate and the interval that ``tidy`` gives."""
    spread = parameter_spread(fit, [fit.spec.scalar_index(quantity.subject)] * rows)
    if quantity.kind != "link":
        return spread
    link = quantity.link
    with np.errstate(divide="ignore"):
        return spread.mapped(link.forward, 1 / link.slope(link.forward(spread.estimate)))


def _by_delta_method(fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution, quantity: Quantity) -> Spread:
    """On the line, where it works best: error = |the sum over parameters k of (d line / d eta_k) root_k|."""
    if not quantity.follows_link:
        return _of_unlinked_mean(fit, encoded, fitted, quantity).blanked(_seem_certain(fit, encoded, quantity))
    spread = _linearized(fit, encoded, fitted.eta, {quantity.subject: 1.0})
    slope = quantity.from_line_slope(fitted.eta)
    if quantity.falls_with_eta:
        spread = negated_spread(spread).mapped(lambda negated: quantity.from_line(-negated), -slope)
    else:
        spread = spread.mapped(quantity.from_line, slope)
    return spread.blanked(_seem_certain(fit, encoded, quantity))


def _linearized(fit: Estimates, encoded: EncodedRows, line: Array, slopes: dict[str, Array | float]) -> Spread:
    """Of an estimate on the ``line`` that has these slopes in the parameters, each on its link's scale."""
    first, *others = (np.reshape(slope, (-1, 1)) * _root(fit, encoded, name) for name, slope in slopes.items())
    return t_spread(line, _lengths(sum(others, first)), _reference(fit, encoded, slopes))


def _of_unlinked_mean(fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution, quantity: Quantity) -> Spread:
    mean, slopes = quantity(fitted), {name: quantity.slope(fitted, name) for name in quantity.formulas.parameters}
    if quantity.transform is not None:
        line = quantity.transform.forward(mean)
        back = quantity.from_line_slope(line)
        spread = _linearized(fit, encoded, line, {name: slope / back for name, slope in slopes.items()})
        return spread.mapped(quantity.from_line, back)
    scale = quantity.range_line(fitted)
    stretch = scale.slope(mean[:, None])[:, 0]
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        slopes = {name: slope * stretch for name, slope in slopes.items()}
        on_line = _linearized(fit, encoded, scale.forward(mean[:, None])[:, 0], dict(slopes))
        return Spread(mean, on_line.std_error / stretch, lambda ranks: scale.inverse(on_line.quantile(ranks)))


def _of_categories(fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution, quantity: Quantity) -> Spread:
    """Each probability on its own logit scale, with the uncertainty of every predictor and threshold."""
    family, is_link = quantity.family, quantity.kind == "link"

    def line(outcome: OutcomeDistribution) -> Array:
        return quantity(outcome) if is_link else logits(probabilities(outcome))

    chosen = slice(None) if quantity.category is None else [family.categories.index(quantity.category)]
    names, rows = quantity.formulas.parameters, len(encoded)
    sides = ([line(moved(family, fitted, name, step))[chosen] for step in (_STEP, -_STEP)] for name in names)
    slopes = np.stack([(ahead - behind).T / (2 * _STEP) for ahead, behind in sides], axis=-1)
    roots = np.stack(np.broadcast_arrays(*(_root(fit, encoded, name) for name in names)), axis=1)
    errors, reference = np.linalg.norm(slopes @ roots, axis=-1), Reference(fit.df)
    if not fit.has_one_reference:
        each = [_reference(fit, encoded, dict(zip(names, part, strict=True))) for part in slopes.transpose(1, 2, 0)]
        pairs = np.array([np.broadcast_arrays(one.df, one.widening, np.zeros(rows))[:2] for one in each])
        reference = Reference(row_by_row(pairs[:, 0]), row_by_row(pairs[:, 1]))
    spread = t_spread(row_by_row(line(fitted)[chosen]), errors.ravel(), reference)
    if not is_link:
        chances = row_by_row(probabilities(fitted)[chosen])
        spread = replace(spread.mapped(special.expit, chances * special.expit(-spread.estimate)), estimate=chances)
    return spread.blanked(np.repeat(_seem_certain(fit, encoded, quantity), quantity.width))


def _seem_certain(fit: Estimates, encoded: EncodedRows, quantity: Quantity) -> Mask:
    """The rows that have run off and would get a narrow interval. The mean's own classical errors are vast there."""
    found = np.zeros(len(encoded), dtype=bool)
    if fit.separated:
        for predictor in quantity.predictors:
            is_location = predictor is fit.spec.mean or predictor.category is not None
            if not is_location or fit.errors != "classical":
                found |= rows_run_off(fit, encoded, quantity, predictor)
    return found


def still_moving(fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution) -> Mask:
    """The rows that have run off, and whose outcome depends on where the search happened to stop.

    A count that has run to zero stays there, but a level in which every time is censored could last any longer.
    """
    rows = open_rows(fit, fit.spec.mean, encoded.mean.matrix)
    if not rows.any():
        return rows
    unit = fitted.eta_unit() if fit.spec.family.eta_has_own_unit else 1.0
    return rows & (np.abs(fitted.expected_slope()) * unit > _SETTLED * fitted.spread())


def rows_run_off(fit: Estimates, encoded: EncodedRows, quantity: Quantity, predictor: Predictor) -> Mask:
    """The rows where a linear predictor with no finite estimate decides the quantity.

    A zero_prob of 1 decides the mean. One of 0, like an infinite theta, only leaves a simpler family.
    """
    rows = open_rows(fit, predictor, encoded.predictors[predictor.number].matrix)
    if predictor.parameter == quantity.subject or predictor.category is not None:
        return rows
    if predictor.parameter in quantity.family.parameters_in_mean and predictor.link.name == "logit":
        return rows & (predictor.linear(encoded, fit.values[None])[:, 0] > 0)
    return np.zeros_like(rows)


def _normal_observation(
    fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution, quantity: Quantity, point: str | None
) -> Spread:
    """Least squares has a closed form."""
    error, reference = _lengths(_root(fit, encoded, MEAN)), _reference(fit, encoded, {MEAN: 1.0})
    noise_reference = Reference(fit.df)
    if isinstance(fit, GroupedEstimates):
        reference = noise_reference = fit.row_reference(encoded, fitted.variance())
    spread = _plus_noise(fitted.eta, error, reference, fitted.spread(), noise_reference)
    if quantity.transform is None:
        return spread
    with np.errstate(over="ignore", invalid="ignore"):
        deviation = np.sqrt(quantity.noise_variance(fit.spec.family.at(fitted.eta, [spread.std_error], Response())))
    spread = spread.mapped(quantity.back, np.ones(1))
    spread = replace(spread, estimate=quantity(fitted), std_error=or_infinite(deviation))
    if point == "mean":
        return spread
    return with_medians(spread, spread.estimate > spread.quantile(np.array(CENTRAL))[:, 1], unbounded=True)


def _mixed_observation(
    fit: Estimates, encoded: EncodedRows, fitted: OutcomeDistribution, quantity: Quantity, point: str | None
) -> Spread:
    """The family's distribution, mixed over evenly spread values of each of its parameters."""
    family, count = fit.spec.family, _node_count(fit)
    roots = {name: _root(fit, encoded, name) for name in quantity.formulas.parameters}
    scores = dict(zip(roots, normal_nodes(count, len(roots)), strict=True))
    # Rows that are hidden or cut off tie the mean's estimate to the spread's, and so do thresholds.
    additions, thresholds = fit.spec.design.additions, [each.role == THRESHOLD for each in family.parameters]
    all_tied = additions.is_censored or additions.is_truncated or any(thresholds)
    if all_tied:
        scores = _correlated(dict(zip(roots, np.broadcast_arrays(*roots.values()), strict=True)), scores)
    elif len(quantity.predictors) > 1:
        scores |= _correlated({each.parameter: roots[each.parameter] for each in quantity.predictors}, scores)
    errors = {name: _lengths(root) for name, root in roots.items()}
    if fit.separated:  # The normal approximation then means nothing, so such rows keep their fitted value.
        for name in (each.parameter for each in quantity.predictors):
            errors[name] = np.where(errors[name] > _SEPARATED_ERROR, 0, errors[name])

    parameters = []
    for each, values in zip(family.parameters, fitted.parameters, strict=True):
        error, is_scalar = errors[each.name], each in fit.spec.scalars
        if is_scalar or each.at_edge:
            error = np.minimum(error, _WIDEST_NEAR_EDGE)
        nodes = each.link.to_parameter(
            np.reshape(each.link.forward(values), (-1, 1)) + error[:, None] * scores[each.name]
        )
        parameters.append(nodes[0] if is_scalar and not all_tied else nodes)
    for k in np.flatnonzero(thresholds)[1:]:  # A normal approximation knows nothing of their order.
        parameters[k] = np.maximum(parameters[k], parameters[k - 1])

    eta, error, reference = fitted.eta[:, None], errors[MEAN][:, None], _reference(fit, encoded, {MEAN: 1.0})
    t_deviation = np.reshape(reference.widening * np.sqrt(1 + 2 / np.fmax(reference.df - 2, 1)), (-1, 1))
    mixture = OutcomeMixture(family.at(eta + error * t_deviation * scores[MEAN], parameters, fitted.response[:, None]))
    if fit.clusters is None:
        return new_observation(mixture, quantity, fitted, point)
    # The limits need the t's own tails. The standard error keeps the normal's, since the exponential of a t has none.
    t_scores = np.nan_to_num(reference.at_scores(normal_scores(count)))
    heavy = OutcomeMixture(mixture.components.at(np.clip(eta + error * t_scores, *_eta_range(family))))
    return new_observation(mixture, quantity, fitted, point, heavy)


def _correlated(roots: dict[str, Array], independent: dict[str, Array]) -> dict[str, Array]:
    """Scores, rows by nodes, that are correlated as each row's linear predictors are. The first's stay as they were."""
    directions = np.stack([root / np.maximum(_lengths(root), 1e-300)[:, None] for root in roots.values()], axis=1)
    correlations = np.nan_to_num(directions @ directions.mT)
    diagonal = np.arange(len(roots))
    correlations[:, diagonal, diagonal] = 1 + _RIDGE
    scores = np.linalg.cholesky(correlations) @ np.array([independent[name] for name in roots])
    return dict(zip(roots, scores.swapaxes(0, 1), strict=True))


def _node_count(fit: Estimates) -> int:
    if fit.clusters is not None and np.any(np.less(fit.coefficient_reference.df, _FEW_DF)):
        return _HEAVY_TAIL_NODES
    return _NODES


def _eta_range(family: Family) -> tuple[float, float]:
    return (-np.inf, np.inf) if family.support[0] == -np.inf else (-_LARGEST_ETA, _LARGEST_ETA)


def _plus_noise(eta: Array, error: Array, reference: Reference, noise: Array, noise_reference: Reference) -> Spread:
    """The mean's and the noise's distances to a limit add in quadrature (Banerjee, 1961).

    That is exact where they share their degrees of freedom, and otherwise errs a little on the wide side. Pooling the
    degrees of freedom instead would lose the heavy tails of a mean that few clusters carry.
    """

    def quantile(probabilities: Array) -> Array:
        of_mean = error[:, None] * reference.quantile(probabilities)
        of_noise = np.reshape(noise, (-1, 1)) * noise_reference.quantile(probabilities)
        return eta[:, None] + np.sign(probabilities - 0.5) * np.hypot(of_mean, of_noise)

    return Spread(eta, np.hypot(error, noise), quantile).blanked(reference.decided)
