"""A verb or a plot that does not apply is absent, and asking for it says why and what to do."""

import functools
import pydoc
import warnings

import pytest
from support import run_python, simulated

import bayesreg as br

MODEL = br.Model("y ~ x", simulated(rows=60))
GROUPED = br.Model("y ~ x + (1 | site)", simulated(group_sd=1))
MAKERS = {
    "ols": MODEL.ols,
    "glm": br.Model("y ~ x", simulated("poisson"), "poisson").glm,
    "bootstrap": lambda: MODEL.bootstrap(50, seed=1),
    "prior": lambda: MODEL.sample_prior(50, seed=1),
    "prior by NUTS": lambda: MODEL.sample_prior(sampler="nutpie", seed=1),
    "grouped prior": lambda: GROUPED.sample_prior(50, seed=1),
    "laplace": lambda: MODEL.sample(sampler="laplace", seed=1),
    "posterior": lambda: MODEL.sample(seed=1),
    "grouped": lambda: GROUPED.sample(seed=1),
}
CLASSICAL, PRIORS = {"ols", "glm"}, {"prior", "prior by NUTS", "grouped prior"}
POSTERIORS, NUTS = {"laplace", "posterior", "grouped"}, {"prior by NUTS", "posterior", "grouped"}
# As the manual's table of verbs has it.
VERBS = {
    "formula tidy glance r_squared summary predict hypothesis marginal_effects to_priors save report plot": set(MAKERS),
    "means": set(MAKERS),
    "seed draws predict_draws": set(MAKERS) - CLASSICAL,
    "failed": {"bootstrap"},
    "influence vif design_matrix hat_matrix covariance": CLASSICAL,
    "sums_of_squares": {"ols"},
    "residuals check_residuals": CLASSICAL | POSTERIORS,
    "predictive_check": CLASSICAL | PRIORS | POSTERIORS,
    "predictive_summary": PRIORS,
    "diagnose": NUTS,
    "priors pymc_draws to_arviz": PRIORS | POSTERIORS,
    "loo kfold sensitivity log_evidence bayes_factor": POSTERIORS,
    "group_effects icc": {"grouped"},
}
PLOTS = {
    "halfeye forest fit": set(MAKERS),
    "histogram density pairs lines": set(MAKERS) - CLASSICAL,
    "resamples": {"bootstrap"},
    "update": POSTERIORS,
    "trace rank autocorrelation running energy": NUTS,
    "ppc": CLASSICAL | PRIORS | POSTERIORS,
    "qq quantile_residuals": CLASSICAL | POSTERIORS,
    "residuals": CLASSICAL,
    "caterpillar shrinkage": {"grouped"},
}


@functools.cache
def result_of(kind):
    return MAKERS[kind]()


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_result_offers_what_applies_and_explains_the_rest(kind):
    result = result_of(kind)
    for thing, table in ((result, VERBS), (result.plot, PLOTS)):
        applies = {name: kind in kinds for names, kinds in table.items() for name in names.split()}
        assert public(thing) == {name for name in applies if applies[name]}
        for name in applies:
            assert hasattr(thing, name) == applies[name]
            if not applies[name]:
                with pytest.raises(br.BayesregError, match=rf"^This .+ has no (plot\.)?{name}: .+\. .+\.$"):
                    getattr(thing, name)


@pytest.mark.parametrize(
    ("kind", "ask", "words"),
    [
        ("posterior", lambda result: result.icc(), r"no group terms.*\(1 \| school\)"),
        ("grouped prior", lambda result: result.icc(), r"not seen the groups.*sample\(\)"),
        ("laplace", lambda result: result.diagnose(), "draws are independent.*sampler='nutpie'"),
        ("laplace", lambda result: br.teaching.r_hat_steps(result, "x"), "got independent draws"),
        ("ols", lambda result: result.draws(), r"from theory.*bootstrap\(\)"),
        ("glm", lambda result: result.sums_of_squares(), "least squares.*deviance"),
        ("bootstrap", lambda result: result.plot.qq(), r"ols\(\) or glm\(\)"),
        ("posterior", lambda result: br.compare(a=result).plot.trace(), r"comparison\[name\].plot.trace"),
    ],
)
def test_the_refusal_gives_the_cause_and_the_remedy(kind, ask, words):
    with pytest.raises(br.BayesregError, match=words):
        ask(result_of(kind))


def test_a_comparison_offers_the_plots_that_hold_several_results():
    assert public(br.compare(ols=result_of("ols")).plot) == {"halfeye", "forest", "fit", "lines"}


def test_there_is_one_class_for_each_method():
    assert len({type(result_of(kind)) for kind in MAKERS}) == 4


def test_help_shows_each_plots_arguments():
    plots = result_of("posterior").plot
    assert "warmup: bool = False" in pydoc.render_doc(plots, renderer=pydoc.plaintext)
    assert "Draw the path of each NUTS chain" in pydoc.render_doc(plots.trace, renderer=pydoc.plaintext)


def test_each_warning_of_one_run_has_the_class_of_its_cause():
    model = br.Model("y ~ x + twice", simulated(rows=60).eval("twice = 2 * x"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.sample(20, 2, tune=100, seed=1)
    classes = {" ".join(str(each.message).split()[:3]): each.category for each in caught}
    assert classes["Do not trust"] is br.ConvergenceWarning
    assert classes["Only the priors"] is br.PriorWarning


def test_matplotlib_waits_for_a_plot(tmp_path):
    code = """
import sys, bayesreg as br
fit = br.Model("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).ols()
repr(br.compare(fit=br.load(fit.save(sys.argv[1])))), dir(fit)
assert "matplotlib" not in sys.modules
"""
    run_python(code, tmp_path / "fit.bayesreg")
