"""Compare nested fits, or the terms of one fit in turn: by F for least squares, by likelihood ratio otherwise."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.arguments import Array
from bayesreg.classical.counting import case_total, coefficient_terms, parameter_count
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import effects, sums_of_squares
from bayesreg.classical.maximum_likelihood import pearson_dispersion
from bayesreg.classical.points import likelihood_of, span_of, span_weights
from bayesreg.classical.quality import deviance, log_likelihood
from bayesreg.classical.robust_anova import wald_tests_of_models, wald_tests_of_terms
from bayesreg.errors import BayesregError, ConvergenceWarning, FitError, listing, warn
from bayesreg.likelihood.likelihoods import Likelihoods
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

_LOWER_PEAK = 0.01  # A larger model's log likelihood can be below a smaller one's by rounding, but not by this much.


def check_same_errors(fits: Sequence[Estimates]) -> None:
    for fit in fits:
        if fit.errors != fits[0].errors:
            raise BayesregError(
                "anova needs classical errors in every fit, or the same robust ones; these have "
                f"{fits[0].errors} and {fit.errors}."
            )
        if fit.errors != "classical" and fit.sandwich is None:
            raise BayesregError(f"This saved fit has errors {fit.errors}. Fit it again for anova, or use hypothesis().")


def anova_table(fits: Sequence[Estimates]) -> pd.DataFrame:
    if len(fits) == 1:
        if fits[0].sandwich is not None:
            return wald_tests_of_terms(fits[0])
        spec = fits[0].spec
        return _terms_of_each_formula(spec) if _counts_parameters(spec) else _sequential(fits[0])
    ordered = sorted(fits, key=lambda fit: len(fit.spec.parameters))
    for smaller, larger in itertools.pairwise(ordered):
        check_same_rows(smaller.spec, larger.spec, "anova")
        check_nested(smaller.spec, larger.spec)
    if ordered[-1].sandwich is not None:
        return wald_tests_of_models(ordered)
    index = pd.Index([fit.spec.design.formula for fit in ordered], name="model")
    if any(_counts_parameters(fit.spec) or fit.spec.scalars != ordered[0].spec.scalars for fit in ordered):
        counts = [parameter_count(fit.spec) for fit in ordered]
        return likelihood_ratios(index, counts, [log_likelihood(fit) for fit in ordered])
    table = pd.DataFrame({"df_residual": [fit.df_residual for fit in ordered]}, index=index)
    return _with_tests(table, [fitted_misfit(fit) for fit in ordered], ordered[-1])


def _counts_parameters(spec: Spec) -> bool:
    """Whether its table has parameters and log likelihoods, in place of residual degrees of freedom."""
    return spec.several_formulas or spec.family.has_categories


def check_same_rows(first: Spec, second: Spec, verb: str) -> None:
    if len(first) != len(second) or not first.table.index.equals(second.table.index):
        raise BayesregError(
            f"{verb} needs fits to the same rows; these used {len(first):,} and {len(second):,} rows, or rows with "
            "another index. Drop the rows with missing values first, and fit each model to what is left."
        )


def check_nested(smaller: Spec, larger: Spec) -> None:
    names = f"{smaller.design.formula!r} and {larger.design.formula!r}"
    if not all(map(np.array_equal, vars(smaller.response).values(), vars(larger.response).values())):
        raise BayesregError(f"anova needs the same outcome and weights, and they differ between {names}.")
    if smaller.family.categories != larger.family.categories:
        raise BayesregError(f"anova needs the same categories, and they differ between {names}.")
    if smaller.family.key != larger.family.key:
        raise BayesregError(f"anova needs one family and link; got {smaller.family.key} and {larger.family.key}.")
    for parameter in dict.fromkeys(each.parameter for each in (*smaller.predictors, *larger.predictors)):
        root = np.sqrt(span_weights(larger, parameter))[:, None]
        (spanned, inner_offset), (basis, offset) = span_of(smaller, parameter), span_of(larger, parameter)
        basis, inner = basis * root, np.column_stack([spanned, inner_offset - offset]) * root
        outside = np.linalg.norm(inner - basis @ (basis.T @ inner), axis=0)
        if np.any(outside > 1e-6 * np.linalg.norm(inner, axis=0)):
            raise BayesregError(
                f"{names} are not nested: neither is a special case of the other. Compare them by AIC or LOO."
            )
    if not {each.name for each in smaller.family.parameters} <= {each.name for each in larger.family.parameters}:
        raise BayesregError(f"{names} are not nested: only the smaller has a sigma. Compare them by AIC or LOO.")
    if len(smaller.parameters) == len(larger.parameters):
        raise BayesregError(f"{names} are the same model, so there is nothing to test.")


def fitted_misfit(fit: Estimates) -> float:
    """What falls as terms are added: the deviance, or minus twice the log likelihood if scalars are refitted too."""
    return -2 * log_likelihood(fit) if _uses_likelihood(fit.spec) or _counts_parameters(fit.spec) else deviance(fit)


def _uses_likelihood(spec: Spec) -> bool:
    return (bool(spec.scalars) or not spec.family.exponential) and not spec.family.pearson_dispersion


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
        return variance_table(spec, by_term.size().index, by_term.size().tolist(), by_term.sum().tolist())
    problem, bases = likelihood_of(spec), _growing_bases(spec, spec.mean)
    misfits = [misfit_on(fit, problem, 0, columns) for _, columns in bases]
    index = pd.Index([name for name, _ in bases], name="term")
    table = pd.DataFrame({"df_residual": [spec.case_count - columns.shape[1] for _, columns in bases]}, index=index)
    return _with_tests(table, misfits, fit)


def variance_table(spec: Spec, terms: pd.Index, df: list[int], sums: list[float]) -> pd.DataFrame:
    """For least squares: each term's sum of squares with its F test, and then the residuals'."""
    _, _, residual, df_residual = sums_of_squares(spec)
    index = pd.Index([*terms, "Residuals"], name="term")
    table = pd.DataFrame({"df": [*df, df_residual], "sum_sq": [*sums, residual]}, index)
    table["mean_sq"] = table["sum_sq"] / table["df"]
    table["statistic"] = np.append(table["mean_sq"].to_numpy()[:-1] * df_residual / residual, np.nan)
    return table.assign(p_value=special.fdtrc(table["df"], df_residual, table["statistic"]))


def misfit_on(fit: Estimates, problem: Likelihoods, number: int, columns: Array) -> float:
    """The least misfit when one predictor has only these orthonormal ``columns``; NaN if there is none."""
    spec = fit.spec
    reduced = problem.with_columns(number, columns) if number else problem.with_locations(columns)
    if spec.family.link.is_bounded and not columns.size and not number:  # With no coefficient there may be no mean.
        return np.nan
    if _uses_likelihood(spec) or _counts_parameters(spec):
        return -2 * _height_or_nan(reduced)
    eta = reduced.linear(best_maximum(reduced)[0].points)[0][0]
    return case_total(spec, fit.distribution.at(eta).deviance(spec.y))


def _growing_bases(spec: Spec, predictor: Predictor) -> list[tuple[str, Array]]:
    """An orthonormal basis for a predictor's intercept, or for nothing; and then with each term added in turn."""
    first = int(predictor.coefficients.layout.terms.intercept)
    qr, matrix = spec.factorizations[predictor.number], spec.encoded.predictors[predictor.number].matrix
    root = np.sqrt(np.reshape(spec.response.frequencies, (-1, 1)))
    basis = np.linalg.qr((matrix - qr.shift if first or qr.implied_constant else matrix) * root)[0] / root
    ends = {term: end for end, term in enumerate(coefficient_terms(spec)[predictor.coefficients.places], start=1)}
    prefix = predictor.prefix if predictor.category is None else ""
    start = [] if first else [("Thresholds" if qr.implied_constant else f"{prefix}Nothing", basis[:, :0])]
    return [*start, *((term, basis[:, :end]) for term, end in ends.items())]


