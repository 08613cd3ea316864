"""Plots of draws by chain, and of the sampler's own statistics."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.diagnostics import MAX_R_HAT, MIN_ESS
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms
from bayesreg.arguments import Array, check_count
from bayesreg.bayes.chains import Chains
from bayesreg.errors import BayesregError
from bayesreg.plots import curves
from bayesreg.plots.figures import chains, distributions, theme
from bayesreg.plots.terms import DEFAULT_PANELS, chosen_terms, left_out

_DEFAULT_PAIR_TERMS = 6
_MAX_PAIR_TERMS = 10
_MAX_LAGS = 10_000
_MAX_RANK_BINS = 200
_RUNNING_STOPS = 20


def _by_term(inference: Inference, terms: Terms, most: int = DEFAULT_PANELS) -> dict[str, Array]:
    """Each chosen term's values, as chains by draws. A fixed one would look like a stuck chain, so it is left out."""
    spec, pooled = inference.spec, inference.sample.values
    values = pooled.reshape(inference.chain_count, -1, pooled.shape[1])
    chosen = chosen_terms(inference, terms, most, inference.fixed)
    return {spec.parameters[index].name: values[:, :, index] for index in chosen}


def _left_out(inference: Inference, terms: Terms, most: int = DEFAULT_PANELS) -> str:
    return left_out(inference.spec, terms, most, inference.fixed)


def _markov_chains(inference: Inference) -> Chains:
    assert inference.chains is not None
    return inference.chains


def density(inference: Inference, terms: Terms, ax: Any) -> Any:
    count, shown = inference.chain_count, min(inference.chain_count, len(theme.CYCLE))
    if count == 1:
        colors, words = [theme.METHOD_COLORS[inference.method]], f"{inference.title}."
    else:
        colors = [chains.chain_color(k) for k in range(shown)]
        words = f"{inference.title}, by chain. Chains should give the same curve."
    if shown < count:
        words += f" The first {shown} of {count:,} chains are shown."
    by_panel = {
        term: [distributions.Curve(f"chain {k}", color, *curves.smooth(values[k])) for k, color in enumerate(colors)]
        for term, values in _by_term(inference, terms).items()
    }
    return distributions.densities(by_panel, words + _left_out(inference, terms), ax, fill=count == 1)


def pairs(inference: Inference, terms: Terms) -> Any:
    by_term = {term: values.ravel() for term, values in _by_term(inference, terms, _DEFAULT_PAIR_TERMS).items()}
    if not 2 <= len(by_term) <= _MAX_PAIR_TERMS:
        raise BayesregError(f"pairs needs from 2 to {_MAX_PAIR_TERMS} terms; got {len(by_term)}.")
    if inference.has_markov_chains:
        run = _markov_chains(inference)
        diverging = run.diverging[:, run.tune :].ravel()
    else:
        diverging = np.zeros(len(inference.sample), dtype=bool)
    color = theme.METHOD_COLORS[inference.method]
    return chains.pairs(by_term, diverging, color, _left_out(inference, terms, _DEFAULT_PAIR_TERMS))


def trace(inference: Inference, terms: Terms, warmup: bool, ax: Any) -> Any:
    spec, run = inference.spec, _markov_chains(inference)
    first = 0 if warmup else run.tune
    chosen = chosen_terms(inference, terms, fixed=inference.fixed)
    by_term = {spec.parameters[index].name: run.trace[:, first:, index] for index in chosen}
    return chains.traces(by_term, run.diverging[:, first:], run.tune - first, _left_out(inference, terms), ax)


def rank(inference: Inference, terms: Terms, bins: int, ax: Any) -> Any:
    count, by_term = check_count("bins", bins, 2, _MAX_RANK_BINS), {}
    edges = np.linspace(0, 1, count + 1)
    for term, values in _by_term(inference, terms).items():
        ranks = special.ndtr(arviz_stats.rank_normalized(values)[0])
        by_term[term] = (edges[1:] + edges[:-1]) / 2, np.array([np.histogram(chain, edges)[0] for chain in ranks])
    # A bin's count of independent draws is about Poisson, so its variance is its mean.
    expected = values.shape[1] / count
    band = expected - 1.96 * expected**0.5, expected + 1.96 * expected**0.5
    words = "Chains should share the ranks evenly. Independent draws would stay in the band 95% of the time."
    words += _left_out(inference, terms)
    return chains.by_chain(by_term, ("rank among all draws", "draws"), expected, words, ax, band)


def autocorrelation(inference: Inference, terms: Terms, lags: int, ax: Any) -> Any:
    count, by_term = check_count("lags", lags, most=_MAX_LAGS) + 1, {}
    for term, values in _by_term(inference, terms).items():
        correlations = np.nan_to_num(arviz_stats.autocorrelation(values)[:, :count], nan=1.0)
        by_term[term] = np.arange(correlations.shape[1]), correlations
    words = "Chains should forget within a few draws." + _left_out(inference, terms)
    return chains.by_chain(by_term, ("lag", "autocorrelation"), 0.0, words, ax)


def running(inference: Inference, terms: Terms) -> Any:
    by_term = _by_term(inference, terms)
    values = np.stack(list(by_term.values()), axis=2)
    stops = np.unique(np.linspace(0, values.shape[1], _RUNNING_STOPS + 1)[1:].astype(int))
    history = np.array([arviz_stats.convergence(values[:, :stop]) for stop in stops])
    histories = dict(zip(by_term, history.transpose(1, 0, 2), strict=True))
    return chains.running(stops, histories, (MAX_R_HAT, MIN_ESS, MIN_ESS), _left_out(inference, terms))


def energy(inference: Inference, ax: Any) -> Any:
    energies = _markov_chains(inference).statistic("energy")
    centered, changes = (energies - energies.mean()).ravel(), np.diff(energies).ravel()
    shown = [
        distributions.Curve("energy, about its mean", theme.BLUE, *curves.smooth(centered)),
        distributions.Curve("change from one draw to the next", theme.ORANGE, *curves.smooth(changes)),
    ]
    bfmi = arviz_stats.bfmi(energies)
    fractions = ", ".join(f"{value:.2f}" for value in bfmi)
    if len(bfmi) > len(theme.CYCLE):
        fractions = f"from {min(bfmi):.2f} to {max(bfmi):.2f} in {len(bfmi):,} chains"
    words = f"If the changes are much narrower than the energies, the tails are explored slowly. E-BFMI: {fractions}."
    return distributions.densities({"": shown}, words, ax, x_labels={"": "energy"})
