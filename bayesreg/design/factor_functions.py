"""The formula's functions that make factors, choose their contrasts, or score their levels."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.design.columns import Labels, as_labels, is_long_integer, label, sorted_combinations
from bayesreg.design.function_arguments import (
    MAX_CONSTANTS,
    Contrast,
    Learn,
    NotNumbersError,
    items,
    numbers,
    true_or_false,
    whole_number,
)
from bayesreg.design.spelling import in_known_precision
from bayesreg.errors import listing

FACTOR_FUNCTIONS = ("factor", "as.factor", "ordered", "as.ordered", "relevel", "C", "interaction")


def _factor(learn: Learn, x: Any, levels: Any = None, labels: Any = None, ordered: Any = None) -> Labels:
    if ordered is not None and not isinstance(ordered, bool):
        raise ValueError("ordered= is TRUE or FALSE")
    if not isinstance(x, Labels) and np.ndim(x) != 1:
        raise ValueError("it needs one column")
    column = replace(as_labels(x, learn.rules), origin="declared")
    if levels is not None:
        wanted = dict.fromkeys(label(level) for level in items(levels))
        column = in_known_precision(column, wanted)
        if stray := [level for level in column.present() if level not in wanted]:
            raise ValueError(f"the data also hold {listing(stray)}, and levels= lists only {listing(wanted, 20)}")
        column = column.recoded(wanted)
    if labels is not None:
        names = [label(name) for name in items(labels)]
        if levels is None or len(names) != len(column.levels):
            raise ValueError("labels= needs levels= of the same length")
        column = replace(column, levels=tuple(names)).recoded(dict.fromkeys(names))
    if ordered and levels is None and isinstance(x, Labels) and x.origin != "declared":
        raise ValueError("text has no order of its own, so give levels= from lowest to highest")
    return column if ordered is None else replace(column, ordered=ordered)


def _ordered(learn: Learn, x: Any, levels: Any = None, labels: Any = None) -> Labels:
    return _factor(learn, x, levels, labels, ordered=True)


def _interaction(
    learn: Learn, x: Any, *others: Any, sep: Any = ".", drop: Any = False, lex_order: Any = False
) -> Labels:
    """The first factor varies fastest, unless the order is lexical."""
    if not isinstance(sep, str):
        raise ValueError("sep= must be text")
    factors = [_factor(learn, each) for each in (x, *others)]
    by_row = [each.codes for each in factors]
    # A position in relevel() counts the combinations that no row has, as in R, unless there are very many.
    if not true_or_false(drop, "drop") and math.prod(len(each.levels) for each in factors) <= MAX_CONSTANTS:
        every = np.indices([len(each.levels) for each in factors]).reshape(len(factors), -1)
        by_row = list(np.hstack([by_row, every]))
    slowest_first = slice(None, None, 1 if true_or_false(lex_order, "lex.order") else -1)
    codes, examples = sorted_combinations(by_row[slowest_first])
    parts = [np.array(each.levels, dtype=object)[row[examples]] for each, row in zip(factors, by_row, strict=True)]
    levels = tuple(map(sep.join, zip(*parts, strict=True)))
    if repeated := [level for level, count in Counter(levels).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} would name two combinations; choose another sep=")
    return Labels(codes[: len(factors[0])], levels)


def _with_baseline(learn: Learn, column: Labels, baseline: str | int, count: int | None = None) -> Labels:
    def compute() -> dict[str, Any]:
        present = column.present()
        if count not in (None, len(present)):
            raise ValueError(
                f"the contrast is for {count} levels, and there are {len(present)}. For a baseline, write "
                "contr.treatment(base = position) or Treatment('level')"
            )
        # As in R, a position counts levels that no row has.
        by_position = isinstance(baseline, int) and baseline <= len(column.levels)
        level = column.levels[int(baseline) - 1] if by_position else baseline
        if level not in present:
            raise ValueError(f"{level!r} is not a level; the levels are {listing(present)}")
        return {"baseline": level}

    first = learn(compute)["baseline"]
    column = in_known_precision(column, [first])
    return column.recoded(dict.fromkeys([first, *column.levels]))


def _level_or_position(value: Any) -> str | int:
    """R reads text as a level and a number as a position."""
    return value if isinstance(value, str) else whole_number(value, "the position of the level", MAX_CONSTANTS)


def _relevel(learn: Learn, x: Any, ref: Any) -> Labels:
    return _with_baseline(learn, _factor(learn, x), _level_or_position(ref))


def _coded(learn: Learn, x: Any, contr: Any = None, levels: Any = None, base: Any = None) -> Labels:
    column = _factor(learn, x, levels)
    contrast = Contrast("treatment") if contr is None else contr
    if not isinstance(contrast, Contrast):
        raise ValueError("the contrast must be contr.treatment, contr.sum, contr.helmert or contr.poly")
    baseline = contrast.baseline if base is None else _level_or_position(base)
    if base is not None and contrast.name != "treatment" and learn.rules.strict:
        raise ValueError("only treatment contrasts have a base")
    if baseline is not None or contrast.count is not None:
        column = _with_baseline(learn, column, baseline or next(iter(column.present()), ""), contrast.count)
    return replace(column, contrast=contrast.name)


def _treatment(_learn: Learn, reference: Any = None, base: Any = None) -> Contrast:
    """Patsy's spelling, whose argument is a level."""
    if base is not None:
        return Contrast("treatment", _level_or_position(base))
    if reference is not None and len(items(reference)) != 1:
        raise ValueError("it takes one level")
    return Contrast("treatment", None if reference is None else label(items(reference)[0]))


