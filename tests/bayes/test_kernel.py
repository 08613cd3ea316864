"""The fast path against the plain PyMC model, and its cache."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import outcomes
import pytest
from numpy.testing import assert_allclose
from support import FAMILY_LINKS, run_python, simulated

import bayesreg as br
from bayesreg.bayes.kernel import native
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.bayes.plan import SamplingPlan, Unknowns
from bayesreg.bayes.pymc_model import build_model, effects_name
from bayesreg.bayes.search import problems_for

EVERY_KIND = {
    "Intercept": "student_t(3, 0, 5)",
    "x": "laplace(0, 1)",
    "z": "uniform(-2, 3)",
    "g[T.b]": "cauchy(0, 2)",
    "g[T.c]": "gamma(2, 3)",
    "x:z": "lognormal(-2, 1)",
    "I(x^2)": "beta(2, 5)",
    "I(z^2)": "flat()",
    "sigma": "normal(1, 2)",
}


SECOND_FORMULAS = [
    ("negative_binomial", "theta ~ x"),
    ("zero_inflated_poisson", "zero_prob ~ x"),
    ("zero_inflated_negative_binomial", "zero_prob ~ z"),
    ("student", "sigma ~ g; nu ~ x"),
    ("gamma", "shape ~ x"),
    ("beta", "phi ~ 0 + g"),
]


def problem_of(spec, unknowns):
    return problems_for(spec, SamplingPlan(unknowns, spec.least_squares))[0]


def models():
    data = simulated(rows=300).assign(w=np.linspace(1, 4, 300))
    derived = br.Model("y ~ x + g", simulated(seed=1)).ols().to_priors() | {"x": "exponential(1)", "sigma": "flat()"}
    yield "every kind of prior", br.Model("y ~ x * z + g + I(x^2) + I(z^2)", data, priors=EVERY_KIND)
    yield "joint priors", br.Model("y ~ x + g", data, priors=derived)
    robust = br.Model("y ~ x + g", simulated(seed=1)).ols().to_priors(robust=0.2)
    yield "a joint mixture", br.Model("y ~ x + g", data, priors=robust)
    mixtures = {"x": "0.3 * normal(0, 1) + 0.7 * cauchy(1, 2)", "sigma": "0.5 * normal(1, 2) + 0.5 * gamma(2, 3)"}
    yield "mixtures", br.Model("y ~ x + g", data, priors=mixtures)
    yield "weights and offset", br.Model("y ~ x + offset(z)", data, weights="w", priors={"sigma": "uniform(0, 9)"})
    yield "fewer rows than columns", br.Model("y ~ 0 + g * x", data[:4])
    yield "repeated rows", br.Model("cbind(y, 2) ~ g", simulated("poisson"), "binomial")
    yield "sigma ~ x", br.Model("y ~ x; sigma ~ x + offset(z / 9)", data, weights="w")
    for family, formulas in SECOND_FORMULAS:
        yield f"{family}: {formulas}", br.Model(f"y ~ x + g; {formulas}", simulated(family, rows=300), family)
    for family, link in FAMILY_LINKS[1:]:
        yield f"{family} {link}", br.Model("y ~ x + g + offset(z / 9)", simulated(family, link, rows=300), family, link)
    for kind in (*outcomes.KINDS, *outcomes.SLOW):
        yield str(kind), kind.model("x + g + offset(z / 99)", kind.data(120))
        for name in [name for name in kind.scalars if "[" not in name][-1:] if kind not in outcomes.SLOW else ():
            yield f"{kind}; {name} ~ z", kind.model(f"x; {name} ~ z", kind.data(120))
    ordinal = outcomes.FAMILIES[0]
    yield "given thresholds", ordinal.model(priors={"threshold": "student_t(3, 0, 2)", "1|2": "student_t(4, -1, 1)"})
    yield "spaced thresholds", ordinal.model(priors={"threshold": "spaced(0, 2)"})
    yield "frequencies", br.Model("y | weights(w) ~ x", data, "student")


@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in models()])
def test_density_and_gradient_are_those_of_to_pymc(model):
    problem, plain = problem_of(model._spec, Unknowns.PARAMETERS), build_model(model._spec)
    variables = plain.model.free_RVs
    theirs = plain.model.compile_fn(
        [plain.model.logp(), plain.model.dlogp(variables)], inputs=plain.model.value_vars, mode="FAST_COMPILE"
    )
    places = {
        name: np.array(prior.places).reshape(-1 if plain.model[name].ndim else ())
        for name, prior in plain.priors.items()
    }
    order = np.hstack([places[variable.name] for variable in variables])
    whitening = problem.starts[0]
    points = np.random.default_rng(0).normal(size=(5, problem.target.dimension))
    values, gradients = problem.target.whitened(whitening).evaluate(points)
    gaps = []
    for point, value, gradient in zip(points, values, gradients, strict=True):
        free = whitening.center + whitening.scale @ point
        logp, slopes = theirs({plain.model.rvs_to_values[each].name: free[places[each.name]] for each in variables})
        assert_allclose(gradient, whitening.scale[order].T @ slopes, rtol=1e-7, atol=1e-7)
        gaps.append(value - logp)
    assert_allclose(gaps, gaps[0], atol=1e-8)


GROUPED = pytest.mark.parametrize(
    ("family", "right", "priors"),
    [
        ("gamma", "x + (1 | row)", {}),
        ("student", "x + (x | site)", {"x": "cauchy(0, 1)"}),
        ("binomial", "x + (1 | site) + (1 | g)", {}),
        ("gaussian", "x + (x + z | site) + (1 | g)", {}),
        ("gaussian", "x + z + (x || site)", {"x": "student_t(3, 0, 1)", "z": "uniform(-3, 3)"}),
        ("gaussian", "x + (1 | row)", {}),
        ("gaussian", "x; sigma ~ (1 | site)", {}),
        ("gaussian", "x + (x | site); sigma ~ z + (1 | g)", {"sigma_z": "laplace(0, 1)"}),
        ("zero_inflated_poisson", "x + (1 | site); zero_prob ~ x + (1 | site)", {}),
        ("negative_binomial", "x + (x | site) + (1 | g/site)", {"x": "laplace(0, 1)"}),
    ],
)


@GROUPED
@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
def test_the_grouped_density_is_that_of_to_pymc(family, right, priors):
    """The kernel's density is PyMC's times the Jacobian of the map between their coordinates, taken numerically."""
    data = simulated(family, rows=24, group_sd=0.5).assign(row=range(24), site=np.arange(24) % 5)
    assert_grouped_density_is_that_of_to_pymc(br.Model(f"y ~ {right}", data, family, priors=priors)._spec)


@pytest.mark.parametrize("priors", [{}, {"x": "cauchy(0, 1)"}], ids=str)
@pytest.mark.parametrize(
    "kind", [outcomes.FAMILIES[0], outcomes.FAMILIES[3], outcomes.ADDITIONS[0], outcomes.ADDITIONS[7]], ids=str
)
@pytest.mark.filterwarnings("ignore::UserWarning:pytensor")
def test_the_grouped_density_of_other_outcomes_is_that_of_to_pymc(kind, priors):
    data = kind.data(30, group_sd=0.5).assign(site=np.arange(30) % 4)
    assert_grouped_density_is_that_of_to_pymc(kind.model("x + (1 | site)", data, priors=priors)._spec)


def assert_grouped_density_is_that_of_to_pymc(spec):
    problem, plain = problem_of(spec, Unknowns.STANDARDIZED_EFFECTS), build_model(spec)
    kernel = problem.target.whitened(problem.starts[0], with_effects=True)
    # A Gaussian's effects are integrated out, and drawn afterwards from standard normal scores.
    sampled, scores = kernel.dimension, spec.blocks.size - kernel.dimension
    theirs = plain.model.compile_logp(jacobian=False, mode="FAST_COMPILE")

    def their_variables(points):
        parameters = np.hstack([kernel.parameters(points[:, :sampled]), points[:, sampled:]])
        return [in_pymcs_terms(spec, plain, values) for values in problem.complete(parameters, None)]

    gaps = []
    for point in np.random.default_rng(0).normal(size=(3, sampled + scores)) / 2:
        steps = 1e-5 * np.eye(len(point))
        ahead, behind = (
            np.array([np.hstack([np.ravel(value) for value in each.values()]) for each in their_variables(moved)])
            for moved in (point + steps, point - steps)
        )
        ours = kernel.evaluate(point[None, :sampled])[0][0] - point[sampled:] @ point[sampled:] / 2
        expected = theirs(transformed(plain.model, their_variables(point[None])[0]))
        gaps.append(ours - expected - np.linalg.slogdet((ahead - behind) / 2e-5)[1])
    assert_allclose(gaps, gaps[0], atol=1e-5)


def in_pymcs_terms(spec, plain, values):
    """The plain model's free variables: its effects are standardised, and its correlations are partial ones."""
    found = plain.of_prior_variables(values)
    for group in spec.groups:
        name, root = effects_name(group), group.covariance_root(values)
        found[f"{name}_standardized"] = np.linalg.solve(root, group.of(values).T).T
        if group.term.pairs:
            remaining = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
            found[f"{name}_shares"] = np.array([(1 + root[pair] / remaining[pair]) / 2 for pair in group.term.pairs])
    return found


