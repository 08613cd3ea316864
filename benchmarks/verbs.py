"""Time and memory of every verb, beside its peer: ``python benchmarks/verbs.py [VERB ...]``.

The rows are drawn from the 2013 New York flights. The outcome is the arrival delay, or whether it is positive;
the columns are ten numeric ones, as standardised ranks, and then their products. A cell holds our time, the
memory that the call added at its peak, and the peer's time over ours.
"""

import functools
import io
import itertools
import logging
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property

import matplotlib as mpl
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from common import Memory, describe_machine, duration, from_r, header, hushed, reference, row, seconds
from statsmodels.stats.outliers_influence import variance_inflation_factor

import bayesreg as br

SIZES = [
    (100, 2),
    (10_000, 2),
    (10_000, 20),
    (10_000, 200),
    (100_000, 20),
    (1_000_000, 2),
    (1_000_000, 20),
    (1_000_000, 200),
]
BAMBI_SIZES = [(100, 2), (10_000, 20)]  # It holds every draw of every row at once.
RESAMPLES = 1000


@functools.cache
def flights():
    names = ["dep_delay", "distance", "air_time", "month", "day", "hour", "minute", "flight", "arr_time", "dep_time"]
    frame = from_r("nycflights13", "flights").dropna(subset=[*names, "arr_delay"])
    return (frame[names].rank(pct=True).to_numpy() - 0.5) * 12**0.5, frame.arr_delay.to_numpy()


class Setting:
    """One size of data, with the fits that verbs start from."""

    def __init__(self, rows, columns, folder):
        ranks, delay = flights()
        taken = np.random.default_rng(0).choice(len(delay), rows, replace=rows > len(delay))
        ranks = np.asfortranarray(ranks[taken])
        products = (each for order in (1, 2, 3) for each in itertools.combinations_with_replacement(range(10), order))
        made = {
            f"x{k}": ranks[:, list(each)].prod(axis=1) for k, each in enumerate(itertools.islice(products, columns))
        }
        self.data = pd.DataFrame(made | {"y": delay[taken], "late": (delay[taken] > 0) * 1})
        self.formula, self.logit_formula = (f"{left} ~ {' + '.join(made)}" for left in ("y", "late"))
        self.rows, self.columns, self.folder = rows, columns, folder

    model = cached_property(lambda s: br.Model(s.formula, s.data))
    logit = cached_property(lambda s: br.Model(s.logit_formula, s.data, "binomial"))
    fit = cached_property(lambda s: s.model.ols())
    logit_fit = cached_property(lambda s: s.logit.glm())
    posterior = cached_property(lambda s: s.model.sample(seed=1))
    their_fit = cached_property(lambda s: smf.ols(s.formula, s.data).fit())
    their_logit = cached_property(lambda s: smf.logit(s.logit_formula, s.data).fit(disp=False))
    matrix = cached_property(lambda s: np.ascontiguousarray(s.fit.design_matrix()))
    saved = cached_property(lambda s: s.fit.save(f"{s.folder}/fit.bayesreg"))
    their_saved = cached_property(lambda s: s.their_fit.save(f"{s.folder}/fit.pickle") or f"{s.folder}/fit.pickle")
    csv = cached_property(lambda s: s.data.to_csv(f"{s.folder}/data.csv", index=False) or f"{s.folder}/data.csv")

    @cached_property
    def bambi(self):
        import bambi

        model = bambi.Model(self.formula, self.data)
        return model, model.fit(inference_method="nutpie", chains=4, progressbar=False, random_seed=1)

    def bambi_draws(self, kind):
        model, result = self.bambi
        predicted = model.predict(result, kind=kind, inplace=False)
        return (
            predicted["posterior_predictive"]["y"] if kind == "response" else predicted["posterior"]["mu"]
        ).to_numpy()


def their_table(fit):
    return fit.params, fit.bse, fit.pvalues, fit.conf_int()


