"""Draws in whatever holds them, as ArviZ's groups: for each group's name, an xarray Dataset."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import snapshot
from bayesreg.errors import BayesregError, DataError, listing
from bayesreg.files import as_path, why_unopened
from bayesreg.memory import check_memory

Groups = dict[str, Any]
_WITHOUT_DRAWS = ("observed_data", "constant_data")
# In a table of draws, as CmdStanPy and R's posterior write them.
_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_COUNTER_COLUMNS = ("draw", ".draw", ".iteration", "iter__", "draw__")
_POSITION = re.compile(r"\d{1,18}(, ?\d{1,18})*")
_ELEMENT = re.compile(r"(?P<name>[^\[\]]+)\[(?P<key>.+)\]|(?P<stan_name>\w+)\.(?P<stan_key>\d+(\.\d+)*)")


def read_groups(draws: Any) -> Groups:
    """Draws that are in no group are taken for the posterior's."""
    import xarray

    if isinstance(draws, str | os.PathLike):
        return read_groups(_open_netcdf(draws))
    if isinstance(draws, xarray.DataTree):
        groups = {name: child.to_dataset() for name, child in draws.children.items()}
        return groups or read_groups(draws.to_dataset())
    if isinstance(draws, xarray.Dataset):
        return {"posterior": draws}
    if isinstance(draws, pd.DataFrame) or hasattr(draws, "schema"):
        table = draws if isinstance(draws, pd.DataFrame) else snapshot(draws)
        return {"posterior": as_dataset(_by_chain(table), "posterior")}
    if not isinstance(draws, Mapping):
        raise DataError(
            "Draws must be an InferenceData, a DataTree, a dict of arrays, a frame or the path of a NetCDF file; got a "
            f"{type(draws).__name__}. ArviZ converts a sampler's own object, as by az.from_numpyro."
        )
    if not any(isinstance(each, Mapping | xarray.DataTree) for each in draws.values()):
        return {"posterior": as_dataset(draws, "posterior")}
    return {str(name): as_dataset(draws[name], name) for name in draws}


def _open_netcdf(path: Any) -> Any:
    import xarray

    file = as_path(path)
    try:
        with file.open("rb") as stream, xarray.open_datatree(stream, engine="h5netcdf", phony_dims="sort") as tree:
            _check_size(tree, str(file))
            return tree.load()
    except DataError:
        raise
    except Exception as error:  # HDF5 and xarray each fail in ways of their own.
        cause = why_unopened(error) or (
            "It is not a file of draws, or it is damaged. That is a NetCDF file, as the to_netcdf() of an "
            "InferenceData or a DataTree writes."
        )
        raise DataError(f"Cannot read {file}. {cause}") from None


def _check_size(tree: Any, name: str) -> None:
    """A small compressed file can claim any size."""
    cells = sum(variable.size for node in tree.subtree for variable in node.to_dataset().data_vars.values())
    try:
        check_memory(name, cells, 1, 3, "Save fewer draws or groups.")
    except BayesregError as error:
        raise DataError(str(error)) from None


def as_dataset(variables: Any, group: str) -> Any:
    import xarray

    if isinstance(variables, xarray.DataTree):
        return variables.to_dataset()
    if isinstance(variables, xarray.Dataset):
        return variables
    if not isinstance(variables, Mapping | pd.DataFrame):
        raise DataError(f"The group {group!r} must be a dict of arrays; got a {type(variables).__name__}.")
    labelled = {str(name): each for name, each in variables.items() if isinstance(each, xarray.DataArray)}
    arrays = {str(name): _as_array(name, each) for name, each in variables.items() if str(name) not in labelled}
    leading: tuple[str, ...] = ()
    if group not in _WITHOUT_DRAWS:
        arrays, leading = _with_chains(arrays), ("chain", "draw")
    for name, (values, keys) in _gathered(arrays, len(leading)).items():
        dims = [f"{name}_dim_{axis}" for axis in range(values.ndim - len(leading))]
        labelled[name] = xarray.DataArray(values, None if keys is None else {dims[0]: keys}, (*leading, *dims))
    return xarray.Dataset(labelled)


