"""Contrasts: weighted sums of means, or of their logs or log odds, within each family of them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from bayesreg.analysis.population import MAX_MEANS, Key, combination_codes, first_rows
from bayesreg.arguments import Array, Indices
from bayesreg.design.columns import label
from bayesreg.errors import BayesregError, listing, suggestion

KINDS = ("pairwise", "reference", "consecutive")
DIFFERENCE, RATIO, ODDS_RATIO = COMPARISONS = ("difference", "ratio", "odds_ratio")


@dataclass(frozen=True)
class ContrastWeights:
    """``matrix`` is contrasts by the quantities compared. Each contrast has a name, a family, and that family's size.

    ``examples`` gives for each contrast one of the quantities in its family.
    """

    matrix: sparse.csr_array
    names: Key
    families: Indices
    sizes: Indices
    examples: Indices


class _Members(NamedTuple):
    """The quantities in ``order`` of their families, which have these ``starts`` and ``sizes``; and their labels."""

    order: Indices
    starts: Indices
    sizes: Indices
    codes: Indices
    labels: list[tuple[str, ...]]


def _members(compared: Sequence[Key], held: Sequence[Key]) -> _Members:
    count = len(compared[0].codes)
    families, codes = (combination_codes([key.codes for key in keys], count) for keys in (held, compared))
    labels = [tuple(label(key.values[key.codes[row]]) for key in compared) for row in first_rows(codes)]
    sizes = np.bincount(families)
    return _Members(np.argsort(families, kind="stable"), np.cumsum(sizes) - sizes, sizes, codes, labels)


def compared_labels(compared: Sequence[Key]) -> list[str]:
    """In the order that a list of weights follows."""
    return [", ".join(each) for each in _members(compared, []).labels]


def contrast_weights(
    kind: Any, compared: Sequence[Key], held: Sequence[Key], symbol: str, *, bracketed: bool
) -> ContrastWeights:
    """Between the values of the ``compared`` keys, among quantities that agree in the ``held`` ones."""
    members = _members(compared, held)
    if isinstance(kind, Mapping) and kind:
        return _given(kind, members)
    if not isinstance(kind, str) or kind not in KINDS:
        raise BayesregError(
            f"kind must be one of {listing(KINDS)}, or a dict of weights such as {{'B against the rest': "
            f"[-0.5, 1, -0.5]}}; got {kind!r:.80}."
        )
    earlier, later, families = _pairs(kind, members)
    count, codes = len(earlier), members.codes
    entries, rows = np.repeat([-1.0, 1.0], count), np.tile(np.arange(count), 2)
    matrix = sparse.csr_array((entries, (rows, np.append(earlier, later))), (count, len(codes)))
    pairs = combination_codes([codes[earlier], codes[later]], count)
    spelt = [f"({', '.join(each)})" if bracketed or len(each) > 1 else each[0] for each in members.labels]
    names = [f"{spelt[codes[later[row]]]} {symbol} {spelt[codes[earlier[row]]]}" for row in first_rows(pairs)]
    return ContrastWeights(matrix, Key(pairs, names), families, members.sizes[families], earlier)


def _pairs(kind: str, members: _Members) -> tuple[Indices, Indices, Indices]:
    """The earlier and the later quantity of each pair, and their family."""
    sizes = members.sizes
    count = int(np.sum(sizes * (sizes - 1) // 2 if kind == "pairwise" else sizes - 1))
    if not count:
        raise BayesregError("There is only one mean here, so there is nothing to contrast. Name a column with levels.")
    if count > MAX_MEANS:
        raise BayesregError(
            f"That would be {count:,} contrasts; the limit is {MAX_MEANS:,}. Use 'reference' or 'consecutive'."
        )
    parts = []
    for size in np.unique(sizes):
        first, second = np.arange(size - 1) * (kind == "consecutive"), np.arange(1, size)
        if kind == "pairwise":
            second, first = np.tril_indices(size, -1)
        families = np.flatnonzero(sizes == size)
        starts = members.starts[families, None]
        parts.append([(starts + first).ravel(), (starts + second).ravel(), families.repeat(len(first))])
    earlier, later, families = np.hstack(parts)
    order = np.argsort(families, kind="stable")
    return members.order[earlier[order]], members.order[later[order]], families[order]


def _given(kind: Mapping[Any, Any], members: _Members) -> ContrastWeights:
    """A dict from names to weights; or the weights of a single contrast, by label."""
    if all(isinstance(weight, Real) for weight in kind.values()):
        kind = {_spelt_out(kind): kind}
    by_label = np.array([_weights(str(name), weights, members.labels) for name, weights in kind.items()])
    count, family_count = len(by_label), len(members.sizes)
    if count * family_count > MAX_MEANS:
        raise BayesregError(f"That would be {count * family_count:,} contrasts; the limit is {MAX_MEANS:,}.")
    family_of, columns = np.arange(family_count).repeat(members.sizes), members.order
    entries = by_label[:, members.codes[columns]]
    for name, weights, found in zip(kind, by_label, entries, strict=True):
        if np.any(np.bincount(family_of, found != 0) < np.count_nonzero(weights)):
            raise BayesregError(
                f"The contrast {name!r} weighs a level that some of the by= levels lack. Choose levels with at=."
            )
    rows = family_of * count + np.arange(count)[:, None]
    matrix = sparse.csr_array(
        (entries.ravel(), (rows.ravel(), np.tile(columns, count))), (count * family_count, len(columns))
    )
    matrix.eliminate_zeros()
    families, names = (
        np.arange(family_count).repeat(count),
        Key(np.tile(np.arange(count), family_count), list(map(str, kind))),
    )
    return ContrastWeights(matrix, names, families, members.sizes[families], members.order[members.starts[families]])


def _as_label(given: Any) -> str:
    return ", ".join(map(label, given)) if isinstance(given, tuple) else label(given)


def _spelt_out(weights: Mapping[Any, Any]) -> str:
    pieces = (
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.4g} '}{_as_label(level)}"
        for level, weight in sorted(weights.items(), key=lambda pair: pair[1] < 0)
        if weight
    )
    return " ".join(pieces).removeprefix("+ ")


def _weights(name: str, given: Any, labels: Sequence[tuple[str, ...]]) -> Array:
    """One for each label."""
    places = {", ".join(each): place for place, each in enumerate(labels)}
    if isinstance(given, Mapping | pd.Series):
        weights: list[Any] = [0.0] * len(labels)
        for level, weight in given.items():
            if (spelt := _as_label(level)) not in places:
                raise BayesregError(
                    f"The contrast {name!r} weighs {spelt!r}, which is no level. {suggestion(spelt, places)}"
                )
            weights[places[spelt]] = weight
    else:
        weights = list(itertools.islice(given, len(labels) + 1)) if types.is_list_like(given) else []
    numeric = all(isinstance(weight, Real) and np.isfinite(float(weight)) for weight in weights)
    if len(weights) != len(labels) or not numeric or not any(weights):
        raise BayesregError(
            f"The contrast {name!r} needs a finite weight for each of the {len(labels):,} levels {listing(places)}, "
            f"not all of them zero; got {given!r:.80}."
        )
    return np.array(weights, dtype=np.float64)
