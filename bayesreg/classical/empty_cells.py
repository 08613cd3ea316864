"""Classical fits of crossed factors, some of whose combinations have no rows.

Some columns of the interaction are then combinations of earlier ones, x_k = sum of w_jk x_j, and are left out. What is
fitted for column j is b_j + sum of w_jk b_k, and it is named so. A row in an empty cell gets no prediction.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.design.matrix import Column, Layout
from bayesreg.errors import counted, listing
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec import Spec

_MOST_NAMED = 3


def without_empty_cells(spec: Spec) -> Spec:
    """The spec itself if it has no aliased columns, or if some of them have another cause."""
    if not spec.in_memory or all(qr.rank == len(qr.constant) for qr in spec.factorizations):
        return spec
    designs, encoded = [], []
    for design, rows, qr in zip(spec.design.predictors, spec.encoded.predictors, spec.factorizations, strict=True):
        layout, kept = design.layout, qr.independent
        dependent = np.setdiff1d(np.arange(len(layout.columns)), kept)
        left_out = tuple(layout.columns[k] for k in dependent)
        if not all(_empty_cells(spec, layout, column) for column in _one_for_each_term(left_out)):
            return spec
        weights = qr.alias_weights()[kept]
        columns = [replace(layout.columns[k], includes=_spelt(weights[j], left_out)) for j, k in enumerate(kept)]
        layout = replace(layout, columns=tuple(columns), left_out=left_out, left_out_weights=weights)
        designs.append(replace(design, layout=layout))
        encoded.append(replace(rows, matrix=np.asfortranarray(rows.matrix[:, kept])))
    design_in_use = replace(spec.design, predictors=tuple(designs))
    # Priors may name the columns left out, and a classical fit has no use for any.
    return replace(
        spec, design=design_in_use, encoded=replace(spec.encoded, predictors=tuple(encoded)), given=PriorSet()
    )


def _one_for_each_term(columns: tuple[Column, ...]) -> list[Column]:
    return list({column.term: column for column in sorted(columns, key=lambda each: len(each.parts))}.values())


def _spelt(weights: Array, left_out: tuple[Column, ...]) -> str:
    """What a coefficient includes of those left out, as in ' - a[T.2]:b[T.3]'."""
    included = np.flatnonzero(weights)
    words = ""
    for k in included[:_MOST_NAMED]:
        size = f"{abs(weights[k]):.3g}"
        words += f" {'+' if weights[k] > 0 else '-'} {'' if size == '1' else f'{size} '}{left_out[k].name}"
    return words + (" + ..." if len(included) > _MOST_NAMED else "")


def _empty_cells(spec: Spec, layout: Layout, column: Column) -> tuple[int, list[str]] | None:
    """Among the factors that this column's term crosses: how many cells are empty, and the first few."""
    evaluator, names, codes, levels = spec.design.evaluator(spec.table), [], [], []
    for part in column.parts:
        if factor := layout.factor(part.atom):
            values = evaluator.predictor(layout.terms.atoms[part.atom])
            names.append(part.label)
            codes.append(values.codes if isinstance(values, Labels) else values.astype(np.intp))
            levels.append(factor["levels"])
    if len(codes) < 2:
        return None
    filled = set(map(tuple, np.unique(np.column_stack(codes), axis=0).tolist()))
    empty = (cell for cell in itertools.product(*map(range, map(len, levels))) if cell not in filled)
    first = [
        " with ".join(f"{name} = {each[code]}" for name, each, code in zip(names, levels, cell, strict=True))
        for cell in itertools.islice(empty, _MOST_NAMED)
    ]
    return (math.prod(map(len, levels)) - len(filled), first) if first else None


def describe_empty_cells(spec: Spec) -> str:
    """What cannot be estimated, and why; nothing if all can."""
    cells: dict[str, None] = {}
    names, unnamed, mixed = [], 0, False
    for design in spec.design.predictors:
        layout = design.layout
        names += [design.prefix + column.name for column in layout.left_out]
        mixed |= any(column.includes for column in layout.columns)
        for column in _one_for_each_term(layout.left_out):
            count, first = _empty_cells(spec, layout, column) or (0, [])
            unnamed, cells = max(unnamed, count - len(first)), cells | dict.fromkeys(first)
    if not names:
        return ""
    words = f"No row has {', or '.join(cells)}. "
    if unnamed:
        words += f"The same goes for {counted(unnamed, 'more cell')}. "
    words += f"So {listing(names)} cannot be estimated, nor any prediction or mean that needs such a cell. "
    if mixed:
        words += "A coefficient that is known only together with one of those is named as their sum. "
    return words + "Drop the interaction to fill such cells from the others, or use sample()."