def _level_count(n: Any) -> int | None:
    """R's contrasts take the number of levels, or their names."""
    if n is None:
        return None
    return len(n) if isinstance(n, list) else whole_number(n, "the number of levels", MAX_CONSTANTS)


def _contr_treatment(learn: Learn, n: Any = None, base: Any = None, *, reference: Any = None) -> Contrast:
    if isinstance(n, str) or not learn.rules.as_r:
        n, reference = None, (items(n)[0] if n is not None else reference)
    return replace(_treatment(learn, reference, base), count=_level_count(n))


def _contrast(name: str) -> Callable[..., Contrast]:
    return lambda _learn, n=None: Contrast(name, count=_level_count(n))


def _scores(convert: Callable[[Any], Any]) -> Callable[..., Any]:
    """``as.numeric``: an ordered factor's levels are 1, 2, 3 and so on, counting those that no row has."""

    def scores(learn: Learn, x: Any) -> Any:
        if not isinstance(x, Labels) and learn.key not in learn.state:
            return x if is_long_integer(x) else convert(numbers(x))
        if learn.key not in learn.state and not x.ordered:
            raise NotNumbersError("only an ordered Categorical has scores; these labels have no order")
        column = _factor(learn, x)
        levels = learn(lambda: {"scores": list(column.levels)})["scores"]
        if stray := [level for level in column.present() if level not in levels]:
            raise ValueError(f"{listing(stray)} has no score; the levels are {listing(levels, 20)}")
        return column.recoded(levels).codes + 1.0

    return scores


CONTRASTS = {
    spelling: Contrast(name)
    for name in ("treatment", "sum", "helmert", "poly")
    for spelling in (name, name.capitalize(), f"contr.{name}")
}
ON_FACTORS: dict[str, Callable[..., Any]] = {
    **{name: _contrast(contrast.name) for name, contrast in CONTRASTS.items() if name != contrast.name},
    "factor": _factor,
    "as.factor": _factor,
    "ordered": _ordered,
    "as.ordered": _ordered,
    "interaction": _interaction,
    "relevel": _relevel,
    "C": _coded,
    "Treatment": _treatment,
    "contr.treatment": _contr_treatment,
    "as.numeric": _scores(np.positive),
    "as.integer": _scores(np.trunc),
}
