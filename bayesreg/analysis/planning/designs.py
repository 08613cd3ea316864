"""The predictors of a study of any size, resampled from a model's rows.

Resampling is stratified, along rows that are sorted by their factors and then their numbers. So a design keeps its
balance: two arms of equal size stay equal, and a multiple of the model's rows is just so many copies of them.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, check_count
from bayesreg.design.groups import MAX_EFFECTS
from bayesreg.errors import BayesregError, listing, suggestion
from bayesreg.families import make_family
from bayesreg.spec import Spec
from bayesreg.spec.building import build_spec

MOST_ROWS, MOST_SIZES = 1_000_000, 200
_MOST_LEVELS = 20


@dataclass(frozen=True)
class Size:
    """``groups`` has the number of each grouping that is varied. Without ``rows``, each group keeps its own."""

    rows: int | None
    groups: Mapping[str, int]


def read_sizes(spec: Spec, rows: object, groups: object) -> list[Size]:
    """Every combination of what was asked for."""
    if groups is not None and (not isinstance(groups, Mapping) or not groups):
        raise BayesregError(f"groups must be a dict such as {{'school': [10, 20]}}; got {groups!r}.")
    known, counts = list(spec.design.grouping_columns), {}
    for name, given in (groups or {}).items():
        if name not in known:
            remedy = suggestion(str(name), known) if known else f"Add one, such as (1 | {name})."
            raise BayesregError(f"The formula has no group term for {name!r}. {remedy}")
        if _is_a_predictor(spec, name):
            raise BayesregError(f"The number of {name!r} cannot be varied, since it is also a predictor.")
        counts[name] = _counts(f"The number of {name!r}", given, MAX_EFFECTS)
    row_counts = [None] if rows is None else _counts("rows", rows, MOST_ROWS)
    if len(row_counts) * np.prod([len(each) for each in counts.values()]) > MOST_SIZES:
        raise BayesregError(f"A plan takes at most {MOST_SIZES} sizes. Try a few far apart, and then narrow in.")
    of_groups = [dict(zip(counts, each, strict=True)) for each in itertools.product(*counts.values())]
    return [Size(count, each) for each in of_groups for count in row_counts]


def _is_a_predictor(spec: Spec, name: str) -> bool:
    atoms = [layout.terms.atoms[atom] for layout in spec.design.layouts for atom in layout.terms.used]
    return any(node.kind == "name" and node.value == name for atom in atoms for node in atom.walk())


def _counts(name: str, given: object, most: int) -> list[int]:
    many = isinstance(given, Sequence | np.ndarray | pd.Series | pd.Index) and not isinstance(given, str)
    values = list(given) if many else [given]  # type: ignore[call-overload]
    if not values:
        raise BayesregError(f"{name} must be a number or a list of them, such as [50, 100]; the list is empty.")
    return sorted({check_count(name, value, 2, most) for value in values})


def resampled(spec: Spec, size: Size, rng: np.random.Generator) -> Spec:
    """The same model on such a study's rows. Any outcome that it has is left over from the model's."""
    if size.groups:
        spec = _with_groups(spec, size.groups, rng)
    if size.rows is None:
        return spec
    # Sorting by group first spreads the rows evenly over the groups.
    keys = [*(spec.group_rows(group).levels for group in spec.groups), *_sorting_keys(_columns(spec))]
    return spec.on_rows(_stratified(keys, len(spec), size.rows, rng))


def balanced_order(spec: Spec, rng: np.random.Generator) -> Indices:
    """All the rows, so that any first few are spread over the design."""
    in_order = np.lexsort([rng.random(len(spec)), *_sorting_keys(_columns(spec))[::-1]])
    golden_ratio = (1 + np.sqrt(5)) / 2
    return in_order[np.argsort(np.argsort((rng.random() + golden_ratio * np.arange(len(spec))) % 1))]


def _columns(spec: Spec) -> Array:
    return np.hstack([rows.matrix for rows in spec.encoded.predictors])


def _sorting_keys(columns: Array) -> list[Array]:
    """The columns with fewest values first. After one with many, another could break no ties."""
    values = np.array([len(np.unique(column)) for column in columns.T])
    return list(columns.T[np.argsort(values, kind="stable")[: np.sum(values <= _MOST_LEVELS) + 1]])


def _stratified(keys: Sequence[Array], available: int, count: int, rng: np.random.Generator) -> Indices:
    """Whole copies; and for the rest, one from each of so many equal stretches of the sorted rows."""
    in_order = np.lexsort([rng.random(available), *keys[::-1]])
    copies, rest = divmod(count, available)
    spaced = ((np.arange(rest) + rng.random(rest)) * available / max(rest, 1)).astype(np.intp)
    return np.sort(np.concatenate([np.tile(in_order, copies), in_order[spaced]]))


def _with_groups(spec: Spec, counts: Mapping[str, int], rng: np.random.Generator) -> Spec:
    """Whole groups are resampled. Each copy is a new group, and so are those nested in it."""
    names = spec.design.grouping_columns
    rows, codes = np.arange(len(spec)), {name: spec.labels_of(name).codes.astype(np.int64) for name in names}
    columns, renamed = _columns(spec), set[str]()
    # Outer groupings come first, so that the number of an inner one is its total.
    for name in sorted(counts, key=lambda name: codes[name].max()):
        labels, levels = np.unique(codes[name], return_inverse=True)
        members = np.split(np.argsort(levels, kind="stable"), np.cumsum(np.bincount(levels))[:-1])
        means = pd.DataFrame(columns[rows]).groupby(levels).mean().to_numpy()
        outer = [codes[other][[each[0] for each in members]] for other in renamed if _is_nested(levels, codes[other])]
        keys = [*outer, *_sorting_keys(means[:, np.ptp(means, axis=0) > 0].round(9))]
        chosen = [members[k] for k in _stratified(keys, len(labels), counts[name], rng)]
        if (total := sum(map(len, chosen))) > MOST_ROWS:
            raise BayesregError(f"So many of {listing(counts)} would have {total:,} rows; the limit is {MOST_ROWS:,}.")
        taken, copy = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
        nested = {other for other in names if not _is_a_predictor(spec, other) and _is_nested(codes[other], levels)}
        rows, codes = rows[taken], {other: values[taken] for other, values in codes.items()}
        for other in nested:
            codes[other] = np.unique(codes[other] * len(chosen) + copy, return_inverse=True)[1]
        renamed |= nested
    frame = spec.on_rows(rows).frame.assign(**{name: codes[name] for name in renamed}).reset_index(drop=True)
    family = make_family(spec.family.name, spec.family.link.name).with_categories(spec.family.categories)
    return build_spec(spec.design.formula, frame, family, spec.given, spec.weights, spec.design.state)


def _is_nested(inner: Indices, outer: Indices) -> bool:
    return len(np.unique(inner * (outer.max() + 1) + outer)) == len(np.unique(inner))
