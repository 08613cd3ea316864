"""Yes-or-no outcomes, and successes out of trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError, listing
from bayesreg.families.base import Family, Outcome
from bayesreg.families.bounded_links import LogProbability, ProbabilityIdentity, counted
from bayesreg.families.distribution import SATURATED, OutcomeDistribution
from bayesreg.families.links import LARGEST_LOG, ComplementaryLogLog, Link, Logit, ProbabilityLink, Probit
from bayesreg.families.response import Response
from bayesreg.families.tails import NEVER, Tails, tails_of_log_odds

_SUCCESS_ROUNDING = 1e-3  # How far from a whole number R's glm lets the successes be without a warning.
_SHARE_ROUNDING = 1e-7  # The precision of a proportion held as float32.


class BinomialOutcome(OutcomeDistribution):
    link: ProbabilityLink
    support = (0.0, np.inf)
    discrete = True

    @property
    def trials(self) -> Any:
        return self.response.trials

    def log_density(self, y: Any) -> Any:
        m, trials = self.math, self.trials
        log_yes, log_no = self.link.log_probabilities(self.eta, m)
        density = counted(y, log_yes, self.link, m) + counted(trials - y, log_no, self.link, m)
        if m.is_numeric and np.all(trials == 1):
            return density
        return density + (m.gammaln(trials + 1) - m.gammaln(y + 1) - m.gammaln(trials - y + 1))

    def log_tails(self, y: Any) -> Tails:
        m, (log_yes, log_no) = self.math, self.link.log_probabilities(self.eta, self.math)
        against = log_no - log_yes
        against = m.where(against > LARGEST_LOG, LARGEST_LOG, m.where(against < -LARGEST_LOG, -LARGEST_LOG, against))
        found = tails_of_log_odds(m.beta_log_odds(m.held_maximum(self.trials - y, 1.0), y + 1.0, against), m)
        return Tails(m.where(y < self.trials, found.below, 0.0), m.where(y < self.trials, found.above, NEVER))

    def cdf(self, y: Array) -> Array:
        trials, no = self.trials, np.exp(self.link.log_probabilities(self.eta)[1])
        inside = no if np.all(trials == 1) else special.betainc(np.maximum(trials - y, 1), np.maximum(y + 1, 1), no)
        return np.where(y < 0, 0.0, np.where(y >= trials, 1.0, inside))

    def expected(self) -> Array:
        return self.mean() * self.trials

    def expected_slope(self) -> Array:
        return self.link.slope(self.eta) * self.trials

    def variance(self) -> Array:
        return self.trials * self.link.variance(self.eta)

    def link_variance(self, between: Array) -> Array:
        if self.link.is_bounded:  # No latent noise gives such a link, so the variance of one trial is carried over.
            return self.link.variance(self.eta) / np.maximum(self.link.slope(self.eta), 1e-150) ** 2
        return np.full_like(self.eta, self.link.latent_variance)

    def perfect_eta(self, y: Array) -> Array:
        return np.clip(self.link.forward(y / self.trials), -SATURATED, SATURATED)

    def simulate(self, rng: np.random.Generator) -> Array:
        if np.all(self.trials == 1):
            return (rng.random(self.eta.shape) < self.mean()).astype(np.float64)
        return rng.binomial(np.asarray(self.trials).astype(np.int64), self.mean()).astype(np.float64)

    def pymc(self) -> tuple[Any, dict[str, Any]]:
        import pymc as pm
        import pytensor.tensor as pt

        if self.link.is_bounded:  # PyMC's own has no gradient at a probability of 0 or 1.
            return super().pymc()
        log_yes, log_no = self.link.log_probabilities(self.eta, self.math)
        logit = self.eta if isinstance(self.link, Logit) else log_yes - log_no
        parameters = {"n": pt.cast(self.trials, "int64"), "logit_p": logit}
        if pm.__version__.startswith("5."):
            from bayesreg.families.pymc5_binomial import StableBinomial

            return StableBinomial, parameters
        return pm.Binomial, parameters


class BinomialFamily(Family):
    name = "binomial"
    links: tuple[Link, ...] = (Logit(), Probit(), ComplementaryLogLog(), LogProbability(), ProbabilityIdentity())
    distribution: type[OutcomeDistribution] = BinomialOutcome
    equation = "binomial({trials}, mu)"
    exponential = True
    takes_trials = True
    has_tails = True
    remedies = {"dispersion": "try family='beta_binomial', or use cov='HC3'"}

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        node = parts[0]
        if len(parts) == 2:
            successes, _ = (self.read_values(part, evaluator) for part in parts)
            return Outcome(successes)
        if trials is None:
            return self._read_yes_or_no(node, evaluator)
        value = evaluator.value(node)
        if isinstance(value, Labels) or np.asarray(value).dtype == bool:
            each = self._read_yes_or_no(node, evaluator)
            return Outcome(each.values * trials, each.event)
        return Outcome(self._read_successes(node, evaluator, trials))

    def _read_successes(self, node: Node, evaluator: Evaluator, trials: Array) -> Array:
        """From proportions of the trials."""
        shares = evaluator.numeric(node)
        expected = "a proportion from 0 to 1, when weights= gives the trials"
        self.refuse((shares < 0) | (shares > 1), shares, node, evaluator, expected)
        successes = np.round(shares * trials)
        faulty = np.abs(shares * trials - successes) > np.maximum(_SUCCESS_ROUNDING, _SHARE_ROUNDING * trials)
        if faulty.any():
            raise DataError(
                f"{node.text} times the trials in weights= must be a whole number of successes. It is not in "
                f"{evaluator.table.locate(faulty)}, where it is {(shares * trials)[faulty][0]:.10g}. If the "
                "proportions were rounded, work out the counts and write cbind(successes, failures)."
            )
        return np.asarray(successes)

    def _read_yes_or_no(self, node: Node, evaluator: Evaluator) -> Outcome:
        value = evaluator.value(node)
        if isinstance(value, Labels):
            present = evaluator.checked_levels(node, value)
            declared_pair = value.origin == "declared" and len(value.levels) == 2
            levels = list(value.levels) if declared_pair else present
            if len(levels) != 2:
                raise DataError(
                    f"The binomial family needs {node.text} to have two levels; it has {listing(levels)}. "
                    f"Say which is the event, as in I({node.text} == {levels[-1]!r}); or give a Categorical both."
                )
            return Outcome(value.recoded(levels).codes.astype(np.float64), levels[1])
        values = evaluator.numeric(node)
        expected = "0 or 1, True or False, two labels, cbind(successes, failures), or a share of weights= trials"
        self.refuse((values != 0) & (values != 1), values, node, evaluator, expected)
        return Outcome(values, "True" if np.asarray(value).dtype == bool else "1")

    def start_eta(self, response: Response) -> Array:
        return self.link.forward((response.y + 0.5) / (response.trials + 1))
