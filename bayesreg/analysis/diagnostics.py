"""Did the sampler converge? ``causes`` says why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.effect_convergence import EffectConvergence, allowance_for, check_effects
from bayesreg.arguments import Array, Indices, Mask
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Modes
from bayesreg.errors import BayesregError, counted
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

MAX_R_HAT = 1.01
MIN_ESS = 400
AMPLE_DRAWS = 5 * MIN_ESS  # With fewer, a failure may be only for want of draws.
MIN_BFMI = 0.3
_SHARE_TOLERANCE = 3  # Laplace's approximation to a peak's mass can be off by about this factor.
CONVERGENCE_COLUMNS = ["r_hat", "ess_bulk", "ess_tail"]
_CHECKS_BY_STATISTIC = {"diverging": "divergences", "tree_depth": "tree depth", "energy": "E-BFMI"}


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """``convergence`` is terms by ``CONVERGENCE_COLUMNS``, and ``bfmi`` has one value a chain, if energies are known.

    A parameter that ``constant()`` fixes has no R-hat or ESS, and takes no part in the verdict.
    """

    spec: Spec
    chains: Chains
    convergence: Array
    divergences: int
    bfmi: Array
    effects: EffectConvergence
    modes: Modes = ()

    @property
    def draws(self) -> int:
        return int(np.prod(self.chains.values.shape[:2]))

    @cached_property
    def varying(self) -> Indices:
        """The places of the parameters that are not fixed."""
        return np.flatnonzero(~self.spec.fixed)

    @property
    def varying_labels(self) -> list[str]:
        return [self.spec.parameters[index].name for index in self.varying]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def depth_hits(self) -> int:
        """Draws whose trajectory was cut short. That wastes time, but biases nothing."""
        if "tree_depth" not in self.chains.statistics:
            return 0
        return int(np.count_nonzero(self.chains.statistic("tree_depth") >= MAX_TREE_DEPTH))

    @property
    def unchecked(self) -> list[str]:
        """The checks for which the sampler's statistics are absent."""
        return [check for name, check in _CHECKS_BY_STATISTIC.items() if name not in self.chains.statistics]

    @property
    def lacks_chains(self) -> bool:
        """Our own sampler has searched for other peaks, so the halves of one chain will do. No other has."""
        return not self.spec.has_formula and len(self.chains.trace) == 1

    @cached_property
    def _eased(self) -> Mask:
        """The elements of long vectors, which are judged as group effects are."""
        spec = self.spec
        return spec.in_long_vector & ~spec.fixed if isinstance(spec, OutsideSpec) else np.zeros_like(spec.fixed)

    @property
    def _allowance(self) -> float:
        return allowance_for(max(1, int(self._eased.sum())), len(self.chains.trace))

    @cached_property
    def badness(self) -> Array:
        """For each parameter, how many times over it misses its limits. From 1 up it fails; a fixed one has 0."""
        r_hat, bulk, tail = self.convergence.T
        with np.errstate(divide="ignore"):
            badness = np.fmax((r_hat - 1) / (MAX_R_HAT - 1), MIN_ESS / np.minimum(bulk, tail))
        badness = np.where(self._eased, badness / self._allowance, badness)
        return np.where(self.spec.fixed, 0.0, np.where(np.isnan(badness), np.inf, badness))

    @cached_property
    def leading(self) -> Indices:
        """An outside model's elements: each variable's worst, then those that fail, and those of long vectors last."""
        assert isinstance(self.spec, OutsideSpec)
        is_worst = np.zeros(len(self.badness), dtype=bool)
        is_worst[[places.start + np.argmax(self.badness[places]) for places in self.spec.places]] = True
        return np.lexsort([-self.badness, self._eased, self.badness < 1, ~is_worst, self.spec.fixed])

    def _term_problems(self) -> list[str]:
        found, labels, judged = [], np.array(self.spec.labels, dtype=object), ~self.spec.fixed
        if isinstance(self.spec, OutsideSpec) and (undefined := self.spec.undefined).any():
            found.append(f"some draws are NaN or infinite for {_and_others(labels[undefined][0], undefined)}")
            judged &= ~undefined
        convergence = self.convergence
        if self.lacks_chains:
            found.append("there is one chain, and R-hat needs at least two")
            convergence = np.column_stack([np.ones(len(convergence)), convergence[:, 1:]])
        for chosen, allowance in ((judged & ~self._eased, 1.0), (judged & self._eased, self._allowance)):
            found += _failures(labels[chosen].tolist(), convergence[chosen], allowance)
        return found

    @cached_property
    def effect_problems(self) -> list[str]:
        return _failures(self.effects.names, self.effects.convergence, self.effects.allowance)

    @cached_property
    def problems(self) -> list[str]:
        """Each criterion that failed, in words."""
        found = self._term_problems() + self.effect_problems + self._missed_modes()
        if self.divergences:
            found.append(f"{self.divergences:,} of {self.draws:,} draws diverged; none should")
        if not np.all(self.bfmi >= MIN_BFMI):
            found.append(f"E-BFMI falls to {np.nan_to_num(self.bfmi).min():.2f}; it should be at least {MIN_BFMI}")
        return found

    def _missed_modes(self) -> list[str]:
        """Chains that all leave a peak during warm-up, and never return, agree with each other perfectly."""
        if not self.modes:
            return []
        shares, centers = (np.array(part) for part in zip(*self.modes, strict=True))
        draws = self.chains.values[:, :, : centers.shape[1]].reshape(self.draws, -1)
        widths = np.ptp(np.quantile(draws, [0.25, 0.75], axis=0), axis=0) + 1e-300
        for share, center in zip(shares[1:], centers[1:], strict=True):
            term = int(np.argmax(np.where(self.spec.fixed, 0, np.abs(center - centers[0])) / widths))
            visits = np.mean(np.abs(draws[:, term] - center[term]) < np.abs(draws[:, term] - centers[0, term]))
            if visits < share / _SHARE_TOLERANCE or 1 - visits < shares[0] / _SHARE_TOLERANCE:
                return [
                    f"the peak with {self.spec.labels[term]} near {center[term]:.4g} holds about {share:.0%} of the "
                    f"mass, but {visits:.0%} of the draws"
                ]
        return []

    @property
    def shortfall(self) -> float:
        """0 unless other settings might do better; then how many times more effective draws would be ample."""
        if not self.divergences and (self.ok or self.draws < AMPLE_DRAWS):
            return 0.0
        smallest = float(np.nan_to_num(self.sizes, nan=1.0).min(initial=np.inf))
        return max(1.0, min(3 * MIN_ESS, self.draws) / smallest)

    @property
    def sizes(self) -> Array:
        """The bulk and tail ESS of every term that varies, and of the slowest group effects."""
        return np.vstack([self.convergence[self.varying], self.effects.convergence])[:, 1:]

    def table(self) -> pd.DataFrame:
        values = self.chains.values[:, :, : len(self.convergence)]
        table = pd.DataFrame(self.convergence, pd.Index(self.spec.labels, name="term"), CONVERGENCE_COLUMNS)
        with np.errstate(invalid="ignore"):
            spread = values.reshape(self.draws, -1).std(axis=0, ddof=int(self.draws > 1))
        error = spread / np.sqrt(arviz_stats.mean_ess(values))
        table["mcse"] = np.where(np.isnan(self.convergence[:, 1]), np.nan, error)
        table.loc[self.spec.fixed, "mcse"] = 0.0
        return table


