"""What imported draws hold of their outcome: its values, its log likelihood and its simulations."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError, DataError, DataWarning, counted, listing, suggestion, warn
from bayesreg.outside.containers import Groups
from bayesreg.outside.doubts import describe_censoring
from bayesreg.outside.labelled import DRAW_DIMS, by_draw, layout_of, plain_array
from bayesreg.spec.outside import Pointwise, RecordedOutcome, Variable


def _names(groups: Groups, title: str) -> list[str]:
    return [str(name) for name in groups[title].data_vars] if title in groups else []


def describe_several_outcomes(names: Iterable[str]) -> str:
    return f"the model has several outcomes ({listing(names)}). Name one with outcome=."


def read_outcome(groups: Groups, group: str, outcome: str | None, library: str) -> RecordedOutcome:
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
    log_likelihood, data, simulated = _without_masked_rows(log_likelihood, data, simulated)
    return _recorded(groups, group, outcome, data, simulated, log_likelihood, library)


def _pointwise(name: str, variable: Any, data: Any) -> Pointwise:
    """With its elements in the order of the data's."""
    if data is not None and set(data.dims) == set(variable.dims) - set(DRAW_DIMS):
        variable = variable.transpose(*DRAW_DIMS, *data.dims)
    values = by_draw(name, variable)
    return Pointwise.of(layout_of(name, variable), values.reshape(-1, values.shape[2]).copy())


def _recorded(
    groups: Groups, group: str, name: str, data: Any, simulated: Any, log_likelihood: Any, library: str
) -> RecordedOutcome:
    replicates = None if simulated is None else _pointwise(name, simulated, data)
    terms = None if log_likelihood is None else _pointwise(name, log_likelihood, data)
    if terms is not None and any(log_likelihood.sizes[dim] != groups[group].sizes[dim] for dim in DRAW_DIMS):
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
    layout, lack = layout_of(name, data), ""
    if replicates is not None and not _are_of_same_rows(replicates.layout, layout):
        replicates, lack = None, f"the simulated values of {name!r} are for other rows than the observed ones."
    columns, discrete = _columns(groups, data), _is_discrete(data.values, replicates, library)
    censored = _is_marked(name, "censored(", columns, "censoring")
    if censored:
        replicates, lack = None, describe_censoring(name)
    elif _is_marked(name, "weighted(", columns, "frequencies"):
        replicates, lack = None, f"the rows of {name!r} have weights, which one simulation for each row ignores."
    elif replicates is not None and np.all(replicates.values == data.values.ravel()):
        replicates, lack = None, f"every simulation of {name!r} is a copy of the data. Simulate without the outcome."
    observed = data.values.ravel().astype(np.float64)
    return RecordedOutcome(layout, observed, terms, replicates, columns, discrete, lack, censored=censored)


def _is_marked(outcome: str, in_bambi: str, columns: Mapping[str, Array], in_ours: str) -> bool:
    """Bambi says how an outcome was observed in its name, and ``to_arviz()`` in a column beside it."""
    return outcome.startswith(in_bambi) or in_ours in columns or f"{in_ours}_of_row" in columns


def _without_masked_rows(log_likelihood: Any, *others: Any) -> list[Any]:
    """NumPyro and Stan give a row that is not in the likelihood a log likelihood of zero in every draw."""
    parts = [log_likelihood, *others]
    if log_likelihood is None or log_likelihood.ndim != 3 or not set(DRAW_DIMS) <= set(log_likelihood.dims):
        return parts
    kept = (log_likelihood != 0).any(DRAW_DIMS).values
    if kept.all() or not kept.any():
        return parts
    warn(
        f"{counted(int((~kept).sum()), 'row')} with a log likelihood of zero in every draw were taken for "
        "masked, and left out of LOO and the checks.",
        DataWarning,
    )

    def kept_rows(part: Any) -> Any:
        dims = [] if part is None else [dim for dim in part.dims if dim not in DRAW_DIMS]
        if len(dims) != 1 or part.sizes[dims[0]] != len(kept):
            return part
        return part.assign_coords({dims[0]: part[dims[0]].values}).isel({dims[0]: kept})

    return list(map(kept_rows, parts))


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
