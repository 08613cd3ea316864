"""What ``to_pymc()`` gives: the plain model, written out with a node for each term, predictor and parameter."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.pymc_model import (
    DATA_NAMES,
    ModelWriter,
    allowed_name,
    effects_name,
    standardized_name,
    variable_name,
)
from bayesreg.bayes.pymc_nodes import through_mean, working_node
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError, DataError, listing
from bayesreg.families.response import Response
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.factors import FixedFactor, IndependentFactor, PriorFactor
from bayesreg.spec import Spec

_OBSERVED = "observed"
_MOST_VARIABLES = 40  # PyTensor compiles slowly with more, so further terms share a vector.
_FIXED_NAMES = ("X", "coefficients", "term", "offset", "eta", "row", "chain", "draw", "thresholds", "frequencies")


class NamedWriter(ModelWriter):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.terms: dict[str, list[int]] = {}
        for place, parameter in enumerate(spec.parameters[: spec.coefficient_count]):
            self.terms.setdefault(parameter.term if parameter.role == "coefficient" else parameter.name, []).append(
                place
            )
        self.taken = {each.prefix + name for each in spec.predictors for name in _FIXED_NAMES} | {*_FIXED_NAMES}
        self.taken |= {MEAN, _OBSERVED, "size", *vars(Response()), *(each.name for each in spec.family.parameters)}

    def _name_of_term(self, term: str) -> str:
        name = allowed_name(term)
        return f"b_{name}" if name in self.taken or name.endswith("__") else name

    def factors(self) -> Iterator[tuple[str, PriorFactor]]:
        """The coefficients' factors are split into one for each term, where a term has one kind of prior."""
        for name, factor in super().factors():
            is_of_coefficients = self.spec.parameters[factor.places[0]].role == "coefficient"
            if not is_of_coefficients or not isinstance(factor, IndependentFactor | FixedFactor):
                yield name, factor
                continue
            rest = set(factor.places)
            for term, places in self.terms.items():
                if rest >= set(places) and len(self.terms) <= _MOST_VARIABLES:
                    rest -= set(places)
                    yield self._name_of_term(term), _part_of(factor, places)
            if rest:
                yield variable_name(self.spec, factor), _part_of(factor, sorted(rest))

    def dims(self, name: str, prior: PriorFactor) -> str | None:
        first = self.spec.parameters[prior.places[0]]
        is_alone = len(prior.places) == 1 and first.role == "coefficient" and prior is not self.spec.priors.joint_factor
        return None if is_alone and first.name == first.term else super().dims(name, prior)

    def name_parameters(self) -> None:
        """Those that lie inside a vector, such as a joint prior's, get nodes of their own."""
        spec = self.spec
        for term, places in self.terms.items() if len(self.terms) <= _MOST_VARIABLES else ():
            if spec.parameters[places[0]].role == "coefficient":
                self._name(self._name_of_term(term), places, spec.labels[places[0]] == term)
        for place, parameter in enumerate(spec.parameters):
            if parameter.role in ("intercept", "family", "sd"):
                self._name(allowed_name(spec.priors.names[place]), [place], is_scalar=True)

    def _name(self, name: str, places: list[int], is_scalar: bool) -> None:
        import pymc as pm

        if name in self.model.named_vars:
            return
        if is_scalar:
            self.nodes.put(places, pm.Deterministic(name, self.nodes[places[0]]))
            return
        self.model.add_coord(f"{name}_term", [self.spec.parameters[place].name for place in places])
        self.nodes.put(places, pm.Deterministic(name, self.nodes.take(places), dims=f"{name}_term"))

    def uncentered(self, predictor: Predictor, intercept: Any) -> Any:
        import pymc as pm

        return pm.Deterministic(allowed_name(self.spec.labels[predictor.coefficients.places.start]), intercept)

    def group_columns(self, group: GroupEffects) -> tuple[Any, Any]:
        import pymc as pm

        name, (levels, values) = effects_name(group), super().group_columns(group)
        index = pm.Data(f"{name}_index", levels.astype(np.int64), dims="row")
        if _is_of_intercept(group):
            return index, 1.0
        return index, pm.Data(f"{name}_values", values, dims=("row", f"{name}_column"))

    def linear_predictor(self, predictor: Predictor, coefficients: Any, effects: Mapping[GroupEffects, Any]) -> Any:
        eta = super().linear_predictor(predictor, coefficients, effects)
        eta = working_node(allowed_name(f"{predictor.prefix}eta"), eta, "row")
        if predictor is not self.spec.mean or self.spec.family.has_categories:
            return eta
        return through_mean(predictor.link, eta, lambda mean: working_node(MEAN, mean, "row"))

    def parameter_of(self, predictor: Predictor, eta: Any) -> Any:
        value = super().parameter_of(predictor, eta)
        return value if predictor.category is not None else working_node(predictor.parameter, value, "row")

    def observed(self) -> Any:
        import pymc as pm

        values = self.spec.response.values
        return None if values is None else pm.Data(_OBSERVED, _as_stored(self.spec, values), dims="row")


