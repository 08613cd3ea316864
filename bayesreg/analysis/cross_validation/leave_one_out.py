"""Leave each row out by Pareto-smoothed importance sampling, and by a refit where that is unreliable."""

from concurrent.futures import Executor
from itertools import compress

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.bridging.draws import (
    Fit,
    log_density,
    log_mean_exp,
    outcome_at,
    predictive_ranks,
    variance_of_mean,
)
from bayesreg.analysis.cross_validation.held_out import one_case_at_a_time
from bayesreg.analysis.cross_validation.own_effects import OwnEffects
from bayesreg.analysis.cross_validation.refits import MAX_REFITS, Refitter, with_refits
from bayesreg.analysis.cross_validation.scores import Scores, pareto_threshold
from bayesreg.arguments import Array, Mask, blocks, generator
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.parallel import run_batches
from bayesreg.spec.outside import OutsideSpec

MIN_DRAWS = 100
# From a Pareto k of 0.5 the weights have no variance, and smoothing them leaves a bias that adds up over the rows.
# Under normal errors k is the row's leverage, which is estimated far more steadily.
INTEGRATE_ABOVE_K, INTEGRATE_ABOVE_LEVERAGE = 0.5, 0.4
# Effects in another parameter's formula have no such leverage. There the variance of the row's log density over the
# draws stands in, with a low limit: a sigma that could be smaller gives the weights a tail that k seldom shows.
INTEGRATE_ABOVE_VARIANCE = 0.1
_MAX_BATCHES = 200
_MOST_TERMS_TIMED = 20


def leave_one_out(fit: Fit, refit: bool | None, seed: int, executor: Executor | None) -> Scores:
    """``refit`` None refits the unreliable rows unless there are very many; True refits them all."""
    posterior, spec = fit.sample, fit.sample.spec
    if not spec.has_formula and len(spec) == 1:
        raise BayesregError(
            "The log likelihood is one joint term, as that of a time series or a marginal Gaussian process is, so "
            "there is no row to leave out."
        )
    if len(posterior) < MIN_DRAWS or (spec.frequencies is None and len(spec) < 2):
        raise BayesregError(f"LOO needs {MIN_DRAWS} draws and 2 rows; there are {len(posterior)} and {len(spec)}.")
    if isinstance(spec, OutsideSpec):
        _check_recorded(spec, refit)
        return _Reweighting(fit, seed).scores()
    scores = _Reweighting(fit, seed).scores()
    rows = np.flatnonzero(scores.unreliable)
    if refit is False or (refit is None and len(rows) > MAX_REFITS):
        return scores
    return with_refits(scores, Refitter(spec, seed, 1, fit if fit.converged else None), list(rows[:, None]), executor)


def _check_recorded(spec: OutsideSpec, refit: bool | None) -> None:
    if refit:
        raise BayesregError("loo(refit=True) needs a formula, to fit the model again without a row.")
    assert spec.outcome.log_likelihood is not None
    if (undefined := ~np.isfinite(spec.outcome.log_likelihood.values).all(axis=0)).any():
        names = spec.outcome.log_likelihood.layout.element_names
        raise FitError(
            f"The log likelihood is NaN or infinite in some draws, for {listing(compress(names, undefined))}."
        )


def _relative_ess(fit: Fit) -> float:
    """A typical parameter's effective draws, as a share of its draws. Of an outside model it is ArviZ's figure."""
    sample = fit.sample
    if not sample.spec.has_formula:
        by_chain = sample.values.reshape(fit.chain_count, -1, sample.values.shape[1])
        return 1.0 if fit.chain_count == 1 else float(arviz_stats.mean_ess(by_chain).mean() / len(sample))
    varying = np.flatnonzero(~fit.sample.spec.fixed)[:_MOST_TERMS_TIMED]
    if not len(varying):
        return 1.0
    sizes = arviz_stats.mean_ess(fit.sample.values[:, varying].reshape(fit.chain_count, -1, len(varying)))
    return float(np.clip(np.nan_to_num(np.median(sizes) / len(fit.sample), nan=1.0), 0.1, 1.0))


