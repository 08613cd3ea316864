"""The plain ``pm.Model``: one likelihood term a row, no reduction and no whitening."""

import contextlib
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Settings
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.families.links import symbolic
from bayesreg.families.response import Response
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.factors import FixedFactor, PriorFactor
from bayesreg.progress import stage
from bayesreg.spec import Spec

_STATISTICS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate", "lp")


@dataclass(frozen=True)
class PlainModel:
    """By their variables' names, ``priors`` has the prior's factors and ``effects`` the places of group effects."""

    spec: Spec
    model: Any
    priors: dict[str, PriorFactor]
    effects: dict[str, slice]

    def initial_values(self, values: Array) -> dict[str, Array]:
        """For PyMC, from all the model's values in the priors' coordinates."""
        free, parameters = {variable.name for variable in self.model.free_RVs}, self.spec.blocks.with_shares(values)
        initial = {}
        for name in filter(free.__contains__, self.priors):
            prior = self.priors[name]
            start = parameters[list(prior.places)]
            start = prior.bounds.to_free(start) if prior.on_free_scale else start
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
            values[..., prior.places] = prior.bounds.from_free(draws) if prior.on_free_scale else draws
        self.spec.blocks.replace_shares(values)
        for name, places in self.effects.items():
            values[..., places] = np.reshape(draws_of(name), (*shape, -1))
        return values


def build_model(spec: Spec, *, likelihood: bool = True) -> PlainModel:
    prepare_for_pytensor()
    import pymc as pm
    import pytensor.tensor as pt

    priors = {_variable_name(spec, prior): prior for prior in spec.priors.factors}
    with pm.Model(coords={"row": np.arange(len(spec))}) as model:
        parts = [pt.atleast_1d(prior.pymc(name, _dims(spec, name, prior))) for name, prior in priors.items()]
        parameters = pt.concatenate(parts)[np.argsort(np.concatenate([prior.places for prior in priors.values()]))]
        coefficients = [_coefficients(spec, predictor, parameters) for predictor in spec.predictors]
        effects = {group: _group_effects(group, parameters) for group in spec.groups}
        if likelihood:
            etas = [_linear_predictor(spec, each, coefficients[each.number], effects) for each in spec.predictors]
            by_name = {each.name: parameters[spec.blocks.places(each.name).start] for each in spec.scalars}
            by_name |= {p.parameter: p.link.to_parameter(etas[p.number], symbolic()) for p in spec.predictors[1:]}
            known = {
                name: pm.Data("size", column, dims="row") for name, column in spec.response.known_columns().items()
            }
            in_order = [by_name[parameter.name] for parameter in spec.family.parameters]
            kind, arguments = spec.family.at(etas[0], in_order, Response(None, **known), symbolic()).pymc()
            kind(observed_name(spec, model.named_vars), **arguments, observed=spec.response.values, dims="row")
    return PlainModel(spec, model, priors, {effects_name(group): group.effects for group in spec.groups})


def _allowed(name: str) -> str:
    """PyMC and ArviZ read these as separators."""
    return re.sub("/|::", "_", name)


def effects_name(group: GroupEffects) -> str:
    return _allowed(group.term.label)


def _variable_name(spec: Spec, prior: PriorFactor) -> str:
    first = prior.places[0]
    parameter = spec.parameters[first]
    if prior is spec.priors.joint_factor:
        return "b_joint"
    if parameter.role == "coefficient":
        return f"b_{spec.priors.marginal(first).distribution.kind}"
    if parameter.role == "cor":
        return f"{effects_name(spec.groups[parameter.group])}_shares"
    return _allowed(spec.priors.names[first])


def _dims(spec: Spec, name: str, prior: PriorFactor) -> str | None:
    """A variable of several parameters gets a dimension that lists them."""
    import pymc as pm

    if prior is not spec.priors.joint_factor and spec.parameters[prior.places[0]].role not in ("coefficient", "cor"):
        return None
    pm.modelcontext(None).add_coord(f"{name}_term", [spec.labels[index] for index in prior.places])
    return f"{name}_term"


