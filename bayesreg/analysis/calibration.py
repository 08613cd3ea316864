"""Simulation-based calibration (Talts et al., 2018; the ECDF test of Säilynoja, Bürkner and Vehtari, 2022).

Draw parameters from the priors and data from those parameters, then fit. If the sampler is right, the true
value's rank among the posterior draws is uniform, for every parameter and for any function of them and the data.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.effect_convergence import effect_name
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.arguments import Array, Indices, evenly_spread, generator
from bayesreg.bayes.chains import Chains
from bayesreg.bayes.prior_draws import draw_from_priors
from bayesreg.bayes.propriety import check_prior_is_proper
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import warn_of_fallback
from bayesreg.errors import BayesregError, FitError, PriorError
from bayesreg.families.response import Response
from bayesreg.parallel import run_in_turn
from bayesreg.spec import Spec

DRAWS_RANKED = 199
FALSE_ALARMS = 0.01
LOG_LIKELIHOOD = "log likelihood"  # A sampler that ignored the data would pass on the parameters alone.
POINTS = np.arange(1, 50) / 50
_NULL_SIMULATIONS = 20_000


@dataclass(frozen=True)
class Ranked:
    """``ranks`` is None if the fit was refused. ``passed`` is of its diagnostics."""

    ranks: Array | None
    passed: bool = False
    kernel_fault: str = ""


@dataclass(frozen=True)
class _Simulation:
    spec: Spec
    request: Request

    def __call__(self, number: int) -> Ranked:
        rng = generator(self.request.seed, "calibration", number)
        truth, response = self._simulate(rng)
        spec = self.spec.refit(outcome=response)
        try:
            chains, record, diagnostics = sample_and_diagnose(
                spec, replace(self.request, seed=int(rng.integers(2**62))), likelihood=True
            )
        except FitError:
            return Ranked(None)
        values = truth_and_draws(truth, chains)
        with np.errstate(all="ignore"):
            tested = np.column_stack([values[:, tested_places(spec)], total_log_likelihood(spec, values)])
        return Ranked(rank_of_first(tested, rng), diagnostics is None or diagnostics.ok, record.kernel_fault)

    def _simulate(self, rng: np.random.Generator) -> tuple[Array, Response]:
        """Data that floating point cannot hold are drawn again. Choosing by the data alone keeps ranks uniform.

        So does the censoring, which is the real study's and owes nothing to the truth that is drawn.
        """
        spec = self.spec
        for _ in range(200):
            truth = draw_from_priors(spec, (1,), rng)
            with np.errstate(all="ignore"):
                response = spec.family.observe(spec.distribution(truth[0]).simulate(rng), spec.response, rng)
            if spec.family.can_hold(response.y):
                return truth, response
        raise PriorError(
            "Data simulated from these priors overflow, or pile up at the edge of their range. Tighten the priors."
        )


def truth_and_draws(truth: Array, chains: Chains) -> Array:
    pooled = chains.pooled()
    return np.vstack([truth, pooled[evenly_spread(DRAWS_RANKED, len(pooled))]])


def rank_of_first(tested: Array, rng: np.random.Generator) -> Array:
    """In each column, among the other rows. Ties are broken at random."""
    below, tied = (tested[1:] < tested[0]).sum(axis=0), (tested[1:] == tested[0]).sum(axis=0)
    return below + rng.integers(tied + 1)


def tested_places(spec: Spec) -> list[int]:
    """Every parameter that is not fixed, and the first effect of each group term."""
    return [*np.flatnonzero(~spec.priors.fixed).tolist(), *(group.effects.start for group in spec.groups)]


@dataclass(frozen=True, eq=False)
class Ranks:
    """``ranks`` is simulations by quantities, each from 0 to ``DRAWS_RANKED``."""

    names: list[str]
    ranks: Indices
    refused: int
    flagged: int

    @cached_property
    def counts(self) -> Indices:
        """Quantities by ``POINTS``: how many ranks lie in that lowest share of the range."""
        return (self.ranks.T[:, :, None] < np.round(POINTS * (DRAWS_RANKED + 1))).sum(axis=1)

    @cached_property
    def _tails(self) -> Array:
        """The two-sided binomial tail probability of each possible count, at each point."""
        total, counts = len(self.ranks), np.arange(len(self.ranks) + 1)[:, None]
        return 2 * np.minimum(special.bdtr(counts, total, POINTS), special.bdtrc(counts - 1, total, POINTS))

    def _extremity(self, counts: Indices) -> Array:
        return self._tails[counts, np.arange(len(POINTS))].min(axis=-1)

    @cached_property
    def _null(self) -> Array:
        cells = len(POINTS) + 1
        uniform = np.random.default_rng(0).multinomial(len(self.ranks), np.full(cells, 1 / cells), _NULL_SIMULATIONS)
        return np.sort(self._extremity(uniform.cumsum(axis=1)[:, :-1]))

    @cached_property
    def p_values(self) -> Array:
        """The chance of an ECDF this far from uniform anywhere; past the simulation's reach, Bonferroni's bound."""
        extremity = self._extremity(self.counts)
        simulated = (1 + np.searchsorted(self._null, extremity, side="right")) / (1 + _NULL_SIMULATIONS)
        return np.minimum(simulated, len(POINTS) * extremity)

    @property
    def failing(self) -> Array:
        return self.p_values < FALSE_ALARMS / len(self.names)

    def band(self, level: float) -> Array:
        """Lower and upper counts at each point, within which a uniform ECDF stays throughout with chance ``level``."""
        inside = self._tails >= np.quantile(self._null, 1 - level)
        return np.array([inside.argmax(axis=0), len(self.ranks) - inside[::-1].argmax(axis=0)])

    def readings(self) -> list[str]:
        """What each failing quantity's ranks say of the posterior."""
        centered = (self.ranks + 0.5) / (DRAWS_RANKED + 1) - 0.5
        shift, spread = centered.mean(axis=0) * np.sqrt(12), ((centered**2).mean(axis=0) - 1 / 12) * np.sqrt(180)
        shifted = np.where(shift > 0, "too low", "too high")
        words = np.where(np.abs(shift) > 0.6 * np.abs(spread), shifted, np.where(spread > 0, "too narrow", "too wide"))
        return np.where(self.failing, words, "calibrated").tolist()