class _Reweighting:
    """Fills in each row's scores, a block of rows at a time."""

    def __init__(self, fit: Fit, seed: int) -> None:
        self.posterior, self.spec, self.chain_count, self.seed = fit.sample, fit.sample.spec, fit.chain_count, seed
        self.held_out = one_case_at_a_time(self.spec)
        if self.spec.groups:
            self.effects = OwnEffects(self.posterior, self.spec, self.held_out.counts)
        self.threshold = pareto_threshold(len(self.posterior))
        self.elpd, self.lpd, self.shapes = np.full((3, len(self.spec)), np.nan)
        self.ranks = np.full((len(self.spec), 2), np.nan)
        self.relative_ess = _relative_ess(fit)

    def scores(self) -> Scores:
        count = len(self.spec)
        pieces = blocks(count, len(self.posterior))
        batches = [pieces[part] for part in blocks(len(pieces), 1, len(pieces) // _MAX_BATCHES)]
        # The rows share their draws, so their errors are summed draw by draw.
        influence = np.sum(run_batches("Leaving each row out", lambda batch: sum(map(self._score, batch)), batches), 0)
        return Scores(
            self.posterior,
            "LOO",
            self.held_out,
            elpd=self.elpd,
            lpd=self.lpd,
            variance=variance_of_mean(influence, self.chain_count),
            known_ranks=self.ranks,
            refitted=np.zeros(count, dtype=bool),
            unreliable=self.shapes > self.threshold,
            pareto_k=self.shapes,
            relative_ess=self.relative_ess,
        )

    def _score(self, rows: slice) -> Array:
        """Gives each draw's weight, relative to the mean, summed over the reliable cases."""
        posterior = self.posterior
        outcome = outcome_at(posterior, self.spec, rows)
        density = log_density(outcome)
        self.lpd[rows] = log_mean_exp(density)
        removed, counts = self.held_out.removed[rows], self.held_out.counts[rows]
        of_removed = removed[:, None] * density if (removed < 1).any() else density
        log_weights, self.shapes[rows] = arviz_stats.smoothed_loo_weights(of_removed, self.relative_ess)
        if self.spec.groups:
            for place in np.flatnonzero(self._is_influential(rows, outcome, density)):
                self._integrate(rows.start + int(place), density[place], log_weights[place])
        log_weights += np.log(len(posterior))
        self.elpd[rows] = log_mean_exp(density + log_weights)
        influence, reliable = np.exp(log_weights), self.shapes[rows] <= self.threshold
        # A draw's weight times its density is nearly the same in every draw. It is not for a part of a case, and what
        # smoothing changes in it would be magnified by a large count.
        if (counts != 1).any():
            influence -= np.exp(log_weights + density - self.elpd[rows, None])
        return counts[reliable] @ influence[reliable]

    def _is_influential(self, rows: slice, outcome: OutcomeDistribution, density: Array) -> Mask:
        with np.errstate(all="ignore"):
            influential = self._leverage(rows, outcome, density) > INTEGRATE_ABOVE_LEVERAGE
            if not self.spec.family.has_categories and any(each.groups for each in self.spec.predictors[1:]):
                influential |= density.var(axis=1) > INTEGRATE_ABOVE_VARIANCE
        return np.asarray(influential | (self.shapes[rows] > min(INTEGRATE_ABOVE_K, self.threshold)))

    def _leverage(self, rows: slice, outcome: OutcomeDistribution, density: Array) -> Array:
        if self.spec.family.has_categories:
            # Their eta means nothing without the thresholds or the other predictors. This has the same expectation.
            return density.var(axis=1)
        parameters = [values.mean(axis=-1) for values in outcome.parameters]
        typical = self.spec.family.at(outcome.eta.mean(axis=1), parameters, self.spec.response[rows])
        return outcome.eta.var(axis=1) * typical.information()

    def _integrate(self, row: int, density: Array, log_weights: Array) -> None:
        """Replace one row's densities and weights, in place, by those with its own effects integrated out."""
        removed = self.held_out.removed[row]
        rng, rounds = generator(self.seed, "own effects", row), self.effects.rounds(row, removed)
        for terms in rounds:
            density[:], held_out, of_removed = self.effects.integrated(row, terms, rng, removed)
            (log_weights[:],), (self.shapes[row],) = arviz_stats.smoothed_loo_weights(
                of_removed[None], self.relative_ess
            )
            if self.shapes[row] <= min(INTEGRATE_ABOVE_K, self.threshold):
                break
        if rounds:
            (self.ranks[row],) = predictive_ranks(held_out, np.exp(log_weights), rng)
