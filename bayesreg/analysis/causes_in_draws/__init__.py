"""Why a sampler failed on an outside model. With no formula to go by, each cause is read from the draws' own shape."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.causes import (
    FEWEST_DRAWS,
    Cause,
    sharp_curvature,
    sizes_by_chain,
    stuck_chain,
    too_few_draws,
    warm_up,
)
from bayesreg.analysis.causes_in_draws.draws import ChainDraws
from bayesreg.analysis.causes_in_draws.funnels import FUNNEL, find_funnel
from bayesreg.analysis.causes_in_draws.modes import SEVERAL_MODES, find_modes
from bayesreg.analysis.causes_in_draws.ridges import RIDGE, find_ridge
from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.bayes.chains import RunRecord
from bayesreg.errors import listing
from bayesreg.spec.outside import OutsideSpec

# Smaller steps do not mend these. In a funnel they only silence the divergences, and leave the neck unexplored.
NOT_FOR_RETRIES = (FUNNEL, SEVERAL_MODES, RIDGE, "undefined draws", "one chain")
_FAR_R_HAT, _AMPLE_ESS_OF_CHAIN = 1.1, 100  # With that many, chance leaves R-hat near 1.01.


def find_cause_in_draws(diagnostics: Diagnostics, record: RunRecord) -> Cause | None:
    """The likeliest cause. Root causes are tried first, since each also produces the symptoms of later ones."""
    assert isinstance(diagnostics.spec, OutsideSpec)
    draws = ChainDraws(diagnostics, record, diagnostics.spec)
    with np.errstate(all="ignore"):
        if cause := _undefined(draws) or _never_moved(draws):
            return cause
        if draws.values.shape[1] < FEWEST_DRAWS:
            return None if diagnostics.ok else _too_few(draws)
        if diagnostics.ok:
            return find_ridge(draws)
        if diagnostics.lacks_chains and len(diagnostics.problems) == 1:
            return _one_chain()
        return next((cause for detect in _DETECTORS if (cause := detect(draws))), None) or _too_few(draws)


def _one_chain() -> Cause:
    return Cause(
        "one chain",
        "One chain cannot show whether another would have gone elsewhere.",
        "chains=4; or if these are several chains end to end, giving each variable the shape (chains, draws)",
    )


def _undefined(draws: ChainDraws) -> Cause | None:
    if not (undefined := draws.spec.undefined).any():
        return None
    count = np.count_nonzero(~np.isfinite(draws.values[:, :, undefined]).all(axis=2))
    return Cause(
        "undefined draws",
        f"In {count:,} of {draws.diagnostics.draws:,} draws, a value is NaN or infinite among "
        f"{listing(compress(draws.spec.labels, undefined), 4)}.",
        "looking for a log, root or division that fails, or for chains of unequal length; variables= leaves one out",
    )


def _never_moved(draws: ChainDraws) -> Cause | None:
    still = ~np.ptp(draws.values, axis=1).any(axis=0) & ~draws.spec.fixed
    if not still.any() or draws.values.shape[1] < FEWEST_DRAWS:
        return None
    return Cause(
        "stuck chain",
        f"No chain ever moved in {listing(compress(draws.spec.labels, still), 4)}.",
        "other starting values or smaller steps; or if that is meant to be constant, leaving it out with variables=",
    )


# Causes that show in the same way under a formula.


def _stuck(draws: ChainDraws) -> Cause | None:
    cause = stuck_chain(draws.diagnostics, draws.record)
    return cause and replace(
        cause, remedy="starting every chain where the others went, by initval in PyMC or inits in Stan"
    )


def _warm_up(draws: ChainDraws) -> Cause | None:
    if "lp" not in draws.diagnostics.chains.statistics:
        return None
    if not draws.spec.origin.imported:
        return warm_up(draws.diagnostics, draws.record)
    # The warm-up's length is not known, so any that might be too short is assumed.
    cause = warm_up(draws.diagnostics, replace(draws.record, settings=replace(draws.record.settings, tune=100)))
    evidence = "The first draws were still travelling towards the posterior."
    return cause and replace(
        cause, evidence=evidence, remedy="a longer warm-up, or dropping the draws that belong to it"
    )


def _curvature(draws: ChainDraws) -> Cause | None:
    if (cause := sharp_curvature(draws.diagnostics, draws.record)) is None:
        return None
    chains = draws.diagnostics.chains
    diverged = chains.diverging[:, chains.tune :]
    if len(draws.suspects):
        scores = [arviz_stats.rank_normalized(draws.values[:, :, k])[0][diverged].mean() for k in draws.suspects]
        furthest = int(np.argmax(np.abs(scores)))
        if abs(scores[furthest]) > max(0.5, 4 / np.sqrt(diverged.sum())):
            side = "high" if scores[furthest] > 0 else "low"
            cause = replace(
                cause,
                evidence=f"{cause.evidence} Divergences gather where {draws.name(draws.suspects[furthest])} is {side}.",
            )
    if draws.spec.origin.imported:
        return replace(
            cause,
            remedy="smaller steps: target_accept=0.99 in PyMC, target_accept_prob in NumPyro, adapt_delta in Stan",
        )
    return cause


def _disagreement(draws: ChainDraws) -> Cause | None:
    """Each chain mixes well by itself, so more draws of the same would not bring them together."""
    worst = int(np.argmax(draws.diagnostics.badness))
    values, r_hat = draws.values[:, :, [worst]], draws.diagnostics.convergence[worst, 0]
    if not (r_hat > _FAR_R_HAT and np.median(sizes_by_chain(values)) > _AMPLE_ESS_OF_CHAIN):
        return None
    return Cause(
        "chains disagree",
        f"Each chain moves freely, but they differ in where or how widely {draws.name(worst)} lies.",
        "looking at plot.trace(); and checking that all chains are of one model and one data set",
    )


def _too_few(draws: ChainDraws) -> Cause:
    if draws.diagnostics.lacks_chains:
        return _one_chain()
    return too_few_draws(draws.diagnostics, draws.record)


_DETECTORS: tuple[Callable[[ChainDraws], Cause | None], ...] = (
    find_funnel, _stuck, find_modes, find_ridge, _warm_up, _curvature, _disagreement,
)  # fmt: skip
