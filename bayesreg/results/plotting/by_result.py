"""Which plots each kind of result has, so that tab completion offers only those that work."""

from typing import Any

from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.arguments import check_count
from bayesreg.plots.figures import regression
from bayesreg.results import bayesian
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.plotting import scenes
from bayesreg.results.plotting.chains import ChainPlots, DensityPlots
from bayesreg.results.plotting.checks import PredictivePlots, ResidualPlots, StandardResidualPlots
from bayesreg.results.plotting.estimates import DrawPlots
from bayesreg.results.plotting.groups import GroupPlots
from bayesreg.results.plotting.priors import UpdatePlots
from bayesreg.results.resampled import Bootstrap


class ClassicalPlots(ResidualPlots, StandardResidualPlots):
    """The plots of ``ols()`` and ``glm()``."""

    _result: ClassicalFit


class BootstrapPlots(DrawPlots, DensityPlots):
    """The plots of ``bootstrap()``."""

    _result: Bootstrap

    def resamples(self, x: str | None = None, *, count: int = 9, at: Any = None) -> Any:
        """The first few resamples, each with its fitted line. Larger points were drawn more than once."""
        spec, own, quantity = self._spec, self._result._resamples, self._result._quantity("mean", False)
        sweep = scenes.sweep(spec, x, at, None, quantity)
        y, counts = own.first_data(check_count("count", count, most=36))
        predictors = read_new_rows(spec, sweep.frames[0], sized=False).predictors
        curves, original = (
            quantity(spec.linear_predictor(predictors, values), spec.extras(values), 1.0).T
            for values in (own.table[: len(y), :-1], own.fit.values[None])
        )
        shares = y / spec.size if spec.family.takes_trials else y
        words = f"The first {len(y)} of {self._result._describe()}.{sweep.held}"
        return regression.resamples(sweep.scene, shares, counts, curves, original[0], self._color, words)


class PriorPlots(DrawPlots, DensityPlots, PredictivePlots):
    """The plots of ``sample_prior()``."""

    _result: bayesian.PriorDraws


class PriorChainPlots(PriorPlots, ChainPlots):
    """The plots of ``sample_prior()`` by NUTS."""

    _result: bayesian.PriorChains


class LaplacePlots(DrawPlots, DensityPlots, ResidualPlots, UpdatePlots):
    """The plots of ``sample(sampler="laplace")``."""

    _result: bayesian.PosteriorDraws


class PosteriorPlots(LaplacePlots, ChainPlots):
    """The plots of ``sample()``."""

    _result: bayesian.Posterior


class GroupedLaplacePlots(LaplacePlots, GroupPlots):
    """The plots of ``sample(sampler="laplace")`` with group terms."""

    _result: bayesian.Grouped


class GroupedPosteriorPlots(PosteriorPlots, GroupPlots):
    """The plots of ``sample()`` with group terms."""

    _result: bayesian.GroupedPosterior
