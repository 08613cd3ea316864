"""Models of several formulas, and one with fixed parameters, through every verb and plot."""

import pytest
from contracts import promises
from contracts.forms import Form, fit_of, with_formula_for

SIGMA_BY_SITE = Form("y ~ x + g; sigma ~ (1 | site)", "sigma", ("sigma_Intercept",), ("sigma_Intercept",))
FIXED = with_formula_for("sigma", fixed=(("g[T.c]", 0.3), ("nu", 4.0)))
EVERY_METHOD = ["glm", "cases", "prior", "posterior"]
CASES = [("gaussian", method, with_formula_for("sigma")) for method in EVERY_METHOD]
CASES += [("zero_inflated_poisson", method, with_formula_for("zero_prob")) for method in EVERY_METHOD]
CASES += [("gaussian", method, SIGMA_BY_SITE) for method in ("prior", "posterior")]
CASES += [("student", method, FIXED) for method in ("prior", "posterior")]


@pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
@pytest.mark.parametrize(("family", "method", "form"), CASES, ids=str)
def test_every_verb_and_plot_keeps_its_promise(family, method, form, tmp_path):
    fit = fit_of(family, None, method, form)
    promises.recovers_the_truth(fit)
    promises.keeps_every_promise(fit)
    promises.survives_saving(fit, tmp_path)
    promises.makes_every_plot(fit.result, promises.PLOTS_OF_THE_FAMILY if family == "zero_inflated_poisson" else None)
