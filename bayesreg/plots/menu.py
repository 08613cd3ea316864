"""``result.plot``: every plot's name, arguments and help, and what it needs of the result."""

from collections.abc import Mapping
from typing import Any

from bayesreg.analysis import requirements as needs
from bayesreg.analysis.answers import Answers
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.errors import BayesregError
from bayesreg.plots import checks, estimates, fitted_curves, forest, group_effects, priors, studies, survival
from bayesreg.plots import draws as draw_plots
from bayesreg.plots.shares import Category

_CHAINS = [needs.BAYESIAN, needs.MARKOV_CHAINS]
_RESIDUALS = [needs.FORMULA, needs.NOT_RESAMPLED, needs.FITTED_TO_OUTCOME]
_NOT_A_PRIOR = needs.Requirement(
    lambda inference: inference.method != "prior",
    "under the priors alone, every group is like every other",
    "Use the model's reml(), glm() or sample()",
)
_GROUPS = [needs.FORMULA, needs.GROUP_TERMS, _NOT_A_PRIOR]
REQUIREMENTS: dict[str, list[needs.Requirement]] = {
    "halfeye": [],
    "histogram": [needs.DRAWS],
    "density": [needs.DRAWS],
    "pairs": [needs.DRAWS],
    "update": [needs.FORMULA, needs.POSTERIOR],
    "fit": [needs.FORMULA],
    "lines": [needs.FORMULA, needs.DRAWS],
    "resamples": [needs.RESAMPLES, needs.RESAMPLES_KEEP_ROWS],
    "survival": [needs.FORMULA, needs.TIME_TO_EVENT],
    "forest": [],
    "trace": _CHAINS,
    "rank": _CHAINS,
    "autocorrelation": _CHAINS,
    "running": _CHAINS,
    "energy": [*_CHAINS, needs.ENERGIES],
    "ppc": [needs.NOT_RESAMPLED, needs.REPLICATES],
    "qq": _RESIDUALS,
    "quantile_residuals": _RESIDUALS,
    "residuals": [needs.CLASSICAL_FIT],
    "caterpillar": _GROUPS,
    "shrinkage": _GROUPS,
}
_FOR_POOLED_FITS = ("halfeye", "forest", "histogram", "density", "pairs")
_FOR_COMPARISONS = ("halfeye", "forest", "fit", "lines")