def transformed(model, variables):
    point = {}
    for variable in model.free_RVs:
        value, transform = np.asarray(variables[variable.name]), model.rvs_to_transforms[variable]
        if transform is not None:
            value = transform.forward(value, *variable.owner.inputs).eval(mode="FAST_COMPILE")
        point[model.rvs_to_values[variable].name] = value
    return point


@GROUPED
@pytest.mark.parametrize("plain", [False, True])
def test_the_grouped_gradient_is_the_slope_of_its_density(family, right, priors, plain):
    data = simulated(family, rows=60, group_sd=0.5).assign(row=range(60))
    spec = br.Model(f"y ~ {right}", data, family, priors=priors)._spec
    problem = problem_of(spec, Unknowns.RAW_EFFECTS if plain else Unknowns.STANDARDIZED_EFFECTS)
    kernel = problem.target.whitened(Whitening(problem.starts[0].center, problem.starts[0].scale), with_effects=True)
    point, steps = np.random.default_rng(0).normal(size=kernel.dimension) / 2, 1e-5 * np.eye(kernel.dimension)
    slopes = (kernel.evaluate(point + steps)[0] - kernel.evaluate(point - steps)[0]) / 2e-5
    assert_allclose(kernel.evaluate(point[None])[1][0], slopes, rtol=1e-5, atol=1e-6)


