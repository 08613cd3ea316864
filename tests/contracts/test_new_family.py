"""A family is one file and one line in a table: everything else must then work, and on the kernel."""

import numpy as np
import pytest
from bayes import test_kernel as kernel_tests
from contracts import promises
from contracts.forms import GROUPED, PLAIN, fit_of, with_formula_for
from contracts.logistic_family import LogisticFamily
from numpy.testing import assert_allclose
from scipy import stats
from support import simulated

import bayesreg as br
from bayesreg.families import FAMILIES

VARYING = with_formula_for("scale")
CASES = [(method, PLAIN) for method in ("glm", "robust", "cases", "parametric", "prior", "posterior", "laplace")]
CASES += [("glm", VARYING), ("posterior", VARYING), ("posterior", GROUPED)]


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(FAMILIES, "logistic", LogisticFamily())


@pytest.mark.filterwarnings("ignore:(?!.*general engine):bayesreg.BayesregWarning")
@pytest.mark.parametrize(("method", "form"), CASES, ids=str)
def test_it_keeps_every_promise(method, form, tmp_path):
    fit = fit_of("logistic", None, method, form)
    if method in ("posterior", "laplace"):
        assert fit.result._record.engine == "kernel"
    promises.recovers_the_truth(fit)
    promises.keeps_every_promise(fit)
    promises.survives_saving(fit, tmp_path)
    if method == "posterior" and form is PLAIN:
        promises.makes_every_plot(fit.result, promises.PLOTS_OF_THE_FAMILY)


def test_its_maximum_is_scipys():
    data = simulated("logistic")
    assert_allclose(br.Model("y ~ 1", data, "logistic").glm().tidy().estimate, stats.logistic.fit(data.y), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
def test_its_kernel_is_its_to_pymc():
    for form in (PLAIN, VARYING):
        model = br.Model(form.formula, simulated("logistic"), "logistic")
        kernel_tests.test_density_and_gradient_are_those_of_to_pymc(model)
    kernel_tests.test_the_grouped_density_is_that_of_to_pymc("logistic", "x + (1 | site); scale ~ z", {})


@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
def test_its_to_pymc_has_scipys_density_and_can_be_drawn_from():
    import pymc as pm

    data, priors = simulated("logistic"), {"Intercept": "constant(1)", "scale": "constant(2)"}
    model, expected = br.Model("y ~ 1", data, "logistic", priors=priors).to_pymc(), stats.logistic(1, 2)
    assert_allclose(model.logp().eval(mode="FAST_COMPILE"), expected.logpdf(data.y).sum())
    drawn = pm.draw(model["y"], 10, random_seed=1, mode="FAST_COMPILE")
    assert drawn.shape == (10, len(data))
    assert stats.kstest(np.ravel(drawn), expected.cdf).pvalue > 1e-4
