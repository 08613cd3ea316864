"""Every kind of outcome beyond the plain families of ``support``, simulated and scored without the package's code."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesreg as br

SIGMA, SHAPE, THETA, PHI, ZERO_PROB, NU = 0.6, 2.0, 3.0, 8.0, 0.25, 4.0
THRESHOLDS = np.array([-1.2, 0.0, 1.0])
LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@dataclass(frozen=True)
class Kind:
    """``simulate(eta, rng)`` gives the left side's columns, and ``score(data, eta)`` each row's log likelihood.

    The linear predictor is ``level + unit * (0.5 x - 0.4 [g is b] + 0.3 [g is c])``.
    """

    left: str
    family: str
    simulate: Callable
    score: Callable
    scalars: dict = field(default_factory=dict)
    link: str | None = None
    level: float = 0.0
    unit: float = 1.0

    def __str__(self):
        return " ".join(filter(None, [self.left, self.family, self.link]))

    @property
    def slopes(self):
        return {"x": 0.5 * self.unit, "g[T.b]": -0.4 * self.unit, "g[T.c]": 0.3 * self.unit}

    @property
    def truth(self):
        if self.family == "categorical":
            slopes = {"Intercept": 0.0} | self.slopes
            return {
                f"{name}_{term}": sign * value
                for name, sign in (("car", 1), ("foot", -1))
                for term, value in slopes.items()
            }
        return ({} if self.family == "ordinal" else {"Intercept": self.level}) | self.slopes | self.scalars

    def data(self, rows=240, seed=0, group_sd=0.0):
        rng = np.random.default_rng(seed)
        x, g, site = rng.uniform(-1.7, 1.7, rows), np.resize(list("abc"), rows), rng.integers(0, 12, rows)
        effects = 0.5 * x - 0.4 * (g == "b") + 0.3 * (g == "c") + group_sd * rng.normal(size=12)[site]
        eta = self.level + self.unit * effects
        return pd.DataFrame(
            {**self.simulate(eta, rng), "x": x, "z": rng.normal(size=rows), "g": g, "site": site, "eta": eta}
        )

    def model(self, right="x + g", data=None, **options):
        return br.Model(
            f"{self.left} ~ {right}", self.data() if data is None else data, self.family, self.link, **options
        )


def _log_density(distribution, y):
    return distribution.logpmf(y) if hasattr(distribution, "logpmf") else distribution.logpdf(y)


def plain(family, at, scalars=None, **options):
    def simulate(eta, rng):
        return {"y": at(eta).rvs(random_state=rng)}

    return Kind("y", family, simulate, lambda data, eta: _log_density(at(eta), data.y), scalars or {}, **options)


def normal(eta):
    return stats.norm(eta, SIGMA)


def lognormal(eta):
    return stats.lognorm(SIGMA, scale=np.exp(eta))


def weibull(eta):
    return stats.weibull_min(SHAPE, scale=np.exp(eta))


def gamma(eta):
    return stats.gamma(SHAPE, scale=np.exp(eta) / SHAPE)


def poisson(eta):
    return stats.poisson(np.exp(eta))


def negative_binomial(eta):
    return stats.nbinom(THETA, THETA / (THETA + np.exp(eta)))


def ordinal(link):
    edges = np.array([-np.inf, *THRESHOLDS, np.inf])

    def simulate(eta, rng):
        return {"y": 1 + np.digitize(eta + LATENT[link].rvs(size=len(eta), random_state=rng), THRESHOLDS)}

    def score(data, eta):
        return np.log(LATENT[link].cdf(edges[data.y] - eta) - LATENT[link].cdf(edges[data.y - 1] - eta))

    names = [f"threshold[{k}|{k + 1}]" for k in (1, 2, 3)]
    return Kind("y", "ordinal", simulate, score, dict(zip(names, THRESHOLDS, strict=True)), link)


def categorical():
    labels = np.array(["bus", "car", "foot"])

    def log_chances(eta):
        return special.log_softmax(np.column_stack([0 * eta, eta, -eta]), axis=1)

    def simulate(eta, rng):
        return {"y": labels[np.argmax(log_chances(eta) + rng.gumbel(size=(len(eta), 3)), axis=1)]}

    return Kind("y", "categorical", simulate, lambda data, eta: log_chances(eta)[data.y.to_numpy()[:, None] == labels])


def with_trials(family, at, scalars):
    def simulate(eta, rng):
        trials = rng.integers(4, 15, len(eta))
        return {"y": at(trials, special.expit(eta)).rvs(random_state=rng), "n": trials}

    return Kind(
        "y | trials(n)", family, simulate, lambda data, eta: at(data.n, special.expit(eta)).logpmf(data.y), scalars
    )


def ordered_beta():
    def parts(eta):
        mean = special.expit(eta)
        return special.expit(-1.5 - eta), special.expit(eta - 1.5), stats.beta(PHI * mean, PHI * (1 - mean))

    def simulate(eta, rng):
        (zero, one, between), rank = parts(eta), rng.random(len(eta))
        return {"y": np.where(rank < zero, 0, np.where(rank > 1 - one, 1, between.rvs(random_state=rng)))}

    def score(data, eta):
        zero, one, between = parts(eta)
        return np.log(np.where(data.y == 0, zero, np.where(data.y == 1, one, (1 - zero - one) * between.pdf(data.y))))

    scalars = {"phi": PHI, "threshold[0|between]": -1.5, "threshold[between|1]": 1.5}
    return Kind("y", "ordered_beta", simulate, score, scalars)


def hurdle(family, at, scalars):
    def simulate(eta, rng):
        positive = at(eta).isf(rng.random(len(eta)) * at(eta).sf(0))
        return {"y": positive * (rng.random(len(eta)) > ZERO_PROB)}

    def score(data, eta):
        above = np.log1p(-ZERO_PROB) + _log_density(at(eta), data.y) - at(eta).logsf(0)
        return np.where(data.y > 0, above, np.log(ZERO_PROB))

    return Kind("y", f"hurdle_{family}", simulate, score, scalars | {"zero_prob": ZERO_PROB}, level=1.0)


def survival(family, at, scalars, *, delayed=False):
    def simulate(eta, rng):
        entry = rng.uniform(0, 2, len(eta)) * (rng.random(len(eta)) < 0.5) * delayed
        time, limit = at(eta).isf(rng.random(len(eta)) * at(eta).sf(entry)), entry + rng.exponential(7, len(eta))
        return {"y": np.minimum(time, limit), "status": 1 + (time <= limit), "entry": entry}

    def score(data, eta):
        return np.where(data.status == 2, at(eta).logpdf(data.y), at(eta).logsf(data.y)) - at(eta).logsf(data.entry)

    return Kind("Surv(entry, y, status)" if delayed else "Surv(y, status)", family, simulate, score, scalars, level=1.0)


def censored(family, at, scalars, low, gap, high):
    """Outcomes up to ``low``, within the ``gap`` or above ``high`` are known only as such."""

    def simulate(eta, rng):
        y = at(eta).rvs(random_state=rng)
        kinds = [y <= low, y > high, (y > gap[0]) & (y <= gap[1])]
        return {
            "y": np.select(kinds, [low, high, gap[0]], y),
            "kind": np.select(kinds, ["left", "right", "interval"], "none"),
            "upper": np.where(kinds[2], gap[1], np.nan),
        }

    def score(data, eta):
        theirs, kinds = at(eta), [data.kind == kind for kind in ("left", "right", "interval")]
        chances = [theirs.cdf(low), theirs.sf(high), theirs.cdf(gap[1]) - theirs.cdf(gap[0])]
        return np.select(kinds, np.log(chances), _log_density(theirs, data.y))

    return Kind("y | cens(kind, upper)", family, simulate, score, scalars, level=1.0)


def truncated(family, at, scalars, low, high):
    def ends(eta):
        return at(eta).cdf(np.nextafter(low, -np.inf)), at(eta).cdf(high)

    def simulate(eta, rng):
        return {"y": at(eta).ppf(rng.uniform(*ends(eta)))}

    def score(data, eta):
        return _log_density(at(eta), data.y) - np.log(np.diff(ends(eta), axis=0)[0])

    return Kind(f"y | trunc(lb = {low}, ub = {high})", family, simulate, score, scalars, level=1.0)


def known_errors(sigma):
    def simulate(eta, rng):
        errors = rng.uniform(0.3, 1, len(eta))
        return {"y": rng.normal(eta, np.hypot(errors, sigma)), "s": errors}

    def score(data, eta):
        return stats.norm.logpdf(data.y, eta, np.hypot(data.s, sigma))

    left = "y | se(s, sigma = TRUE)" if sigma else "y | se(s)"
    return Kind(left, "gaussian", simulate, score, {"sigma": sigma} if sigma else {})


def gamma_of_mean(mean):
    return stats.gamma(4 * SHAPE, scale=mean / (4 * SHAPE))


FAMILIES = [
    *map(ordinal, LATENT),
    categorical(),
    plain("lognormal", lognormal, {"sigma": SIGMA}, level=1.0),
    plain("weibull", weibull, {"shape": SHAPE}, level=1.0),
    with_trials("beta_binomial", lambda n, p: stats.betabinom(n, PHI * p, PHI * (1 - p)), {"phi": PHI}),
    ordered_beta(),
    hurdle("poisson", poisson, {}),
    hurdle("negative_binomial", negative_binomial, {"theta": THETA}),
    hurdle("gamma", gamma, {"shape": SHAPE}),
    hurdle("lognormal", lognormal, {"sigma": SIGMA}),
]
ADDITIONS = [
    survival("weibull", weibull, {"shape": SHAPE}),
    survival("lognormal", lognormal, {"sigma": SIGMA}, delayed=True),
    censored("gaussian", normal, {"sigma": SIGMA}, 0.0, (0.8, 1.2), 2.0),
    censored("poisson", poisson, {}, 0, (2, 4), 6),
    truncated("gaussian", normal, {"sigma": SIGMA}, 0, 2.5),
    truncated("poisson", poisson, {}, 1, 9),
    known_errors(0.0),
    known_errors(SIGMA),
    with_trials("binomial", stats.binom, {}),
]
LINKS = [
    plain("gaussian", lambda eta: normal(np.exp(eta)), {"sigma": SIGMA}, link="log", level=1.0),
    plain("binomial", lambda eta: stats.bernoulli(np.exp(eta)), link="log", level=-1.2, unit=0.4),
    plain("binomial", stats.bernoulli, link="identity", level=0.5, unit=0.15),
    plain("poisson", stats.poisson, link="identity", level=8.0, unit=2.0),
    plain("gamma", gamma_of_mean, {"shape": 4 * SHAPE}, link="identity", level=8.0, unit=2.0),
    plain("gamma", lambda eta: gamma_of_mean(1 / eta), {"shape": 4 * SHAPE}, link="inverse", level=1.0, unit=0.25),
]
# These need the incomplete gamma or beta function's slope in its shape, which makes them too slow for every contract.
SLOW = [
    censored("gamma", gamma, {"shape": SHAPE}, 0.8, (2, 3), 6),
    censored("student", lambda eta: stats.t(NU, eta, SIGMA), {"sigma": SIGMA, "nu": NU}, 0.0, (0.8, 1.2), 2.0),
    truncated("negative_binomial", negative_binomial, {"theta": THETA}, 1, 12),
]
KINDS = [*FAMILIES, *ADDITIONS, *LINKS]
