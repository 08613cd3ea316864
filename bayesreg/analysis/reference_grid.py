"""The reference grid: every combination of the factors' levels, each as weighty as the next, with numbers held.

A factor that is nested in others takes only the levels that it has within them, and these share their parent's weight.
So a school with two classes counts as much as one with ten, as in emmeans.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.column_values import typical
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.population import Key, Margin, table_of
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.settings import every_value, is_discrete, is_labelled, levels_of, places_among
from bayesreg.arguments import Indices
from bayesreg.design.columns import Labels, as_labels, gaps_in, with_stand_ins
from bayesreg.design.expressions import columns_in
from bayesreg.errors import BayesregError, listing
from bayesreg.spec import Spec

MAX_GRID_ROWS = 10_000_000
_WORTH_SEPARATING = 2_000  # Rows.
_FIRST_LOOK = 200  # Rows, which usually show that one column is not nested in another.
_WEIGHT = 0  # In a frame whose other columns have text for names.


@dataclass(frozen=True)
class Grid:
    """``averaged`` and ``held`` are the columns that the user did not set, and ``parents`` says which are nested."""

    margins: list[Margin]
    averaged: list[str]
    held: dict[str, Any]
    parents: dict[str, list[str]]


def reference_grid(
    quantity: Quantity, columns: Sequence[str], settings: Mapping[str, Margin], keys: Collection[str],
    groupings: Collection[str], moved: str | None,
) -> Grid:  # fmt: skip
    """Over the ``columns``, of which some have ``settings`` already. The one ``moved`` is free of any nesting."""
    spec, formulas = quantity.spec, quantity.formulas
    labelling = columns_in([f for term in formulas.groups if term.name in groupings for f in term.factors], columns)
    predictors = formulas.inputs(spec.design.groupings)
    levels, numbers = dict(settings), []
    for name in columns:
        if name in settings:
            continue
        found = every_value(spec, formulas, name) if name in labelling else None
        if found is None and name in formulas.predictor_columns:
            found = levels_of(spec, formulas, name)
        if found is None:
            numbers.append(name)
        else:
            levels[name] = found
    averaged = [name for name in levels if name not in settings]
    factors = [name for name in levels if name != moved and (name in labelling or is_labelled(spec, formulas, name))]
    if labelling:  # A number with two values may describe whole groups.
        factors += [name for name in averaged if name not in factors and is_discrete(spec, formulas, name)]
    parents = nesting(spec, formulas, factors, labelling)
    for name in [name for name in numbers if name in predictors]:
        # A group keeps its own value of a number that is constant within groups.
        if own := [group for group in labelling if _decides(_codes(spec, group), _codes(spec, name))][:1]:
            levels[name], parents[name] = every_value(spec, formulas, name), own
            numbers.remove(name)
    held = {name: _held_value(spec, name) for name in numbers}
    margins = [_nest(spec, nest, levels, parents) for nest in _connected(levels, _links(parents))]
    margins = [replace(each, keys={name: key for name, key in each.keys.items() if name in keys}) for each in margins]
    if quantity.is_linear and _rows(margins) > _WORTH_SEPARATING:
        margins = _separated(margins, _terms(formulas, groupings))
    _check_size(_rows(margins), averaged)
    constants = table_of({name: np.array([np.nan if value is None else value]) for name, value in held.items()}, 1)
    return Grid([*margins, Margin(constants, np.ones(1))], averaged, held, parents)


def _held_value(spec: Spec, name: str) -> Any:
    """A predictor's mean. Whatever only describes the outcome, such as its trials, stays a value that it has."""
    column, design = spec.table.columns[name], spec.design
    if name in design.outcome_columns and name not in design.inputs(design.groupings):
        return float(np.quantile(np.ma.compressed(column), 0.5, method="inverted_cdf"))
    if name in design.inputs(design.groupings) and not gaps_in(column).all():
        return float(np.ma.average(column, weights=spec.frequencies))
    return typical(spec, name)


def _rows(margins: Iterable[Margin]) -> int:
    return math.prod(len(margin.table) for margin in margins)


def _check_size(rows: int, averaged: Sequence[str]) -> None:
    if rows > MAX_GRID_ROWS:
        raise BayesregError(
            f"The grid would have {rows:,} rows, with the levels of {listing(averaged) or 'the columns named'}; the "
            f"limit is {MAX_GRID_ROWS:,}. Use over='data', or hold some factors at one level with at=."
        )


# Nesting.


def _codes(spec: Spec, name: str) -> Indices:
    column = spec.table.columns[name]
    return as_labels(column).codes if isinstance(column, Labels) else pd.factorize(with_stand_ins(column))[0]


def _decides(inner: Indices, outer: Indices) -> bool:
    """Whether each level of ``inner`` occurs with just one of ``outer``."""
    for rows in (slice(_FIRST_LOOK), slice(None)):
        outer_of = np.zeros(inner[rows].max() + 1, dtype=np.intp)
        outer_of[inner[rows]] = outer[rows]
        if not np.array_equal(outer_of[inner[rows]], outer[rows]):
            return False
    return True


