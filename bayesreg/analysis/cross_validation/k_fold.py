"""Hold the rows out a fold at a time, and refit."""

from concurrent.futures import Executor

import numpy as np

from bayesreg.analysis.bridging.draws import log_density, log_mean_exp, outcome_at
from bayesreg.analysis.cross_validation.held_out import HeldOut
from bayesreg.analysis.cross_validation.refits import MAX_REFITS, Refitter, with_refits
from bayesreg.analysis.cross_validation.scores import Scores
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, blocks
from bayesreg.errors import BayesregError
from bayesreg.parallel import run_batches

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


def k_fold(
    posterior: Sample, held_out: HeldOut, by: tuple[str, ...], refit: bool | None, seed: int, executor: Executor | None
) -> Scores:
    """``refit`` None gives each outlier a fit of its own unless its fold has very many; True always does."""
    spec, count = posterior.spec, int(held_out.folds.max()) + 1

    def in_sample(rows: slice) -> Array:
        return log_mean_exp(log_density(outcome_at(posterior, spec, rows)))

    unscored = Scores(
        posterior,
        f"{count}-fold by {':'.join(by)}" if by else f"{count}-fold",
        held_out,
        elpd=np.full(len(held_out), np.nan),
        lpd=np.concatenate(run_batches("Scoring", in_sample, blocks(len(spec), len(posterior))))[held_out.rows],
        variance=0.0,
        known_ranks=np.full((len(held_out), 2), np.nan),
        refitted=np.zeros(len(held_out), dtype=bool),
        unreliable=np.ones(len(held_out), dtype=bool),
    )
    most_outliers = MAX_REFITS if refit is None else len(spec) if refit else 0
    folds = [np.flatnonzero(held_out.folds == fold) for fold in np.unique(held_out.folds)]
    return with_refits(unscored, Refitter(spec, seed, most_outliers), folds, executor)
