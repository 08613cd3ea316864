"""Hold the rows out a fold at a time, and refit."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from bayesreg.analysis.cross_validation.draws import log_density, log_mean_exp
from bayesreg.analysis.cross_validation.refits import MAX_REFITS, Refitter, with_refits
from bayesreg.analysis.cross_validation.scores import Scores
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, blocks, check_count, generator
from bayesreg.errors import BayesregError
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

DEFAULT_FOLDS = 10
# Not the posterior's own seed: models of the same rows must get the same folds, or they could not be compared.
DEFAULT_FOLD_SEED = 0


def assign_folds(spec: Spec, folds: object, by: str | None, seed: int) -> Indices:
    """Each row's fold. With ``by``, the rows of each group stay together."""
    # Groups are numbered as they first appear, so that the order of a factor's levels changes nothing.
    units = np.arange(len(spec)) if by is None else pd.factorize(spec.labels_of(by).codes)[0]
    available = int(units.max()) + 1
    if available < 2:
        raise BayesregError("K-fold needs at least two rows or groups to hold out in turn.")
    count = check_count("folds", min(DEFAULT_FOLDS, available) if folds is None else folds, 2, available)
    return (generator(seed, "folds").permutation(available) % count)[units]


def k_fold(
    posterior: Sample, folds: Indices, by: str | None, refit: bool | None, seed: int, executor: Executor | None
) -> Scores:
    """``refit`` None gives each outlier a fit of its own unless its fold has very many; True always does."""
    spec, count = posterior.spec, int(folds.max()) + 1

    def in_sample(rows: slice) -> Array:
        return log_mean_exp(log_density(posterior, spec, rows, posterior.eta(spec.encoded[rows])))

    unscored = Scores(
        posterior,
        f"{count}-fold by {by}" if by else f"{count}-fold",
        folds,
        elpd=np.full(len(spec), np.nan),
        lpd=np.concatenate(run_batches("Scoring", in_sample, blocks(len(spec), len(posterior)))),
        variance=0.0,
        known_pit=np.full(len(spec), np.nan),
        refitted=np.zeros(len(spec), dtype=bool),
        unreliable=np.ones(len(spec), dtype=bool),
    )
    most_outliers = MAX_REFITS if refit is None else len(spec) if refit else 0
    held_out = [np.flatnonzero(folds == fold) for fold in range(count)]
    return with_refits(unscored, Refitter(spec, seed, most_outliers), held_out, executor)
