"""Every family through every method, and every result through every verb it has."""

import copy
import functools
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from contracts import promises
from contracts.forms import GROUPED, METHODS, PLAIN, fit_of
from contracts.promises import NEW, public
from support import FAMILY_LINKS, run_python, simulated, unwarned

import bayesreg as br

CASES = [(*each, method, PLAIN) for each in FAMILY_LINKS for method in METHODS]
FOR_GROUPS = ["prior", "prior by NUTS", "posterior", "laplace"]
CASES += [(*each, method, GROUPED) for each in FAMILY_LINKS for method in FOR_GROUPS]
everything = pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(str(part) for part in case if part))
pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")


def result_of(*case):
    return fit_of(*case).result


@everything
def test_the_shared_verbs_keep_their_contract(case):
    family, _, method, form = case
    result = result_of(*case)
    table = result.tidy()
    assert table.index.name == "term"
    assert list(table.columns[:4]) == ["estimate", "std_error", "lower", "upper"]
    narrow = result.tidy(0.5)
    assert ((table.lower <= narrow.lower) & (narrow.lower < narrow.upper) & (narrow.upper <= table.upper)).all()
    promises.recovers_the_truth(fit_of(*case))
    assert result.glance().n == 240
    assert 0 <= result.r_squared().lower <= result.r_squared().estimate <= 1
    for kind in ("link", "mean", "prediction"):
        found = result.predict(NEW, kind)
        assert list(found.columns) == ["estimate", "std_error", "lower", "upper", "extrapolates"]
        assert (found.lower <= found.upper).all()
        pd.testing.assert_frame_equal(result.predict(NEW[1:], kind), found[1:], rtol=1e-9)
    assert list(result.marginal_effects().index) == [("x", "slope"), ("g", "b - a"), ("g", "c - a")]
    other_sites = simulated(*case[:2], seed=9).eval("site = site + 100")
    later = br.Model(result.formula, other_sites, family, case[1], result.to_priors(2))
    assert "default" not in repr(later)
    assert hasattr(result, "group_effects") == (form is GROUPED and "prior" not in method)
    assert hasattr(result, "diagnose") == (method in ("posterior", "prior by NUTS"))
    assert hasattr(result, "draws") == (method not in ("glm", "robust"))
    assert hasattr(result, "loo") == (method in ("posterior", "laplace"))


@everything
def test_every_verb_a_result_offers_keeps_its_promise(case):
    promises.keeps_every_promise(fit_of(*case))


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in CASES
        if case[0] == "gaussian" or (case[2] in ("glm", "cases", "prior", "posterior") and case[1] in (None, "logit"))
    ],
    ids=lambda case: " ".join(str(part) for part in case if part),
)
def test_every_plot_a_result_offers_is_made(case):
    promises.makes_every_plot(result_of(*case), None if case[0] == "gaussian" else promises.PLOTS_OF_THE_FAMILY)


@pytest.mark.parametrize(("family", "link"), [each for each in FAMILY_LINKS if each[0] != "student"])
def test_a_classical_fit_with_group_terms_has_means(family, link):
    fit = fit_of(family, link, "glm", GROUPED)
    promises.means(fit)
    promises.summarises(fit.result.means("g", groups="average").tidy(), ["a", "b", "c"])


@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS)
def test_the_permutation_test_finds_the_effect(family, link):
    assert (
        br.Model("y ~ x + g", simulated(family, link, rows=400), family, link)
        .permutation_test("x", 199, seed=1)
        .p_value
        == 0.005
    )


TABLES = """
def tables(result):
    new = {"x": [0.0, 1.0], "g": ["a", "c"], "site": [3, 99]}
    parts = [result.tidy(), result.glance(), result.to_priors().tidy()]
    parts += [result.predict(), result.predict(new), result.predict(new, "prediction")]
    return "\\n".join([repr(result), *(part.to_csv(float_format="%.17g") for part in parts)])
"""


