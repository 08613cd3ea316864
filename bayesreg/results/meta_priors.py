"""``br.meta_priors``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.data_alone import data_alone
from bayesreg.analysis.meta_analysis import MetaAnalysis, analyse_fits
from bayesreg.arguments import check_level, check_number, choose_seed, tails
from bayesreg.errors import BayesregError, ConvergenceWarning, FitError, PriorWarning, listing, suggestion, warn
from bayesreg.parallel import single_threaded_blas
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.prior_set import PriorSet, Source
from bayesreg.priors.robust import all_in_joint, check_weight
from bayesreg.progress import stage
from bayesreg.report.tables import readable
from bayesreg.results.priors import Priors
from bayesreg.results.result import Result
from bayesreg.review.separate_fits import check_rows_are_separate, check_same_coding

MOST_FITS, MOST_PARAMETERS = 500, 100
_MOST_PANELS = 6


class MetaPriors(Priors):
    """What ``br.meta_priors`` gives: priors for a new study, which also know the fits that they were made from."""

    def __init__(self, priors: Priors, by_fit: Mapping[str, PriorSet], analysis: MetaAnalysis) -> None:
        super().__init__(priors)
        self._by_fit, self._analysis = by_fit, analysis

    @readable
    def heterogeneity(self, level: float = 0.95) -> pd.DataFrame:
        """How much each parameter differs from study to study: the median and interval of that standard deviation.

        It is on the joint prior's ``scale``, such as log sigma.
        """
        average = self._analysis.average
        ends = np.quantile(self._analysis.between, [0.5, *tails(check_level(level))], axis=0)
        ends /= [scale.stretch for scale in average.scales]
        table = pd.DataFrame(ends.T, pd.Index(average.terms, name="term"), ["estimate", "lower", "upper"])
        return table.assign(scale=[scale.name for scale in average.scales])

    def plot(self, level: float = 0.95, *, terms: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """A forest plot for each of the ``terms``: every fit, their pooled average, and the prior for a new study."""
        from bayesreg.plots.priors import plot_meta_priors

        known = [term for term in self._analysis.average.terms if term in self.keys()]
        wanted = known[:_MOST_PANELS] if terms is None else [terms] if isinstance(terms, str) else list(terms)
        for term in wanted:
            if term not in known:
                raise BayesregError(f"These fits have no term {term!r}. {suggestion(str(term), known)}")
        by_fit = {name: self._with(priors).tidy(level) for name, priors in self._by_fit.items()}
        average = self._with(replace(self._set, entries={}, joint=self._analysis.average)).tidy(level)
        return plot_meta_priors(by_fit, average, self.tidy(level), wanted, len(known), level, ax)


def meta_priors(
    fits: Sequence[Result] | Mapping[Any, Result], *, robust: float = 0, spread: float = 0.5, seed: int = 0
) -> MetaPriors:
    """Priors for a new study, from fits of one model to two or more earlier ones. Their disagreement sets the width.

    ``fits`` is a list, or a dict that names them. ``robust`` is as in ``to_priors``.
    ``spread`` says how much studies may differ, which matters when they are few. It is the scale of a half-t prior on
    the standard deviation between them: in standard deviations of the outcome, or on the scale of a log or logit link.
    """
    named, weight = _named(fits), check_weight(robust)
    spread, seed = check_number("spread", spread, positive=True), choose_seed(seed)
    with stage("Combining the fits"), single_threaded_blas():
        by_fit = {name: _summary(name, fit) for name, fit in named.items()}
        check_same_coding(by_fit)
        _check_data_decide(named)
        sources = {name: priors.source for name, priors in by_fit.items() if priors.source}
        check_rows_are_separate({name: fit._spec for name, fit in named.items()}, sources)
        specs = [fit._spec for fit in named.values()]
        analysis = analyse_fits(specs, _estimates(list(by_fit.values())), spread, seed)
    if analysis.diagnostics is not None and not analysis.diagnostics.ok:
        warn(
            f"The meta-analysis behind these priors did not sample cleanly: {analysis.diagnostics.problems[0]}. "
            "A smaller spread= may help.",
            ConvergenceWarning,
        )
    source = _joined(list(sources.values()), analysis.widening)
    priors = replace(next(iter(by_fit.values())), joint=analysis.predictive, source=source)
    return MetaPriors(Priors._of(priors, specs[0]).robust(weight), by_fit, analysis)


def _named(fits: object) -> dict[str, Result]:
    if isinstance(fits, Mapping | pd.Series):
        named = [(str(name), fit) for name, fit in fits.items()]
    else:
        named = [(f"fit {k}", fit) for k, fit in enumerate(fits, start=1)] if isinstance(fits, list | tuple) else []
    if not 2 <= len(named) <= MOST_FITS or len(dict(named)) < len(named):
        raise BayesregError(
            f"meta_priors takes a list of 2 to {MOST_FITS} fits, or a dict that gives each a name of its own. One fit "
            "cannot show how studies differ: use its to_priors(robust=0.2)."
        )
    for name, fit in named:
        if not isinstance(fit, Result) or fit._inference.method == "prior":
            raise BayesregError(
                f"meta_priors takes the results of ols(), glm(), reml(), bootstrap() or sample(); {name!r} is a "
                f"{type(fit).__name__}."
            )
    posteriors = {name: fit._spec for name, fit in named if fit._inference.method == "posterior"}
    if informed := [name for name, spec in posteriors.items() if spec.given.joint or _has_own_priors(spec.given)]:
        warn(
            f"The fits {listing(informed)} used priors of your own. What those say counts again for each fit, and "
            "hides how the studies differ. Unless they are weak, fit each study with the defaults.",
            PriorWarning,
        )
    return dict(named)


def _check_data_decide(fits: Mapping[str, Result]) -> None:
    """Where a study has no events, the width of its default priors passes for data."""
    undecided = [
        name
        for name, fit in fits.items()
        if fit._inference.method == "posterior" and not fit._spec.groups and data_alone(fit._spec) is None
    ]
    words = (
        f"In {listing(undecided)} the data alone give no finite estimate, as with no events, so the priors of each "
        "would count as evidence. Fit all the rows in one model, with a group term for the study."
    )
    if len(undecided) > len(fits) / 2:
        raise FitError(words)
    if len(undecided) > len(fits) / 10:
        warn(words, PriorWarning)


def _has_own_priors(given: PriorSet) -> bool:
    return any(prior.kind not in ("constant", "flat") for prior in given.entries.values())


def _summary(name: str, fit: Result) -> PriorSet:
    try:
        return all_in_joint(fit._derived_priors(joint=True))
    except FitError as error:
        raise FitError(f"The fit {name!r} cannot be used. {error}") from None


def _estimates(summaries: list[PriorSet]) -> list[JointNormal]:
    first = summaries[0]
    terms = [name for name in first.meanings if first.joint and name in first.joint.terms]
    if not 0 < len(terms) <= MOST_PARAMETERS:
        raise BayesregError(f"meta_priors takes models of 1 to {MOST_PARAMETERS} unknown parameters; got {len(terms)}.")
    return [each.joint.nearest.of(terms) for each in summaries if each.joint]


def _joined(sources: list[Source], widening: float) -> Source:
    first, fits = sources[0], tuple(fit for source in sources for fit in source.fits)
    groups = {name: frozenset().union(*(each.groups.get(name, ()) for each in sources)) for name in first.groups}
    return Source(first.formula, f"meta-analysis of {len(sources)} fits", float(f"{widening:.3g}"), fits, groups)