def numpy_loop(method, matrix, y, count):
    """What one would write by hand: a ``lstsq`` for each resample."""
    rng, rows = np.random.default_rng(0), len(y)
    kept = matrix[:, :-1] if method == "permutation" else matrix
    fitted = kept @ np.linalg.lstsq(kept, y)[0]
    residuals = y - fitted
    spread = residuals.std()
    errors = {
        "residual": lambda: residuals[rng.integers(0, rows, rows)],
        "wild": lambda: residuals * (2 * rng.integers(0, 2, rows) - 1),
        "parametric": lambda: rng.normal(0, spread, rows),
        "permutation": lambda: rng.permutation(residuals),
    }
    members = [np.arange(start, min(start + 10, rows)) for start in range(0, rows, 10)] if method == "cluster" else None
    for _ in range(count):
        if method in errors:
            np.linalg.lstsq(matrix, fitted + errors[method]())
        else:
            taken = (
                rng.integers(0, rows, rows)
                if members is None
                else np.concatenate([members[k] for k in rng.integers(0, len(members), len(members))])
            )
            np.linalg.lstsq(matrix[taken], y[taken])


def glm_loop(setting, count):
    rng, y = np.random.default_rng(0), setting.data.late.to_numpy()
    for taken in rng.integers(0, setting.rows, (count, setting.rows)):
        sm.Logit(y[taken], setting.matrix[taken]).fit(disp=False, start_params=setting.their_logit.params.to_numpy())


def resample(model, method, count):
    if method == "permutation":
        return model.permutation_test(list(model.priors)[-2], count, seed=1).p_value
    return model.bootstrap(
        count, method.replace("cluster", "cases"), seed=1, cluster="block" if method == "cluster" else None
    ).tidy()


def png(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=100)


def their_loo(setting):
    import arviz

    model, result = setting.bambi
    return arviz.loo(model.compute_log_likelihood(result, inplace=False))


def their_summary(setting):
    import arviz

    return arviz.summary(setting.bambi[1])


def their_trace(setting):
    import arviz
    from matplotlib import pyplot

    arviz.plot_trace(setting.bambi[1], backend="matplotlib").savefig(f"{setting.folder}/trace.png", dpi=100)
    pyplot.close("all")


def their_prior(setting):
    import bambi

    model = bambi.Model(setting.formula, setting.data)
    model.build()
    return model.prior_predictive(4000, var_names=["Intercept", "sigma", *(f"x{k}" for k in range(setting.columns))])


def reloaded(setting):
    """A copy with nothing worked out yet, at the cost of reading no rows."""
    posterior = setting.posterior
    return type(posterior)(posterior._spec, posterior._chains, posterior._record)


@dataclass(frozen=True)
class Verb:
    """It is timed up to ``most`` cells. A loop's peer is timed on fewer resamples, and ``scale`` makes up for that."""

    ours: object
    most: float = 2e7
    peer_name: str = ""
    peer: object = None
    scale: float = 1.0
    most_rows: int = 1_000_000


def bootstrap_verb(method, most=2e6):
    return Verb(
        lambda s: resample(s.model, method, RESAMPLES),
        most,
        "NumPy loop",
        lambda s: numpy_loop(method, s.matrix, s.data.y.to_numpy(), 20),
        RESAMPLES / 20,
    )


def on_draws(ours, peer=None):
    """Verbs that visit every draw of every row."""
    return Verb(ours, 2e6, "Bambi" * bool(peer), peer, most_rows=100_000)


