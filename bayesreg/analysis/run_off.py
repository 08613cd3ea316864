"""Which means, contrasts and slopes of a classical fit rest on rows whose linear predictor has no finite estimate.

The delta method sees no error in such rows. Rows that stay at their edge on both sides of a contrast only add zeros.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesreg.analysis.averages import Averages, cell_totals, span
from bayesreg.analysis.open_directions import open_rows
from bayesreg.analysis.predicted_by_theory import rows_run_off, still_moving
from bayesreg.analysis.quantities import Quantity
from bayesreg.arguments import Array, Mask
from bayesreg.classical.estimates import Estimates
from bayesreg.design.encoded import EncodedRows

_VANISHED = 1e-4  # A mean that has run off, and is below this, is on its way to zero.
_ROUNDING = 1e-9


class Blanks(NamedTuple):
    """For each quantity: whether it is ``infinite`` itself, and whether its error is ``unknown``."""

    infinite: Mask
    unknown: Mask


def run_off(fit: Estimates, averages: Averages, weights: sparse.csr_array) -> Blanks:
    """Of the quantities that have these ``weights`` on the averages."""
    quantity, entries = averages.quantity, weights.tocoo()
    cells, places = np.unique(entries.col // quantity.width, return_inverse=True)
    weights = sparse.csr_array((entries.data, (entries.row, places)), (weights.shape[0], len(cells)))
    # For each cell: its share of infinite rows; and by predictor, of settled and open rows, then the open rows' total.
    infinite = np.zeros((len(cells), 1))
    totals = [np.zeros((len(cells), 2 + each.coefficients.count)) for each in quantity.predictors]
    for portion in averages.portions(cells):
        encoded, part = averages.encode(portion), span(portion.cells)
        changed = encoded if averages.slope_of is None else averages.slopes(portion)
        infinite[part] += cell_totals(
            portion.cells, np.abs(portion.weights), _infinite(fit, quantity, encoded)[:, None]
        )
        for predictor, total in zip(quantity.predictors, totals, strict=True):
            is_open = rows_run_off(fit, encoded, quantity, predictor)
            rows = np.column_stack([~is_open, is_open, changed.predictors[predictor.number].matrix * is_open[:, None]])
            total[part] += cell_totals(portion.cells, portion.weights, rows)
    unknown = np.zeros(weights.shape[0], dtype=bool)
    for predictor, total in zip(quantity.predictors, totals, strict=True):
        net, gross = weights @ total, np.abs(weights) @ np.abs(total)
        net[np.abs(net) < _ROUNDING * gross] = 0
        unknown |= (gross[:, 0] == 0) | open_rows(fit, predictor, net[:, 2:], are_changes=True)
        if averages.slope_of is None:
            unknown |= net[:, 1] != 0
    return Blanks((np.abs(weights) @ infinite)[:, 0] > 0, unknown)


def _infinite(fit: Estimates, quantity: Quantity, encoded: EncodedRows) -> Array:
    """1 in the rows where the quantity itself has run to infinity, as theta does for Poisson counts."""
    if not quantity.is_unbounded:
        return np.zeros(len(encoded))
    predictor = fit.spec.predictor(quantity.subject)
    # A mean count runs only downwards in the data, but a row that was changed may go the other way.
    ceiling = max(fit.eta.max(), 0) if predictor is fit.spec.mean else 0
    if predictor is fit.spec.mean and _has_no_limit(fit, quantity):
        ceiling = -np.inf
    is_high = predictor.linear(encoded, fit.values[None])[:, 0] > ceiling
    return 1.0 * (rows_run_off(fit, encoded, quantity, predictor) & is_high)


def _has_no_limit(fit: Estimates, quantity: Quantity) -> bool:
    """Whether it has not settled in the data's own open rows: those that are all censored, or a hurdle's zeros."""
    spec = fit.spec
    if spec.family.exponential:
        return False
    if quantity.is_of_outcome:
        return bool(still_moving(fit, spec.encoded, fit.distribution).any())
    return bool(np.any(quantity.link.inverse(fit.eta[open_rows(fit, spec.mean, spec.encoded.mean.matrix)]) > _VANISHED))
