"""Categories, times, hurdles, additions and links through every method, and every result through every verb it has."""

import functools

import numpy as np
import pandas as pd
import pytest
from contracts import promises
from contracts.forms import METHODS
from contracts.promises import SUMMARY, prints, public, shows_its_numbers, within
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from outcomes import ADDITIONS, FAMILIES, KINDS
from scipy import stats
from support import ERRORS

import bayesreg as br

PLAIN, GROUPED = "x + g", "x + g + (1 | site)"
CASES = [
    (kind, method, PLAIN) for kind in KINDS for method in ("glm", "robust", "cases", "parametric", "prior", "posterior")
]
CASES += [(kind, "posterior", GROUPED) for kind in KINDS]
CASES += [
    (kind, method, f"{PLAIN}; {name} ~ z")
    for kind in (*FAMILIES, ADDITIONS[0], ADDITIONS[7])
    for name in [name for name in kind.scalars if "[" not in name][-1:]
    for method in ("glm", "posterior")
]
NEW = promises.NEW.assign(z=0.0, n=10, s=0.5)
# Verbs that take arguments, and those that the test below holds to more than a finite answer.
ARGUMENTS = {
    "survival": ([1.0, 2.0], NEW), "hypothesis": ("x = 0",), "kfold": (2,),
}  # fmt: skip
ELSEWHERE = {
    "plot",
    "log_evidence",
    "bayes_factor",
    "save",
    "report",
    "formula",
    "seed",
    "failed",
    "priors",
    "predictive_check",
    "residuals",
    "to_arviz",
}
pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")


@functools.cache
def fit_of(number):
    kind, method, right = CASES[number]
    data = kind.data(group_sd=0.3 * (right == GROUPED))
    return data, METHODS[method](kind.model(right, data))


def named(number):
    return " ".join(map(str, CASES[number]))


@pytest.mark.parametrize("number", range(len(CASES)), ids=named)
def test_the_shared_verbs_keep_their_contract(number, tmp_path):
    (kind, method, right), (data, result) = CASES[number], fit_of(number)
    table = result.tidy()
    assert (table.lower < table.upper).all()
    prints(result, result.formula, "240 rows", *table.index)
    shows_its_numbers(repr(result), table)
    assert 0 <= result.r_squared().lower <= result.r_squared().estimate <= 1
    if method != "prior":
        for term in kind.truth.keys() & set(table.index):
            assert abs(table.estimate[term] - kind.truth[term]) < ERRORS * table.std_error[term], term
    for what in ("link", "mean", "prediction"):
        found = result.predict(NEW, what)
        assert list(found.columns) == [*SUMMARY, "extrapolates"]
        assert (found.lower <= found.upper).all()
        pd.testing.assert_frame_equal(result.predict(NEW[1:], what), found.loc[["second"]], rtol=1e-6)
    means = result.means("g").tidy()
    at_means = result.predict(NEW[:1].assign(x=data.x.mean(), z=data.z.mean()), groups=False)
    assert (means.lower <= means.upper).all()
    if not (kind.family in ("binomial", "beta_binomial") and "trunc" in result.formula):  # The trials then matter.
        assert_allclose(means.estimate[: len(at_means)], at_means.estimate, rtol=1e-6)
    if kind.family in ("ordinal", "categorical"):
        assert_allclose(means.estimate.groupby(level=0).sum(), 1)
        assert_allclose(result.predict(NEW).estimate.groupby(level=0).sum(), 1)
        assert_allclose(
            result.marginal_effects(point="mean" if method == "prior" else None).estimate.groupby(level=[0, 1]).sum(),
            0,
            atol=1e-6,
        )
    loaded = br.load(result.save(tmp_path / "result"))
    assert repr(loaded) == repr(result)
    pd.testing.assert_frame_equal(loaded.predict(NEW), result.predict(NEW))
    later = kind.model(right, kind.data(seed=9).eval("site = site + 100"), priors=result.to_priors(2))
    assert "default" not in repr(later)
    if method == "glm" and right == PLAIN:  # At its maximum, twice the gain over the truth is chi-squared.
        gain = result.glance().log_lik - kind.score(data, data.eta.to_numpy()).sum()
        assert 0 < 2 * gain < stats.chi2.isf(1e-5, len(table))


@pytest.mark.parametrize(
    "number", [k for k, case in enumerate(CASES) if case[1] not in ("robust", "parametric")], ids=named
)
def test_every_verb_a_result_offers_answers(number):
    (kind, method, _), (data, result) = CASES[number], fit_of(number)
    for name in sorted(set(public(result)) - ELSEWHERE - {"predict", "check_residuals", "predict_draws"}):
        if (name, method, kind.link) == ("marginal_effects", "prior", "inverse"):  # Some prior means are infinite.
            with pytest.raises(br.BayesregError, match="overflow"):
                result.marginal_effects()
            continue
        found = getattr(result, name)(*ARGUMENTS.get(name, ()))
        if isinstance(found, pd.DataFrame) and "lower" in found:
            assert (found.lower <= found.upper).all(), name
        else:
            assert len(repr(found)) > 20, name
        if name in ("loo", "kfold"):  # A true model predicts a little worse than the truth itself does.
            gaps = found.pointwise - kind.score(data, data.eta.to_numpy())
            assert -40 < gaps.sum() < ERRORS * gaps.std() * np.sqrt(len(gaps))
    if method in ("glm", "posterior"):
        within(result.check_residuals(simulations=200, seed=1).table.p_value, 1e-5, 1)  # The model is true.
        if kind.family != "categorical":
            assert stats.kstest(result.residuals("quantile", seed=1), "uniform").pvalue > 1e-5
            within(result.predictive_check("median", "g", draws=50, seed=1).p_value, 0, 1)
    if method != "glm":
        assert result.predict_draws(NEW, "prediction").sizes["row"] == 2
    if method == "posterior":
        assert np.isfinite(next(iter(result.to_arviz()["log_likelihood"].data_vars.values()))).all()


@pytest.mark.parametrize(
    "number",
    [
        k
        for k, (kind, method, right) in enumerate(CASES)
        if method == "posterior" and right == PLAIN and kind.link is None
    ]
    + [CASES.index((FAMILIES[0], method, PLAIN)) for method in ("glm", "cases", "prior", "posterior")],
    ids=named,
)
def test_every_plot_of_the_outcome_is_made(number):
    result = fit_of(number)[1]
    for name in {"fit", "ppc", "survival", "forest", "resamples"} & set(public(result.plot)):
        figure = getattr(result.plot, name)()
        assert isinstance(figure, Figure), name
        assert all(np.isfinite(axes.viewLim.bounds).all() for axes in figure.axes), name
        assert any(axes.has_data() for axes in figure.axes), name
