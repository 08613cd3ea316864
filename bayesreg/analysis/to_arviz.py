"""Draws in ArviZ's standard groups, in the container that the installed ArviZ takes."""

import re
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any

import numpy as np

from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, blocks, check_cells, generator
from bayesreg.bayes.chains import Chains
from bayesreg.bayes.pymc_model import effects_name, observed_name
from bayesreg.families.response import EXACT, INTERVAL, RIGHT
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec, Variable

AUTOMATIC_CELLS = 20_000_000
STATISTICS_GROUPS = {"posterior": "sample_stats", "prior": "sample_stats_prior"}
_POOLED_DRAWS = "sample"  # ArviZ stacks chains and draws under this name, over any variable that has it.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_KNOWN_COLUMNS = {
    "weights": "precision weights",
    "trials": "numbers of trials",
    "frequencies": "how many times each row counts",
    "errors": "known standard errors",
    "censoring": "-1 left, 0 none, 1 right, 2 interval",
    "interval_end": "the upper end of a censored outcome's interval",
    "lower": "the lower bound of the truncation",
    "upper": "the upper bound of the truncation",
}


def to_arviz(sample: Sample, chains: Chains, group: str, pointwise: bool | None) -> Any:
    """``group`` is "prior" or "posterior". ``pointwise`` adds predictive draws and log likelihoods for every row."""
    import xarray

    spec = sample.spec
    names = [_variable_name(label) for label in spec.labels]
    outcome = observed_name(spec, [*names, _POOLED_DRAWS])
    # ArviZ would take a fixed parameter for a stuck chain, so it goes with the constant data, if any other is left.
    held = [] if spec.priors.fixed.all() else np.flatnonzero(spec.priors.fixed).tolist()
    fixed = {names[k]: chains.values[0, 0, k] for k in held}

    def parameters(trace: Array) -> Any:
        variables = _dataset({name: trace[:, :, k] for k, name in enumerate(names)}).drop_vars(fixed)
        for group in spec.groups:
            name = effects_name(group)
            coords = {f"{name}_level": group.term.level_names, f"{name}_column": group.term.columns}
            variables[name] = xarray.DataArray(group.of(trace).copy(), coords, ("chain", "draw", *coords))
        return variables

    groups = _groups_of_chains(chains, group, parameters)
    known = _known_columns(spec, outcome, [*fixed, outcome]) if spec.in_memory else {}
    if fixed or known:
        groups["constant_data"] = xarray.Dataset(fixed | known, {"row": np.arange(len(spec))} if known else None)
    if spec.in_memory and spec.response.values is not None:
        groups["observed_data"] = xarray.Dataset(
            {outcome: ("row", _as_shown(spec, spec.response.values.copy()))}, {"row": np.arange(len(spec))}
        )
    if pointwise or (pointwise is None and spec.in_memory and len(sample) * len(spec) <= AUTOMATIC_CELLS):
        check_cells("The pointwise groups", len(sample), len(spec), "Pass pointwise=False; loo() has no such limit.")
        by_row = {f"{group}_predictive": np.empty((len(sample), len(spec)))}
        if group == "posterior":
            by_row["log_likelihood"] = np.empty((len(sample), len(spec)))
        rng = generator(sample.seed, "arviz")
        for block in blocks(len(spec), len(sample)):
            rows = sample.distribution(spec.encoded[block], spec.response[block])
            by_row[f"{group}_predictive"][:, block] = rows.simulate(rng).T
            if group == "posterior":
                by_row["log_likelihood"][:, block] = (rows.response.frequencies * rows.log_density(rows.response.y)).T
        by_row[f"{group}_predictive"] = _as_shown(spec, by_row[f"{group}_predictive"])
        groups |= {name: _dataset({outcome: v.reshape(*chains.values.shape[:2], -1)}) for name, v in by_row.items()}
    for name in ("observed_data", f"{group}_predictive"):
        if spec.family.has_categories and name in groups:
            numbered = zip(_category_numbers(spec), spec.family.categories, strict=True)
            groups[name][outcome].attrs["categories"] = ", ".join(f"{number} = {label}" for number, label in numbered)
    return _container(groups)


