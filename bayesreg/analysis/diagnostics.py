"""Did the sampler converge? ``causes`` says why not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.analysis import arviz_stats
from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains
from bayesreg.errors import counted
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
    def worth_retrying(self) -> bool:
        """Other settings cannot make up for asking for too few draws."""
        return self.divergences > 0 or (not self.ok and self.draws >= 5 * MIN_ESS)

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
