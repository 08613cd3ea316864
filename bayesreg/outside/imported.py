"""From ArviZ's groups to a spec and chains, under the names that PyMC, Bambi, NumPyro and Stan give things."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesreg.analysis.to_arviz import STATISTICS_GROUPS
from bayesreg.arguments import Array, check_choice
from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import BayesregError, DataError, listing, suggestion
from bayesreg.memory import check_memory
from bayesreg.outside.containers import Groups, as_dataset
from bayesreg.outside.imported_outcome import read_outcome
from bayesreg.outside.labelled import DRAW_DIMS, by_draw, layout_of
from bayesreg.spec.outside import Origin, OutsideSpec

MAX_ELEMENTS = 1_000_000
COPIES_OF_DRAWS = 5  # Held at once, in summarising them.
_STATISTICS = {
    "diverging": ("diverging", "divergent__", "divergent"),
    "energy": ("energy", "energy__"),
    "tree_depth": ("tree_depth", "treedepth__", "depth"),
    "n_steps": ("n_steps", "n_leapfrog__", "num_steps"),
    "step_size": ("step_size", "stepsize__"),
    "acceptance_rate": ("acceptance_rate", "accept_stat__", "mean_tree_accept", "accept_prob"),
    "lp": ("lp", "lp__", "logp"),
}
_STAN_LOG_LIKELIHOOD = "log_lik"
_LIBRARIES = {"pymc": "PyMC", "bambi": "Bambi", "numpyro": "NumPyro", "nutpie": "nutpie"}


def import_draws(
    groups: Groups, group: str | None, variables: object, outcome: str | None, observed: Any
) -> tuple[str, OutsideSpec, Chains, RunRecord]:
    """Also says whether the draws are of the "prior" or of the "posterior"."""
    group = _choose_group(groups, group)
    groups = {name: _unstacked(dataset) for name, dataset in groups.items()}
    if observed is not None:
        given = observed if isinstance(observed, Mapping) else {outcome or "y": observed}
        groups["observed_data"] = as_dataset(given, "observed_data")
    groups = _with_stan_groups(groups, group)
    dataset = groups[group]
    offered = [str(name) for name, each in dataset.data_vars.items() if each.size and not _is_statistic(name)]
    names = offered if variables is None else choose_variables(variables, list(map(str, dataset.data_vars)))
    if not names:
        raise DataError(f"There are no draws: the group {group!r} is empty.")
    chains, library = _read_chains(groups, group, names), _library(dataset)
    left_out = [name for name in offered if name not in names]
    origin = Origin(f"draws from {library}" if library else "imported draws", "", imported=True, left_out=left_out)
    layouts = [layout_of(name, dataset[name]) for name in names]
    spec = OutsideSpec(origin, layouts, read_outcome(groups, group, outcome, library), chains.values)
    count, length, _ = chains.values.shape
    return group, spec, chains, RunRecord(library, 0, Settings(length, count, chains.tune), preconditioned=False)


def choose_variables(variables: object, known: Sequence[str]) -> list[str]:
    names = [variables] if isinstance(variables, str) else variables
    if not isinstance(names, list | tuple) or not names:
        raise BayesregError(f"variables must be a name or a list of names; got {variables!r:.60}.")
    for name in names:
        if name not in known:
            raise BayesregError(f"There is no variable {name!r}. {suggestion(str(name), known)}")
    return list(dict.fromkeys(names))


def check_room_for_elements(draws: int, elements: int) -> None:
    remedy = "Choose fewer with variables=."
    if elements > MAX_ELEMENTS:
        raise BayesregError(f"The variables have {elements:,} elements; the limit is {MAX_ELEMENTS:,}. {remedy}")
    check_memory("The draws", draws, elements, COPIES_OF_DRAWS, remedy)


def _choose_group(groups: Groups, group: str | None) -> str:
    wanted = list(STATISTICS_GROUPS) if group is None else [check_choice("group", group, STATISTICS_GROUPS)]
    for name in wanted:
        if name in groups:
            return name
    raise DataError(f"These are not draws of a {' or a '.join(wanted)}: their groups are {listing(groups) or 'none'}.")


def _unstacked(dataset: Any) -> Any:
    """``az.extract`` stacks the chains and draws as one dimension, and choosing one chain drops its dimension."""
    if "sample" in dataset.dims and set(DRAW_DIMS) <= set(dataset.coords) and "draw" not in dataset.dims:
        return dataset.unstack("sample")
    return dataset.expand_dims("chain") if "draw" in dataset.dims and "chain" not in dataset.dims else dataset


def _with_stan_groups(groups: Groups, group: str) -> Groups:
    """Stan keeps the log likelihood and the simulated outcomes among the parameters, as log_lik and y_rep."""
    dataset, moved = groups[group], {}
    observed = list(groups["observed_data"].data_vars) if "observed_data" in groups else []
    wanted = {"log_likelihood": [_STAN_LOG_LIKELIHOOD], f"{group}_predictive": [f"{name}_rep" for name in observed]}
    for title, names in wanted.items():
        if present := [name for name in names if name in dataset.data_vars]:
            moved[title] = dataset[present].rename({name: name.removesuffix("_rep") for name in present})
            dataset = dataset.drop_vars(present)
    return moved | groups | {group: dataset}


def _library(dataset: Any) -> str:
    name = str(dataset.attrs.get("modeling_interface") or dataset.attrs.get("inference_library") or "")
    if "stan" in name or "lp__" in dataset.data_vars:
        return "Stan"
    return _LIBRARIES.get(name, "")


def _trace(dataset: Any, names: Sequence[str]) -> Array:
    parts = [by_draw(name, dataset[name]) for name in names]
    check_room_for_elements(len(parts[0]) * parts[0].shape[1], sum(part.shape[2] for part in parts))
    return np.concatenate(parts, axis=2, dtype=np.float64)


def _is_statistic(name: object) -> bool:
    """Only these are looked for among the parameters, since a model may have its own ``energy``."""
    return str(name).endswith("__") or name in _STATISTICS["diverging"]


def _read_statistics(groups: Groups, group: str, prefix: str, shape: tuple[int, ...]) -> dict[str, Array]:
    beside = groups[prefix + group]
    offered = {name: each for name, each in beside.data_vars.items() if _is_statistic(name)}
    if (title := prefix + STATISTICS_GROUPS[group]) in groups:
        offered |= groups[title].data_vars
    statistics = {}
    for ours, theirs in _STATISTICS.items():
        if (name := next((name for name in theirs if name in offered), None)) is None:
            continue
        values = by_draw(name, offered[name])
        if values.shape[:2] != shape:
            raise DataError(
                f"The sampler's {name!r} is for other chains or draws than the variables are. Cut or thin both alike."
            )
        if ours == "diverging":  # Several step methods each have their own.
            statistics[ours] = (values > 0).any(axis=2)
        elif values.shape[2] == 1 and np.isfinite(values).all():
            statistics[ours] = values[:, :, 0].astype(np.float64)
    if _library(beside) == "NumPyro":
        statistics.pop("lp", None)  # ArviZ files the potential energy under this name, though it has the other sign.
    return statistics


def _read_chains(groups: Groups, group: str, names: Sequence[str]) -> Chains:
    trace = _trace(groups[group], names)
    statistics, tune = _read_statistics(groups, group, "", trace.shape[:2]), 0
    warm_up = groups.get(f"warmup_{group}")
    if warm_up is not None and all(_same_layout(groups[group][name], warm_up.get(name)) for name in names):
        before = _trace(warm_up, names)
        of_warm_up = _read_statistics(groups, group, "warmup_", before.shape[:2])
        if statistics.keys() <= of_warm_up.keys():
            statistics = {name: np.hstack([of_warm_up[name], values]) for name, values in statistics.items()}
            trace, tune = np.concatenate([before, trace], axis=1), before.shape[1]
    return Chains(trace, statistics, tune, unrecorded=group == "posterior" and not statistics)


def _same_layout(variable: Any, other: Any) -> bool:
    if other is None or not other.size or other.dims != variable.dims:
        return False
    return all(variable.sizes[dim] == other.sizes[dim] for dim in variable.dims if dim != "draw")
