"""Uncertainty in regression: theory, bootstrap, prior and posterior answers from one formula."""

from bayesreg import datasets, teaching
from bayesreg.classical.correlation import correlation_test
from bayesreg.errors import (
    BayesregError,
    BayesregWarning,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FitError,
    FormulaError,
    PriorError,
    PriorWarning,
)
from bayesreg.model import Model
from bayesreg.priors.distributions import (
    LKJ,
    Beta,
    Cauchy,
    Constant,
    Exponential,
    FisherZ,
    Flat,
    Gamma,
    Laplace,
    LogitNormal,
    LogNormal,
    Normal,
    Spaced,
    StudentT,
    Uniform,
)
from bayesreg.priors.mixture import Mixture
from bayesreg.reading.files import read_data
from bayesreg.results.bayesian import bayes_factor, compare_loo
from bayesreg.results.classical import anova
from bayesreg.results.comparison import compare
from bayesreg.results.loading import load
from bayesreg.results.meta_priors import meta_priors
from bayesreg.results.pooled import pool
from bayesreg.results.priors import Priors
from bayesreg.workbench import from_arviz, from_pymc

__version__ = "0.1.0"
__all__ = [
    "LKJ", "BayesregError", "BayesregWarning", "Beta", "Cauchy", "Constant", "ConvergenceWarning", "DataError",
    "DataWarning", "Exponential", "FisherZ", "FitError", "Flat", "FormulaError", "Gamma", "Laplace", "LogNormal",
    "LogitNormal", "Mixture", "Model", "Normal", "PriorError", "PriorWarning", "Priors", "Spaced", "StudentT",
    "Uniform", "anova", "bayes_factor", "compare", "compare_loo", "correlation_test", "datasets", "from_arviz",
    "from_pymc", "load", "meta_priors", "pool", "read_data", "teaching",
]  # fmt: skip
