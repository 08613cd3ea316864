"""Does each term move all of an ordinal model's thresholds alike? A score test, so nothing is fitted again.

The wider model is P(y <= k) = F(threshold k - eta + x'g_k). With f_k the density at threshold k and p_k the chance of
category k, a row's score in that threshold, and the information about it and its neighbour, are

    s_k = f_k ([y = k] / p_k - [y = k + 1] / p_{k+1}),
    I_kk = f_k² (1 / p_k + 1 / p_{k+1}),    I_k,k+1 = -f_k f_{k+1} / p_{k+1}.

The score in g_k is Σ x s_k. What the model's own thresholds and coefficients explain of it is taken out (Neyman's
C(alpha) test), so the estimate need not be the maximum: it may be a posterior's centre, or a draw with group effects.
"""

import numpy as np
from scipy import special

from bayesreg.analysis.directions import MAX_PREDICTORS
from bayesreg.analysis.findings import FLAG_BELOW, PROPORTIONAL_ODDS, Finding
from bayesreg.analysis.residuals import PlugIn
from bayesreg.arguments import Array, Indices, blocks, generator
from bayesreg.errors import listing

_FEWEST_IN_A_CATEGORY, _MOST_CATEGORIES = 5, 11
_WORTH_SIMULATING = 0.1
_SMALLEST_CHANCE = 1e-12
_ROUNDING = 1e-9


def check_proportional_odds(model: PlugIn, simulations: int, seed: int) -> tuple[list[Finding], list[str]]:
    """The finding, with Bonferroni over the terms; and a sentence for each thing that was left untested."""
    spec, untested = model.spec, []
    terms = [parameter.term for parameter in spec.parameters[spec.mean.coefficients.places]]
    if not terms or len(spec.family.categories) < 3:
        return [], []
    cuts = _kept_thresholds(np.bincount(spec.y.astype(np.intp)))
    if len(cuts) < 2:
        return [], [f"Proportional odds are not tested: that needs three categories of {_FEWEST_IN_A_CATEGORY} rows."]
    if len(cuts) + 1 < len(spec.family.categories):
        untested.append(f"For the test of proportional odds, neighbouring categories were merged into {len(cuts) + 1}.")
    if len(names := list(dict.fromkeys(terms))) > MAX_PREDICTORS:
        untested.append(f"Proportional odds are tested for the first {MAX_PREDICTORS} of {len(names):,} terms.")
    test = _ScoreTest(model, cuts, {name: np.array(terms) == name for name in names[:MAX_PREDICTORS]})
    if not test.names:
        return [], untested
    (statistics,) = test.statistics(np.searchsorted(cuts, spec.y)[None])
    by_term = special.chdtrc(test.df, statistics)
    worst = int(np.lexsort((-statistics, by_term))[0])
    p_value = min(1.0, len(by_term) * float(by_term[worst]))
    if p_value < _WORTH_SIMULATING:  # Where a level seldom meets a category, the chi-square's tail is too light.
        p_value = max(
            p_value, float(np.mean(test.smallest_p_values(simulations, seed) <= by_term[worst] * (1 + _ROUNDING)))
        )
    words = f"the effect of {test.names[worst]} differs most between the thresholds, of {len(by_term):,} tried"
    failed = [name for name, p in zip(test.names, by_term, strict=True) if len(by_term) * p < FLAG_BELOW]
    if p_value < FLAG_BELOW:
        words = f"the effect of {test.names[worst]} differs between the thresholds"
    remedy = f"try family='categorical', which gives each category its own coefficients for {listing(failed)}"
    return [Finding(PROPORTIONAL_ODDS, statistics[worst] / test.df[worst], 1.0, p_value, words, remedy)], untested


