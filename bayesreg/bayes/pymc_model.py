"""The plain ``pm.Model``: one likelihood term a row, no reduction and no whitening."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.families.links import symbolic
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.factors import FixedFactor, PriorFactor
from bayesreg.priors.mixture_factor import MixtureFactor
from bayesreg.spec import Spec

_DATA_NAMES = {"weights": "size", "trials": "size"}  # No family has both.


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

    def initial_values(self, values: Array) -> dict[str, Array]:
        """For PyMC, from all the model's values in the priors' coordinates."""
        free, parameters = {variable.name for variable in self.model.free_RVs}, self.spec.blocks.to_sampled(values)
        initial = {}
        for name in filter(free.__contains__, self.priors):
            prior = self.priors[name]
            start = prior.to_variable(parameters[list(prior.places)])
            initial[name] = start if self.model[name].ndim else start[0]
        return initial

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
    prepare_for_pytensor()
    import pymc as pm
    import pytensor.tensor as pt

    priors = {_variable_name(spec, prior): prior for prior in spec.priors.factors}
    with pm.Model(coords={"row": np.arange(len(spec))} if likelihood else {}) as model:
        parts = [pt.atleast_1d(prior.pymc(name, _dims(spec, name, prior))) for name, prior in priors.items()]
        parameters = pt.concatenate(parts)[np.argsort(np.concatenate([prior.places for prior in priors.values()]))]
        coefficients = [_coefficients(spec, predictor, parameters) for predictor in spec.predictors]
        roots = {group: _covariance_root(group, parameters) for group in spec.groups}
        effects = {group: _group_effects(group, root) for group, root in roots.items()}
        thresholds = _thresholds(spec, parameters)
        if likelihood:
            etas = [_linear_predictor(spec, each, coefficients[each.number], effects) for each in spec.predictors]
            by_name = _scalars(spec, parameters, thresholds)
            by_name |= {p.parameter: p.link.to_parameter(etas[p.number], symbolic()) for p in spec.predictors[1:]}
            columns = replace(spec.response, frequencies=1.0).known_columns().items()
            known = {name: pm.Data(_DATA_NAMES.get(name, name), column, dims="row") for name, column in columns}
            in_order = [by_name[parameter.name] for parameter in spec.family.parameters]
            kind, arguments = spec.family.at(etas[0], in_order, Response(None, **known), symbolic()).pymc()
            outcome = kind(
                observed_name(spec, model.named_vars), **arguments, observed=spec.response.values, dims="row"
            )
            if spec.frequencies is not None and spec.response.values is not None:
                repeats = pm.Data("frequencies", spec.frequencies, dims="row") - 1
                pm.Potential("repeated_rows", pt.dot(repeats, pm.logp(outcome, spec.y)))
    return PlainModel(
        spec, model, priors, {effects_name(group): group.effects for group in spec.groups}, parameters, roots
    )


def _allowed(name: str) -> str:
    """PyMC and ArviZ read these as separators."""
    return re.sub("/|::", "_", name)


def effects_name(group: GroupEffects) -> str:
    return _allowed(group.term.label)


def standardized_name(group: GroupEffects) -> str:
    return f"{effects_name(group)}_standardized"


def _variable_name(spec: Spec, prior: PriorFactor) -> str:
    first = prior.places[0]
    parameter = spec.parameters[first]
    if prior is spec.priors.joint_factor:
        return "b_joint"
    if parameter.role == "coefficient" and isinstance(prior, MixtureFactor):
        return _allowed(f"b_mixture_{parameter.name}")
    if parameter.role == "coefficient":
        return f"b_{spec.priors.marginal(first).distribution.kind}"
    if parameter.role == THRESHOLD:
        return "threshold_steps" if prior.on_free_scale else spec.priors.names[first].partition("[")[0]
    if parameter.role == "cor":
        return f"{effects_name(spec.groups[parameter.group])}_shares"
    return _allowed(spec.priors.names[first])


def _dims(spec: Spec, name: str, prior: PriorFactor) -> str | None:
    """A variable of several parameters gets a dimension that lists them."""
    import pymc as pm

    is_set = spec.parameters[prior.places[0]].role in ("coefficient", "cor", THRESHOLD)
    if prior is not spec.priors.joint_factor and (isinstance(prior, MixtureFactor) or not is_set):
        return None
    pm.modelcontext(None).add_coord(f"{name}_term", [spec.labels[index] for index in prior.places])
    return f"{name}_term"


def _coefficients(spec: Spec, predictor: Predictor, parameters: Any) -> Any:
    """As reported, with the intercept at zero."""
    import pymc as pm
    import pytensor.tensor as pt

    places, dims = predictor.coefficients.places, _allowed(f"{predictor.prefix}term")
    pm.modelcontext(None).add_coord(dims, spec.labels[places])
    coefficients = parameters[places]
    if (centering := spec.priors.centerings.get(predictor.parameter)) is not None and not centering.of_thresholds:
        coefficients = pt.inc_subtensor(coefficients[0], -centering.shift(coefficients))
    return pm.Deterministic(_allowed(f"{predictor.prefix}coefficients"), coefficients, dims=dims)


def _thresholds(spec: Spec, parameters: Any) -> Any:
    """As reported; None if the family has none."""
    import pymc as pm
    import pytensor.tensor as pt

    if not (labels := spec.labels[spec.blocks.thresholds]):
        return None
    thresholds = pt.dot(np.tri(len(labels)), parameters[spec.blocks.thresholds])
    for centering in spec.priors.centerings.values():
        if centering.of_thresholds:
            thresholds = thresholds - centering.shift(parameters[centering.places])
    pm.modelcontext(None).add_coord("thresholds_term", labels)
    return pm.Deterministic("thresholds", thresholds, dims="thresholds_term")


def _scalars(spec: Spec, parameters: Any, thresholds: Any) -> dict[str, Any]:
    """By name, the family's parameters that have no formula."""
    first = spec.blocks.thresholds.start
    places = enumerate(spec.scalars, start=spec.blocks.scalars.start)
    return {scalar.name: parameters[k] if k < first else thresholds[k - first] for k, scalar in places}


def _covariance_root(group: GroupEffects, parameters: Any) -> Any:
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


def _linear_predictor(spec: Spec, predictor: Predictor, coefficients: Any, effects: Mapping[GroupEffects, Any]) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    rows, prefix = spec.encoded.predictors[predictor.number], _allowed(predictor.prefix)
    eta = pt.dot(pm.Data(f"{prefix}X", rows.matrix, dims=("row", f"{prefix}term")), coefficients)
    if predictor.coefficients.layout.terms.offsets:
        eta = eta + pm.Data(f"{prefix}offset", rows.offset, dims="row")
    for group in predictor.groups:
        group_rows = spec.group_rows(group)
        eta = eta + (effects[group][group_rows.levels] * group_rows.values).sum(axis=1)
    return eta


def observed_name(spec: Spec, taken: Any) -> str:
    """The outcome's name, as far as PyMC and ArviZ allow it."""
    name = _allowed(spec.design.outcome_name)
    return f"{name}_observed" if name in taken or name in ("row", "term", "chain", "draw") else name