def _terms(formulas: FormulasRead, groupings: Collection[str] = ()) -> list[set[str]]:
    """The columns that each term reads, offsets and these groupings' terms included."""
    known, terms = formulas.design.columns, []
    parts: list[tuple[Any, Sequence[Any]]] = [(each.layout.terms, ()) for each in formulas.predictors]
    parts += [(term.layout.terms, term.factors) for term in formulas.groups if term.name in groupings]
    for of_layout, factors in parts:
        products = [[of_layout.atoms[atom] for atom in product] for product in of_layout.products]
        products += [[offset.children[0]] for offset in of_layout.offsets]
        terms += [set(columns_in([*nodes, *factors], known)) for nodes in [[], *products]]
    return terms


def nesting(
    spec: Spec, formulas: FormulasRead, factors: Sequence[str], labelling: Collection[str] = ()
) -> dict[str, list[str]]:
    """For each nested factor, those that it lies within: by the data, or by never being in a term without them."""
    if len(factors) < 2:
        return {}
    codes = {name: _codes(spec, name) for name in factors}
    terms = _terms(formulas, spec.design.groupings if labelling else ())
    reading = {name: {k for k, term in enumerate(terms) if name in term} for name in factors}
    parents: dict[str, list[str]] = {}
    for inner in factors[::-1]:  # Of two that decide each other, the later is the inner.
        for outer in factors:
            if outer == inner or inner in _ancestors(outer, parents):
                continue
            if (reading[inner] and reading[inner] < reading[outer]) or _decides(codes[inner], codes[outer]):
                parents.setdefault(inner, []).append(outer)
    return parents


def _ancestors(name: str, parents: Mapping[str, list[str]]) -> set[str]:
    return {each for parent in parents.get(name, ()) for each in (parent, *_ancestors(parent, parents))}


def _links(parents: Mapping[str, list[str]]) -> list[set[str]]:
    return [{inner, *outers} for inner, outers in parents.items()]


def _connected(names: Iterable[str], links: Iterable[set[str]]) -> list[list[str]]:
    """Split the names into sets that no link joins."""
    sets = [[name] for name in names]
    for link in links:
        if joined := [name for each in sets if not link.isdisjoint(each) for name in each]:
            sets = [*(each for each in sets if link.isdisjoint(each)), joined]
    return sets


def _nest(spec: Spec, names: list[str], levels: Mapping[str, Margin], parents: Mapping[str, list[str]]) -> Margin:
    """The combinations of some factors that their nesting allows."""
    if len(names) == 1:
        return levels[names[0]]
    places = pd.DataFrame({name: places_among(levels[name], name, spec.table.columns[name]) for name in names})
    rows = pd.DataFrame({_WEIGHT: [1.0]})
    for name in sorted(names, key=lambda name: len(_ancestors(name, parents))):
        outer, count = parents.get(name, []), len(levels[name].table)
        if not outer:
            _check_size(len(rows) * count, names)
            rows = rows.merge(pd.DataFrame({name: range(count)}), how="cross")
            continue
        seen = places.loc[places[name] >= 0, [*outer, name]].drop_duplicates()
        rows = rows.assign(**{f"{name} of row": range(len(rows))}).merge(seen, on=outer)
        rows[_WEIGHT] /= rows.groupby(f"{name} of row")[name].transform("size")
    for name in names:
        if absent := sorted(set(range(len(levels[name].table))) - set(rows[name] if rows.empty else places[name])):
            raise BayesregError(
                f"{listing(names)} are nested, and no row of the data has {name} = "
                f"{levels[name].keys[name].values[absent[0]]!r} beside the other values in at=. "
                "Choose values that occur."
            )
    return _combined([levels[name].rows(rows[name].to_numpy()) for name in names], rows[_WEIGHT].to_numpy())


def _combined(margins: Sequence[Margin], weights: Any) -> Margin:
    """Side by side; each has a row for each of the ``weights``."""
    columns = {name: column for margin in margins for name, column in margin.table.columns.items()}
    bits = {name: width for margin in margins for name, width in margin.table.bits.items()}
    keys: dict[str, Key] = {name: key for margin in margins for name, key in margin.keys.items()}
    return Margin(table_of(columns, len(weights), bits), weights, keys)


# A large grid under the identity link.


def _separated(margins: list[Margin], terms: list[set[str]]) -> list[Margin]:
    """The same means from far fewer rows, where the quantity is a sum of terms.

    Split the factors that are averaged over into K sets that share no term. The mean over the whole grid is then the
    sum of the means over each set, with the others at their first levels, less K - 1 times the value with all at their
    first levels. Thirty factors of two levels take 61 rows in place of a billion.
    """
    free = {next(iter(each.table.columns)): each for each in margins if not each.keys}
    links = [{first for first, each in free.items() if not term.isdisjoint(each.table.columns)} for term in terms]
    sets = _connected(free, links)
    sizes = [_rows(free[name] for name in names) for names in sets]
    if len(sets) < 2 or sum(sizes) * len(free) > MAX_GRID_ROWS:
        return margins
    places = {name: np.zeros(sum(sizes) + 1, dtype=np.intp) for name in free}
    weights = np.append(np.ones(sum(sizes)), 1.0 - len(sets))
    for names, size, end in zip(sets, sizes, np.cumsum(sizes), strict=True):
        part, rest = slice(end - size, end), np.arange(size)
        for name in names:
            rest, places[name][part] = np.divmod(rest, len(free[name].table))
            weights[part] *= free[name].weights[places[name][part]] / free[name].weights.sum()
    return [*(each for each in margins if each.keys), _combined([free[n].rows(places[n]) for n in free], weights)]
