"""Pearson's correlation test."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.arguments import check_choice, check_level, tails
from bayesreg.classical.estimates import ALTERNATIVES, t_p_value
from bayesreg.design.columns import read_table, snapshot
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import name_node
from bayesreg.errors import DataError
from bayesreg.review import warn_of_dropped_rows


def correlation_test(
    x: Any, y: Any, data: Any = None, *, alternative: str = "two-sided", level: float = 0.95
) -> pd.Series:
    """Test that two variables are uncorrelated, as R's ``cor.test`` does.

    ``x`` and ``y`` are names of columns in ``data``, or without ``data`` the values themselves.
    The interval is Fisher's, and one-sided when ``alternative`` is.
    """
    alternative, level = check_choice("alternative", alternative, ALTERNATIVES), check_level(level)
    names = ["x", "y"] if data is None else [x, y]
    table = read_table(snapshot({"x": x, "y": y} if data is None else data, copy=False), names)
    evaluator = Evaluator(table, {}, learning=False)
    first, second = (evaluator.numeric(name_node(name)) for name in names)
    if len(table) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        raise DataError(f"A correlation test needs 3 complete rows in which both columns vary; there are {len(table)}.")
    warn_of_dropped_rows(len(table), table.dropped, table.missing)
    r, df = float(np.corrcoef(first, second)[0, 1]), len(table) - 2
    statistic = r * math.sqrt(df / (1 - r * r)) if abs(r) < 1 else math.copysign(math.inf, r)
    ends = {"two-sided": tails(level), "less": (0.0, level), "greater": (1 - level, 1.0)}[alternative]
    with np.errstate(divide="ignore", invalid="ignore"):
        lower, upper = np.tanh(np.arctanh(r) + special.ndtri(ends) / np.sqrt(df - 1.0))
    p_value = float(t_p_value(df, statistic, alternative))
    entries = {"estimate": r, "lower": lower, "upper": upper, "statistic": statistic, "df": df, "p_value": p_value}
    return pd.Series(entries, name=f"correlation of {names[0]} and {names[1]}")