@pytest.mark.study
def test_every_result_saved_and_loaded_in_a_new_process_is_identical(tmp_path):
    namespace = {}
    exec(TABLES, namespace)  # noqa: S102
    for number, case in enumerate(CASES):
        result_of(*case).save(tmp_path / f"{number}.bayesreg")
    code = f"""{TABLES}
import pathlib, sys, bayesreg
for path in pathlib.Path(sys.argv[1]).glob("*.bayesreg"):
    path.with_suffix(".txt").write_text(tables(bayesreg.load(path)), encoding="utf-8")
"""
    run_python(code, tmp_path)
    for number, case in enumerate(CASES):
        assert (tmp_path / f"{number}.txt").read_text(encoding="utf-8") == namespace["tables"](result_of(*case)), case


@pytest.mark.parametrize("case", [case for case in CASES if case[0] in ("gaussian", "zero_inflated_poisson")], ids=str)
def test_results_survive_pickle_and_copy(case):
    result = result_of(*case)
    expected = result.predict(NEW, "prediction")
    for twin in (pickle.loads(pickle.dumps(result)), copy.copy(result), copy.deepcopy(result)):  # noqa: S301
        pd.testing.assert_frame_equal(twin.predict(NEW, "prediction"), expected)


def test_models_priors_and_reports_survive_pickle():
    model = br.Model("y ~ poly(x, 2) + g", simulated())
    with unwarned():
        posterior = model.sample(seed=1)
    things = [
        model,
        model.priors,
        posterior.to_priors(),
        posterior.loo(),
        posterior.diagnose(),
        posterior.check_residuals(),
    ]
    things += [
        posterior.predictive_check(lambda y: y[0]),
        model.permutation_test("g", 99),
        br.compare(posterior=posterior),
    ]
    for thing in things:
        assert repr(pickle.loads(pickle.dumps(thing))) == repr(copy.deepcopy(thing)) == repr(thing)  # noqa: S301
    assert np.array_equal(copy.deepcopy(model).sample(seed=1).draws(), posterior.draws())


# Every distribution fills these in for the engines, and their meaning is given once, on the base class.
DISTRIBUTION_HOOKS = {"scipy", "pymc", "support", "moments", "order_at_zero"}


def own_docstring(thing):
    """``inspect.getdoc`` would settle for a base class's, which describes something else."""
    if inspect.isclass(thing):
        text = vars(thing).get("__doc__") or ""
        return "" if text.startswith(f"{thing.__name__}(") else text  # A dataclass writes its signature there.
    return thing.__doc__ or ""


def public_classes():
    """Those that are exported, and those of everything that a verb gives back."""
    things = [result_of(*case) for case in CASES if case[0] in ("gaussian", "poisson")]
    model, posterior = br.Model("y ~ x", simulated()), result_of("gaussian", None, "posterior", PLAIN)
    things += [br.compare(posterior=posterior)]
    things += [posterior.means("g")]
    things += [thing.plot for thing in things]
    things += [posterior.loo(), posterior.kfold(2), posterior.diagnose(), posterior.check_residuals()]
    things += [posterior.predictive_check("sd"), posterior.summary(), model.permutation_test("x", 9)]
    things += [model.calibrate(20, seed=1, draws=200, chains=1), br.teaching.pathology("ridge")]
    return {*map(type, things), *filter(inspect.isclass, (getattr(br, name) for name in br.__all__))}


def test_every_public_name_has_a_docstring_of_its_own():
    documented = {name: getattr(br, name) for name in br.__all__}
    documented |= {
        f"{module.__name__}.{name}": function
        for module in (br.datasets, br.teaching)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }
    for kind in public_classes():
        documented[kind.__name__] = kind
        for name in public(kind):
            owners = [base for base in kind.__mro__ if name in vars(base)]
            owner = owners[-1] if name in DISTRIBUTION_HOOKS else owners[0]
            member = getattr(owner, name)
            is_code = inspect.isroutine(member) or isinstance(member, property | functools.cached_property)
            if is_code and owner.__module__.startswith("bayesreg"):
                documented[f"{owner.__name__}.{name}"] = member
    lacking = sorted(name for name, thing in documented.items() if len(own_docstring(thing).split()) < 3)
    assert not lacking, " ".join(lacking)