@needs.hide_absent_verbs
class Plots:
    """The plots of a result, or of a comparison. Each returns a Matplotlib figure.

    Tab completion offers those that apply; asking for another says why it does not. These arguments recur:

    - ``terms``: the name of a term, or a list of names. By default all are shown, or the first of very many;
      of a model with no formula, those that the sampler found hardest.
    - ``level`` and ``interval``: the interval's probability and how its ends are placed, as in ``tidy``.
    - ``back_transform``: show a log or square-root outcome in its column's own units, as in ``predict``.
    - ``parameter``: show one parameter of the family, such as "sigma", in place of the mean, as in ``predict``.
    - ``category``: a label, or a list of them, to show only those of an ordinal or categorical outcome.
    - ``ax``: a Matplotlib Axes to draw on, for a plot of one panel.
    """

    def __init__(self, shown: Inference | Mapping[str, Inference]) -> None:
        self._is_comparison = not isinstance(shown, Inference)
        self._by_name: Mapping[str, Inference] = {shown.method: shown} if isinstance(shown, Inference) else shown
        self._inference = next(iter(self._by_name.values()))

    def _why_absent(self, name: str) -> str | None:
        if name not in REQUIREMENTS:
            return None
        if not self._is_comparison:
            pooling = [] if name in _FOR_POOLED_FITS else [needs.ONE_DATA_SET]
            return needs.explain_absence(f"plot.{name}", pooling + REQUIREMENTS[name], self._inference)
        if name in _FOR_COMPARISONS:
            return None
        return (
            f"A comparison has no plot.{name}: it draws one result. Choose one, as in comparison[name].plot.{name}()."
        )

    def halfeye(
        self, terms: Terms = None, *, at: Any = None, level: float = 0.95, interval: str = EQUAL_TAILED,
        back_transform: bool = False, category: Category = None, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw each term's density, above its estimate and two intervals.

        With ``at``, such as ``{"x": 2}``, draw predictions instead: the density of the mean at that point, beside that
        of a new observation; or that of each category's probability. Columns that ``at`` leaves out are held at typical
        values.
        """
        return estimates.halfeye(self._by_name, terms, at, level, interval, back_transform, category, ax)

    def histogram(
        self, terms: Terms = None, *, level: float = 0.95, interval: str = EQUAL_TAILED, bins: int | None = None,
        ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw a histogram of each term's draws, with the interval marked. ``terms`` may include "r_squared"."""
        return estimates.histogram(self._inference, terms, level, interval, bins, ax)

    def density(self, terms: Terms = None, *, ax: Any = None) -> Any:
        """Draw the density of each term's draws, with a curve for each chain."""
        return draw_plots.density(self._inference, terms, ax)

    def pairs(self, terms: Terms = None) -> Any:
        """Draw each pair of 2 to 10 terms against each other, with any divergent draws marked."""
        return draw_plots.pairs(self._inference, terms)

    def update(self, terms: Terms = None, *, ax: Any = None) -> Any:
        """Draw each parameter's prior, likelihood and posterior together, on the scale its prior was stated on."""
        return priors.update(self._inference, terms, ax)

    def fit(
        self, x: str | None = None, *, at: Any = None, by: str | None = None, level: float = 0.95,
        interval: str = EQUAL_TAILED, prediction: bool = True, back_transform: bool = False,
        parameter: str | None = None, category: Category = None, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw the fitted curve along the column ``x`` over the data, with a band for the mean.

        A second band is for a new observation, unless ``prediction`` is false or a ``parameter`` is drawn. By default
        ``x`` is the first column that the curve depends on.
        ``at`` holds other columns at given values, and for ``x`` marks both intervals at that point.
        ``by`` draws a curve for each level of a column. Unless one of them names a group, the mean is a typical
        group's, whose effects are zero, and a new observation comes from a new group. A group that is named keeps its
        own value of whatever is constant within groups, such as a subject's sex or a room's ward.

        An ordinal or categorical outcome has a curve for each category's probability, over its observed shares.
        """
        return fitted_curves.fit(
            self._by_name, x, at, by, level, interval, prediction, back_transform, parameter, category, ax
        )

    def lines(
        self, x: str | None = None, *, draws: int = 100, at: Any = None, by: str | None = None,
        back_transform: bool = False, parameter: str | None = None, category: Category = None, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw the mean along the column ``x`` under each of some ``draws``. ``at`` and ``by`` are as in ``fit``."""
        return fitted_curves.lines(self._by_name, x, draws, at, by, back_transform, parameter, category, ax)

    def resamples(self, x: str | None = None, *, count: int = 9, at: Any = None, category: Category = None) -> Any:
        """Draw a bootstrap's first ``count`` resamples, each with its fitted line along the column ``x``.

        Larger points were drawn more than once. ``at`` holds other columns at given values.
        """
        return fitted_curves.resamples(self._inference, x, count, at, category)

    def survival(
        self, by: str | None = None, *, level: float = 0.95, interval: str = EQUAL_TAILED, ax: Any = None
    ) -> Any:
        """Draw the fitted survival curve with its band, over Kaplan and Meier's.

        ``by`` is any column of the data, and gives a curve for each of its values. Each is the average of the curves
        of those rows, in their own groups, and so estimates what Kaplan and Meier's does. Under left or interval
        censoring the data's curve is Turnbull's, which slopes where the data do not say when it fell.
        """
        return survival.survival(self._inference, by, level, interval, ax)

    def forest(
        self, terms: Terms = None, *, label: str | None = None, at: Any = None, level: float = 0.95,
        interval: str = EQUAL_TAILED, exponentiate: bool = False, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw the terms' intervals on one axis, with their numbers and a line at no effect.

        By default the terms are the mean's coefficients, without the intercept. ``exponentiate`` shows log ratios as
        ratios, as in ``tidy``.

        Without ``terms``, one model with ``se()`` draws each study's estimate, the pooled one, and the interval for a
        new study's true effect, which needs group terms or ``sigma = TRUE``. ``label`` is the column that names the
        studies. With moderators, a factor sorts the studies into subgroups that are each pooled, and numbers are held
        at their means. ``at``, such as ``{"latitude": [20, 50]}``, pools at those values instead.
        """
        is_one_fit = not self._is_comparison and not self._inference.imputations
        if terms is None and is_one_fit and needs.KNOWN_ERRORS.is_met(self._inference):
            return studies.forest(self._inference, label, at, level, interval, exponentiate, ax)
        if label is not None or at is not None:
            raise BayesregError(
                "label= and at= are for the studies of one model with se(), drawn without terms=. For predictions at "
                "chosen values, use means(..., at=...).plot.forest()."
            )
        return forest.terms_forest(self._by_name, terms, level, interval, exponentiate, ax)

    def trace(self, terms: Terms = None, *, warmup: bool = False, ax: Any = None) -> Any:
        """Draw the path of each NUTS chain, from the start of the ``warmup`` if asked."""
        return draw_plots.trace(self._inference, terms, warmup, ax)

    def rank(self, terms: Terms = None, *, bins: int = 20, ax: Any = None) -> Any:
        """Draw how each NUTS chain's draws rank among all draws. Chains that agree are flat."""
        return draw_plots.rank(self._inference, terms, bins, ax)

    def autocorrelation(self, terms: Terms = None, *, lags: int = 40, ax: Any = None) -> Any:
        """Draw how much each NUTS draw resembles the ``lags`` draws before it."""
        return draw_plots.autocorrelation(self._inference, terms, lags, ax)

    def running(self, terms: Terms = None) -> Any:
        """Draw R-hat and the effective sample sizes, as they would have been after fewer NUTS draws."""
        return draw_plots.running(self._inference, terms)

    def energy(self, *, ax: Any = None) -> Any:
        """Draw the energies that NUTS visited, against how far one draw moves the energy."""
        return draw_plots.energy(self._inference, ax)

    def ppc(
        self, kind: str | None = None, *, draws: int | None = None, level: float = 0.95, seed: int | None = None,
        ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw the data beside ``draws`` data sets simulated from a classical fit, a prior or a posterior.

        ``kind`` is "density", "ecdf", "densities", "histograms", "boxplots", "polygons", "intervals",
        "rootogram" (counts), "calibration" (binomial), "survival" (censored outcomes) or "shares" (the only kind for
        categories). The default suits the family.
        """
        return checks.ppc(self._inference, kind, draws, level, seed, ax)

    def qq(self, *, seed: int | None = None, ax: Any = None) -> Any:
        """Draw the quantile residuals of a classical fit or a posterior against a uniform distribution."""
        return checks.qq(self._inference, seed, ax)

    def quantile_residuals(
        self, x: str | None = None, *, reference: bool = False, seed: int | None = None, ax: Any = None
    ) -> Any:
        """Draw the quantile residuals against the ranked prediction, or any column ``x``, with running quartiles.

        ``reference`` adds a panel of data simulated from the model, to show what chance alone does.
        """
        return checks.quantile_residuals(self._inference, x, reference, seed, ax)

    def residuals(self) -> Any:
        """Draw R's four plots of a classical fit.

        They are the residuals against fitted values, a normal Q-Q plot, scale against location, and the residuals
        against leverage. With censoring, truncation, a hurdle, ordered categories, the lognormal or the Weibull, the
        residuals are quantile residuals on the normal scale. Categories in no order have none.
        """
        return checks.standard_residuals(self._inference)

    def caterpillar(
        self, group: str | None = None, *, level: float = 0.95, total: bool = False, interval: str = EQUAL_TAILED,
        ax: Any = None,
    ) -> Any:  # fmt: skip
        """Draw ``group_effects(group, total=total)``, in order of size."""
        return group_effects.caterpillar(self._inference, group, level, total, interval, ax)

    def shrinkage(self, group: str | None = None, *, parameter: str | None = None, ax: Any = None) -> Any:
        """Draw how far pooling moved each group from what its own rows say.

        The axes are the first two effects of the grouping ``group``; or, if it has one, that and the group's size.
        The pooled points are those of ``group_effects(total=True)``; of ``group_effects()`` where there are no totals.
        ``parameter`` chooses among several formulas with group terms; by default it is the first. Under
        the categorical family it is a category's label.
        """
        return group_effects.shrinkage(self._inference, group, parameter, ax)


class MeansPlots:
    """The plots of some means or contrasts. ``level``, ``interval`` and ``ax`` are as in a result's plots."""

    def __init__(self, by_name: Mapping[str, Answers]) -> None:
        self._by_name = by_name

    def forest(
        self, *, level: float = 0.95, interval: str = EQUAL_TAILED, exponentiate: bool = False, ax: Any = None
    ) -> Any:
        """Draw each row's interval on one axis, with its numbers. Contrasts have a line at no effect.

        Ratios are on a log axis. ``exponentiate`` shows the means of a log outcome as geometric means, and their
        differences as ratios.
        """
        return forest.answers_forest(self._by_name, level, interval, exponentiate, ax)

    def halfeye(self, *, level: float = 0.95, interval: str = EQUAL_TAILED, ax: Any = None) -> Any:
        """Draw each row's density, above its estimate and two intervals, with a panel for each level of ``by``."""
        return forest.answers_halfeye(self._by_name, level, interval, ax)