def _kept_thresholds(counts: Indices) -> Indices:
    """Those that are left when rare categories join their neighbours. The merged outcome has the same model."""
    many = np.count_nonzero(counts) > _MOST_CATEGORIES
    fewest = max(_FEWEST_IN_A_CATEGORY, counts.sum() / _MOST_CATEGORIES if many else 0)
    kept, passed = [], 0
    for threshold, below in enumerate(np.cumsum(counts)):
        if min(below - passed, counts.sum() - below) >= fewest:
            kept.append(threshold)
            passed = below
    return np.array(kept, dtype=np.intp)


class _ScoreTest:
    """Scores are laid out by threshold, and within each by column: a constant, and then the design's."""

    def __init__(self, model: PlugIn, cuts: Indices, columns_by_term: dict[str, Array]) -> None:
        link, matrix = model.spec.family.link, model.spec.encoded.mean.matrix
        distances = np.array(model.distribution.parameters)[cuts, None] - model.eta
        self.cumulative, densities = link.inverse(distances), link.slope(distances)
        chances = np.maximum(np.diff(self.cumulative, axis=0, prepend=0.0, append=1.0), _SMALLEST_CHANCE)
        self.if_below, self.if_above = densities / chances[:-1], densities / chances[1:]
        self.columns = np.column_stack([np.ones(len(matrix)), matrix - matrix.mean(axis=0)])
        self.columns /= np.maximum(np.linalg.norm(self.columns, axis=0), 1e-300)

        information = self._information(densities)
        each, unit = np.eye(len(cuts)), np.eye(self.columns.shape[1])
        fitted = np.hstack([np.kron(each, unit[:, :1]), np.kron(np.ones((len(cuts), 1)), unit[:, 1:])])
        fitted = _whitened(fitted, information)
        self.contrasts: dict[str, Array] = {}
        for name, chosen in columns_by_term.items():
            added = np.kron(each[:, 1:], unit[:, 1:][:, chosen])
            if (new := _whitened(added - fitted @ (fitted.T @ (information @ added)), information)).size:
                self.contrasts[name] = new
        self.names, self.df = list(self.contrasts), np.array([each.shape[1] for each in self.contrasts.values()])

    def _information(self, densities: Array) -> Array:
        count, width = len(densities), self.columns.shape[1]
        information = np.zeros((count, width, count, width))
        for k, density in enumerate(densities):
            information[k, :, k] = (self.columns.T * (density * (self.if_below[k] + self.if_above[k]))) @ self.columns
            if k:
                shared = (self.columns.T * (density * self.if_above[k - 1])) @ self.columns
                information[k, :, k - 1] = information[k - 1, :, k] = -shared
        return information.reshape(count * width, -1)

    def statistics(self, codes: Indices) -> Array:
        """Data sets by terms, from merged categories as data sets by rows."""
        pairs = enumerate(zip(self.if_below, self.if_above, strict=True))
        scores = np.hstack(
            [((codes == k) * below - (codes == k + 1) * above) @ self.columns for k, (below, above) in pairs]
        )
        return np.column_stack([np.sum((scores @ contrast) ** 2, axis=1) for contrast in self.contrasts.values()])

    def smallest_p_values(self, simulations: int, seed: int) -> Array:
        """Over the terms, in each data set simulated from the model."""
        rng, rows, found = generator(seed, "proportional odds"), len(self.columns), []
        for batch in blocks(simulations, rows):
            ranks = rng.random((batch.stop - batch.start, rows))
            codes = np.sum(ranks > self.cumulative[:, None], axis=0)
            found.append(special.chdtrc(self.df, self.statistics(codes)).min(axis=1))
        return np.concatenate(found)


def _whitened(directions: Array, information: Array) -> Array:
    """Combinations of the ``directions`` whose scores are uncorrelated, with a variance of 1."""
    sizes, axes = np.linalg.eigh(directions.T @ information @ directions)
    informed = sizes > _ROUNDING * information.diagonal().max()
    return np.asarray(directions @ (axes[:, informed] / np.sqrt(sizes[informed])))