def _part_of(factor: IndependentFactor | FixedFactor, places: list[int]) -> PriorFactor:
    positions = [factor.places.index(place) for place in places]
    if isinstance(factor, FixedFactor):
        return FixedFactor(tuple(places), factor.values[positions])
    return IndependentFactor(tuple(places), [factor.marginals[position] for position in positions])


def _is_of_intercept(group: GroupEffects) -> bool:
    return group.term.width == 1 and not group.term.layout.columns[0].parts


def _as_stored(spec: Spec, values: Array) -> Array:
    return values.astype(np.int64 if spec.family.discrete else np.float64)


def write_named_model(spec: Spec, *, likelihood: bool) -> Any:
    return NamedWriter(spec).write(rows=True, likelihood=likelihood).model


def data_for_rows(spec: Spec, encoded: EncodedRows, response: Response) -> Mapping[str, Array]:
    """What each ``pm.Data`` along the rows holds for these other rows. Their outcome is one that cannot be."""
    count, data = len(encoded), {}
    for predictor, rows in zip(spec.predictors, encoded.predictors, strict=True):
        data[allowed_name(f"{predictor.prefix}X")] = np.array(rows.matrix)
        if predictor.coefficients.layout.terms.offsets:
            data[allowed_name(f"{predictor.prefix}offset")] = np.array(rows.offset)
    for group, group_rows in zip(spec.groups, encoded.groups, strict=True):
        assert group_rows is not None
        if (group_rows.levels < 0).any():
            raise DataError(
                f"The PyMC model has effects only for the groups of {group.term.name} that are in the data, and the "
                "new rows have others. predict() gives a new group an effect of its own."
            )
        data[f"{effects_name(group)}_index"] = group_rows.levels.astype(np.int64)
        if not _is_of_intercept(group):
            data[f"{effects_name(group)}_values"] = np.array(group_rows.values)
    held = spec.response.known_columns()
    if unheld := sorted(replace(response, frequencies=1.0).known_columns().keys() - held.keys()):
        raise DataError(f"The new rows have {unheld[0]} that the PyMC model has no place for, since the data had none.")
    data |= {DATA_NAMES.get(name, name): np.full(count, getattr(response, name), dtype=np.float64) for name in held}
    if spec.response.values is not None:
        data[_OBSERVED] = _as_stored(spec, np.full(count, -1 if spec.family.discrete else np.nan))
    return data


def draws_of_unknowns(spec: Spec, values: Array) -> Any:
    """As an xarray Dataset of the named model's free variables, from ``values`` that are chains by draws by values."""
    import xarray

    plain = NamedWriter(spec).write(rows=False, likelihood=False)
    by_name = plain.of_prior_variables(spec.priors.centered(values))
    for group in spec.groups:
        # An sd that is fixed at zero leaves no inverse, and no effects.
        inverse = np.linalg.pinv(group.covariance_root(values))
        by_name[standardized_name(group)] = group.of(values) @ np.swapaxes(inverse, -1, -2)
    model, variables = plain.model, {}
    if lacking := [each.name for each in model.free_RVs if each.name not in by_name]:
        raise BayesregError(
            f"Under these priors the PyMC model has {listing(lacking)}, which a formula's draws lack. Sample it with "
            "br.from_pymc."
        )
    for name, draws in by_name.items():
        dims = model.named_vars_to_dims.get(name) or [f"{name}_dim_{axis}" for axis in range(draws.ndim - 2)]
        coords = {dim: list(model.coords[dim]) for dim in dims if dim in model.coords}
        variables[name] = xarray.DataArray(draws, coords, ("chain", "draw", *dims))
    return xarray.Dataset(variables, {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])})
