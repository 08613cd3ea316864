"""Times to an event: the chance of lasting beyond a time, and the Weibull's hazard ratios."""

from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.open_directions import open_rows
from bayesreg.analysis.over_groups import group_sds, over_groups
from bayesreg.analysis.prediction import in_portions
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample, Uncertainty, theory_behind
from bayesreg.analysis.spread import COLUMNS, Spread, Summary
from bayesreg.analysis.spread_on_line import by_way_of, evaluations
from bayesreg.analysis.summaries import function_spread
from bayesreg.analysis.unobserved import unlimited_outcome, without_limits
from bayesreg.arguments import Array, Mask, blocks, check_cells
from bayesreg.classical.estimates import Estimates
from bayesreg.design.encoded import EncodedRows
from bayesreg.errors import BayesregError
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.families.weibull import SHAPE
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

# Cumulative hazards beyond these give a survival of exactly 1 or 0, and still have a finite log.
_LEAST_HAZARD, _GREATEST_HAZARD = 1e-300, 800.0


def is_time_to_event(spec: Spec) -> bool:
    return spec.design.additions.is_censored or without_limits(spec.family).is_for_times


def is_weibull(spec: Spec) -> bool:
    return without_limits(spec.family).has_proportional_hazards


def has_one_shape(spec: Spec) -> bool:
    return SHAPE in spec.scalars


def read_times(times: object) -> Array:
    try:
        values = np.atleast_1d(np.asarray(times))
    except ValueError:
        values = np.empty(0)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise BayesregError(
            f"times must be a finite number or a list of them, in the outcome's units, such as [180, 365]; got "
            f"{times!r:.60}. New rows come second, as in survival([180, 365], new)."
        )
    return values


def log_survival(outcome: OutcomeDistribution, time: float) -> Array:
    """log P(Y > time), shaped like ``eta``."""
    low, high = outcome.support
    if time < low or time >= high:
        return np.full(outcome.eta.shape, 0.0 if time < low else -np.inf)
    at = np.full((1, 1), np.floor(time) if outcome.discrete else float(time))
    with np.errstate(all="ignore"):
        above = np.log1p(-outcome.cdf(at)) if time == low else outcome.log_tails(at).above
    return np.broadcast_to(above, outcome.eta.shape)


def _log_survival_over_groups(
    quantity: Quantity, typical: OutcomeDistribution, sds: dict[str, Array], time: float
) -> Array:
    if not sds:
        return log_survival(typical, time)

    def chances(outcome: OutcomeDistribution, _: object) -> Array:
        logs = log_survival(outcome, time)
        return np.array([np.exp(logs), -np.expm1(logs)])

    return _log_lasted(*over_groups(chances, quantity, typical, sds))


def _log_lasted(lasted: Array, ended: Array) -> Array:
    """The two chances add up to 1, and the smaller has the more digits."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(lasted < ended, np.log(lasted), np.log1p(-ended))


def survival_table(inference: Inference, times: object, new: object, summary: Summary, groups: object) -> pd.DataFrame:
    """A row for each row and time."""
    at, quantity = read_times(times), unlimited_outcome(inference.spec)
    portions = in_portions(inference.spec, new)
    return pd.concat([_table_of_rows(inference, quantity, at, rows, summary, groups) for rows in portions])


def _table_of_rows(
    inference: Inference, quantity: Quantity, times: Array, new: object, summary: Summary, groups: object
) -> pd.DataFrame:
    uncertainty, rows = inference.uncertainty, inference.new_rows(new, quantity, groups)
    check_cells("The table", len(rows.index), len(times) * len(COLUMNS), "Ask for fewer rows or times.")

    def summarize(block: slice) -> Array:
        encoded, response = rows.encoded[block], rows.response[block]

        def logs(values: Array) -> Array:
            outcome, sds = quantity.distribution(values, encoded, response), group_sds(quantity, values, encoded)
            by_time = [_log_survival_over_groups(quantity, outcome, sds, time) for time in times]
            return np.stack(by_time, axis=1).reshape(-1, len(values)).T

        spread = _survival_spread(uncertainty, logs).blanked(np.repeat(_run_off(uncertainty, encoded), len(times)))
        return spread.numbers(summary).reshape(len(encoded), len(times), len(COLUMNS))

    width = len(times) * (evaluations(uncertainty) + len(inference.spec) * (summary.interval == "bca"))
    parts = run_batches("Working out survival", summarize, blocks(len(rows.table), width))
    numbers = rows.spread_out(np.concatenate([np.empty((0, len(times), len(COLUMNS))), *parts]))
    labels = rows.index.repeat(len(times))
    index = pd.MultiIndex.from_arrays(
        [*map(labels.get_level_values, range(labels.nlevels)), np.tile(times, len(rows.index))],
        names=[*_level_names(labels), "time"],
    )
    return pd.DataFrame(numbers.reshape(-1, len(COLUMNS)), index, COLUMNS)


def _level_names(rows: pd.Index) -> list[Hashable]:
    """The rows' own, but never a second "time"."""
    if rows.nlevels == 1 and rows.name is None:
        return ["row"]
    return ["row" if name == "time" else name for name in rows.names]


