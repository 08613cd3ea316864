"""Means over a posterior's draws, and their Monte Carlo errors."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import EXACT, Response
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec, RecordedOutcome


@dataclass(frozen=True)
class Estimate:
    """A number and its Monte Carlo standard error."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Fit:
    """Draws that lie chain after chain. ``converged`` says whether they passed the sampler's diagnostics."""

    sample: Sample
    chain_count: int
    converged: bool
    kernel_fault: str = ""  # Why a refit fell back on the general engine, if it did.


def efficiency(series: Array, chain_count: int) -> float:
    """The effective draws for the mean of ``series``, as a share of its draws; at most 1."""
    size = arviz_stats.mean_ess(series.reshape(chain_count, -1, 1))[0]
    return float(min(np.nan_to_num(size / len(series), nan=1.0), 1.0))


def variance_of_mean(series: Array, chain_count: int) -> float:
    return float(series.var() / (len(series) * efficiency(series, chain_count)))


@dataclass(frozen=True)
class _RecordedRows:
    """Stands in for a distribution, with what an outside model has recorded of some rows."""

    outcome: RecordedOutcome
    rows: slice | Indices

    @property
    def response(self) -> Response:
        observed = self.outcome.observed
        return Response(np.zeros(1) if observed is None else observed[self.rows, None])

    def log_density(self, _y: Array) -> Array:
        assert self.outcome.log_likelihood is not None
        return np.array(self.outcome.log_likelihood.values[:, self.rows].T, dtype=np.float64, order="C")

    def simulate(self, _rng: np.random.Generator) -> Array:
        outcome = self.outcome
        assert outcome.log_likelihood is not None
        replicates = None if outcome.replicates is None else outcome.replicates.values
        if outcome.observed is None or replicates is None or replicates.shape != outcome.log_likelihood.values.shape:
            raise BayesregError(
                "The PIT needs the observed data, and a simulated outcome for each draw and each term of the log "
                "likelihood. These draws lack them."
            )
        return replicates[:, self.rows].T


def outcome_at(sample: Sample, spec: Spec, rows: slice | Indices) -> OutcomeDistribution:
    """Rows by draws. The rows are those of ``spec``, which the sample need not have been fitted to."""
    if isinstance(spec, OutsideSpec):
        return cast("OutcomeDistribution", _RecordedRows(spec.outcome, rows))
    return sample.distribution(spec.encoded[rows], spec.response[rows])


def with_linear(
    family: Family, outcome: OutcomeDistribution, predictor: Predictor, linear: Array
) -> OutcomeDistribution:
    """With another value of one linear predictor, be it the mean's or not."""
    if predictor.parameter == MEAN:
        return outcome.at(linear)
    parameters = list(outcome.parameters)
    place = [parameter.name for parameter in family.parameters].index(predictor.parameter)
    parameters[place] = predictor.link.to_parameter(linear)
    return replace(outcome, parameters=parameters)


def log_density(outcome: OutcomeDistribution) -> Array:
    """Of the observed values."""
    with np.errstate(all="ignore"):
        return np.asarray(outcome.log_density(outcome.response.y))


def log_mean_exp(values: Array) -> Array:
    """Along the last axis."""
    top = values.max(axis=-1)
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(top), np.log(np.exp(values - top[..., None]).mean(axis=-1)) + top, top)


def predictive_ranks(outcome: OutcomeDistribution, weights: Array | float, rng: np.random.Generator) -> Array:
    """Rows by 2: ``rank_range`` in each row's predictive distribution, under ``weights`` on the draws."""
    # Simulating is far quicker than most families' cdf, but does not know what censoring hides.
    simulated, y = outcome.simulate(rng), outcome.response.y
    ranks = np.array([simulated < y, simulated <= y], dtype=np.float64)
    if len(censored := np.flatnonzero(outcome.response.censoring != EXACT)):
        ranks[:, censored] = np.broadcast_arrays(*outcome[censored].rank_range(y[censored]))
    return np.clip(np.sum(weights * ranks, axis=2), 0, 1).T
