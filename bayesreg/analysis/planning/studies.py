"""Simulate studies, fit each as ``sample`` would, and count how they turn out.

The chances of a wrong sign and of exaggeration are the type S and type M errors of Gelman and Carlin (2014).
"""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.analysis.drawing import Run, sample_and_diagnose
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.analysis.planning.designs import Size, resampled
from bayesreg.analysis.planning.truth import Truths
from bayesreg.arguments import Array, generator, tails
from bayesreg.bayes.prior_draws import with_effects
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import warn_of_fallback
from bayesreg.errors import BayesregError, FitError, PriorError
from bayesreg.families.response import INTERVAL, RIGHT, Response
from bayesreg.parallel import run_batches, run_in_turn
from bayesreg.progress import stage, unannounced
from bayesreg.review.carrying import converted_again
from bayesreg.spec import Spec

MOST_PROBABLE = 0.9999
_SHORT, _AS_IN_SAMPLE = (1, 1500), (4, 1000)  # Chains, and draws in each.
_DRAWS_IN_THE_TAIL = 20
_MOST_ROWS_IN_THREADS = 5000  # Small fits spend half their time in Python, so one can be set up while another samples.


class Verdict(NamedTuple):
    """Of one study. The ``truth`` and the ``estimate`` are measured from the value that the test compares with."""

    rows: int
    holds: bool
    truth: float
    probability: float = np.nan
    estimate: float = np.nan
    width: float = np.nan
    problem: str = ""
    refusal: str = ""
    kernel_fault: str = ""


@dataclass(frozen=True, eq=False)
class Study:
    """Simulation k has the same truth at every size, which makes the sizes easier to compare."""

    spec: Spec
    was_converted: bool
    test: Restrictions
    truths: Truths
    probability: float
    level: float
    seed: int

    def _fit(self, spec: Spec, seed: int) -> Run:
        """One short chain mostly does. If not, or with group terms, it is as in ``sample``."""
        if not spec.groups:
            with suppress(FitError):  # One chain is refused where there are several modes.
                run = self._sampled(spec, *_SHORT, seed)
                if run.diagnostics is None or run.diagnostics.ok:
                    return run
        return self._sampled(spec, *_AS_IN_SAMPLE, seed)

    def _sampled(self, spec: Spec, chains: int, draws: int, seed: int) -> Run:
        """A strict test takes more draws, to count its tail."""
        draws = max(draws, round(_DRAWS_IN_THE_TAIL / (1 - self.probability) / chains))
        return sample_and_diagnose(spec, Request("nutpie", draws, chains, seed), likelihood=True)

    def __call__(self, job: tuple[Size, int]) -> Verdict:
        with unannounced():
            return self._outcome(*job)

    def _outcome(self, size: Size, number: int) -> Verdict:
        rng, truth = generator(self.seed, "plan", number), self.truths.values[number]
        spec, true_values = resampled(self.spec, size, rng), self.test.evaluate(truth[None])
        is_one_sided, null = len(self.test.bounds) == 1, self.test.bounds[0].value
        unfitted = Verdict(
            len(spec), bool(self.test.hold(true_values)[0]), true_values[0, 0] - null if is_one_sided else np.nan
        )
        try:
            seed = int(rng.integers(2**62))
            chains, record, diagnostics = self._fit(self._simulated(spec, truth, rng), seed)
        except (FitError, PriorError) as error:
            return unfitted._replace(refusal=str(error))
        drawn = self.test.evaluate(chains.pooled()[:, : len(truth)])
        lower, median, upper = np.quantile(drawn[:, 0], [tails(self.level)[0], 0.5, tails(self.level)[1]])
        return unfitted._replace(
            probability=float(self.test.hold(drawn).mean()),
            estimate=median - null if is_one_sided else np.nan,
            width=upper - lower if drawn.shape[1] == 1 else np.nan,
            problem="" if diagnostics is None or diagnostics.ok else diagnostics.problems[0],
            kernel_fault=record.kernel_fault,
        )

    def _simulated(self, spec: Spec, truth: Array, rng: np.random.Generator) -> Spec:
        """With the priors that a model of these data would have: defaults, and any conversion, follow the data."""
        with np.errstate(all="ignore"):
            outcomes = spec.distribution(with_effects(spec, truth, rng)).simulate(rng)
        if not spec.family.can_hold(outcomes):
            raise FitError("The data simulated from this truth overflow, or pile up at the edge of their range.")
        response = self._within_follow_up(spec.family.observe(outcomes, spec.response, rng))
        spec = replace(spec, response=response, frozen_priors=None)
        if not self.was_converted:
            return spec
        try:
            return spec.with_priors_frozen(converted_again(spec))
        except np.linalg.LinAlgError:
            raise FitError("These rows are too few to convert the priors by.") from None

    def _within_follow_up(self, response: Response) -> Response:
        """A study that censors is not known to follow anyone for longer than it did."""
        seen = self.spec.response
        if seen.values is None or not np.any(seen.censoring == RIGHT):
            return response
        last = np.max(np.where(seen.censoring == INTERVAL, seen.interval_end, seen.y))
        censoring = np.where(response.y > last, RIGHT, response.censoring)
        return replace(response, values=np.minimum(response.y, last), censoring=censoring)


def simulate_studies(study: Study, sizes: list[Size], executor: Executor | None) -> list[pd.DataFrame]:
    """For each size, a row for each ``Verdict``."""
    count = len(study.truths.values)
    # Whatever is wrong with a size is said before the long work.
    largest = max(len(resampled(study.spec, size, np.random.default_rng(0))) for size in sizes)
    jobs = [(size, number) for size in sizes for number in range(count)]
    run = run_batches if largest <= _MOST_ROWS_IN_THREADS else run_in_turn
    with stage("Preparing to sample"):  # Alone, since it may import and compile.
        first = study(jobs[0])
    outcomes = pd.DataFrame([first, *run("Simulating studies", study, jobs[1:], executor)])
    warn_of_fallback(*outcomes["kernel_fault"])
    if (outcomes["refusal"] != "").all():
        raise BayesregError(f"No simulated study could be fitted. {outcomes['refusal'].iloc[0]}")
    return [outcomes[start : start + count].reset_index(drop=True) for start in range(0, len(jobs), count)]


def summarize(outcomes: pd.DataFrame, probability: float) -> dict[str, float]:
    """A study that could not be fitted has not passed the test."""
    power = float((outcomes["probability"] >= probability).mean())
    is_sure = (outcomes["probability"] >= probability) | (outcomes["probability"] <= 1 - probability)
    sure = outcomes[is_sure & (outcomes["truth"].abs() > 0)]
    return {
        "power": power,
        "mcse": float(np.sqrt(power * (1 - power) / len(outcomes))),
        "width": float(outcomes["width"].dropna().median()),
        "wrong_sign": float((sure["estimate"] * sure["truth"] < 0).mean()),
        "exaggeration": float(sure["estimate"].abs().mean() / sure["truth"].abs().mean()),
    }