def test_new_data_columns_groups_and_prior_values_compile_nothing():
    br.Model("y ~ x + (1 | site)", simulated()).sample(seed=1)
    br.Model("y ~ x + (x | site)", simulated()).sample(seed=1)
    br.Model("y ~ x", simulated()).sample(seed=1)
    before = set(native._loaded)
    other = simulated(rows=77, seed=5)
    for formula in ("y ~ 1", "y ~ x * z * g", "y ~ x + (x + z | site) + (1 | g)"):
        br.Model(formula, other, priors={"Intercept": "normal(1, 9)", "sigma": "exponential(0.3)"}).sample(seed=1)
    assert set(native._loaded) == before


FIT = """
import sys, bayesreg as br
from bayesreg.bayes.kernel import native
posterior = br.Model("rides ~ temp", br.datasets.load("bikes")).sample(seed=1)
print(repr(posterior.tidy().estimate.sum()), len(native.compiled), "pymc" in sys.modules)
"""


@pytest.mark.study
def test_the_cache_survives_a_race_and_damage(tmp_path):
    def fit():
        return run_python(FIT, BAYESREG_CACHE=str(tmp_path)).stdout.split()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: fit(), range(2))
    answer = first[0]
    assert second[0] == answer
    assert fit() == [answer, "0", "False"]
    kernels = sorted(tmp_path.rglob("*.kernel"))
    flipped = bytearray(kernels[0].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    kernels[0].write_bytes(flipped)
    kernels[1].write_bytes(kernels[1].read_bytes()[:100])
    kernels[2].write_bytes(kernels[3].read_bytes())
    assert fit()[:2] == [answer, "3"]


def test_a_home_that_cannot_be_written_changes_no_answer(tmp_path):
    # Nothing can be made beneath a file, even by root, who may write to a folder that is marked read-only.
    (tmp_path / "file").touch()
    home = str(tmp_path / "file" / "home")
    done = run_python(FIT, HOME=home, XDG_CACHE_HOME=home, XDG_CONFIG_HOME=home, BAYESREG_CACHE="")
    assert done.stdout.split()[0] == run_python(FIT).stdout.split()[0]


def test_the_cache_key_changes_with_a_library_or_the_source(monkeypatch):
    key = native.environment_key.__wrapped__
    before = key()
    with monkeypatch.context() as patch:
        patch.setattr(native.metadata, "version", lambda _: "99")
        assert key() != before
    read = native.Path.read_bytes
    monkeypatch.setattr(native.Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "poisson.py"))
    assert key() != before


def test_importing_and_classical_work_load_nothing_heavy():
    code = """
import sys, bayesreg as br
repr(br.Model("rides ~ temp", br.datasets.load("bikes")).bootstrap(100))
print(sorted({"pymc", "pytensor", "numba", "matplotlib", "arviz", "nutpie", "xarray", "dask"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
