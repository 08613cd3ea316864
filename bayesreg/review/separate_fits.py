"""Whether several fits can be taken for separate studies of one model."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesreg.errors import PriorError, PriorWarning, counted, listing, warn
from bayesreg.priors.coding import check_same_meaning
from bayesreg.priors.fingerprint import shared_rows
from bayesreg.priors.prior_set import Coding, PriorSet, Source
from bayesreg.spec import Spec

_FEWEST_SHARED = 3  # Fewer rows may well be alike by chance.


def check_same_coding(priors: Mapping[str, PriorSet]) -> None:
    (first_name, first), *others = priors.items()
    for name, other in others:
        assert first.coding is not None
        assert other.coding is not None
        if difference := _difference(first.coding, other.coding) or _other_constants(first, other):
            raise PriorError(f"The fits {first_name!r} and {name!r} do not share one coding. {difference}")


def _difference(first: Coding, other: Coding) -> str:
    if alone := sorted(first.parameters.keys() ^ other.parameters.keys()):
        return (
            f"Only one of them has {listing(alone)}. Give all the fits one formula, and each factor the same levels "
            "and baseline."
        )
    if learnt := [key for key in first.learnt | other.learnt if first.learnt.get(key) != other.learnt.get(key)]:
        if learnt[0].startswith("levels:"):
            return f"{learnt[0].removeprefix('levels:')} has other levels, or another order. Give it the same in all."
        return (
            f"{learnt[0]} was worked out from each fit's own rows, so its coefficients mean different things. Use "
            "fixed numbers in its place, as in I(x - 20)."
        )
    if first.categories != other.categories or first.offsets != other.offsets:
        return "Their categories or their offsets differ."
    if bool(first.weights) != bool(other.weights) and first.family != "binomial":
        return "Only one of them has weights."
    try:
        check_same_meaning(first, other)
    except PriorError as error:
        return str(error).partition(". ")[0].replace("These priors were derived", "The first was fitted") + "."
    return ""


def _other_constants(first: PriorSet, other: PriorSet) -> str:
    differing = {name for name, _ in first.entries.items() ^ other.entries.items()}
    return f"They do not hold {listing(sorted(differing))} at the same constant." if differing else ""


def check_rows_are_separate(specs: Mapping[str, Spec], sources: Mapping[str, Source]) -> None:
    for first, second in itertools.combinations(specs, 2):
        pairs = itertools.product(sources[first].fits, sources[second].fits)
        by_hashes = (shared_rows(a.fingerprint, b.fingerprint) for a, b in pairs if a.columns == b.columns)
        if shared := _same_rows(specs[first], specs[second]) or max(by_hashes, default=0):
            raise PriorError(
                f"The fits {first!r} and {second!r} share about {counted(shared, 'row')}, of their own or behind their "
                "priors. Those would count twice, and make the studies seem to agree. Fit each row once."
            )
    for grouping in next(iter(sources.values())).groups:
        labels = [source.groups.get(grouping, frozenset()) for source in sources.values()]
        if len(frozenset().union(*labels)) < sum(map(len, labels)):
            warn(
                f"Some groups of {grouping!r} have the same label in several fits. If they are the same groups, the "
                "fits are not separate studies, and these priors are too sure. If not, relabel them.",
                PriorWarning,
            )


def _same_rows(first: Spec, second: Spec) -> int:
    """Parts of one frame keep its index. That shows an overlap which is too small, or too discrete, for the hashes."""
    if first is second:
        return len(first)
    if not (first.in_memory and second.in_memory):
        return 0
    indexes = first.table.index, second.table.index
    if not all(index.is_unique for index in indexes) or indexes[0].nlevels != indexes[1].nlevels:
        return 0
    common = indexes[0].intersection(indexes[1])
    if len(common) < _FEWEST_SHARED:
        return 0
    columns = first.frame.columns.intersection(second.frame.columns)
    rows = [spec.frame[spec.table.kept].loc[common, columns].astype(str) for spec in (first, second)]
    are_numbered = all(index.equals(pd.RangeIndex(len(index))) for index in indexes)
    if are_numbered and rows[0].duplicated().mean() > 0.5:  # Two sorted lists of 0s and 1s begin alike.
        return 0
    return len(common) if np.all(rows[0].fillna("") == rows[1].fillna("")) else 0
