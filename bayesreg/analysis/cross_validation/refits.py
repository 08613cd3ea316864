"""Sample again without some rows, under the same priors and coding, and score those rows.

A row's density is usually its mean likelihood over the refit's draws. For an outlier that mean hangs on draws too rare
to be seen. But it is also a ratio of evidences, p(y_i | kept) = p(y_i, kept) / p(kept), which a second fit, with the
row, gives steadily: by a bridge between the two posteriors, or if they lie too far apart by each one's own evidence.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.analysis.bridging.bridge import bridge
from bayesreg.analysis.bridging.draws import (
    Estimate,
    Fit,
    log_density,
    log_mean_exp,
    outcome_at,
    predictive_ranks,
    variance_of_mean,
)
from bayesreg.analysis.bridging.without_kernel import log_evidence
from bayesreg.analysis.cross_validation.held_out import HeldOut, cases_in_rows
from bayesreg.analysis.cross_validation.own_effects import OwnEffects
from bayesreg.analysis.cross_validation.scores import Scores
from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, Mask, blocks, generator
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import warn_of_fallback
from bayesreg.errors import FitError, PriorError, counted
from bayesreg.parallel import run_in_turn, single_threaded_blas
from bayesreg.spec import Spec

MAX_REFITS = 100
REFIT_DRAWS, REFIT_CHAINS = 1000, 4
# Monte Carlo errors of one row's log density: above the first its effects are integrated out, above the second
# a steadier method is sought, and above the third no method has worked.
FINE_ERROR, FAIR_ERROR, USELESS_ERROR = 0.03, 0.1, 0.5


@dataclass(frozen=True, eq=False)
class _Scored:
    """Of one fold's rows. ``variance`` is that of the total of those that are not ``unreliable``."""

    elpd: Array
    ranks: Array
    unreliable: Mask
    variance: float
    failed_refits: int
    kernel_fault: str


@dataclass(frozen=True)
class Refitter:
    """``whole`` is the posterior given all rows, if that can serve as the fit with a single held-out case.

    A fold with more than ``most_outliers`` outliers leaves them unreliable, rather than make a fit for each.
    """

    spec: Spec
    seed: int
    most_outliers: int
    whole: Fit | None = None

    def __call__(self, fold: HeldOut) -> _Scored:
        spec = self.spec
        # A fold's first row names its random numbers, unless folds can share rows.
        rng = generator(self.seed, "refit", int((fold.rows if spec.frequencies is None else fold.folds)[0]))
        kept = cases_in_rows(spec)
        kept[fold.rows] -= fold.removed
        fit = self._fit(kept, rng)
        effects, draws = OwnEffects(fit.sample, spec, kept), len(fit.sample)
        (elpd, errors), ranks = np.empty((2, len(fold))), np.empty((len(fold), 2))
        influence = np.zeros(draws)
        with single_threaded_blas():
            for part in blocks(len(fold), draws):
                density, ranks[part] = _held_out_densities(effects, fold.rows[part], rng)
                elpd[part], relative, errors[part] = _mean_likelihood(density)
                # The rows share their draws, so their errors are summed draw by draw.
                steady = errors[part] <= FAIR_ERROR
                influence += fold.counts[part][steady] @ relative[steady]
            variance, failed = variance_of_mean(influence, fit.chain_count), int(not fit.converged)
            unreliable = ~(errors <= FAIR_ERROR)
            if unreliable.sum() > self.most_outliers:
                return _Scored(elpd, ranks, unreliable, variance, failed, fit.kernel_fault)
            for place in np.flatnonzero(unreliable):
                row, whole = int(fold.rows[place]), self.whole if fold.removed[place] == 1 else None
                with_row = whole or self._fit(kept + (np.arange(len(spec)) == row), rng)
                failed += not with_row.converged
                ratio = _evidence_ratio(fit, with_row, effects, row, rng)
                if ratio.error <= USELESS_ERROR:
                    elpd[place], unreliable[place] = ratio.value, False
                    variance += (fold.counts[place] * ratio.error) ** 2
        return _Scored(elpd, ranks, unreliable, variance, failed, fit.kernel_fault)

    def _fit(self, kept: Array, rng: np.random.Generator) -> Fit:
        """``kept`` is the number of cases in each row."""
        response = self.spec.response
        if self.spec.frequencies is not None:
            response = replace(response, frequencies=kept)
        spec = self.spec.refit(np.flatnonzero(kept), response)
        request = Request("nutpie", REFIT_DRAWS, REFIT_CHAINS, int(rng.integers(2**62)))
        try:
            chains, record, diagnostics = sample_and_diagnose(spec, request, likelihood=True)
        except (FitError, PriorError) as error:
            labels = self.spec.table.index[kept < cases_in_rows(self.spec)].tolist()
            others = f" and {counted(len(labels) - 1, 'other')}" if len(labels) > 1 else ""
            raise FitError(f"The model cannot be refitted without row {labels[0]!r}{others}. {error}") from None
        sample = Sample(spec, chains.pooled(), spec.family, self.seed)
        return Fit(sample, REFIT_CHAINS, diagnostics is None or diagnostics.ok, record.kernel_fault)


