"""Reasoning about priors: what they predict, and how much the posterior leans on them."""

import numpy as np
import pandas as pd

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.predictive_checks import over_replicates, recorded_replicates
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, check_number, tails
from bayesreg.bayes.plan import reduced_rows
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.parallel import sum_over_rows
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

SENSITIVE = 0.05  # Kallioinen et al.'s threshold.
_FEWEST_DRAWS = 100
_SUMMARY_CELLS = 4_000_000


def predictive_summary(prior: Sample, plausible: object, level: float, seed: int) -> pd.Series:
    """Outcomes simulated for all rows, pooled; a log or square-root outcome is taken back to its own units.

    They are the outcomes themselves, before any censoring. For categories, the answer is the share of each.
    """
    spec = prior.spec
    if isinstance(spec, OutsideSpec):
        recorded = recorded_replicates(spec, max(_FEWEST_DRAWS, _SUMMARY_CELLS // spec.outcome.layout.size))
        return _range_of(recorded.ravel(), None, _plausible_range(plausible), level).rename(spec.outcome.layout.name)
    transform = outcome_transform(spec.design)
    rows = np.arange(0, len(spec), -(-len(spec) * len(prior) // _SUMMARY_CELLS))
    if spec.family.has_categories and plausible is not None:
        raise BayesregError(
            f"plausible is a range of numbers, and {spec.design.outcome_name} has categories. Leave it out, for the "
            "share of each."
        )
    limits = _plausible_range(plausible)

    simulated = over_replicates(prior, seed, lambda replicates: replicates.y[:, rows])
    cases = None if spec.frequencies is None else np.broadcast_to(spec.frequencies[rows], simulated.shape).ravel()
    simulated = simulated.ravel() if transform is None else transform.inverse(simulated.ravel())
    if categories := spec.family.categories:
        totals = np.bincount(simulated.astype(np.intp), cases, len(categories))
        return pd.Series(totals / totals.sum(), pd.Index(categories, name="category"), name=spec.design.outcome_name)
    return _range_of(simulated, cases, limits, level).rename(transform.name if transform else spec.design.outcome_name)


def _range_of(simulated: Array, cases: Array | None, limits: tuple[float, float] | None, level: float) -> pd.Series:
    ranks = [tails(level)[0], 0.5, tails(level)[1]]
    lower, median, upper = np.quantile(simulated, ranks, method="inverted_cdf", weights=cases)
    entries = {"median": median, "lower": lower, "upper": upper}
    if limits is not None:
        below, above = (
            float(np.average(past, weights=cases)) for past in (simulated < limits[0], simulated > limits[1])
        )
        entries |= {"share_below": below, "share_above": above, "share_outside": below + above}
    return pd.Series(entries)


def _plausible_range(plausible: object) -> tuple[float, float] | None:
    if plausible is None:
        return None
    if isinstance(plausible, list | tuple) and len(plausible) == 2:
        low, high = (
            open_end if end is None or end == open_end else check_number("Each end of plausible", end)
            for end, open_end in zip(plausible, (-np.inf, np.inf), strict=True)
        )
        if low < high:
            return low, high
    raise BayesregError(
        f"plausible must be a rising pair such as (0, 10_000), with None for an open end; got {plausible!r}."
    )


def total_log_likelihood(spec: Spec, values: Array) -> Array:
    """Up to a constant, from the reduced rows."""
    rows, centered = reduced_rows(spec), spec.priors.centered(values)

    def total(part: slice) -> Array:
        outcome = spec.distribution(centered, rows.encoded[part], rows.response[part])
        return rows.counts[part] @ outcome.log_density(rows.y[part, None])

    return sum_over_rows("Weighing the likelihood", total, len(rows.y), len(values))


def sensitivity(posterior: Sample) -> pd.DataFrame:
    spec, values = posterior.spec, posterior.values
    if len(values) < _FEWEST_DRAWS:
        raise BayesregError(
            f"sensitivity() reweights the draws, and needs at least {_FEWEST_DRAWS}; there are {len(values)}."
        )
    varies = ~spec.priors.fixed
    terms, (prior, likelihood) = values[:, np.flatnonzero(varies)], np.zeros((2, len(varies)))
    prior[varies] = arviz_stats.power_scaling(terms, spec.priors.log_density(values))
    likelihood[varies] = arviz_stats.power_scaling(terms, total_log_likelihood(spec, values))
    reading = np.select(
        [~varies, prior < SENSITIVE, likelihood < SENSITIVE],
        ["fixed by the prior", "the data decide", "the prior decides"],
        "prior and data both pull",
    )
    columns = {"prior": prior, "likelihood": likelihood, "reading": reading}
    return pd.DataFrame(columns, index=pd.Index(spec.labels, name="term"))
