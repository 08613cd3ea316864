"""What a row's point must show beside its outcome: its censoring, its known error, and how often it counts."""

import numpy as np

from bayesreg.analysis.quantities import Quantity
from bayesreg.families.response import INTERVAL, LEFT, RIGHT, Response
from bayesreg.plots.figures.regression import Marks

_SMALLEST, _LARGEST = 0.15, 12.0  # Of a point's area, beside that of a row of the mean frequency.


def marks_of(quantity: Quantity, response: Response) -> Marks | None:
    """In the quantity's units. None if every row is one exact outcome."""
    additions, y = quantity.spec.design.additions, response.y
    if not (additions.is_censored or additions.errors is not None or additions.frequencies is not None):
        return None
    kinds, sentences = np.broadcast_to(response.censoring, len(y)), []
    sides = (1.0 * (kinds == RIGHT) - (kinds == LEFT)) * (-1 if quantity.falls else 1)
    if sides.any():
        sentences.append("Triangles are censored, and point to where the outcome lies.")
    spans = np.full((len(y), 2), np.nan)
    if additions.errors is not None:
        spans = y[:, None] + np.multiply.outer(response.errors, [-1, 1])
        sentences.append("Upright lines reach one standard error each way.")
    if (in_interval := kinds == INTERVAL).any():
        spans[in_interval] = np.column_stack([y, response.interval_end])[in_interval]
        sentences.append("An outcome known only to be in an interval is a line across it.")
    sizes = np.ones(len(y))
    if additions.frequencies is not None:
        sizes = np.clip(response.frequencies / np.mean(response.frequencies), _SMALLEST, _LARGEST)
        sentences.append(f"Points grow with {additions.frequencies.text}.")
    spans = quantity.back(spans / np.reshape(response.trials, (-1, 1)))
    return Marks(sides, spans, sizes * ~in_interval, " ".join(sentences))
