"""The Bayes factor of inequalities, against their not holding: the posterior odds over the prior odds.

Where hardly a draw falls on one side, counting fails. The model is then sampled again, pulled to the edge of that side,
and the side's own evidence is found from there.
"""

import math

import numpy as np
from scipy import special

from bayesreg.analysis.bridging.bridge import UNKNOWN
from bayesreg.analysis.bridging.draws import Estimate, variance_of_mean
from bayesreg.analysis.bridging.on_kernel import checked
from bayesreg.analysis.evidence.fair_priors import check_chosen
from bayesreg.analysis.evidence.refitting import PriorWidths, Refits, WeighedFit, Weighing, added
from bayesreg.analysis.evidence.tested import centered_rows, drawn_towards, tested_parameters
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.arguments import Array, Mask, blocks
from bayesreg.errors import BayesregError, FitError
from bayesreg.priors.altered import normal_priors_of, widened
from bayesreg.priors.distributions import Cauchy, Laplace, Normal, StudentT
from bayesreg.priors.in_force import PriorsInForce

_FAIR_ERROR = 0.1  # Of the log odds by counting. Past it, sampling again is worth while.
_LEAST_HITS, _PRIOR_DRAWS = 10, 200_000
_PULLS, _NEAR = 6, 0.75  # At most; or until the draws are centred within this many standard deviations of the edge.
_NEGLIGIBLE = 8.0  # The log of how much less likely than the near tail a far one must be, to be left out.

Interval = tuple[float, float]


def weigh_inequalities(model: Refits, restrictions: Restrictions) -> Weighing:
    spec, stated = model.original.fit.sample.spec, model.original.priors
    tested, name = tested_parameters(stated, restrictions), restrictions.name
    row = None
    if restrictions.linear is not None and len(restrictions.linear) == 1:
        row = centered_rows(stated, restrictions.linear)[0]
    is_even = row is not None and len(restrictions.bounds) == 1 and _is_centered_on_zero(stated, row)
    if not is_even:
        check_chosen(spec, tested, f"The Bayes factor of {name!r}", "that sets its prior odds")
    widths = PriorWidths(model, len(tested))

    def at(width: float) -> Estimate:
        priors = widened(stated, tested, width)
        before = Estimate(0.0, 0.0) if is_even else _prior_log_odds(priors, restrictions, row, tested, model.rng)
        fit = widths.fit_for(priors, width)
        holds = restrictions.hold(restrictions.evaluate(fit.fit.sample.values))
        after = _counted_log_odds(holds, special.softmax(fit.log_weights(priors)), fit.fit.chain_count)
        if after.error > _FAIR_ERROR and row is not None and max(tested) < spec.coefficient_count:
            rarely_holds = bool(holds.mean() < 0.5)
            intervals = _intervals(restrictions, holding=rarely_holds)
            rare = _log_chance(model, fit, priors, row, intervals)
            if rare.error < after.error and rare.value < 0:
                log_odds = rare.value - math.log1p(-math.exp(rare.value))
                after = Estimate(log_odds if rarely_holds else -log_odds, rare.error / -math.expm1(rare.value))
        if not np.isfinite(after.value):
            raise FitError(
                f"{name!r} holds in {holds.sum():,} of {len(holds):,} draws, which leaves too few on one side to give "
                "its odds. Draw more; or state it as one inequality or range that is linear in the coefficients, "
                "which can be weighed far into a tail."
            )
        return checked(added(after, before, -1), f"The Bayes factor of {name!r}", "one side is too seldom reached")

    return Weighing(at, [stated.names[index] for index in tested], [model])


def _is_centered_on_zero(priors: PriorsInForce, row: Array) -> bool:
    """Then either sign has even prior odds, however wide the priors are."""
    used = np.flatnonzero(row[:-1])
    if used.max() >= priors.blocks.coefficients.stop:
        return False
    symmetric = [priors.marginal(index).distribution for index in used.tolist()]
    if not all(isinstance(prior, Normal | StudentT | Cauchy | Laplace) for prior in symmetric):
        return False
    return bool(row[used] @ [prior.arguments[-2] for prior in symmetric] + row[-1] == 0)


def _intervals(restrictions: Restrictions, *, holding: bool) -> list[Interval]:
    """Where the one expression lies if the hypothesis holds, or if it does not."""
    ends = sorted(bound.value for bound in restrictions.bounds)
    below, above = (-math.inf, ends[0]), (ends[-1], math.inf)
    if len(ends) == 1:
        return [below if (restrictions.bounds[0].alternative == "less") == holding else above]
    return [below, above] if restrictions.outside == holding else [(ends[0], ends[1])]


