"""Answers that have an entry for each category. Arrays hold the categories first, and tables as their last level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Mask
from bayesreg.families.base import Family
from bayesreg.families.categories import CategoryOutcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.spec import Spec

CATEGORY = "category"
_TINY = 1e-300


def probabilities(outcome: OutcomeDistribution) -> Array:
    assert isinstance(outcome, CategoryOutcome)
    return outcome.probabilities()


def logits(chances: Array) -> Array:
    """Of each category against all the rest. Near 1, the rest's chances are added up to keep their digits."""
    likely = chances > 0.5
    rest = np.where(likely, np.sum(chances * ~likely, axis=0), 1 - chances)
    return np.log(np.maximum(chances, _TINY)) - np.log(np.maximum(rest, _TINY))


def probability_slopes(family: Family, outcome: OutcomeDistribution, rates: Sequence[Array]) -> Array:
    """How fast each probability moves, when each of the model's linear predictors moves at its rate."""
    if family.predictor_for_each_category:
        chances, moves = probabilities(outcome), np.array([np.zeros_like(outcome.eta), *rates])
        return chances * (moves - np.sum(chances * moves, axis=0))
    # What flows up across a threshold is lost to the category below it, and gained by the one above.
    flows = [rates[0] * outcome.link.slope(threshold - outcome.eta) for threshold in outcome.parameters]
    return -np.diff(flows, axis=0, prepend=0, append=0)


def never_occur(spec: Spec) -> Mask:
    """Maximum likelihood puts such a category's probability at 0, where neither theory nor resamples show its error."""
    return np.bincount(spec.y.astype(np.intp), minlength=len(spec.family.categories)) == 0


def row_by_row(values: Array) -> Array:
    """From categories by rows, to one axis that has each row's categories together. Any later axes stay."""
    return values.swapaxes(0, 1).reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def with_category_level(index: pd.Index, labels: Sequence[str]) -> pd.MultiIndex:
    """Each entry once for each label. The labels keep their order when the table is unstacked."""
    if isinstance(index, pd.MultiIndex):
        levels, codes = list(index.levels), list(index.codes)
    else:
        numbers, distinct = index.factorize()
        levels, codes = [distinct], [numbers]
    codes = [*(np.repeat(each, len(labels)) for each in codes), np.tile(np.arange(len(labels)), len(index))]
    return pd.MultiIndex([*levels, list(labels)], codes, names=[*index.names, CATEGORY], verify_integrity=False)
