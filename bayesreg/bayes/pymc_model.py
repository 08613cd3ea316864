"""The plain ``pm.Model``: one likelihood term a row, no reduction and no whitening."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.bayes.pymc_nodes import ParameterNodes, response_column, working_node
from bayesreg.families.links import symbolic
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.factors import FixedFactor, PriorFactor
from bayesreg.priors.mixture_factor import MixtureFactor
from bayesreg.spec import Spec

DATA_NAMES = {"weights": "size", "trials": "size"}  # No family has both.


@dataclass(frozen=True)
class PlainModel:
    """By their variables' names, ``priors`` has the prior's factors and ``effects`` the places of group effects.

    ``parameters`` is the tensor of all parameters in the priors' coordinates, and ``roots`` has for each group term
    the root of its effects' covariance.
    """

    spec: Spec
    model: Any
    priors: dict[str, PriorFactor]
    effects: dict[str, slice]
    parameters: Any
    roots: dict[GroupEffects, Any]

    def of_prior_variables(self, values: Array) -> dict[str, Array]:
        """For PyMC, from all the model's values in the priors' coordinates, along the last axis."""
        free, parameters = {variable.name for variable in self.model.free_RVs}, self.spec.blocks.to_sampled(values)
        by_name = {}
        for name in filter(free.__contains__, self.priors):
            prior = self.priors[name]
            held = prior.to_variable(parameters[..., list(prior.places)])
            by_name[name] = held if self.model[name].ndim else held[..., 0]
        return by_name

    def values(self, shape: tuple[int, ...], draws_of: Callable[[str], Any]) -> Array:
        """All the model's values in the priors' coordinates, given each variable's draws, which are of this shape."""
        values = np.empty((*shape, self.spec.blocks.size))
        for name, prior in self.priors.items():
            if isinstance(prior, FixedFactor):
                values[..., prior.places] = prior.values
                continue
            draws = np.reshape(draws_of(name), (*shape, -1))
            values[..., prior.places] = prior.from_variable(draws)
        self.spec.blocks.from_sampled_in_place(values)
        for name, places in self.effects.items():
            values[..., places] = np.reshape(draws_of(name), (*shape, -1))
        return values


def build_model(spec: Spec, *, likelihood: bool = True) -> PlainModel:
    """Without the ``likelihood`` it has no rows either."""
    return ModelWriter(spec).write(rows=likelihood, likelihood=likelihood)


class ModelWriter:
    """Writes the model with as few variables as will do, for the engines. ``NamedWriter`` adds more, for users."""

    def __init__(self, spec: Spec) -> None:
        prepare_for_pytensor()
        import pymc as pm

        self.spec, self.model, self.nodes = spec, pm.Model(model=None), ParameterNodes()

    def write(self, *, rows: bool, likelihood: bool) -> PlainModel:
        spec, nodes, priors = self.spec, self.nodes, dict(self.factors())
        with self.model:
            for name, prior in priors.items():
                nodes.put(prior.places, prior.pymc(name, self.dims(name, prior)))
            self.name_parameters()
            parameters = nodes[:]
            coefficients = [self._coefficients(predictor) for predictor in spec.predictors]
            roots = {group: _covariance_root(group, nodes) for group in spec.groups}
            effects = {group: _group_effects(group, root) for group, root in roots.items()}
            by_name = self._scalars(self._thresholds())
            if rows:
                self.model.add_coord("row", length=len(spec))
                etas = [self.linear_predictor(each, coefficients[each.number], effects) for each in spec.predictors]
                by_name |= {each.parameter: self.parameter_of(each, etas[each.number]) for each in spec.predictors[1:]}
                self._outcome(etas[0], by_name, likelihood)
        places = {effects_name(group): group.effects for group in spec.groups}
        return PlainModel(spec, self.model, priors, places, parameters, roots)

    def factors(self) -> Iterator[tuple[str, PriorFactor]]:
        return ((variable_name(self.spec, prior), prior) for prior in self.spec.priors.factors)

    def dims(self, name: str, prior: PriorFactor) -> str | None:
        """A variable of several parameters gets a dimension that lists them."""
        spec = self.spec
        is_set = spec.parameters[prior.places[0]].role in ("coefficient", "cor", THRESHOLD)
        if prior is not spec.priors.joint_factor and (isinstance(prior, MixtureFactor) or not is_set):
            return None
        self.model.add_coord(f"{name}_term", [spec.parameters[index].name for index in prior.places])
        return f"{name}_term"

    def name_parameters(self) -> None:
        """Give nodes to the parameters that have none of their own."""

    def uncentered(self, predictor: Predictor, intercept: Any) -> Any:
        return intercept

    def _coefficients(self, predictor: Predictor) -> Any:
        """As reported, with the intercept at zero."""
        import pytensor.tensor as pt

        places, dims = predictor.coefficients.places, allowed_name(f"{predictor.prefix}term")
        self.model.add_coord(dims, self.spec.labels[places])
        coefficients, centering = self.nodes[places], self.spec.priors.centerings.get(predictor.parameter)
        if centering is not None and not centering.of_thresholds:
            intercept = self.uncentered(predictor, coefficients[0] - centering.shift(coefficients))
            coefficients = pt.concatenate([intercept[None], self.nodes[places.start + 1 : places.stop]])
        return working_node(allowed_name(f"{predictor.prefix}coefficients"), coefficients, dims)

    def _thresholds(self) -> Any:
        """As reported; None if the family has none."""
        import pymc as pm
        import pytensor.tensor as pt

        spec = self.spec
        if not (labels := spec.labels[spec.blocks.thresholds]):
            return None
        thresholds = pt.dot(np.tri(len(labels)), self.nodes[spec.blocks.thresholds])
        for centering in spec.priors.centerings.values():
            if centering.of_thresholds:
                thresholds = thresholds - centering.shift(self.nodes[centering.places])
        self.model.add_coord("thresholds_term", labels)
        return pm.Deterministic("thresholds", thresholds, dims="thresholds_term")

    def _scalars(self, thresholds: Any) -> dict[str, Any]:
        """By name, the family's parameters that have no formula."""
        first = self.spec.blocks.thresholds.start
        places = enumerate(self.spec.scalars, start=self.spec.blocks.scalars.start)
        return {scalar.name: self.nodes[k] if k < first else thresholds[k - first] for k, scalar in places}

    def group_columns(self, group: GroupEffects) -> tuple[Any, Any]:
        """Each row's level, and its values in the term's columns."""
        rows = self.spec.group_rows(group)
        return rows.levels, rows.values

    def linear_predictor(self, predictor: Predictor, coefficients: Any, effects: Mapping[GroupEffects, Any]) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        rows, prefix = self.spec.encoded.predictors[predictor.number], allowed_name(predictor.prefix)
        eta = pt.dot(pm.Data(f"{prefix}X", rows.matrix, dims=("row", f"{prefix}term")), coefficients)
        if predictor.coefficients.layout.terms.offsets:
            eta = eta + pm.Data(f"{prefix}offset", rows.offset, dims="row")
        for group in predictor.groups:
            levels, values = self.group_columns(group)
            eta = eta + (effects[group][levels] * values).sum(axis=1)
        return eta

    def parameter_of(self, predictor: Predictor, eta: Any) -> Any:
        return predictor.link.to_parameter(eta, symbolic())

    def observed(self) -> Any:
        return self.spec.response.values

    def _outcome(self, eta: Any, by_name: Mapping[str, Any], likelihood: bool) -> None:
        """Its data are there even without its ``likelihood``."""
        import pymc as pm
        import pytensor.tensor as pt

        spec, observed = self.spec, self.observed()
        columns = spec.response.known_columns().items()
        known = {name: response_column(DATA_NAMES.get(name, name), column) for name, column in columns}
        frequencies = known.pop("frequencies", None)
        if not likelihood:
            return
        in_order = [by_name[parameter.name] for parameter in spec.family.parameters]
        kind, arguments = spec.family.at(eta, in_order, Response(None, **known), symbolic()).pymc()
        name = observed_name(spec, self.model.named_vars)
        if spec.family.has_categories:  # PyMC numbers them from 0, whatever their labels.
            self.model.add_coord(f"{name}_category", spec.family.categories)
            name += "_code"
        outcome = kind(name, **arguments, observed=observed, dims="row")
        if frequencies is not None and observed is not None:
            pm.Potential("repeated_rows", pt.dot(frequencies - 1, pm.logp(outcome, observed)))


