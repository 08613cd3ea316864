"""Rank models by their held-out scores. ``same_data`` says whether those are scores of the same thing."""

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.cross_validation.scores import Scores, total_and_error
from bayesreg.arguments import Array
from bayesreg.errors import BayesregError


def compare_scores(scores: dict[str, Scores], log_jacobians: list[Array]) -> pd.DataFrame:
    """Best first. A difference's error comes from the paired rows, and is usually far below either model's own."""
    _check_same_folds(scores)
    held_out = next(iter(scores.values())).held_out
    counts = held_out.counts
    pointwise = np.array([each.elpd for each in scores.values()]) + np.array(log_jacobians)[:, held_out.rows]
    best = pointwise[np.argmax(pointwise @ counts)]
    rows = [
        (*total_and_error(elpd, counts), each.p_loo, *total_and_error(elpd - best, counts))
        for elpd, each in zip(pointwise, scores.values(), strict=True)
    ]
    columns = ["elpd", "std_error", "p_loo", "elpd_diff", "diff_std_error"]
    table = pd.DataFrame(rows, index=pd.Index(list(scores), name="model"), columns=columns)
    table["weight"] = stacking_weights(pointwise, counts)
    table["unreliable_rows"] = [int(each.rows_with(each.unreliable).sum()) for each in scores.values()]
    table["mcse"] = [each.mcse for each in scores.values()]
    return table.sort_values("elpd", ascending=False, kind="stable")


def _check_same_folds(scores: dict[str, Scores]) -> None:
    (name, first), *others = scores.items()
    for other_name, other in others:
        if first.held_out.same_as(other.held_out):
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


def stacking_weights(pointwise: Array, counts: Array) -> Array:
    """The mixture of the models that predicts the held-out rows best (Yao et al., 2018)."""
    from scipy.optimize import minimize

    densities, shares = special.softmax(pointwise, axis=0), counts / counts.sum()

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.maximum(weights @ densities, 1e-12)
        # Adding the weights' sum makes it 1 at the optimum, with no constraint needed.
        return float(weights.sum() - np.log(mixed) @ shares), 1 - (densities / mixed) @ shares

    start = np.full(len(pointwise), 1 / len(pointwise))
    best = minimize(loss, start, jac=True, bounds=[(0, 1)] * len(start), options={"ftol": 1e-15, "gtol": 1e-10})
    return best.x / best.x.sum()
