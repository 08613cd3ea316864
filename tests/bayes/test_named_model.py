"""``to_pymc()`` is the engines' model with names, and PyMC's own verbs work on it."""

import numpy as np
import outcomes
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, simulated

import bayesreg as br
from bayesreg.bayes.named_model import NamedWriter
from bayesreg.bayes.pymc_model import build_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytensor", "ignore::UserWarning:pymc")
DATA = simulated(rows=40, group_sd=0.5).assign(w=np.resize([1, 2, 3], 40))


@pytest.fixture(autouse=True)
def _in_python():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def models():
    earlier = br.Model("y ~ x + g", simulated(seed=1)).ols()
    yield "joint", br.Model("y ~ x + g", DATA, priors=earlier.to_priors())
    yield "robust", br.Model("y ~ x + g", DATA, priors=earlier.to_priors(robust=0.2))
    yield "kinds", br.Model("y ~ x * g + z", DATA, priors={"g[T.b]": "cauchy(0, 1)", "z": "constant(0.2)"})
    yield "groups", br.Model("y | weights(w) ~ x + (x | site); sigma ~ z + (1 | g)", DATA)
    yield (
        "clashing names",
        br.Model("y ~ mu + X + observed", DATA.rename(columns={"x": "mu", "z": "X", "w": "observed"})),
    )
    for link in ("logit", "probit", "cloglog"):
        yield link, br.Model("y ~ x + offset(z)", simulated("binomial", rows=40), "binomial", link)
    for kind in outcomes.KINDS[::4]:
        yield str(kind), kind.model("x + g", kind.data(60))


def log_density(plain, values):
    """At these values of the parameters, on their unconstrained scales; and with every standardised effect at 0.3."""
    point = {}
    for variable in plain.model.free_RVs:
        prior, shape = plain.priors.get(variable.name), variable.shape.eval()
        free = np.full(shape, 0.3) if prior is None else values[list(prior.places)].reshape(shape)
        point[plain.model.rvs_to_values[variable].name] = free
    return plain.model.compile_logp(mode="FAST_COMPILE")(point)


@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in models()])
def test_naming_the_nodes_leaves_the_density_as_it_was(model):
    values = np.random.default_rng(0).uniform(0.01, 0.05, len(model._spec.parameters))
    values[0] = 0.4
    named = log_density(NamedWriter(model._spec).write(rows=True, likelihood=True), values)
    assert np.isfinite(named)
    assert_allclose(named, log_density(build_model(model._spec), values), rtol=1e-10)


def test_each_term_predictor_and_parameter_is_a_node_with_dims():
    model = br.Model("y ~ x + g + (1 | site); sigma ~ z", DATA).to_pymc()
    assert {"x", "g", "centered_intercept", "sigma_z"} <= {each.name for each in model.free_RVs}
    assert {"X", "sigma_X", "observed", "Intercept|site_index"} == {each.name for each in model.data_vars}
    assert all(model.named_vars_to_dims[name] == ("row",) for name in ("eta", "mu", "sigma_eta", "sigma", "y"))
    assert model.coords[model.named_vars_to_dims["g"][0]] == ("g[T.b]", "g[T.c]")


def test_the_graph_has_only_the_arrows_that_the_model_has():
    source = pm.model_to_graphviz(br.Model("y ~ x", DATA).to_pymc()).source
    arrows = {tuple(line.strip().split(" -> ")) for line in source.splitlines() if "->" in line}
    assert {("x", "coefficients"), ("eta", "mu"), ("mu", "y"), ("sigma", "y")} <= arrows
    assert [arrow for arrow in arrows if arrow[0] == "sigma"] == [("sigma", "y")]


def test_without_the_likelihood_the_user_adds_it():
    with br.Model("y ~ x", DATA).to_pymc(likelihood=False) as model:
        assert not model.observed_RVs
        pm.Laplace("y", model["mu"], model["sigma"], observed=model["observed"], dims="row")
    point = {"centered_intercept": 1.0, "x": 0.5, "sigma_log__": 0.0, "sigma_interval__": 0.0}
    point = {each.name: point[each.name] for each in model.value_vars}
    expected = stats.laplace(1 + 0.5 * (DATA.x - DATA.x.mean())).logpdf(DATA.y).sum()
    assert_allclose(model.compile_fn(model.observedlogp, inputs=model.value_vars)(point), expected)