VERBS = {
    "Model": Verb(lambda s: br.Model(s.formula, s.data), 2e8, "statsmodels", lambda s: smf.ols(s.formula, s.data)),
    "ols().tidy()": Verb(
        lambda s: br.Model(s.formula, s.data).ols().tidy(),
        2e8,
        "statsmodels",
        lambda s: their_table(smf.ols(s.formula, s.data).fit()),
    ),
    "ols('HC3')": Verb(
        lambda s: br.Model(s.formula, s.data).ols("HC3").tidy(),
        2e7,
        "statsmodels",
        lambda s: their_table(smf.ols(s.formula, s.data).fit(cov_type="HC3")),
    ),
    "glm().tidy()": Verb(
        lambda s: br.Model(s.logit_formula, s.data, "binomial").glm().tidy(),
        2e7,
        "statsmodels",
        lambda s: their_table(smf.logit(s.logit_formula, s.data).fit(disp=False)),
    ),
    "predict, theory": Verb(
        lambda s: s.fit.predict(s.data, "prediction"),
        2e7,
        "statsmodels",
        lambda s: s.their_fit.get_prediction(s.data).summary_frame(),
    ),
    "influence": Verb(
        lambda s: s.fit.influence(), 2e7, "statsmodels", lambda s: s.their_fit.get_influence().cooks_distance
    ),
    "vif": Verb(
        lambda s: s.fit.vif(),
        2e7,
        "statsmodels",
        lambda s: (
            variance_inflation_factor(s.matrix, 1)
            if s.rows > 10_000 or s.columns > 20
            else [variance_inflation_factor(s.matrix, k + 1) for k in range(s.columns)]
        ),
    ),
    "anova": Verb(lambda s: br.anova(s.fit), 2e7, "statsmodels", lambda s: sm.stats.anova_lm(s.their_fit)),
    "hypothesis": Verb(
        lambda s: s.fit.hypothesis("x0 = x1"), 2e7, "statsmodels", lambda s: s.their_fit.f_test("x0 = x1")
    ),
    "marginal_effects, theory": Verb(
        lambda s: s.logit_fit.marginal_effects("x0"),
        2e6,
        "statsmodels",
        lambda s: s.their_logit.get_margeff().summary_frame(),
    ),
    "check_residuals": Verb(lambda s: s.fit.check_residuals()),
    **{f"bootstrap, {method}": bootstrap_verb(method) for method in ("cases", "residual", "wild", "parametric")},
    "permutation_test": bootstrap_verb("permutation"),
    "bootstrap, logistic": Verb(
        lambda s: s.logit.bootstrap(200, seed=1), 2e5, "statsmodels loop", lambda s: glm_loop(s, 10), 20
    ),
    "to_priors": Verb(lambda s: s.fit.to_priors()),
    "sample_prior": Verb(lambda s: br.Model(s.formula, s.data).sample_prior(seed=1), 2e7, "Bambi", their_prior),
    "sample": Verb(lambda s: br.Model(s.formula, s.data).sample(seed=1), 2e8),
    "tidy, diagnose": Verb(lambda s: (reloaded(s).tidy(), s.posterior.diagnose().table), 2e6, "Bambi", their_summary),
    "sensitivity": Verb(lambda s: s.posterior.sensitivity(), 2e6),
    "predict, mean": on_draws(
        lambda s: s.posterior.predict(),
        lambda s: np.quantile(s.bambi_draws("response_params"), [0.025, 0.975], axis=(0, 1)),
    ),
    "predict, new observation": on_draws(
        lambda s: s.posterior.predict(kind="prediction"),
        lambda s: np.quantile(s.bambi_draws("response"), [0.025, 0.975], axis=(0, 1)),
    ),
    "predict_draws": Verb(
        lambda s: s.posterior.predict_draws(kind="prediction"),
        2e6,
        "Bambi",
        lambda s: s.bambi_draws("response"),
        most_rows=10_000,
    ),
    "predictive_check": on_draws(
        lambda s: s.posterior.predictive_check("max", draws=4000), lambda s: s.bambi_draws("response").max(axis=2)
    ),
    "r_squared": Verb(
        lambda s: reloaded(s).r_squared(), 2e6, "Bambi", lambda s: s.bambi[0].r2_score(s.bambi[1].copy())
    ),
    "loo": on_draws(lambda s: s.posterior.loo(), their_loo),
    "kfold": on_draws(lambda s: s.posterior.kfold()),
    "plot.trace": Verb(lambda s: png(s.posterior.plot.trace()), 2e5, "Bambi", their_trace),
    "plot.halfeye": Verb(lambda s: png(s.posterior.plot.halfeye()), 2e5),
    "plot.fit": Verb(lambda s: png(s.posterior.plot.fit("x0"))),
    "plot.ppc": Verb(lambda s: png(s.posterior.plot.ppc()), 2e6),
    "plot.residuals": Verb(lambda s: png(s.fit.plot.residuals()), 2e6),
    "save": Verb(
        lambda s: s.fit.save(f"{s.folder}/fit.bayesreg"),
        2e7,
        "statsmodels",
        lambda s: s.their_fit.save(f"{s.folder}/fit.pickle"),
    ),
    "load": Verb(lambda s: br.load(s.saved), 2e7, "statsmodels", lambda s: sm.load(s.their_saved)),
    "read_data": Verb(lambda s: br.read_data(s.csv), 2e6, "pandas", lambda s: pd.read_csv(s.csv)),
    "bayesreg report": Verb(
        lambda s: subprocess.run(
            [sys.executable, "-m", "bayesreg", "report", s.csv, s.formula, "-o", f"{s.folder}/page.html"],
            check=True,
            capture_output=True,
        ),
        2e5,
    ),
}


