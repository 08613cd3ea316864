"""From ArviZ's groups to a spec and chains, under the names that PyMC, Bambi, NumPyro and Stan give things."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesreg.analysis.to_arviz import STATISTICS_GROUPS
from bayesreg.arguments import Array, check_choice
from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import BayesregError, DataError, listing, suggestion
from bayesreg.memory import check_memory
from bayesreg.outside.containers import Groups, as_dataset
from bayesreg.outside.doubts import describe_censoring
from bayesreg.spec.outside import Origin, OutsideSpec, Pointwise, RecordedOutcome, Variable

MAX_ELEMENTS = 1_000_000
COPIES_OF_DRAWS = 5  # Held at once, in summarising them.
_DRAW_DIMS = ("chain", "draw")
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
    layouts = [_layout(name, dataset[name]) for name in names]
    spec = OutsideSpec(origin, layouts, _read_outcome(groups, group, outcome, library), chains.values)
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
    if "sample" in dataset.dims and set(_DRAW_DIMS) <= set(dataset.coords) and "draw" not in dataset.dims:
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


def plain_array(values: Any) -> Array:
    """Labels as an array that a file can hold without pickle."""
    array = np.asarray(values)
    return (
        array.copy()
        if array.dtype.kind in "biufUM"
        else np.array([str(each) for each in array.ravel()]).reshape(array.shape)
    )


def _layout(name: str, variable: Any) -> Variable:
    dims = tuple(dim for dim in variable.dims if dim not in _DRAW_DIMS)
    return Variable(name, tuple(map(str, dims)), tuple(plain_array(variable[dim].values) for dim in dims))


def _by_draw(name: str, variable: Any) -> Array:
    """Chains by draws by elements."""
    if not set(_DRAW_DIMS) <= set(variable.dims):
        dims = listing(variable.dims) or "none"
        raise DataError(f"These are not draws: {name!r} lacks the dimensions 'chain' and 'draw', and has {dims}.")
    if variable.dtype.kind not in "biuf":
        raise DataError(f"The draws of {name!r} are not real numbers. Leave it out with variables=.")
    values = variable.transpose(*_DRAW_DIMS, ...).values
    return values.reshape(*values.shape[:2], -1)


def _trace(dataset: Any, names: Sequence[str]) -> Array:
    parts = [_by_draw(name, dataset[name]) for name in names]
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
        values = _by_draw(name, offered[name])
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


def _names(groups: Groups, title: str) -> list[str]:
    return [str(name) for name in groups[title].data_vars] if title in groups else []


def describe_several_outcomes(names: Iterable[str]) -> str:
    return f"the model has several outcomes ({listing(names)}). Name one with outcome=."


def _read_outcome(groups: Groups, group: str, outcome: str | None, library: str) -> RecordedOutcome:
    titles = [f"{group}_predictive", *(["log_likelihood"] if group == "posterior" else [])]
    observed, modelled = _names(groups, "observed_data"), [name for title in titles for name in _names(groups, title)]
    known = list(dict.fromkeys(observed + modelled))
    if outcome is None:
        candidates = (
            [name for name in observed if name in modelled] or observed or _names(groups, titles[-1]) or modelled
        )
        if len(candidates) != 1:
            return RecordedOutcome(lack=describe_several_outcomes(candidates) if candidates else "")
        (outcome,) = candidates
    elif outcome not in known:
        raise BayesregError(f"There is no outcome {outcome!r}. {suggestion(str(outcome), known)}")

    def variable_in(title: str) -> Any:
        """Stan's names differ between the groups, as y, y_rep and log_lik do."""
        names = _names(groups, title)
        if outcome in names:
            return groups[title][outcome]
        alone = len(names) == 1 and names[0] not in observed and len(set(observed) & set(modelled) - {outcome}) == 0
        return groups[title][names[0]] if alone else None

    data = groups["observed_data"][outcome] if outcome in observed else None
    simulated, log_likelihood = variable_in(titles[0]), variable_in("log_likelihood") if len(titles) > 1 else None
    return _recorded(groups, group, outcome, data, simulated, log_likelihood, library)


def _pointwise(name: str, variable: Any, data: Any) -> Pointwise:
    """With its elements in the order of the data's."""
    if data is not None and set(data.dims) == set(variable.dims) - set(_DRAW_DIMS):
        variable = variable.transpose(*_DRAW_DIMS, *data.dims)
    values = _by_draw(name, variable)
    return Pointwise.of(_layout(name, variable), values.reshape(-1, values.shape[2]).copy())


def _recorded(
    groups: Groups, group: str, name: str, data: Any, simulated: Any, log_likelihood: Any, library: str
) -> RecordedOutcome:
    replicates = None if simulated is None else _pointwise(name, simulated, data)
    terms = None if log_likelihood is None else _pointwise(name, log_likelihood, data)
    if terms is not None and any(log_likelihood.sizes[dim] != groups[group].sizes[dim] for dim in _DRAW_DIMS):
        raise DataError(
            "The log likelihood is for other chains or draws than the variables are. Cut or thin both alike."
        )
    if data is None:
        present = replicates or terms
        assert present is not None
        return RecordedOutcome(
            present.layout, None, terms, replicates, discrete=_is_discrete(None, replicates, library)
        )
    if data.dtype.kind not in "biuf" or not np.isfinite(data.values).all():
        return RecordedOutcome(lack=f"the observed values of {name!r} are not all finite numbers.")
    layout, lack = _layout(name, data), ""
    if replicates is not None and not _are_of_same_rows(replicates.layout, layout):
        replicates, lack = None, f"the simulated values of {name!r} are for other rows than the observed ones."
    if censored := library == "Bambi" and name.startswith("censored("):
        replicates, lack = None, describe_censoring(name)
    columns = _columns(groups, data)
    discrete = _is_discrete(data.values, replicates, library)
    observed = data.values.ravel().astype(np.float64)
    return RecordedOutcome(layout, observed, terms, replicates, columns, discrete, lack, censored=censored)


def _are_of_same_rows(first: Variable, second: Variable) -> bool:
    if first.dims != second.dims:
        return first.size == second.size
    return all(map(np.array_equal, first.coords, second.coords))


def _columns(groups: Groups, data: Any) -> dict[str, Array]:
    """The outcome's dimensions, and the constant data that lie along them."""
    offered = dict(groups["constant_data"].data_vars) if "constant_data" in groups else {}
    columns = {str(dim): data[dim].variable.set_dims(data.sizes).values for dim in data.dims}
    for name, each in (offered | dict(data.coords)).items():
        if each.dims and all(data.sizes.get(dim) == size for dim, size in each.sizes.items()):
            columns[str(name)] = each.variable.set_dims(data.sizes).values
        elif each.shape == data.shape:
            columns[str(name)] = each.values
    return {name: plain_array(values).ravel() for name, values in columns.items()}


def _is_discrete(observed: Array | None, replicates: Pointwise | None, library: str) -> bool | None:
    if replicates is not None:
        return _are_whole(replicates.values[:100])
    if observed is None:
        return None
    if not _are_whole(observed):
        return False
    if library in ("PyMC", "Bambi"):  # They store the data in the type of the distribution's values.
        return observed.dtype.kind != "f"
    return None


def _are_whole(values: Array) -> bool:
    return bool(np.all(values == np.round(values)))
