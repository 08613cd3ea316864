"""Check that the parts of a saved result agree with each other, before anything is built from them.

Format 1 has no checksums, so this is all that can show an edit there.
"""

from typing import Any

import numpy as np

from bayesreg.arguments import MAX_DRAWS
from bayesreg.errors import BayesregError


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BayesregError(f"It is damaged or was edited: {otherwise}. Use a backup, or fit the model again.")


def check_content(content: dict[str, Any], version: int) -> None:
    if content["kind"] == "comparison":
        results = dict(content["results"])
        require(len(results) == len(content["results"]), "two of its results have one name")
        for result in results.values():
            check_content(result, version)
        return
    if "model" not in content:
        return
    rows = _row_count(content["model"])
    if version == 1:
        _check_columns(content, rows)
        if "fit" in content:
            _check_fit(content["fit"], content["model"], rows)
        if "draws" in content:
            _check_resamples(content)
        if "trace" in content:
            _check_chains(content)


def _row_count(model: dict[str, Any]) -> int:
    """A range of row labels is stored as three numbers, which could claim more rows than memory holds."""
    index = model["index"]
    rows = len(range(*index)) if isinstance(index, list) else len(index)
    require(rows == np.count_nonzero(model["kept"]), "its row labels do not match its rows")
    return rows


def _check_columns(content: dict[str, Any], rows: int) -> None:
    model = content["model"]
    columns, formula = dict(model["columns"]), model["formula"]
    require(len(columns) == len(model["columns"]) and set(columns) <= set(model["order"]), "its columns' names differ")
    for name, values in columns.items():
        if isinstance(values, dict):
            levels, values = values["levels"], values["codes"]
            known = len(set(levels)) == len(levels) and np.all((values >= 0) & (values < len(levels)))
            require(known, f"column {name!r} does not match its levels")
        require(values.shape == (rows,), f"column {name!r} does not match its rows")
        used = name in formula or "." in formula or name in (model["weights"], content.get("cluster"))
        require(used, f"its model does not use its column {name!r}")
    if content["kind"] != "prior":  # Otherwise there may be no outcome.
        outcome = model["columns"][0][0]
        require(outcome in formula.rpartition("~")[0], f"its formula does not have the outcome {outcome!r}")
    if "reduction" not in model:
        counts, dropped = [count for _, count in model["missing"]], len(model["kept"]) - rows
        require(max(counts, default=0) <= dropped <= sum(counts), "its counts of missing values do not match its rows")


def _check_fit(fit: dict[str, Any], model: dict[str, Any], rows: int) -> None:
    if model["family"] == "gaussian" and "reduction" not in model and not fit["errors"].startswith("clustered"):
        coefficients = len(fit["values"]) - 1  # The last value is sigma.
        require(fit["df"] == rows - coefficients, "its degrees of freedom do not match its rows")


def _check_resamples(content: dict[str, Any]) -> None:
    numbers = content["numbers"]
    counted = len(numbers) == len(content["draws"]) and numbers.max() < content["resamples"] <= MAX_DRAWS
    require(counted, "its count of resamples does not match its draws")


def _check_chains(content: dict[str, Any]) -> None:
    settings, shape = content["run"]["settings"], content["trace"].shape[:2]
    counted = shape == (settings["chains"], content["tune"] + settings["draws"])
    require(counted and content["tune"] in (0, settings["tune"]), "its settings do not match its draws")