def _coefficients(spec: Spec, predictor: Predictor, parameters: Any) -> Any:
    """As reported, with the intercept at zero."""
    import pymc as pm
    import pytensor.tensor as pt

    places, dims = predictor.coefficients.places, f"{predictor.prefix}term"
    pm.modelcontext(None).add_coord(dims, spec.labels[places])
    coefficients = parameters[places]
    if (centering := spec.priors.centerings.get(predictor.parameter)) is not None:
        coefficients = pt.inc_subtensor(coefficients[0], -pt.dot(coefficients, centering.means))
    return pm.Deterministic(f"{predictor.prefix}coefficients", coefficients, dims=dims)


def _group_effects(group: GroupEffects, parameters: Any) -> Any:
    """Levels by columns, non-centred. The correlations are built from their shares, as in ``CorrelationMatrix``."""
    import pymc as pm
    import pytensor.tensor as pt

    term, name = group.term, effects_name(group)
    dims = (f"{name}_level", f"{name}_column")
    pm.modelcontext(None).add_coords(dict(zip(dims, (term.level_names, term.columns), strict=True)))
    root = pt.eye(term.width)
    if term.pairs:
        below = np.tril_indices(term.width, -1)
        partial = pt.set_subtensor(pt.zeros((term.width,) * 2)[below], 2 * parameters[group.correlations] - 1)
        root = (partial + root) * pt.exp(pt.log1p(-(partial**2)) @ np.triu(np.ones((term.width,) * 2), 1) / 2)
        pm.Deterministic(f"{name}_correlations", (root @ root.T)[below])
    covariance_root = parameters[group.sds][:, None] * root
    return pm.Deterministic(name, pm.Normal(f"{name}_standardized", dims=dims) @ covariance_root.T, dims=dims)


def _linear_predictor(spec: Spec, predictor: Predictor, coefficients: Any, effects: Mapping[GroupEffects, Any]) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    rows, prefix = spec.encoded.predictors[predictor.number], predictor.prefix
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


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        prepare_for_pytensor()
        import_module("pymc")  # Importing it sets the level, so that comes first.
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


def _began_with_interrupt(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _began_with_interrupt(error.__cause__ or error.__context__)
    )


def run_pymc(spec: Spec, starts: Array, settings: Settings, seed: int, *, likelihood: bool) -> Chains:
    """PyMC's own NUTS. ``starts`` has a row for each chain, in the priors' coordinates."""
    done, total = 0, settings.chains * (settings.tune + settings.draws)

    def count_draw(draw: Any, **_: Any) -> None:
        nonlocal done
        if draw.chain > done * settings.chains // total:  # Ctrl-C ended the last chain early, and PyMC went on.
            raise KeyboardInterrupt
        done += 1

    with stage("Compiling and sampling with PyMC", lambda: done / total), _quiet():
        plain = build_model(spec, likelihood=likelihood)
        import pymc as pm

        try:
            trace = pm.sample(
                model=plain.model,
                draws=settings.draws,
                tune=settings.tune,
                chains=settings.chains,
                cores=1,
                nuts_sampler="pymc",
                nuts={"target_accept": settings.target_accept, "max_treedepth": MAX_TREE_DEPTH},
                init="adapt_full" if spec.blocks.size <= 30 else "adapt_diag",
                initvals=[plain.initial_values(start) for start in starts],
                random_seed=seed,
                callback=count_draw,
                compile_kwargs={"mode": "NUMBA"},  # The C mode needs a compiler and a BLAS that pip does not bring.
                progressbar=False,
                discard_tuned_samples=False,
                compute_convergence_checks=False,
                return_inferencedata=False,
            )
        except ValueError:
            if not 0 < done < total:
                raise
        except SystemError as error:  # What Numba makes of a Ctrl-C that arrives inside compiled code.
            if not _began_with_interrupt(error):
                raise
    if done < total:  # PyMC swallows Ctrl-C and goes on with the draws it has.
        raise KeyboardInterrupt
    shape = (settings.chains, settings.tune + settings.draws)
    values = plain.values(shape, lambda name: trace.get_values(name, combine=False, squeeze=False))
    renamed = {"tree_depth": "depth", "n_steps": "tree_size", "acceptance_rate": "mean_tree_accept", "lp": "model_logp"}
    statistics = {
        name: np.array(trace.get_sampler_stats(renamed.get(name, name), combine=False, squeeze=False))
        for name in _STATISTICS
    }
    return Chains(values, statistics, settings.tune)