def average_survival(
    uncertainty: Uncertainty, encoded: EncodedRows, response: Response, shares: Array, times: Array, since: float
) -> Spread:
    """At each time, the rows' survival averaged with these ``shares``, each given that it lasted beyond ``since``."""
    quantity = unlimited_outcome(uncertainty.spec)

    def logs(values: Array) -> Array:
        lasted, ended = np.zeros((2, len(values), len(times)))
        for block in blocks(len(shares), len(values)):
            outcome = quantity.distribution(values, encoded[block], response[block])
            at_start = np.maximum(log_survival(outcome, since), -np.finfo(float).max)
            for place, time in enumerate(times):
                of_rows = np.minimum(log_survival(outcome, time) - at_start, 0)
                lasted[:, place] += shares[block] @ np.exp(of_rows)
                ended[:, place] -= shares[block] @ np.expm1(of_rows)
        return _log_lasted(lasted, ended)

    return _survival_spread(uncertainty, logs).blanked(np.full(len(times), _run_off(uncertainty, encoded).any()))


def _run_off(uncertainty: Uncertainty, encoded: EncodedRows) -> Mask:
    """The rows with no finite estimate, as in a level where every row is censored."""
    found = np.zeros(len(encoded), dtype=bool)
    if isinstance(uncertainty, Estimates):
        for predictor, rows in zip(uncertainty.spec.predictors, encoded.predictors, strict=True):
            found |= open_rows(uncertainty, predictor, rows.matrix)
    return found


def _survival_spread(uncertainty: Uncertainty, logs: Callable[[Array], Array]) -> Spread:
    """Theory works on -log(-log(survival)), which for the Weibull is shape * (eta - log(time))."""
    if theory_behind(uncertainty) is None:
        return function_spread(uncertainty, lambda values: np.exp(logs(values)))

    def line(values: Array) -> Array:
        return -np.log(np.clip(-logs(values), _LEAST_HAZARD, _GREATEST_HAZARD))

    def from_line(values: Array) -> Array:
        return np.exp(-np.exp(-values))

    return by_way_of(uncertainty, line, from_line, lambda values: from_line(values) * np.exp(-values))


def hazard_ratios(uncertainty: Uncertainty, summary: Summary) -> pd.DataFrame:
    """exp(-shape * b). Columns that stand for the intercept, as in ``0 + g``, compare nothing and have no row."""
    spec, coefficients = uncertainty.spec, uncertainty.spec.mean.coefficients
    indices = np.array(coefficients.indices)[coefficients.layout.constant == 0]
    if not len(indices):
        raise BayesregError(
            "A hazard ratio compares rows, and no coefficient of this formula does. Add a predictor beside an "
            "intercept, or use survival()."
        )

    def logs(values: Array) -> Array:
        return -values[:, [spec.scalar_index(SHAPE.name)]] * values[:, indices]

    if theory_behind(uncertainty) is None:
        assert isinstance(uncertainty, Sample)
        with np.errstate(over="ignore"):
            moments = None if uncertainty.moments is None else 0.0
            spread = function_spread(uncertainty, lambda values: np.exp(logs(values)), moments)
        spread = with_median_where_unstable(spread, uncertainty, summary.point, unbounded=True)
    else:
        spread = by_way_of(uncertainty, logs, np.exp, np.exp)
    if isinstance(uncertainty, Estimates):
        spread = spread.blanked(np.isin(indices, uncertainty.unbounded))
    return spread.table(summary, pd.Index([spec.labels[index] for index in indices], name="term"))