def _mean_likelihood(density: Array) -> tuple[Array, Array, Array]:
    """Along the last axis: the log of the mean, each likelihood over that mean, and the log's error."""
    log_mean = log_mean_exp(density)
    with np.errstate(all="ignore"):
        relative = np.exp(density - log_mean[..., None])
    return log_mean, relative, relative.std(axis=-1) / np.sqrt(density.shape[-1])


def _held_out_densities(effects: OwnEffects, rows: Indices, rng: np.random.Generator) -> tuple[Array, Array]:
    """Log densities as rows by draws, and their ranks; with the effects integrated out where that is needed."""
    outcome, weight = outcome_at(effects.sample, effects.spec, rows), 1 / len(effects.sample)
    density, ranks = log_density(outcome), predictive_ranks(outcome, weight, rng)
    for place in np.flatnonzero(~(_mean_likelihood(density)[2] <= FINE_ERROR)):
        for terms in effects.rounds(rows[place]):
            density[place], held_out, _ = effects.integrated(rows[place], terms, rng)
            (ranks[place],) = predictive_ranks(held_out, weight, rng)
            if _mean_likelihood(density[place])[2] <= FINE_ERROR:
                break
    return density, ranks


def _evidence_ratio(without: Fit, with_row: Fit, effects: OwnEffects, row: int, rng: np.random.Generator) -> Estimate:
    spec, rounds, rows = effects.spec, effects.rounds(row), np.array([row])

    def of_row(sample: Sample) -> Array:
        return log_density(outcome_at(sample, spec, rows))[0]

    def log_ratio(fit: Fit) -> Array:
        if not rounds:
            return of_row(fit.sample).reshape(fit.chain_count, -1)
        density = OwnEffects(fit.sample, spec, effects.known).integrated(row, rounds[-1], rng)[0]
        return density.reshape(fit.chain_count, -1)

    direct = bridge(log_ratio(without), log_ratio(with_row))
    if direct.error <= FAIR_ERROR:
        return direct

    def of_kept(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return total_log_likelihood(without.sample.spec, values)

    # Both likelihoods are built on that of the kept rows, so that the constant it leaves out cancels.
    lower = log_evidence(without, of_kept, rng)
    upper = log_evidence(with_row, lambda values: of_kept(values) + of_row(replace(without.sample, values=values)), rng)
    apart = Estimate(upper.value - lower.value, float(np.hypot(upper.error, lower.error)))
    return min(direct, apart, key=lambda estimate: estimate.error)


def with_refits(scores: Scores, refitter: Refitter, folds: Sequence[Indices], executor: Executor | None) -> Scores:
    """Score the entries of ``folds`` anew. They must be ones that ``scores`` has as unreliable."""
    elpd, ranks = scores.elpd.copy(), scores.known_ranks.copy()
    refitted, unreliable = scores.refitted.copy(), scores.unreliable.copy()
    results = run_in_turn("Refitting", refitter, [scores.held_out[fold] for fold in folds], executor)
    warn_of_fallback(*(scored.kernel_fault for scored in results))
    for fold, scored in zip(folds, results, strict=True):
        elpd[fold], ranks[fold], refitted[fold], unreliable[fold] = scored.elpd, scored.ranks, True, scored.unreliable
    return replace(
        scores,
        elpd=elpd,
        known_ranks=ranks,
        refitted=refitted,
        unreliable=unreliable,
        variance=scores.variance + sum(scored.variance for scored in results),
        failed_refits=sum(scored.failed_refits for scored in results),
    )
