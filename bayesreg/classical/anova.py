"""Compare nested fits, or the terms of one fit in turn: by F for least squares, by likelihood ratio otherwise."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import effects, sums_of_squares
from bayesreg.classical.maximum_likelihood import pearson_dispersion
from bayesreg.classical.points import likelihood_of
from bayesreg.classical.quality import deviance, log_likelihood
from bayesreg.classical.robust_anova import wald_tests_of_models, wald_tests_of_terms
from bayesreg.errors import BayesregError
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.spec import Spec


def anova_table(fits: Sequence[Estimates]) -> pd.DataFrame:
    for fit in fits:
        if fit.errors != fits[0].errors:
            raise BayesregError(
                "anova needs classical errors in every fit, or the same robust ones; these have "
                f"{fits[0].errors} and {fit.errors}."
            )
        if fit.errors != "classical" and fit.sandwich is None:
            raise BayesregError(f"This saved fit has errors {fit.errors}. Fit it again for anova, or use hypothesis().")
    if len(fits) == 1:
        return _sequential(fits[0]) if fits[0].sandwich is None else wald_tests_of_terms(fits[0])
    ordered = sorted(fits, key=lambda fit: fit.spec.coefficient_count)
    for smaller, larger in itertools.pairwise(ordered):
        check_same_rows(smaller.spec, larger.spec, "anova")
        _check_nested(smaller.spec, larger.spec)
    if ordered[-1].sandwich is not None:
        return wald_tests_of_models(ordered)
    table = pd.DataFrame(
        {"df_residual": [fit.df_residual for fit in ordered]},
        index=pd.Index([fit.spec.design.formula for fit in ordered], name="model"),
    )
    return _with_tests(table, [_misfit(fit) for fit in ordered], ordered[-1])


def check_same_rows(first: Spec, second: Spec, verb: str) -> None:
    if len(first) != len(second) or not first.table.index.equals(second.table.index):
        raise BayesregError(
            f"{verb} needs fits to the same rows; these used {len(first):,} and {len(second):,} rows, or rows with "
            "another index. Drop the rows with missing values first, and fit each model to what is left."
        )


def _check_nested(smaller: Spec, larger: Spec) -> None:
    names = f"{smaller.design.formula!r} and {larger.design.formula!r}"
    if not all(map(np.array_equal, vars(smaller.response).values(), vars(larger.response).values())):
        raise BayesregError(f"anova needs the same outcome and weights, and they differ between {names}.")
    if smaller.family.key != larger.family.key:
        raise BayesregError(f"anova needs one family and link; got {smaller.family.key} and {larger.family.key}.")
    root = np.sqrt(larger.response.weights)[:, None]
    basis = larger.factorization.orthonormal(larger.encoded.mean.matrix) * root
    spanned = smaller.factorization.orthonormal(smaller.encoded.mean.matrix)
    inner = np.column_stack([spanned, smaller.encoded.mean.offset - larger.encoded.mean.offset]) * root
    outside = np.linalg.norm(inner - basis @ (basis.T @ inner), axis=0)
    if np.any(outside > 1e-6 * np.linalg.norm(inner, axis=0)):
        raise BayesregError(
            f"{names} are not nested: neither is a special case of the other. Compare them by AIC or LOO."
        )
    if smaller.coefficient_count == larger.coefficient_count:
        raise BayesregError(f"{names} are the same model, so there is nothing to test.")


def _misfit(fit: Estimates) -> float:
    """What falls as terms are added: the deviance, or minus twice the log likelihood if extras are refitted too."""
    return -2 * log_likelihood(fit) if _uses_likelihood(fit.spec) else deviance(fit)


def _uses_likelihood(spec: Spec) -> bool:
    return bool(spec.scalars) and not spec.family.pearson_dispersion


def _with_tests(table: pd.DataFrame, misfits: list[float], largest: Estimates) -> pd.DataFrame:
    spec = largest.spec
    if spec.least_squares:
        table["rss"] = misfits
    elif _uses_likelihood(spec):
        table["log_lik"] = np.multiply(misfits, -0.5)
    else:
        table["deviance"] = misfits
    df, gain = -table["df_residual"].diff(), np.maximum(-np.diff(misfits, prepend=np.nan), 0)
    table["df"] = df
    if spec.least_squares:
        table["sum_sq"] = gain
    if not spec.family.pearson_dispersion:
        return table.assign(statistic=gain, p_value=special.chdtrc(df, gain))
    statistic = gain / df / pearson_dispersion(spec, largest.eta)
    return table.assign(statistic=statistic, p_value=special.fdtrc(df, largest.df_residual, statistic))


def _sequential(fit: Estimates) -> pd.DataFrame:
    spec, first = fit.spec, int(fit.spec.design.mean.layout.terms.intercept)
    terms = pd.Index([parameter.term for parameter in spec.parameters[first : spec.coefficient_count]], name="term")
    if spec.least_squares:
        by_term = pd.Series(effects(spec)[first:] ** 2, index=terms).groupby("term", sort=False)
        table = pd.DataFrame({"df": by_term.size(), "sum_sq": by_term.sum()})
        _, _, residual, df_residual = sums_of_squares(spec)
        table = pd.concat([table, pd.DataFrame({"df": df_residual, "sum_sq": residual}, index=["Residuals"])])
        table["mean_sq"] = table["sum_sq"] / table["df"]
        table["statistic"] = np.append(table["mean_sq"].to_numpy()[:-1] * df_residual / residual, np.nan)
        table["p_value"] = special.fdtrc(table["df"], df_residual, table["statistic"])
        return table.rename_axis("term")
    sizes = pd.Series(1, index=terms).groupby("term", sort=False).size()
    widths = [first, *(first + sizes.cumsum())]
    matrix = spec.encoded.mean.matrix - spec.factorization.shift * first
    basis = np.linalg.qr(matrix)[0]
    misfits = []
    for width in widths:
        problem = likelihood_of(spec, basis[:, :width])
        maximum, height = best_maximum(problem)
        eta = problem.linear(maximum.points)[0][0]
        misfits.append(-2 * height if _uses_likelihood(spec) else fit.distribution.at(eta).deviance(spec.y).sum())
    index = pd.Index(["Intercept" if first else "Nothing", *sizes.index], name="term")
    return _with_tests(pd.DataFrame({"df_residual": len(spec) - np.array(widths)}, index=index), misfits, fit)
