"""Anyone's draws: ArviZ's own numbers, every container and naming, and what is refused."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from support import ERRORS, ROOT, unwarned

import bayesreg as br
from bayesreg.cli import main

BAMBI = ROOT / "tests/data/bambi.nc"
RNG = np.random.default_rng(0)
MU, THETA = RNG.normal(size=(4, 500)), RNG.normal([1, 2, 3], size=(4, 500, 3))
Y = RNG.normal(size=12)


def sticky(shape, seed=0):
    return signal.lfilter([1], [1, -0.7], np.random.default_rng(seed).standard_t(5, shape), axis=1)


def with_outcome():
    mu = Y.mean() + sticky((4, 1000)) / 6
    log_likelihood = stats.norm.logpdf(Y, mu[..., None])
    simulated = np.random.default_rng(1).normal(mu[..., None], size=log_likelihood.shape)
    return {
        "posterior": {"mu": mu},
        "log_likelihood": {"y": log_likelihood},
        "posterior_predictive": {"y": simulated},
        "observed_data": {"y": Y},
    }


@pytest.fixture
def az():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz

        yield arviz


@pytest.mark.parametrize("length", [400, 401])
def test_r_hat_and_ess_are_the_installed_arvizs(az, length):
    with unwarned():
        result = br.from_arviz({"theta": sticky((4, length, 3)) + np.arange(4)[:, None, None] / 5})
    table, theirs = result.tidy(), result.to_arviz()
    assert_allclose(table.r_hat, az.rhat(theirs)["theta"], rtol=1e-9)
    assert_allclose(table.ess_bulk, az.ess(theirs, method="bulk")["theta"], rtol=1e-9)
    assert_allclose(table.ess_tail, az.ess(theirs, method="tail", prob=(0.05, 0.95))["theta"], rtol=1e-9)


@pytest.mark.parametrize("source", [with_outcome(), BAMBI], ids=["arrays", "bambi"])
def test_loo_is_the_installed_arvizs(az, source):
    result = br.from_arviz(source)
    ours, draws, options = result.loo(), result.to_arviz(), {}
    if az.__version__.startswith("0."):
        # It rounds the length of the smoothed tail up, and ArviZ 1 rounds it down. This makes it the same length.
        count, effective = len(result.draws()), np.hstack(list(az.ess(draws, method="mean").values())).mean()
        options["reff"] = 9 * count / (np.floor(3 * count / np.sqrt(effective)) - 0.5) ** 2
    theirs = az.loo(draws, pointwise=True, **options)
    assert_allclose(ours.pointwise, theirs.elpd_i if hasattr(theirs, "elpd_i") else theirs.loo_i, rtol=1e-9)
    assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-9)


def test_bambis_draws_go_into_a_comparison_beside_ours(az):
    ours = br.Model("log(Species) ~ log(Area)", br.datasets.load("gala").head(20)).sample(seed=1)
    theirs = br.from_arviz(az.from_netcdf(BAMBI))
    comparison = br.compare(ours=ours, bambi=theirs)
    slopes = comparison.tidy(terms="log(Area)")
    assert len(slopes) == 2
    assert abs(slopes.estimate.diff().iloc[1]) < ERRORS * slopes.std_error.max() * np.sqrt(np.sum(1 / slopes.ess_bulk))
    assert len(comparison.plot.halfeye().axes) >= 3
    assert "draws from Bambi" in str(theirs)
    assert abs(br.compare_loo(ours=ours, bambi=theirs).elpd_diff).max() < 1


def as_frame():
    index = pd.MultiIndex.from_product([range(4), range(500)], names=["chain", "draw"])
    return pd.DataFrame({"mu": MU.ravel()} | {f"theta[{k}]": THETA[..., k].ravel() for k in range(3)}, index)


def as_dataset():
    return xr.Dataset({"mu": (("chain", "draw"), MU), "theta": (("chain", "draw", "k"), THETA)})


CONTAINERS = {
    "dict": lambda: {"mu": MU, "theta": THETA},
    "lists": lambda: {"mu": MU.tolist(), "theta": THETA.tolist()},
    "groups": lambda: {"posterior": {"mu": MU, "theta": THETA}},
    "dataset": as_dataset,
    "transposed": lambda: as_dataset().transpose("k", "draw", "chain"),
    "stacked": lambda: as_dataset().stack(sample=("chain", "draw")),
    "tree": lambda: xr.DataTree.from_dict({"posterior": as_dataset()}),
    "frame": as_frame,
    "shuffled frame": lambda: as_frame().reset_index().sample(frac=1, random_state=0),
    "polars": lambda: pl.from_pandas(as_frame().reset_index()),
    "round trip": lambda: br.from_arviz(as_dataset()).to_arviz(),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_draws(make):
    pd.testing.assert_frame_equal(br.from_arviz(make()).draws(), as_frame(), check_names=False, check_index_type=False)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 3), max_size=3), st.floats(1e-12, 1e12), st.integers(0, 99))
def test_each_element_keeps_its_name_and_no_unit_changes_the_diagnosis(shape, unit, seed):
    values = sticky((2, 60, *shape), seed)
    with unwarned():
        plain, scaled = br.from_arviz({"b": values}), br.from_arviz({"b": values * unit})
    for place in np.ndindex(*shape):
        name = f"b[{', '.join(map(str, place))}]" if shape else "b"
        assert_array_equal(plain.draws()[name], values[(..., *place)].ravel())
    assert_allclose(scaled.tidy().ess_bulk, plain.tidy().ess_bulk)


def test_labels_name_the_elements_in_tables_and_hypotheses():
    result = br.from_arviz(as_dataset().assign_coords(k=["A", "B", "C c"]))
    assert list(result.tidy(terms="theta").index) == ["theta[A]", "theta[B]", "theta[C c]"]
    assert result.hypothesis("theta[B] > theta[A]").probability.item() == np.mean(THETA[..., 1] > THETA[..., 0])


def test_stans_columns_are_read_as_statistics_and_log_likelihood():
    groups = with_outcome()
    columns = {"chain__": np.repeat([1, 2, 3, 4], 1000), "mu": groups["posterior"]["mu"].ravel()}
    columns |= {"lp__": -(columns["mu"] ** 2), "divergent__": np.arange(4000) == 7, "treedepth__": 2}
    columns |= {f"log_lik[{k + 1}]": groups["log_likelihood"]["y"][..., k].ravel() for k in range(len(Y))}
    with pytest.warns(br.ConvergenceWarning, match="1 of 4,000 draws diverged"):
        result = br.from_arviz(pd.DataFrame(columns))
    assert list(result.tidy().index) == ["mu"]
    assert result.diagnose().unchecked == ["E-BFMI"]
    assert "adapt_delta" in result.diagnose().advice
    with pytest.warns(br.ConvergenceWarning, match="rests on draws that failed"):
        assert result.loo().elpd == br.from_arviz(groups).loo().elpd


def test_what_could_not_be_checked_is_said():
    diagnosis = br.from_arviz({"mu": MU}).diagnose()
    assert diagnosis.ok
    assert diagnosis.divergences is None
    assert "Could not check divergences, tree depth, E-BFMI" in " ".join(str(diagnosis).split())


def test_one_chain_is_never_converged():
    with pytest.warns(br.ConvergenceWarning, match="one chain, and R-hat needs at least two"):
        result = br.from_arviz({"mu": MU.ravel()})
    assert result.diagnose().cause == "one chain"
    assert result.tidy().r_hat.isna().all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_undefined_draw_is_never_converged(bad):
    theta = THETA.copy()
    theta[1, 7, 2] = bad
    with pytest.warns(br.ConvergenceWarning, match=r"NaN or infinite for theta\[2\]"):
        result = br.from_arviz({"mu": MU, "theta": theta})
    assert result.diagnose().cause == "undefined draws"
    assert result.tidy().estimate["mu"] == pytest.approx(MU.mean())


def test_a_variable_that_never_moves_fails_but_a_constant_element_does_not():
    with pytest.warns(br.ConvergenceWarning, match="No chain ever moved in 'b'"):
        br.from_arviz({"mu": MU, "b": np.ones_like(MU)})
    assert br.from_arviz({"theta": 1 + THETA * [1e-16, 1, 1]}).diagnose().ok


def test_a_vector_of_thousands_leads_with_its_worst():
    effects = np.random.default_rng(1).normal(size=(4, 300, 2000)).astype(np.float32)
    effects[0, :, 1234] += 1.5
    with pytest.warns(br.ConvergenceWarning, match=r"u\[1234\]"):
        result = br.from_arviz({"mu": MU[:, :300], "u": effects})
    assert result.diagnose().table.index[0] == "u[1234]"
    assert "u[1234]" in str(result)
    assert len(str(result).splitlines()) < 50
    panels = result.plot.trace().axes
    assert len(panels) < 40
    assert panels[0].get_title("left") == "u[1234]"
    assert list(result.tidy(terms=["u[7]", "mu"]).index) == ["u[7]", "mu"]


def test_a_verb_that_lacks_its_group_or_a_formula_says_so():
    result = br.from_arviz({"mu": MU})
    for verb, words in (("loo", "log likelihood"), ("predictive_check", "simulated"), ("predict", "formula")):
        with pytest.raises(br.BayesregError, match=words):
            getattr(result, verb)()
        assert verb not in dir(result)


def test_a_predictive_check_counts_the_recorded_outcomes():
    groups = with_outcome()
    check = br.from_arviz(groups).predictive_check("max", draws=4000)
    assert check.observed == Y.max()
    assert_array_equal(np.sort(check.replicated), np.sort(groups["posterior_predictive"]["y"].max(axis=2).ravel()))


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        ([1, 2], "got a list"),
        ({}, "no draws"),
        ({"mu": 1.0}, "not draws"),
        ({"mu": MU.T}, "swap its first two axes"),
        ({"mu": MU, "b": MU[:, :9]}, "same chains and draws"),
        ({"mu": [[1, 2], [3]]}, "one length"),
        ({"mu": MU.astype(str)}, "not real numbers"),
        ({"observed_data": {"y": Y}}, "not draws of a posterior"),
        (pd.DataFrame({"x": Y}), "may be data"),
        (as_frame().assign(**{".log_weight": 0.0}), "have weights"),
        ({"posterior": {"mu": MU}, "log_likelihood": {"y": THETA[:, :100]}}, "thin both alike"),
    ],
)
def test_what_is_not_draws_is_refused_by_name(draws, words):
    with pytest.raises(br.DataError, match=words):
        br.from_arviz(draws)


def test_the_command_diagnoses_a_file_and_writes_a_page_in_which_names_stay_text(tmp_path, capsys):
    file, page = tmp_path / "draws.nc", tmp_path / "draws.html"
    apart = xr.Dataset({"<b>$x^$": (("chain", "draw"), MU + np.array([[0], [0], [9], [9]]))})
    xr.DataTree.from_dict({"posterior": apart}).to_netcdf(file, engine="h5netcdf")
    assert main(["diagnose", str(file), "-o", str(page)]) == 0
    assert "separate peaks" in " ".join(capsys.readouterr().out.split())
    assert "<img" in (text := page.read_text(encoding="utf-8"))
    assert "<b>$x" not in text


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", BAMBI.read_bytes()[:5000]], ids=["empty", "csv", "cut"])
def test_the_command_calls_another_file_not_draws(content, tmp_path, capsys):
    (tmp_path / "other.nc").write_bytes(content)
    assert main(["diagnose", str(tmp_path / "other.nc")]) == 1
    assert "not a file of draws" in capsys.readouterr().err


def test_a_frames_elements_go_by_their_positions_and_not_by_the_order_of_its_columns():
    values = np.random.default_rng(1).normal(size=(2000, 11, 2))
    columns = {f"b[{i + 1},{j + 1}]": values[:, i, j] for j in range(2) for i in range(11)}
    frame = pd.DataFrame(dict(sorted(columns.items()))).assign(chain=np.repeat(range(4), 500))
    assert_array_equal(br.from_arviz(frame).draws(), values.reshape(2000, -1))


def test_variables_that_are_left_out_are_listed_as_unchecked():
    diagnosis = br.from_arviz({"mu": MU, "theta": THETA}, variables="mu").diagnose()
    assert "the variable theta" in diagnosis.unchecked
    assert "Left out and not checked: 'theta'" in str(diagnosis)


def test_divergences_among_the_variables_are_counted():
    with pytest.warns(br.ConvergenceWarning, match="draws diverged"):
        assert br.from_arviz({"mu": MU, "diverging": MU > 2}).diagnose().divergences == np.count_nonzero(MU > 2)


def test_chains_of_unequal_spread_are_not_told_to_run_longer():
    with pytest.warns(br.ConvergenceWarning, match="Chains disagree"):
        br.from_arviz({"mu": MU * np.array([[1], [1], [1], [9]])})


def test_our_own_censored_draws_stay_censored():
    lung = br.datasets.load("lung")
    censored, plain = (br.Model(f"{y} ~ 1", lung, "weibull").sample(seed=1) for y in ("Surv(time, status)", "time"))
    again = br.from_arviz(censored.to_arviz())
    with pytest.raises(br.BayesregError, match="not be censored as the data were"):
        again.predictive_check("mean")
    with pytest.raises(br.BayesregError, match="one gives probabilities"):
        br.compare_loo(again=again, plain=plain)


def test_masked_rows_are_not_rows():
    groups, masked = with_outcome(), with_outcome()
    for title, filler in (("log_likelihood", 0.0), ("posterior_predictive", 1.0), ("observed_data", np.nan)):
        masked[title]["y"] = np.insert(groups[title]["y"], [0, 5], filler, axis=-1)
    with pytest.warns(br.DataWarning, match="2 rows with a log likelihood of zero"):
        result = br.from_arviz(masked)
    assert result.loo().std_error == br.from_arviz(groups).loo().std_error
    assert result.predictive_check("max").observed == Y.max()


def test_simulations_that_copy_the_data_check_nothing():
    groups = with_outcome() | {"posterior_predictive": {"y": np.broadcast_to(Y, (4, 1000, len(Y)))}}
    with pytest.raises(br.BayesregError, match="copy of the data"):
        br.from_arviz(groups).predictive_check("mean")
