"""What ``Model.plan()`` gives."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from bayesreg.analysis.hypothesis import read_restrictions
from bayesreg.analysis.planning.designs import Size, read_sizes
from bayesreg.analysis.planning.studies import MOST_PROBABLE, Study, simulate_studies, summarize
from bayesreg.analysis.planning.truth import Truths, from_result, from_values
from bayesreg.arguments import check_count, check_level, check_number, choose_seed
from bayesreg.errors import BayesregError, BayesregWarning, counted, listing, warn
from bayesreg.parallel import single_threaded_blas
from bayesreg.report.document import Block, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable
from bayesreg.results.result import Result
from bayesreg.spec import Spec

_TOLERATED = 0.05  # The share of studies that may fail their diagnosis before that is warned of.


class StudyPlan(Printable):
    """How studies of each size turn out."""

    def __init__(self, study: Study, sizes: list[Size], outcomes: list[pd.DataFrame]) -> None:
        self._study, self._outcomes, self._probability, self.seed = study, outcomes, study.probability, study.seed
        rows = [round(each["rows"].mean()) for each in outcomes]
        index = pd.DataFrame([size.groups for size in sizes], index=range(len(sizes)))
        index.insert(index.shape[1], "rows", rows, allow_duplicates=True)
        self._index = pd.MultiIndex.from_frame(index) if sizes[0].groups else pd.Index(rows, name="rows")
        self._keeps_groups = () if sizes[0].groups else study.spec.design.grouping_columns

    @readable
    def tidy(self) -> pd.DataFrame:
        """A row for each size.

        ``power`` is the share of studies that pass the test, and ``mcse`` its Monte Carlo error. ``width`` is the
        interval's median width. Among the studies that are as sure of either direction, ``wrong_sign`` is the share
        that have the wrong one, and ``exaggeration`` the size of their estimates over that of the truth.
        """
        return pd.DataFrame([summarize(each, self._probability) for each in self._outcomes], self._index)

    @readable
    def simulations(self) -> pd.DataFrame:
        """A row for each study: the test's ``probability``, and the ``truth``, ``estimate`` and ``width`` behind it."""
        shown = [each[["truth", "estimate", "width", "probability", "problem"]] for each in self._outcomes]
        return pd.concat(shown, keys=self._index, names=[*self._index.names, "simulation"])

    def plot(self) -> Any:
        """Power, the interval's width and exaggeration, against the size of the study."""
        from bayesreg.plots.figures.power import power_curves

        return power_curves(self.tidy(), self._what_power_is, f"{self._rule} Bars are two Monte Carlo errors.")

    @property
    def _rule(self) -> str:
        return f"A study passes if it gives {self._study.test.name} a probability of at least {self._probability:g}."

    @property
    def _what_power_is(self) -> str:
        outcomes, values = self._outcomes[0], self._study.truths.values[:, self._study.test.used]
        if not outcomes["holds"].any():
            return "false-positive rate"
        return "power" if (values == values[0]).all() else "assurance"

    def _caution(self) -> str:
        outcomes, words = pd.concat(self._outcomes), []
        if len(refusals := outcomes["refusal"][outcomes["refusal"] != ""]):
            words.append(
                f"{len(refusals):,} of {len(outcomes):,} simulated studies could not be fitted, and count as not "
                f"passing. The first said: {refusals.iloc[0]}"
            )
        if len(problems := outcomes["problem"][outcomes["problem"] != ""]) > _TOLERATED * len(outcomes):
            words.append(
                f"{len(problems) / len(outcomes):.0%} of the fits failed their diagnosis, as a real study's might, and "
                f"are counted as they came out. In the first, {problems.iloc[0]}. Tighter priors often help."
            )
        return " ".join(words)

    def _blocks(self) -> list[Block]:
        study = self._study
        meaning = {
            "power": "",
            "assurance": "The truth varies, so power is assurance: the chance of passing, over all that may be true.",
            "false-positive rate": f"{study.test.name} is never true here, so power is the false-positive rate.",
        }
        notes = [self._rule, f"The truth: {study.truths.words}.", meaning[self._what_power_is]]
        if self._keeps_groups:
            notes.append(f"More rows fall in the same groups of {listing(self._keeps_groups)}; groups= adds others.")
        if study.spec.design.additions.is_censored and not study.spec.design.has_outcome:
            notes.append("Nothing is censored, since the model has no outcome to show how much would be.")
        details = (
            f"width is that of the {100 * study.level:g}% interval. "
            f"{counted(len(self._outcomes[0]), 'simulation')} of each size, seed {self.seed}."
        )
        return [
            Heading(f"Plan: {study.spec.design.formula}"),
            Note(" ".join(filter(None, notes))),
            TableBlock(self.tidy()),
            Note(details),
            *([Note(self._caution(), warning=True)] if self._caution() else []),
        ]


def plan_study(
    spec: Spec, rows: object, groups: object, test: object, probability: object, truth: object, simulations: object,
    level: object, seed: object, executor: Executor | None,
) -> StudyPlan:  # fmt: skip
    if test is None:
        example = spec.labels[min(1, spec.coefficient_count - 1)]
        raise BayesregError(f"plan() needs the claim that the study should show, as in test='{example} > 0'.")
    restrictions, threshold = read_restrictions(spec, test), check_number("probability", probability)
    if not restrictions.bounds:
        raise BayesregError(
            f"test must have a direction, as in 'x > 0', or a range, as in '-1 < x < 1'; got {test!r}. A two-sided "
            "test at 5% is the expected direction with probability=0.975."
        )
    if not 0.5 < threshold <= MOST_PROBABLE:
        raise BayesregError(
            f"probability must lie between 0.5 and {MOST_PROBABLE}, such as 0.975; got {probability!r}. Draws cannot "
            "show a rarer tail in good time."
        )
    count, seed = check_count("simulations", simulations, 20, 100_000), choose_seed(seed)
    cases = spec.as_cases("plan()")
    sizes, level = read_sizes(cases, rows, groups), check_level(level)
    with single_threaded_blas():
        truths = _truths(spec, truth, count, seed)
        study = Study(cases, spec.frozen_priors is not None, restrictions, truths, threshold, level, seed)
        plan = StudyPlan(study, sizes, simulate_studies(study, sizes, executor))
    if caution := plan._caution():
        warn(caution, BayesregWarning)
    return plan


def _truths(spec: Spec, truth: object, count: int, seed: int) -> Truths:
    if isinstance(truth, Result):
        if truth._inference.imputations and not truth._inference.has_draws:
            raise BayesregError(
                "Pooled classical fits cannot be the truth, since each imputation has its own covariance. Give the "
                "estimates as a dict, or pool posteriors."
            )
        inference = truth._inference
        return from_result(spec, inference.uncertainty, inference.title.lower(), count, seed)
    if truth is None or isinstance(truth, Mapping | pd.Series):
        return from_values(spec, {} if truth is None else dict(truth), count, seed)
    raise BayesregError(
        f"truth must be a dict such as {{'x': 0.5, 'sigma': 1}}, a result, or None for the priors; got "
        f"{type(truth).__name__}."
    )
