"""Intervals that stay inside a quantity's range: theory works on a scale that has no ends, and the limits come back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.analysis.lines import Line
from bayesreg.analysis.open_directions import holding_open_directions
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.spread import Spread
from bayesreg.analysis.summaries import function_spread
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates
from bayesreg.families.response import Response

Map = Callable[[Array], Array]
_TINY = 1e-300


@dataclass(frozen=True)
class Stretch:
    """A rising map from a range to the whole line; its inverse; and the inverse's slope. Quantities come first."""

    forward: Map
    inverse: Map
    inverse_slope: Map

    @property
    def ends(self) -> tuple[float, float]:
        """Of a range that all the quantities share."""
        with np.errstate(all="ignore"):
            low, high = np.sort(self.inverse(np.array([[-np.inf, np.inf]]))[0])
        return float(low), float(high)


LOG_STRETCH = Stretch(lambda values: np.log(np.maximum(values, _TINY)), np.exp, np.exp)


def stretch_between(low: Array | float, high: Array | float) -> Stretch:
    """Each end is one number, or one for each quantity."""
    return _of_line(Line(np.reshape(low, (-1, 1)), np.reshape(high, (-1, 1))))


def _of_line(line: Line) -> Stretch:
    def shaped(function: Map) -> Map:
        return lambda values: function(values.reshape(len(values), -1)).reshape(values.shape)

    return Stretch(shaped(line.forward), shaped(line.inverse), shaped(lambda x: 1 / line.slope(line.inverse(x))))


def stretch_of(quantity: Quantity, response: Response) -> Stretch | None:
    """The scale that ``predict`` uses for rows with these bounds; None for a linear predictor, which needs none."""
    link, transform = quantity.link, quantity.transform
    if quantity.is_linear:
        return None
    if quantity.is_of_categories:
        return stretch_between(0.0, 1.0)
    if transform is not None:
        sign = np.sign(transform.scale)
        return Stretch(
            lambda values: sign * transform.forward(values),
            lambda x: transform.inverse(sign * x),
            lambda x: quantity.from_line_slope(sign * x),
        )
    if not quantity.follows_link or link.is_bounded:
        return _of_line(quantity.range_line(response))
    if link.name == "log":
        return LOG_STRETCH
    return Stretch(lambda values: link.forward(np.clip(values, _TINY, np.nextafter(1, 0))), link.inverse, link.slope)


def spread_within_range(uncertainty: Uncertainty, function: Map, stretch: Stretch | None) -> Spread:
    """``function`` takes draws by values to quantities by draws. Draws that no theory widens need no ``stretch``."""
    if stretch is None or (isinstance(uncertainty, Sample) and not uncertainty.widened):
        return function_spread(held_still(uncertainty), lambda values: function(values).T)
    with np.errstate(divide="ignore", invalid="ignore"):
        return by_way_of(
            uncertainty, lambda values: stretch.forward(function(values)).T, stretch.inverse, stretch.inverse_slope
        )


def held_still(uncertainty: Uncertainty) -> Uncertainty:
    return holding_open_directions(uncertainty) if isinstance(uncertainty, Estimates) else uncertainty


def by_way_of(uncertainty: Uncertainty, line: Map, rising: Map, slope: Map) -> Spread:
    """The spread of ``rising(line(values))``, with the delta method or a bootstrap's widening done on the line."""

    def back(values: Array) -> Array:
        with np.errstate(over="ignore"):
            return rising(values)

    spread = function_spread(held_still(uncertainty), line)
    with np.errstate(over="ignore", invalid="ignore"):
        mapped = spread.mapped(back, slope(spread.estimate))
    return mapped if spread.draws is None else replace(mapped, draws=back(spread.draws))


def evaluations(uncertainty: Uncertainty) -> int:
    """At how many values of the parameters a spread evaluates its function."""
    return len(uncertainty) if isinstance(uncertainty, Sample) else 2 * uncertainty.root.shape[1] + 1