def _terms_of_each_formula(spec: Spec) -> pd.DataFrame:
    """Each formula's terms in turn, with every other formula whole: a test of the mean must allow for unequal noise."""
    problem, tables = likelihood_of(spec), []
    for predictor in (spec.mean, *spec.predictors[len(problem.locations) :]):
        bases = _growing_bases(spec, predictor)
        if predictor is spec.mean:  # A term enters the predictors of all categories at once.
            copies, reduced = len(problem.locations), [problem.with_locations(columns) for _, columns in bases]
        elif len(bases) > 1:
            copies, reduced = 1, [problem.with_columns(predictor.number, columns) for _, columns in bases]
        else:
            continue
        counts = [parameter_count(spec) - copies * (predictor.coefficients.count - each.shape[1]) for _, each in bases]
        index = pd.Index([name for name, _ in bases], name="term")
        tables.append(likelihood_ratios(index, counts, [_height_or_nan(each) for each in reduced]))
    return pd.concat(tables)


def _height_or_nan(problem: Likelihoods) -> float:
    try:
        return best_maximum(problem)[1]
    except FitError:
        return np.nan


def likelihood_ratios(index: pd.Index, parameter_counts: list[int], heights: list[float]) -> pd.DataFrame:
    """Chi-squared tests of each model against the one before it."""
    table = pd.DataFrame({"parameters": parameter_counts, "log_lik": heights}, index=index)
    df, gain = table["parameters"].diff(), table["log_lik"].diff()
    untested = df.notna() & ~(gain > -_LOWER_PEAK)
    if untested.any():
        warn(
            f"anova has no test for {listing(index[untested])}: no highest peak was found for the likelihood with it, "
            "or for that without it. Simplify the formulas, or compare the models by LOO.",
            ConvergenceWarning,
        )
    statistic = 2 * gain.clip(lower=0).mask(untested)
    return table.assign(df=df, statistic=statistic, p_value=special.chdtrc(df, statistic))