def _and_others(name: str, failing: Mask) -> str:
    others = int(failing.sum()) - 1
    return f"{name} and {counted(others, 'other term')}" if others else name


def _failures(names: list[str], convergence: Array, allowance: float) -> list[str]:
    """Each criterion that a row of ``convergence`` fails, with the worst such row."""
    r_hat, bulk, tail = convergence.T
    most_r_hat, least_ess = round(1 + (MAX_R_HAT - 1) * allowance, 3), round(MIN_ESS / allowance)
    found = []

    def report(failing: Array, badness: Array, words: str) -> None:
        if failing.any():
            worst = int(np.flatnonzero(failing)[np.argmax(badness[failing])])
            found.append(words.format(abs(badness[worst]), _and_others(names[worst], failing)))

    undefined = np.isnan(convergence).any(axis=1)
    report(undefined, np.zeros(len(names)), "R-hat is undefined for {1}: too few draws, or chains that never moved")
    report(r_hat >= most_r_hat, r_hat, f"R-hat reaches {{:.3f}} for {{}}; it should be below {most_r_hat}")
    report(bulk < least_ess, -bulk, f"bulk ESS falls to {{:.0f}} for {{}}; it should be at least {least_ess}")
    report(tail < least_ess, -tail, f"tail ESS falls to {{:.0f}} for {{}}; it should be at least {least_ess}")
    return found


def diagnose(spec: Spec, chains: Chains, modes: Modes = ()) -> Diagnostics:
    convergence = arviz_stats.convergence(chains.values[:, :, : len(spec.parameters)])
    convergence[spec.fixed] = np.nan  # Even if rounding has moved its last digit.
    divergences = int(np.count_nonzero(chains.diverging[:, chains.tune :]))
    bfmi = arviz_stats.bfmi(chains.statistic("energy")) if "energy" in chains.statistics else np.empty(0)
    diagnostics = Diagnostics(spec, chains, convergence, divergences, bfmi, check_effects(spec, chains.values), modes)
    if diagnostics.lacks_chains:
        convergence[:, 0] = np.nan
    return diagnostics


def r_hat_steps(values: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For a student: each half chain's mean and variance, and the steps from them to R-hat."""
    halves = arviz_stats.split_chains(values)
    count = halves.shape[1]
    if count < 4:
        raise BayesregError(f"R-hat needs at least 8 draws in each chain; there are {values.shape[1]}.")

    def work(draws: Array) -> list[float]:
        within, between = draws.var(axis=1, ddof=1).mean(), count * draws.mean(axis=1).var(ddof=1)
        pooled = (count - 1) / count * within + between / count
        with np.errstate(divide="ignore", invalid="ignore"):
            return [within, between, pooled, np.sqrt(pooled / within)]

    bulk, tail = (
        work(arviz_stats.rank_normalized(each)[0])[-1] for each in (halves, np.abs(halves - np.median(halves)))
    )
    how = {
        "n": "draws in each half chain",
        "W": "the mean of their variances",
        "B": "n times the variance of their means",
        "V": "(n - 1) / n * W + B / n",
        "split R-hat": "sqrt(V / W)",
        "bulk R-hat": "the same, on normal scores of the ranks",
        "tail R-hat": "the same, on those of the distances from the median",
        "R-hat": "the larger of the last two",
    }
    steps = {"value": [count, *work(halves), bulk, tail, max(bulk, tail)], "how": list(how.values())}
    index = pd.MultiIndex.from_product([["first", "second"], range(len(values))], names=["half", "chain"]).swaplevel()
    chains = pd.DataFrame({"mean": halves.mean(axis=1), "variance": halves.var(axis=1, ddof=1)}, index).sort_index()
    return chains, pd.DataFrame(steps, pd.Index(list(how), name="step"))
