"""Rank models by their held-out scores, if those are scores of the same thing."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.cross_validation.scores import Scores, total_and_error
from bayesreg.arguments import Array
from bayesreg.classical.anova import check_same_rows
from bayesreg.design.columns import Labels, as_series
from bayesreg.design.transforms import in_own_units
from bayesreg.errors import BayesregError
from bayesreg.spec import Spec


def compare_scores(scores: dict[str, Scores]) -> pd.DataFrame:
    """Best first. A difference's error comes from the paired rows, and is usually far below either model's own."""
    _check_same_folds(scores)
    pointwise = _on_one_scale(list(scores.values()))
    best = pointwise[np.argmax(pointwise.sum(axis=1))]
    rows = [
        (*total_and_error(elpd), float((each.lpd - each.elpd).sum()), *total_and_error(elpd - best))
        for elpd, each in zip(pointwise, scores.values(), strict=True)
    ]
    columns = ["elpd", "std_error", "p_loo", "elpd_diff", "diff_std_error"]
    table = pd.DataFrame(rows, index=pd.Index(list(scores), name="model"), columns=columns)
    table["weight"] = stacking_weights(pointwise)
    table["unreliable_rows"] = [int(each.unreliable.sum()) for each in scores.values()]
    table["mcse"] = [each.mcse for each in scores.values()]
    return table.sort_values("elpd", ascending=False, kind="stable")


def check_same_data(specs: dict[str, Spec]) -> None:
    """Precision weights may differ: they are part of a model of the outcome, where trials are part of the outcome."""
    for (name, spec), (other_name, other) in itertools.combinations(specs.items(), 2):
        check_same_rows(spec, other, "compare_loo")
        if reordered := _reordered_columns(spec, other):
            raise BayesregError(
                f"{name!r} and {other_name!r} have their rows in different orders, as the column {reordered[0]!r} "
                "shows, so their scores cannot be paired. Fit each model to the same frame."
            )
        if spec.family.discrete != other.family.discrete:
            raise BayesregError(
                f"The {spec.family.name} and {other.family.name} families cannot be compared by LOO: "
                "one gives probabilities and the other densities."
            )
        if (
            spec.family.takes_trials
            and other.family.takes_trials
            and (differs := spec.response.trials != other.response.trials).any()
        ):
            raise BayesregError(
                f"{name!r} and {other_name!r} are models of different data: their numbers of trials differ in "
                f"{spec.table.locate(differs)}, where they are {spec.response.trials[differs][0]:g} and "
                f"{other.response.trials[differs][0]:g}. Give both the same outcome, as cbind(successes, failures)."
            )


def _reordered_columns(first: Spec, second: Spec) -> list[str]:
    """Those of both frames that hold the same values, but not in the same rows."""
    found = []
    for name in dict.fromkeys([*first.table.columns, *second.table.columns]):
        try:
            columns = first.column(name), second.column(name)
        except BayesregError:  # One frame lacks it, or has gaps in it.
            continue
        ours, theirs = (np.asarray(as_series(each) if isinstance(each, Labels) else each) for each in columns)
        if np.array_equal(np.sort(ours), np.sort(theirs)):
            if not np.array_equal(ours, theirs):
                found.append(name)
            elif len(np.unique(ours)) > len(ours) / 2:
                return []  # This one shows the rows to be in order, so any other was shuffled on purpose.
    return found


def _check_same_folds(scores: dict[str, Scores]) -> None:
    (name, first), *others = scores.items()
    for other_name, other in others:
        if np.array_equal(pd.factorize(first.folds)[0], pd.factorize(other.folds)[0]):
            continue
        if first.method == other.method:
            raise BayesregError(
                f"{name!r} and {other_name!r} hold out different things: both are {first.method}, but their rows fell "
                "into different folds. Give every kfold() the same seed, or none."
            )
        raise BayesregError(
            f"{name!r} ({first.method}) and {other_name!r} ({other.method}) hold out different things, so they do not "
            "compare. Use loo() for every model, or kfold() with the same arguments."
        )


def _on_one_scale(scores: list[Scores]) -> Array:
    """Models by rows. Densities of log(y) or sqrt(y) become densities of y, if the outcomes differ that way."""
    specs = [each.posterior.spec for each in scores]
    if all(np.array_equal(spec.y, specs[0].y) for spec in specs):
        return np.array([each.elpd for each in scores])
    originals, jacobians = zip(*(in_own_units(spec.design, spec.y) for spec in specs), strict=True)
    pointwise = np.array([each.elpd + jacobian for each, jacobian in zip(scores, jacobians, strict=True)])
    same = all(np.allclose(y, originals[0], rtol=1e-9, atol=1e-9 * np.abs(y).mean()) for y in originals)
    if not same or specs[0].family.discrete or not np.isfinite(pointwise).all():
        outcomes = " and ".join(dict.fromkeys(spec.design.outcome.text for spec in specs))
        raise BayesregError(
            f"compare_loo needs one outcome, or its log or (if never zero) its square root; {outcomes} "
            "differ otherwise."
        )
    return pointwise


def stacking_weights(pointwise: Array) -> Array:
    """The mixture of the models that predicts the held-out rows best (Yao et al., 2018)."""
    from scipy.optimize import minimize

    densities = special.softmax(pointwise, axis=0)

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(weights @ densities, 1e-12)
        # Adding the weights' sum makes it 1 at the optimum, with no constraint needed.
        return float(weights.sum() - np.log(mixed).mean()), 1 - (densities / mixed).mean(axis=1)

    start = np.full(len(pointwise), 1 / len(pointwise))
    best = minimize(loss, start, jac=True, bounds=[(0, 1)] * len(start), options={"ftol": 1e-15, "gtol": 1e-10})
    return best.x / best.x.sum()