def _as_array(name: object, values: Any) -> Any:
    try:
        return np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else np.asarray(values)
    except ValueError:
        raise DataError(f"{name!r} is not a rectangular array. Its chains must all have one length.") from None


def _with_chains(arrays: dict[str, Any]) -> dict[str, Any]:
    """If any variable has only one axis, that is of draws, and so all are of one chain."""
    if scalars := [name for name, values in arrays.items() if not values.ndim]:
        raise DataError(f"These are not draws: {listing(scalars)} has a single value, and no array of them.")
    if any(values.ndim == 1 for values in arrays.values()):
        arrays = {name: values[None] for name, values in arrays.items()}
    shapes = {values.shape[:2]: name for name, values in arrays.items()}
    if len(shapes) > 1:
        described = "; ".join(f"{name} has {chains:,} × {length:,}" for (chains, length), name in shapes.items())
        raise DataError(
            f"Each variable must have the shape (chains, draws, ...), with the same chains and draws: {described}."
        )
    for (chains, length), name in shapes.items():
        if chains > length > 0:
            raise DataError(
                f"{name!r} would have {chains:,} chains of {length:,} draws. The shape must be (chains, draws, ...): "
                "swap its first two axes, or for one chain add a first axis, as in values[None]."
            )
    return arrays


def _gathered(arrays: dict[str, Any], leading: int) -> dict[str, tuple[Any, list[str] | None]]:
    """Scalars named ``theta[1]``, ``theta[2]`` or ``theta.1``, ``theta.2`` become one vector, with those keys."""
    variables: dict[str, tuple[Any, list[str] | None]] = {}
    elements: dict[str, dict[str, Any]] = {}
    for name, values in arrays.items():
        found = _ELEMENT.fullmatch(name) if values.ndim == leading else None
        if found is None or (vector := found["name"] or found["stan_name"]) in arrays:
            variables[name] = values, None
        else:
            variables[vector] = None, None  # This keeps its place in the order.
            elements.setdefault(vector, {})[found["key"] or found["stan_key"].replace(".", ",")] = values
    for name, by_key in elements.items():
        keys = _in_order(list(by_key))
        variables[name] = np.stack([by_key[key] for key in keys], axis=-1), keys
    return variables


def _in_order(keys: list[str]) -> list[str]:
    """Positions go in NumPy's order, as the observed values do. Stan's columns vary the first fastest."""
    if not all(_POSITION.fullmatch(key) for key in keys):
        return keys
    return sorted(keys, key=lambda key: [int(part) for part in key.split(",")])


def _by_chain(table: pd.DataFrame) -> dict[str, Any]:
    """A table with a row for each draw, as arrays of chains by draws."""
    if any(name in _CHAIN_COLUMNS + _COUNTER_COLUMNS for name in table.index.names):
        table = table.reset_index()
    if ".log_weight" in table.columns:
        raise DataError("These draws have weights, in '.log_weight'. Resample them first, as by R's resample_draws().")
    chain = next((name for name in _CHAIN_COLUMNS if name in table.columns), None)
    counters = [name for name in _COUNTER_COLUMNS if name in table.columns]
    if chain is None and not counters:
        raise DataError(
            "A frame of draws needs a column or an index level 'chain', and this one has none: it may be data, not "
            "draws. For one chain, use frame.assign(chain=0)."
        )
    keys = [name for name in (chain, *counters[:1]) if name is not None]
    lengths = np.array([len(table)]) if chain is None else table[chain].value_counts(dropna=False).to_numpy()
    if len(set(lengths)) != 1 or (counters and table.duplicated(keys).any()):
        raise DataError(
            "A frame of draws needs one row for each draw and a column for each element, in chains of one length."
        )
    ordered = table.sort_values(keys, kind="stable").drop(columns=[*keys, *counters])
    return {str(name): column.to_numpy().reshape(len(lengths), -1) for name, column in ordered.items()}
