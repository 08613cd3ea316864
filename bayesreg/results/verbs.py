"""The verbs that only some results have, and what each needs. The others are absent, and say why if asked for."""

from bayesreg.analysis import requirements as needs

# All other verbs work on draws from any model.
_OF_FORMULAS = (
    "formula", "r_squared", "predict", "predict_draws", "means", "marginal_effects", "survival", "hazard_ratios",
    "residuals", "check_residuals", "priors", "to_priors", "kfold", "log_evidence", "bayes_factor", "sensitivity",
    "borrowing", "group_effects", "icc", "pymc_draws",
)  # fmt: skip
REQUIREMENTS: dict[str, list[needs.Requirement]] = {
    "influence": [needs.CLASSICAL_FIT, needs.ONE_LEVERAGE_IN_GROUPS],
    "vif": [needs.CLASSICAL_FIT],
    "design_matrix": [needs.CLASSICAL_FIT],
    "hat_matrix": [needs.CLASSICAL_FIT, needs.ONE_FITTED_VALUE, needs.NO_GROUP_TERMS],
    "covariance": [needs.CLASSICAL_FIT],
    "sums_of_squares": [needs.CLASSICAL_FIT, needs.NO_GROUP_TERMS, needs.LEAST_SQUARES],
    "predictive_check": [needs.NOT_RESAMPLED, needs.REPLICATES],
    "residuals": [needs.NOT_RESAMPLED, needs.FITTED_TO_OUTCOME],
    "check_residuals": [needs.NOT_RESAMPLED, needs.FITTED_TO_OUTCOME],
    "seed": [needs.DRAWS, needs.DRAWN_HERE],
    "draws": [needs.DRAWS],
    "predict_draws": [needs.DRAWS],
    "failed": [needs.RESAMPLES],
    "priors": [needs.BAYESIAN],
    "to_arviz": [needs.BAYESIAN],
    "pymc_draws": [needs.BAYESIAN],
    "diagnose": [needs.BAYESIAN, needs.MARKOV_CHAINS],
    "predictive_summary": [needs.PRIOR, needs.REPLICATES],
    "loo": [needs.POSTERIOR, needs.LOG_LIKELIHOOD],
    "kfold": [needs.POSTERIOR],
    "log_evidence": [needs.POSTERIOR],
    "bayes_factor": [needs.POSTERIOR],
    "sensitivity": [needs.POSTERIOR],
    "borrowing": [needs.POSTERIOR, needs.ROBUST_PRIOR],
    "group_effects": [needs.GROUP_TERMS, needs.SEEN_THE_GROUPS],
    "survival": [needs.TIME_TO_EVENT],
    "hazard_ratios": [needs.WEIBULL, needs.ONE_SHAPE],
    "icc": [needs.GROUP_TERMS, needs.GROUPS_IN_THE_MEAN, needs.SEEN_THE_GROUPS],
}
REQUIREMENTS |= {name: [needs.FORMULA, *REQUIREMENTS.get(name, [])] for name in _OF_FORMULAS}
# Of the verbs that every result shares, pooled fits lack these.
_OF_ONE_DATA_SET = (
    "r_squared", "survival", "hazard_ratios", "predictive_check", "residuals", "check_residuals", "to_priors", "report",
)  # fmt: skip
REQUIREMENTS |= {name: [needs.ONE_DATA_SET, *REQUIREMENTS.get(name, [])] for name in _OF_ONE_DATA_SET}
