"""Check a learnt coding that comes from a file, before any formula relies on it."""

from typing import Any

from bayesreg.design.expressions import State
from bayesreg.design.factor_functions import CONTRASTS
from bayesreg.design.function_arguments import MAX_BASIS_COLUMNS
from bayesreg.design.summaries import SUMMARIES
from bayesreg.errors import BayesregError


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _are_numbers(values: Any) -> bool:
    return isinstance(values, list) and len(values) <= MAX_BASIS_COLUMNS + 1 and all(map(_is_number, values))


def _is_valid(key: str, state: Any) -> bool:
    function = key.partition(":" if key.startswith(("levels:", "compared:")) else "(")[0]
    match function, state:
        case "levels", {"levels": [_, *_] as levels, "contrast": str(contrast)}:
            return all(isinstance(level, str) for level in levels) and contrast in CONTRASTS
        case ("compared", {"distinct": list(labels)}) | ("as.numeric" | "as.integer", {"scores": list(labels)}):
            return all(isinstance(label, str) for label in labels)
        case "relevel" | "C", {"baseline": str()}:
            return True
        case "center" | "scale", {"center": center, "scale": scale}:
            return _are_numbers([center, scale]) and scale != 0
        case "poly", {"center": center, "shifts": [_, *_] as shifts, "norms": norms, **rest} if not rest:
            return all(map(_are_numbers, ([center], shifts, norms))) and len(norms) == len(shifts) + 1 and all(norms)
        case "bs" | "ns", {"knots": knots, "boundary": [low, high], **rest} if not rest:
            inside = _are_numbers(knots) and _are_numbers([low, high]) and all(low < knot < high for knot in knots)
            return inside and low < high and knots == sorted(knots)
        case "cut", {"range": [low, high]}:
            return _are_numbers([low, high]) and low < high
        case "quantile", {"quantiles": quantiles}:
            return _are_numbers(quantiles)
        case _, {"value": value}:
            return function in SUMMARIES and _is_number(value)
    return False


def check_learnt(learnt: dict[str, Any]) -> State:
    for key, state in learnt.items():
        if not _is_valid(key, state):
            raise BayesregError(f"The coding recorded for {key.removeprefix('levels:')!r} is damaged.")
    return learnt
