"""What to say of a term from brms, mgcv or another R package that formulas here lack."""

_IN_PYMC = "or extend model.to_pymc()"
_SURFACE = "a tensor-product smooth", "ns(x, 3) * ns(z, 3)"
_SPATIAL = "a spatial autocorrelation", f"a group term such as (1 | region), {_IN_PYMC}"
_CURVE = "a spline", "ns(x, 4) or bs(x, df = 5)"
# For each word: what it is, and the nearest thing here.
_WORDS = {
    "s": ("a penalised smooth", "ns(x, 4), with its degrees of freedom chosen by br.compare_loo"),
    "gp": ("a Gaussian process", f"a spline such as ns(x, 5), {_IN_PYMC}"),
    "mo": ("a monotonic effect", "factor(x) for a free effect of each level, or as.numeric(x) for equal steps"),
    **dict.fromkeys(("te", "ti", "t2"), _SURFACE),
    **dict.fromkeys(("rcs", "pspline", "lo"), _CURVE),
    "mvbind": ("a model of several outcomes", "one model for each, or the outcomes in one column with (1 | id)"),
    "cs": ("a category-specific effect", "family='categorical', in which every term has one for each category"),
    "mm": ("a multi-membership group term", f"separate terms such as (1 | first) + (1 | second), {_IN_PYMC}"),
    "gr": ("a group term with options", f"a plain (1 | g), {_IN_PYMC}"),
    **dict.fromkeys(("ar", "ma", "arma"), ("a model of serially correlated errors", "ols(cov='HAC')")),
    **dict.fromkeys(("cosy", "unstr"), ("a correlation of errors within groups", "(1 | g), or cluster=")),
    **dict.fromkeys(("car", "sar"), _SPATIAL),
    "mi": ("a model of missing values", "imputing several data sets, and br.pool of their fits"),
    "me": ("a predictor measured with error", "a latent variable added to model.to_pymc()"),
    "strata": ("a separate baseline for each stratum", "the factor as a term, and in a formula for shape"),
    "Error": ("an error stratum of aov", "a group term such as (1 | subject), with reml()"),
}


def describe_foreign_word(name: str) -> str | None:
    if name not in _WORDS:
        return None
    meaning, nearest = _WORDS[name]
    return f"{name}() asks for {meaning}, which bayesreg does not have. The nearest thing is {nearest}."