def allowed_name(name: str) -> str:
    """PyMC and ArviZ read these as separators."""
    return re.sub("/|::", "_", name)


def effects_name(group: GroupEffects) -> str:
    return allowed_name(group.term.label)


def standardized_name(group: GroupEffects) -> str:
    return f"{effects_name(group)}_standardized"


def variable_name(spec: Spec, prior: PriorFactor) -> str:
    first = prior.places[0]
    parameter = spec.parameters[first]
    if prior is spec.priors.joint_factor:
        return "b_joint"
    if parameter.role == "coefficient" and isinstance(prior, MixtureFactor):
        return allowed_name(f"b_mixture_{parameter.name}")
    if parameter.role == "coefficient":
        return f"b_{spec.priors.marginal(first).distribution.kind}"
    if parameter.role == THRESHOLD:
        return "threshold_steps" if prior.on_free_scale else spec.priors.names[first].partition("[")[0]
    if parameter.role == "cor":
        return f"{effects_name(spec.groups[parameter.group])}_shares"
    return allowed_name(spec.priors.names[first])


def _covariance_root(group: GroupEffects, parameters: ParameterNodes) -> Any:
    """The correlations are built from their shares, as in ``CorrelationMatrix``."""
    import pymc as pm
    import pytensor.tensor as pt

    term, name = group.term, effects_name(group)
    root = pt.eye(term.width)
    if term.pairs:
        below = np.tril_indices(term.width, -1)
        partial = pt.set_subtensor(pt.zeros((term.width,) * 2)[below], 2 * parameters[group.correlations] - 1)
        root = (partial + root) * pt.exp(pt.log1p(-(partial**2)) @ np.triu(np.ones((term.width,) * 2), 1) / 2)
        pm.Deterministic(f"{name}_correlations", (root @ root.T)[below])
    return parameters[group.sds][:, None] * root


def _group_effects(group: GroupEffects, covariance_root: Any) -> Any:
    """Levels by columns, non-centred."""
    import pymc as pm

    term, name = group.term, effects_name(group)
    dims = (f"{name}_level", f"{name}_column")
    pm.modelcontext(None).add_coords(dict(zip(dims, (term.level_names, term.columns), strict=True)))
    return pm.Deterministic(name, pm.Normal(standardized_name(group), dims=dims) @ covariance_root.T, dims=dims)


def observed_name(spec: Spec, taken: Any) -> str:
    """The outcome's name, as far as PyMC and ArviZ allow it."""
    name = allowed_name(spec.design.outcome_name)
    return f"{name}_observed" if name in taken or name in ("row", "term", "chain", "draw") else name
