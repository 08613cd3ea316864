"""Hold the rows out a fold at a time, and refit."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from bayesreg.analysis.cross_validation.draws import log_density, log_mean_exp, outcome_at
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


def grouping_columns(by: object) -> tuple[str, ...]:
    """``by`` is None, the name of a column, or a list of names."""
    if by is None:
        return ()
    names = by if isinstance(by, list | tuple) else [by]
    if not names or not all(isinstance(name, str) for name in names):
        raise BayesregError(
            "by= takes the name of a column, as in by='school', or a list of names, whose combinations are the groups; "
            f"got {type(by).__name__}. Put the groups' labels in the data, and name that column."
        )
    return tuple(dict.fromkeys(map(str, names)))


def assign_folds(spec: Spec, folds: object, by: tuple[str, ...], seed: int) -> Indices:
    """Each row's fold. Rows that agree in all the columns ``by`` stay together."""
    units = np.zeros(len(spec), dtype=np.intp) if by else np.arange(len(spec))
    # Groups are numbered as they first appear, so that the order of a factor's levels changes nothing.
    for labels in map(spec.labels_of, by):
        units = pd.factorize(units * len(labels.levels) + labels.codes)[0]
    available = int(units.max()) + 1
    if available < 2:
        raise BayesregError("K-fold needs at least two rows or groups to hold out in turn.")
    count = check_count("folds", min(DEFAULT_FOLDS, available) if folds is None else folds, 2, available)
    return (generator(seed, "folds").permutation(available) % count)[units]


def k_fold(
    posterior: Sample, folds: Indices, by: tuple[str, ...], refit: bool | None, seed: int, executor: Executor | None
) -> Scores:
    """``refit`` None gives each outlier a fit of its own unless its fold has very many; True always does."""
    spec, count = posterior.spec, int(folds.max()) + 1

    def in_sample(rows: slice) -> Array:
        return log_mean_exp(log_density(outcome_at(posterior, spec, rows)))

    unscored = Scores(
        posterior,
        f"{count}-fold by {':'.join(by)}" if by else f"{count}-fold",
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