def _counted_log_odds(holds: Mask, weights: Array, chain_count: int) -> Estimate:
    if min(np.count_nonzero(weights * holds), np.count_nonzero(weights * ~holds)) < _LEAST_HITS:
        return UNKNOWN
    inside, outside = (weights * side for side in (holds, ~holds))
    influence = inside / inside.mean() - outside / outside.mean()
    return Estimate(math.log(inside.sum() / outside.sum()), math.sqrt(variance_of_mean(influence, chain_count)))


def _prior_log_odds(
    priors: PriorsInForce, restrictions: Restrictions, row: Array | None, tested: list[int], rng: np.random.Generator
) -> Estimate:
    """Exact for one parameter, and for a normal sum of them; otherwise by simulation."""
    if row is not None and (len(tested) == 1 or normal_priors_of(priors, row[None, :-1])):
        inside, outside = (
            special.logsumexp([_log_prior_mass(priors, row, each) for each in _intervals(restrictions, holding=side)])
            for side in (True, False)
        )
        found = Estimate(float(inside - outside), 0.0)
    else:
        holds = []
        for part in blocks(_PRIOR_DRAWS, len(priors.names), 4_000_000):
            values = np.full((part.stop - part.start, len(priors.names)), 0.5)
            for factor in priors.factors:
                if set(factor.places) & set(tested) or np.all(factor.bounds.lower == factor.bounds.upper):
                    values[:, factor.places] = factor.draw(rng, (len(values),))
            priors.blocks.from_sampled_in_place(values)
            holds.append(restrictions.hold(restrictions.evaluate(priors.reported(values))))
        hits = int(np.sum(np.concatenate(holds)))
        found, misses = UNKNOWN, _PRIOR_DRAWS - hits
        if min(hits, misses) >= _LEAST_HITS:
            found = Estimate(math.log(hits / misses), math.sqrt(1 / hits + 1 / misses))
    if not np.isfinite(found.value):
        raise BayesregError(
            f"The priors all but settle {restrictions.name!r} by themselves, so it has no odds for the data to change. "
            "Give priors that allow it to be true or false."
        )
    return found


def _log_prior_mass(priors: PriorsInForce, row: Array, interval: Interval) -> float:
    ends = np.array(interval) - row[-1]
    masses = []
    for chance, mean, root in normal_priors_of(priors, row[None, :-1]):
        scores = (ends - mean) / np.abs(root[0])
        low, high = special.log_ndtr(-scores[::-1] if scores[0] > 0 else scores)
        masses.append(math.log(chance) + high + np.log1p(-np.exp(low - high)))
    if masses:
        return float(special.logsumexp(masses))
    (index,) = np.flatnonzero(row[:-1]).tolist()
    mass = abs(np.diff(priors.marginal(index).cdf(ends / row[index]))[0])
    return math.log(mass) if mass else -math.inf


def _log_chance(
    model: Refits, fit: WeighedFit, priors: PriorsInForce, row: Array, intervals: list[Interval]
) -> Estimate:
    """The posterior probability of these intervals, which the draws of ``fit`` seldom or never reach."""
    drawn = fit.centered @ row[:-1] + row[-1]
    mean, sd = float(drawn.mean()), float(drawn.std())
    # Tails fall no slower than this, even a t's with a few degrees of freedom.
    depths = np.array([5 * math.log1p(((np.clip(mean, *each) - mean) / sd) ** 2 / 4) for each in intervals])
    kept = [each for each, depth in zip(intervals, depths, strict=True) if depth < depths.min() + _NEGLIGIBLE]
    parts = [_log_evidence_within(model, fit, priors, row, each, mean, sd) for each in kept]
    values, errors = np.transpose([(part.value, part.error) for part in parts])
    if not np.isfinite(errors).all():
        return UNKNOWN
    total = Estimate(float(special.logsumexp(values)), float(np.linalg.norm(special.softmax(values) * errors)))
    return added(total, fit.log_integral(priors), -1)


def _log_evidence_within(
    model: Refits, fit: WeighedFit, priors: PriorsInForce, row: Array, interval: Interval, mean: float, sd: float
) -> Estimate:
    """Pull the expression, which has this ``mean`` and ``sd``, to the interval by a made-up observation of it."""
    (low, high), weights = interval, row[None, :-1]
    noise = min(sd, (high - low) / 2)
    aim = float(np.clip(mean, low, high)) if noise == sd else (low + high) / 2
    observed = aim + (aim - mean) * (noise / sd) ** 2  # Which is just enough, if the posterior is normal.
    for _ in range(_PULLS):
        aims, observations = np.array([[aim], [observed]]) - row[-1]
        pulled = model.under(drawn_towards(priors, weights, aims, observations, np.array([[noise]]), fit))
        drawn = pulled.centered @ row[:-1] + row[-1]
        if abs(drawn.mean() - aim) < _NEAR * drawn.std():
            return pulled.log_integral(priors, np.where((low < drawn) & (drawn < high), 0.0, -np.inf))
        observed += (aim - drawn.mean()) * noise**2 / drawn.var()
    return UNKNOWN