def outside_to_arviz(spec: OutsideSpec, chains: Chains, group: str, pointwise: bool | None) -> Any:
    """Each variable in its own shape, with its own dimensions."""
    import xarray

    def labelled(variable: Variable, values: Array) -> Any:
        """``values`` is of elements, after any chains and draws."""
        coords = dict(zip(("chain", "draw"), map(np.arange, values.shape[:-1]), strict=False))
        coords |= dict(zip(variable.dims, variable.coords, strict=True))
        return xarray.DataArray(values.reshape(values.shape[:-1] + variable.shape).copy(), coords, tuple(coords))

    def parameters(trace: Array) -> Any:
        placed = zip(spec.variables, spec.places, strict=True)
        return xarray.Dataset(
            {_variable_name(each.name): labelled(each, trace[:, :, places]) for each, places in placed}
        )

    groups, outcome = _groups_of_chains(chains, group, parameters), spec.outcome
    name, (chain_count, draws, _) = _variable_name(outcome.layout.name), chains.values.shape
    if outcome.observed is not None:
        observed = outcome.observed.astype(np.int64) if outcome.discrete else outcome.observed
        groups["observed_data"] = xarray.Dataset({name: labelled(outcome.layout, observed)})
    if columns := {key: values for key, values in outcome.columns.items() if key not in outcome.layout.dims}:
        groups["constant_data"] = xarray.Dataset({key: labelled(outcome.layout, each) for key, each in columns.items()})
    for title, part in ((f"{group}_predictive", outcome.replicates), ("log_likelihood", outcome.log_likelihood)):
        if part is None or pointwise is False:
            continue
        if pointwise or part.is_at_hand or chain_count * draws * part.layout.size <= AUTOMATIC_CELLS:
            by_chain = part.values.reshape(1 if len(part.values) % chain_count else chain_count, -1, part.layout.size)
            groups[title] = xarray.Dataset({name: labelled(part.layout, by_chain)})
    return _container(groups)


def _dataset(variables: dict[str, Array]) -> Any:
    import xarray

    shape = next(iter(variables.values())).shape
    coords = dict(zip(("chain", "draw", "row"), map(np.arange, shape), strict=False))
    return xarray.Dataset({name: (tuple(coords), values.copy()) for name, values in variables.items()}, coords)


def _groups_of_chains(chains: Chains, group: str, parameters: Callable[[Array], Any]) -> dict[str, Any]:
    """The draws and the sampler's statistics, each with its warm-up. ``parameters`` labels a part of the trace."""
    groups, statistics = {group: parameters(chains.values)}, STATISTICS_GROUPS[group]
    if chains.statistics:
        groups[statistics] = _dataset({name: chains.statistic(name) for name in chains.statistics})
    if chains.tune:
        groups[f"warmup_{group}"] = parameters(chains.trace[:, : chains.tune])
    if chains.statistics and chains.tune:
        groups[f"warmup_{statistics}"] = _dataset({k: v[:, : chains.tune] for k, v in chains.statistics.items()})
    return groups


def _category_numbers(spec: Spec) -> Array:
    """ArviZ takes only numbers. Categories that are whole numbers stay themselves, and others count from zero."""
    labels = spec.family.categories
    if all(map(_WHOLE_NUMBER.fullmatch, labels)):
        return np.array([int(label) for label in labels])
    return np.arange(len(labels))


def _as_shown(spec: Spec, outcomes: Array) -> Array:
    return _category_numbers(spec)[outcomes.astype(np.intp)] if spec.family.has_categories else outcomes


def _known_columns(spec: Spec, outcome: str, taken: list[str]) -> dict[str, Any]:
    """What each row has beside its outcome, as xarray's (dimension, values, attributes)."""
    response, variables = spec.response, {}
    for name, column in response.known_columns().items():
        values = np.where(response.censoring == INTERVAL, column, np.nan) if name == "interval_end" else column
        variable = ("row", np.array(np.broadcast_to(values, len(spec))), {"meaning": _KNOWN_COLUMNS[name]})
        variables[f"{name}_of_row" if name in taken else name] = variable
    if (
        spec.design.additions.is_censored
        and np.isin(response.censoring, [EXACT, RIGHT]).all()
        and spec.design.has_outcome
    ):
        # ArviZ's survival plots look for the status under the outcome's own name.
        variables[outcome] = ("row", (response.censoring == EXACT).astype(np.int64), {"meaning": "1 event, 0 censored"})
    if spec.family.has_categories:
        labels = np.array(spec.family.categories, dtype=object)[spec.y.astype(np.intp)]
        variables[f"{outcome}_label"] = ("row", labels, {"meaning": "the observed category"})
    return variables


def _variable_name(label: str) -> str:
    """A slash means a path to ArviZ and netCDF, so a term such as I(dist/100) gets a division sign."""
    return f"`{label}`" if label == _POOLED_DRAWS else label.replace("/", "÷")


def _container(groups: dict[str, Any]) -> Any:
    """ArviZ 0 takes only its own ``InferenceData``, and ArviZ 1 only an ``xarray.DataTree``."""
    if metadata.version("arviz").startswith("0."):
        return import_module("arviz").InferenceData(**groups)
    return import_module("xarray").DataTree.from_dict(groups)
