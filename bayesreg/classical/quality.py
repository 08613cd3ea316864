"""How well a classical fit does as a whole: likelihood, deviance, R² and the overall F test."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array, tails
from bayesreg.classical.counting import case_total, parameter_count
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import sums_of_squares
from bayesreg.classical.points import likelihood_of, point_of
from bayesreg.errors import FitError
from bayesreg.families.explained import explained_share


def log_likelihood(fit: Estimates) -> float:
    spec = fit.spec
    if spec.several_formulas:  # As it was maximised: with rows past a parameter's edge held there.
        return float(likelihood_of(spec).heights(point_of(spec, fit.values)[None])[0])
    if not spec.least_squares:
        return case_total(spec, fit.distribution.log_density(spec.y))
    cases = spec.case_count
    return (spec.log_weights - cases * (math.log(2 * math.pi * max(deviance(fit), 1e-300) / cases) + 1)) / 2


def deviance(fit: Estimates) -> float:
    spec = fit.spec
    if spec.least_squares:
        return spec.factorization.residual_norm**2
    return case_total(spec, fit.distribution.deviance(spec.y))


def r_squared(fit: Estimates) -> float:
    spec = fit.spec
    if not spec.least_squares:
        return float(explained_share(spec.family, spec.y, spec.distribution(fit.values[None]).draws_first())[0])
    explained, _, residual, _ = sums_of_squares(spec)
    return explained / (explained + residual) if explained else 0.0


@dataclass(frozen=True)
class WaldTest:
    """The statistic is F, or chi-squared where ``df_residual`` is infinite."""

    statistic: float
    df: int
    df_residual: float
    p_value: float

    @classmethod
    def of(cls, chi_squared: float, df: int, df_residual: float) -> "WaldTest":
        if df_residual == math.inf:
            return cls(chi_squared, df, df_residual, float(special.chdtrc(df, chi_squared)))
        return cls(chi_squared / df, df, df_residual, float(special.fdtrc(df, df_residual, chi_squared / df)))


def wald_test(fit: Estimates, gaps: Array, gradients: Array) -> WaldTest:
    """That ``gaps``, which have these gradients in the centred coefficients, are all zero. Under CR2 it is HTZ."""
    count, sandwich = len(gaps), fit.sandwich
    if fit.is_decided(gradients).any():
        raise FitError(f"This hypothesis cannot be tested. {fit.describe_decided()}")
    too_few = FitError(
        f"The {count} restrictions cannot be tested together: there are too few clusters or rows. "
        "Test fewer at a time with hypothesis()."
    )
    root = fit.error_root(gradients)
    sizes = np.maximum(np.linalg.norm(root, axis=1), 1e-300)
    axes, lengths, _ = np.linalg.svd(root / sizes[:, None], full_matrices=False)
    if len(lengths) < count or lengths[-1] <= 1e-12 * lengths[0]:
        raise too_few
    statistic, df = float(np.sum((axes.T @ (gaps / sizes) / lengths) ** 2)), fit.joint_df(root)
    if df == math.inf:
        return WaldTest.of(statistic, count, df)
    if sandwich is not None and sandwich.has_own_df:
        df, factor = sandwich.joint_reference(gradients)
        if df <= 0:
            raise too_few
        statistic *= factor
    return WaldTest(statistic / count, count, df, float(special.fdtrc(count, df, statistic / count)))


def fit_statistics(fit: Estimates) -> dict[str, float]:
    """The entries of ``glance`` that apply."""
    spec, count = fit.spec, fit.spec.coefficient_count
    found: dict[str, float] = {"n": spec.case_count, "df_residual": fit.df_residual}
    found |= dict(zip(spec.labels[count:], fit.values[count:].tolist(), strict=True))
    found["r_squared"] = r_squared(fit)
    if spec.least_squares:
        explained, df_model, residual, df = sums_of_squares(spec)
        found["adj_r_squared"] = 1 - (1 - found["r_squared"]) * (df + df_model) / df
        if df_model:
            statistic = explained / df_model / max(residual / df, 1e-300)
            p_value = float(special.fdtrc(df_model, df, statistic))
            if fit.errors != "classical":
                slopes = slice(count - df_model, count)
                try:
                    test = wald_test(fit, fit.values[slopes], fit.gradients[slopes])
                    statistic, p_value = test.statistic, test.p_value
                except FitError:
                    statistic = p_value = math.nan
            found |= {"f_statistic": statistic, "p_value": p_value}
    if spec.family.has_categories or (spec.family.exponential and not spec.several_formulas):
        found["deviance"] = deviance(fit)
    height, size = log_likelihood(fit), parameter_count(spec)
    return found | {
        "log_lik": height,
        "aic": 2 * size - 2 * height,
        "bic": math.log(spec.case_count) * size - 2 * height,
    }


def r_squared_interval(fit: Estimates, level: float) -> tuple[float, float]:
    """Exact limits for the population R² when predictors and errors are normal, by inverting Fisher's law.

    Given the population value p, R² is Beta(k/2 + J, df/2) with J negative binomial((k + df)/2, 1 - p).
    """
    from scipy.optimize import brentq

    _, df_model, _, df = sums_of_squares(fit.spec)
    observed, half = r_squared(fit), (df_model + df) / 2
    if not df_model or observed > 1 - 1e-12:
        return observed, observed

    def below(population: float) -> float:
        mean, sd = half * population / (1 - population), math.sqrt(half * population) / (1 - population)
        first, last = max(0.0, mean - 10 * sd), mean + 25 * sd + 25
        terms = np.arange(math.floor(first), last, max(1, (last - first) // 4000))
        mass = special.softmax(
            special.gammaln(half + terms) - special.gammaln(terms + 1) + special.xlogy(terms, population)
        )
        return float(mass @ special.betainc(df_model / 2 + terms, df / 2, observed))

    def limit(probability: float) -> float:
        top = 1 - (1 - observed) * 1e-3
        if below(0.0) <= probability or below(top) >= probability:
            return 0.0 if below(0.0) <= probability else 1.0
        return float(brentq(lambda population: below(population) - probability, 0, top, xtol=1e-10))

    low, high = tails(level)
    return limit(high), limit(low)