def calibrate(spec: Spec, request: Request, simulations: int, executor: Executor | None) -> Ranks:
    check_prior_is_proper(spec)
    spec = spec.as_cases("calibrate()")
    if not (places := tested_places(spec)):
        raise PriorError(
            "Every parameter is fixed by constant(), so there is nothing to calibrate. Give one of them a distribution."
        )
    check_enough_to_rank(request)
    outcomes = run_in_turn("Calibrating", _Simulation(spec, request), range(simulations), executor)
    warn_of_fallback(*(each.kernel_fault for each in outcomes))
    labels = spec.labels
    return gather_ranks(
        [labels[place] if place < len(labels) else effect_name(spec, place) for place in places], outcomes
    )


def check_enough_to_rank(request: Request) -> None:
    if request.draws * request.chains < DRAWS_RANKED:
        raise BayesregError(
            f"Calibration ranks the truth among {DRAWS_RANKED} draws, so each fit needs at least that many."
        )


def gather_ranks(names: list[str], outcomes: list[Ranked]) -> Ranks:
    """``names`` are those of all the quantities but the last, which is the log likelihood."""
    ranks, simulations = [each.ranks for each in outcomes if each.ranks is not None], len(outcomes)
    if len(ranks) < simulations / 2:
        raise FitError(
            f"Only {len(ranks):,} of {simulations:,} simulated data sets could be fitted. Tighten the priors."
        )
    refused = simulations - len(ranks)
    return Ranks(
        [*names, LOG_LIKELIHOOD], np.array(ranks), refused, sum(not each.passed for each in outcomes) - refused
    )
