"""Did the sampler converge? ``causes`` says why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, RunRecord
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import sample
from bayesreg.errors import BayesregError, counted
from bayesreg.spec import Spec

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
CONVERGENCE_COLUMNS = ["r_hat", "ess_bulk", "ess_tail"]


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """``convergence`` is terms by ``CONVERGENCE_COLUMNS``, and ``bfmi`` has one value a chain."""

    spec: Spec
    chains: Chains
    convergence: Array
    divergences: int
    bfmi: Array

    @property
    def draws(self) -> int:
        return int(np.prod(self.chains.values.shape[:2]))

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def depth_hits(self) -> int:
        """Draws whose trajectory was cut short. That wastes time, but biases nothing."""
        return int(np.count_nonzero(self.chains.statistic("tree_depth") >= MAX_TREE_DEPTH))

    @cached_property
    def problems(self) -> list[str]:
        """Each criterion that failed, in words."""
        labels, (r_hat, bulk, tail) = self.spec.labels, self.convergence.T
        found = []

        def report(failing: Array, values: Array, words: str) -> None:
            if failing.any():
                worst = int(np.flatnonzero(failing)[np.argmax(values[failing])])
                others = f" and {counted(int(failing.sum()) - 1, 'other term')}" * bool(failing.sum() > 1)
                found.append(words.format(abs(values[worst]), labels[worst] + others))

        report(
            np.isnan(self.convergence).any(axis=1),
            np.zeros(len(labels)),
            "R-hat is undefined for {1}: too few draws, or chains that never moved",
        )
        report(r_hat >= MAX_R_HAT, r_hat, f"R-hat reaches {{:.3f}} for {{}}; it should be below {MAX_R_HAT}")
        report(bulk < MIN_ESS, -bulk, f"bulk ESS falls to {{:.0f}} for {{}}; it should be at least {MIN_ESS}")
        report(tail < MIN_ESS, -tail, f"tail ESS falls to {{:.0f}} for {{}}; it should be at least {MIN_ESS}")
        if self.divergences:
            found.append(f"{self.divergences:,} of {self.draws:,} draws diverged; none should")
        if not np.all(self.bfmi >= MIN_BFMI):
            found.append(f"E-BFMI falls to {np.nan_to_num(self.bfmi).min():.2f}; it should be at least {MIN_BFMI}")
        return found

    @property
    def shortfall(self) -> float:
        """0 unless other settings might do better; then how many times more effective draws would be ample."""
        if not self.divergences and (self.ok or self.draws < 5 * MIN_ESS):
            return 0.0
        return max(1.0, min(3 * MIN_ESS, self.draws) / float(np.nan_to_num(self.convergence[:, 1:], nan=1.0).min()))

    def table(self) -> pd.DataFrame:
        values = self.chains.values[:, :, : len(self.convergence)]
        table = pd.DataFrame(self.convergence, pd.Index(self.spec.labels, name="term"), CONVERGENCE_COLUMNS)
        error = values.reshape(self.draws, -1).std(axis=0, ddof=int(self.draws > 1)) / np.sqrt(
            arviz_stats.mean_ess(values)
        )
        table["mcse"] = np.where(np.isnan(self.convergence[:, 0]), np.nan, error)
        return table


def diagnose(spec: Spec, chains: Chains) -> Diagnostics:
    convergence = arviz_stats.convergence(chains.values[:, :, : len(spec.parameters)])
    divergences = int(np.count_nonzero(chains.statistic("diverging")))
    return Diagnostics(spec, chains, convergence, divergences, arviz_stats.bfmi(chains.statistic("energy")))


def sample_and_diagnose(
    spec: Spec, request: Request, *, likelihood: bool
) -> tuple[Chains, RunRecord, Diagnostics | None]:
    """Sample, trying again while the diagnostics say so. Independent draws have none."""
    judged: list[Diagnostics] = []

    def shortfall(run: Chains) -> float:
        judged[:] = [diagnose(spec, run)]
        return judged[0].shortfall

    chains, record = sample(spec, request, likelihood=likelihood, shortfall=shortfall)
    if judged and judged[0].chains is chains:
        return chains, record, judged[0]
    return chains, record, diagnose(spec, chains) if chains.statistics else None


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