@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("poisson", None), ("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog")],
)
def test_do_on_the_mean_reaches_the_outcome(family, link):
    model = br.Model("y ~ x", simulated(family, rows=40), family, link).to_pymc()
    changed = pm.do(model, {"mu": np.full(40, 0.2)} | ({"sigma": 0.4} if family == "gaussian" else {}))
    y = pm.draw(changed["y"], 200, random_seed=1)
    assert abs(y.mean() - 0.2) < ERRORS * np.sqrt(0.2 / y.size)


def test_do_on_a_term_reaches_the_mean_even_under_a_joint_prior():
    priors = br.Model("y ~ x", simulated(seed=1)).ols().to_priors()
    changed = pm.do(br.Model("y ~ x", DATA, priors=priors).to_pymc(), {"x": 3.0})
    assert_allclose(np.polyfit(DATA.x, pm.draw(changed["mu"], random_seed=1), 1)[0], 3)


def test_a_probability_that_rounds_to_one_keeps_its_likelihood():
    model = br.Model("y ~ 0 + x", {"x": [-1, 1, 2, 1], "y": [0, 0, 1, 1]}, "binomial").to_pymc()
    expected = special.log_expit(np.array([60.0, -60, 120, 60])).sum()
    with_rewrites = pytensor.compile.Mode("py", "fast_run")  # PyMC's own Bernoulli needs them for this.
    density = model.compile_fn(model.observedlogp, inputs=model.value_vars, mode=with_rewrites)
    assert_allclose(density({"x": 60.0}), expected)


def test_set_data_predicts_at_new_rows_as_predict_does():
    model = br.Model("y ~ x + g + (x | site)", DATA, weights="w")
    new = {"x": [0.0, 2.0, -1.0], "g": ["c", "a", "a"], "site": [3, 3, 7], "w": [1, 4, 9]}
    with model.to_pymc() as plain:
        prior = pm.sample_prior_predictive(5, random_seed=1).prior
        pm.set_data(model.pymc_data(new))
        prior = prior.to_dataset() if hasattr(prior, "to_dataset") else prior
        drawn = pm.sample_posterior_predictive(prior, var_names=["mu", "y"], progressbar=False).posterior_predictive
    b, u = prior["coefficients"].values[0], prior[next(name for name in prior if name.endswith("|site"))]
    u = u.sel({u.dims[2]: ["3", "3", "7"]}).values[0]
    expected = b @ np.array([[1, 0, 0, 1], [1, 2, 0, 0], [1, -1, 0, 0]]).T + u[..., 0] + u[..., 1] * new["x"]
    assert_allclose(drawn["mu"].values[0], expected)
    assert drawn["y"].shape == (1, 5, 3)
    assert_allclose(plain["size"].get_value(), new["w"])


@pytest.mark.parametrize(
    ("new", "words"), [({"x": [1], "site": [99]}, "only for the groups"), ({"x": [None, 1], "site": [1, 1]}, "missing")]
)
def test_rows_that_the_model_cannot_hold_are_refused(new, words):
    with pytest.raises(br.DataError, match=words):
        br.Model("y ~ x + (1 | site)", DATA).pymc_data(new)


@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in models()])
def test_a_formulas_draws_give_the_pymc_model_its_linear_predictor(model):
    prior = model.sample_prior(3, chains=2, seed=1)
    with model.to_pymc(likelihood=False):
        name = f"{model._spec.mean.prefix}eta"
        drawn = pm.sample_posterior_predictive(prior.pymc_draws(), var_names=[name], progressbar=False)
    expected = prior._uncertainty.eta(model._spec.encoded).T
    assert_allclose(drawn.posterior_predictive[name].values.reshape(expected.shape), expected, rtol=1e-7, atol=1e-9)


def test_an_ordinal_model_takes_do_starts_in_order_and_says_that_its_outcome_is_coded():
    model = br.Model("rating ~ temp", br.datasets.load("wine"), "ordinal").to_pymc()
    assert [each.name for each in model.observed_RVs] == ["rating_code"]
    assert model.coords["rating_category"] == tuple("12345")
    changed = pm.do(model, {"eta": np.zeros(72)})
    assert np.isfinite(changed.compile_logp(mode="FAST_COMPILE")(changed.initial_point()))