def prepare(setting, call):
    """Make the fits that ``call`` starts from, so that they are not counted in its time."""
    needs = {"reloaded": "posterior", "bambi_draws": "bambi", "glm_loop": "their_logit"}
    for name in call.__code__.co_names:
        if isinstance(getattr(Setting, needs.get(name, name), None), cached_property):
            getattr(setting, needs.get(name, name))


def cell(verb, setting):
    if setting.rows * setting.columns > verb.most or setting.rows > verb.most_rows:
        return ""
    if setting.rows * setting.columns <= 2e5 and setting.rows < 1000:
        verb.ours(setting)  # Whatever it imports is not the verb's time.
    prepare(setting, verb.ours)
    with Memory() as memory:
        ours = seconds(lambda: verb.ours(setting))
    words = f"{duration(ours)}, {max(memory.added, 0):,.0f} MB"
    size = setting.rows, setting.columns
    if (
        verb.peer is None
        or setting.rows * setting.columns > 2e7
        or (verb.peer_name == "Bambi" and size not in BAMBI_SIZES)
    ):
        return words
    prepare(setting, verb.peer)
    theirs = seconds(lambda: verb.peer(setting)) * verb.scale
    if verb is VERBS["vif"] and (setting.rows > 10_000 or setting.columns > 20):
        theirs *= setting.columns  # It refits once for each column, and only one was timed.
    return f"{words}, **{theirs / ours:.3g}**"


def time_verbs(names):
    cells = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, hushed():
            setting = Setting(*size, folder)
            cells |= {(name, size): cell(VERBS[name], setting) for name in names}
    header("verb", "peer", *(f"{rows:,} × {columns}" for rows, columns in SIZES))
    for name in names:
        row(name, VERBS[name].peer_name, *(cells[name, size] for size in SIZES))


def time_resampling():
    """The default numbers of resamples on real data, with the peer's loop run in full or scaled from 100."""
    diamonds = from_r("ggplot2", "diamonds")
    sets = {
        "bikes 2011, 365 rows": ("rides ~ I(temp - 21)", reference("bikes").query("year == 2011")),
        "diamonds, 400 rows": ("price ~ carat + depth", diamonds.sample(400, random_state=0)),
        "diamonds, 50,000 rows": ("price ~ carat + depth", diamonds.sample(50_000, random_state=0)),
    }
    header("5,000 resamples", *sets)
    for method in ("cases", "cluster", "residual", "wild", "parametric", "permutation"):
        cells = []
        for formula, data in sets.values():
            model = br.Model(formula, data.assign(block=np.arange(len(data)) // 10))
            fit, count = model.ols(), 5000 if len(data) < 1000 else 100
            matrix, y = np.ascontiguousarray(fit.design_matrix()), data[formula.split()[0]].to_numpy(float)
            with Memory() as memory, hushed():
                ours = seconds(functools.partial(resample, model, method, 5000))
            theirs = seconds(functools.partial(numpy_loop, method, matrix, y, count)) * 5000 / count
            cells.append(f"{duration(ours)}, {max(memory.added, 0):,.0f} MB, **{theirs / ours:.3g}**")
        row(method, *cells)


if __name__ == "__main__":
    mpl.use("Agg")
    logging.disable(logging.CRITICAL)
    describe_machine("statsmodels", "bambi")
    wanted = [name for name in [*VERBS, "resampling"] if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:]))]
    if "resampling" in wanted:
        time_resampling()
    if chosen := [name for name in wanted if name in VERBS]:
        time_verbs(chosen)
