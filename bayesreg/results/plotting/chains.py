"""Plots of draws by chain, and of the sampler's own statistics."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.diagnostics import MAX_R_HAT, MIN_ESS
from bayesreg.arguments import Array, check_count
from bayesreg.errors import BayesregError
from bayesreg.plots.figures import chains, distributions, theme
from bayesreg.results.bayesian import MarkovChains
from bayesreg.results.drawn import Drawn
from bayesreg.results.plotting import curves
from bayesreg.results.plotting.estimates import DEFAULT_PANELS, Plots, Terms, chosen_terms, left_out

_PAIR_TERMS = 6
_MOST_LAGS = 10_000


class DensityPlots(Plots):
    """Plots of draws that need not be Markov chains."""

    _result: Drawn

    def _by_term(self, terms: Terms, most: int = DEFAULT_PANELS, values: Array | None = None) -> dict[str, Array]:
        if values is None:
            draws = self._result._uncertainty.values
            values = draws.reshape(self._result._chain_count, -1, draws.shape[1])
        return {self._spec.labels[index]: values[:, :, index] for index in chosen_terms(self._result, terms, most)}

    def _diverging(self) -> Array:
        return np.zeros(len(self._result._uncertainty), dtype=bool)

    def density(self, terms: Terms = None, *, ax: Any = None) -> Any:
        """Each term's density, with a curve for each chain."""
        single = self._result._chain_count == 1
        by_panel = {
            term: [
                distributions.Curve(
                    f"chain {k}", self._color if single else chains.chain_color(k), *curves.smooth(draws)
                )
                for k, draws in enumerate(values[: len(theme.CYCLE)])
            ]
            for term, values in self._by_term(terms).items()
        }
        words = (
            f"{self._result._title}."
            if single
            else f"{self._result._title}, by chain. Chains should give the same curve."
        )
        if (chain_count := self._result._chain_count) > len(theme.CYCLE):
            words += f" The first {len(theme.CYCLE)} of {chain_count:,} chains are shown."
        return distributions.densities(by_panel, words + left_out(self._result, terms), ax, fill=single)

    def pairs(self, terms: Terms = None) -> Any:
        """Each pair of terms against each other, with any divergent draws marked."""
        by_term = {term: values.ravel() for term, values in self._by_term(terms, _PAIR_TERMS).items()}
        if not 2 <= len(by_term) <= 10:
            raise BayesregError(f"pairs needs from 2 to 10 terms; got {len(by_term)}.")
        return chains.pairs(by_term, self._diverging(), self._color, left_out(self._result, terms, _PAIR_TERMS))


class ChainPlots(DensityPlots):
    """Plots for diagnosing NUTS."""

    _result: MarkovChains

    def _diverging(self) -> Array:
        return self._result._chains.statistic("diverging").ravel()

    def trace(self, terms: Terms = None, *, warmup: bool = False, ax: Any = None) -> Any:
        """Each chain's path, from the start of the ``warmup`` if asked."""
        run = self._result._chains
        first = 0 if warmup else run.tune
        return chains.traces(
            self._by_term(terms, values=run.trace[:, first:]),
            run.statistics["diverging"][:, first:],
            run.tune - first,
            left_out(self._result, terms),
            ax,
        )

    def rank(self, terms: Terms = None, *, bins: int = 20, ax: Any = None) -> Any:
        """How each chain's draws rank among all draws. Chains that agree are flat."""
        count, by_term = check_count("bins", bins, 2, 200), {}
        edges = np.linspace(0, 1, count + 1)
        for term, values in self._by_term(terms).items():
            ranks = special.ndtr(arviz_stats.rank_normalized(values)[0])
            by_term[term] = (edges[1:] + edges[:-1]) / 2, np.array([np.histogram(chain, edges)[0] for chain in ranks])
        even = values.shape[1] / count
        words = "Chains should share the ranks evenly. Independent draws would stay in the band 95% of the time."
        return chains.by_chain(
            by_term,
            ("rank among all draws", "draws"),
            even,
            words + left_out(self._result, terms),
            ax,
            (even - 1.96 * even**0.5, even + 1.96 * even**0.5),
        )

    def autocorrelation(self, terms: Terms = None, *, lags: int = 40, ax: Any = None) -> Any:
        """How much each draw resembles the ones before it."""
        count, by_term = check_count("lags", lags, most=_MOST_LAGS) + 1, {}
        for term, values in self._by_term(terms).items():
            correlations = np.nan_to_num(arviz_stats.autocorrelation(values)[:, :count], nan=1.0)
            by_term[term] = np.arange(correlations.shape[1]), correlations
        words = "Chains should forget within a few draws." + left_out(self._result, terms)
        return chains.by_chain(by_term, ("lag", "autocorrelation"), 0.0, words, ax)

    def running(self, terms: Terms = None) -> Any:
        """R-hat and the effective sample sizes, as they would have been after fewer draws."""
        by_term = self._by_term(terms)
        values = np.stack(list(by_term.values()), axis=2)
        stops = np.unique(np.linspace(0, values.shape[1], 21)[1:].astype(int))
        history = np.array([arviz_stats.convergence(values[:, :stop]) for stop in stops])
        histories = dict(zip(by_term, history.transpose(1, 0, 2), strict=True))
        return chains.running(stops, histories, (MAX_R_HAT, MIN_ESS, MIN_ESS), left_out(self._result, terms))

    def energy(self, *, ax: Any = None) -> Any:
        """The energies visited, against how far one draw moves the energy."""
        energy = self._result._chains.statistic("energy")
        shown = [
            distributions.Curve("energy, about its mean", theme.BLUE, *curves.smooth((energy - energy.mean()).ravel())),
            distributions.Curve(
                "change from one draw to the next", theme.ORANGE, *curves.smooth(np.diff(energy).ravel())
            ),
        ]
        bfmi = self._result.diagnose().bfmi
        fractions = ", ".join(f"{value:.2f}" for value in bfmi)
        if len(bfmi) > len(theme.CYCLE):
            fractions = f"from {min(bfmi):.2f} to {max(bfmi):.2f} in {len(bfmi):,} chains"
        words = (
            f"If the changes are much narrower than the energies, the tails are explored slowly. E-BFMI: {fractions}."
        )
        return distributions.densities({"": shown}, words, ax, x_labels={"": "energy"})
