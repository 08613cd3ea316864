"""The plain ``pm.Model``: one likelihood term a row, no reduction and no whitening."""

import contextlib
import logging
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.chains import MAX_TREE_DEPTH, Chains, Settings
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.priors.correlations import share_shapes
from bayesreg.priors.marginal import Marginal
from bayesreg.progress import stage
from bayesreg.spec import Spec

_STATISTICS = ("diverging", "energy", "tree_depth", "n_steps", "step_size", "acceptance_rate", "lp")


@dataclass(frozen=True)
class PlainModel:
    """``places`` says which values, in the priors' coordinates, each variable holds."""

    model: Any
    places: dict[str, Any]


def _variable(name: str, marginals: list[Marginal], dims: str | None) -> Any:
    import pymc as pm

    first = marginals[0]
    arguments = np.transpose([marginal.distribution.arguments for marginal in marginals])
    kind, parameters = first.distribution.pymc(*(arguments if dims else arguments[:, 0]))
    lower, upper = first.bounds
    if not first.truncated:
        return getattr(pm, kind)(name, **parameters, dims=dims)
    if np.isfinite(upper) and (kind == "Uniform" or not first.distribution.proper):
        return pm.Uniform(name, lower, upper)
    if not first.distribution.proper:
        return pm.HalfFlat(name)
    return pm.Truncated(name, getattr(pm, kind).dist(**parameters), lower, upper if np.isfinite(upper) else None)


def build_model(spec: Spec, *, likelihood: bool = True) -> PlainModel:
    prepare_for_pytensor()
    import pymc as pm
    import pytensor.tensor as pt

    priors, count = spec.priors, spec.coefficient_count
    places: dict[str, Any] = {}
    for index, marginal in sorted(priors.marginals.items()):
        if spec.parameters[index].role == "coefficient":
            places.setdefault(f"b_{marginal.distribution.kind}", []).append(index)
        elif spec.parameters[index].role != "cor":
            places[re.sub("/|::", "_", priors.names[index])] = index

    with pm.Model(coords={"term": spec.labels[:count], "row": np.arange(len(spec))}) as model:
        for name, place in places.items():
            if isinstance(place, list):
                model.add_coord(f"{name}_term", [spec.labels[index] for index in place])
                _variable(name, [priors.marginals[index] for index in place], f"{name}_term")
            else:
                _variable(name, [priors.marginals[place]], None)
        if priors.joint is not None:
            places["b_joint"] = list(priors.joint_indices)
            model.add_coord("b_joint_term", [spec.labels[index] for index in priors.joint_indices])
            pm.MvNormal("b_joint", mu=priors.joint.mean, chol=priors.joint.root, dims="b_joint_term")

        order = np.argsort(np.hstack(list(places.values())))
        theta = pt.concatenate([pt.atleast_1d(model[name]) for name in places])[order]
        own = theta[:count]
        if priors.centering is not None:
            own = pt.inc_subtensor(own[0], -pt.dot(own, priors.centering))
        coefficients = pm.Deterministic("coefficients", own, dims="term")
        effects = [_group_effects(spec, number, places) for number in range(len(spec.groups))]
        if likelihood:
            eta = pt.dot(pm.Data("X", spec.predictors.matrix, dims=("row", "term")), coefficients)
            if spec.design.layout.terms.offsets:
                eta = eta + pm.Data("offset", spec.predictors.offset, dims="row")
            for own_effects, rows in zip(effects, map(spec.group_rows, spec.groups), strict=True):
                eta = eta + (own_effects[rows.levels] * rows.values).sum(axis=1)
            size = pm.Data("size", spec.size, dims="row") if np.any(spec.size != 1) else 1.0
            distribution, parameters = spec.family.pymc(eta, [model[e.name] for e in spec.family.extras], size)
            distribution(observed_name(spec, model.named_vars), **parameters, observed=spec.outcome, dims="row")
    return PlainModel(model, places)


def effects_name(spec: Spec, number: int) -> str:
    term = spec.groups[number].term
    return re.sub("/|::", "_", f"{' + '.join(term.columns)}|{term.name}")


def _group_effects(spec: Spec, number: int, places: dict[str, Any]) -> Any:
    """Levels by columns, non-centred. The correlations' LKJ prior is built from their partial correlations."""
    import pymc as pm
    import pytensor.tensor as pt

    model, group, name = pm.modelcontext(None), spec.groups[number], effects_name(spec, number)
    term, dims = group.term, (f"{name}_level", f"{name}_column")
    model.add_coords(dict(zip(dims, (term.level_names, term.columns), strict=True)))
    root = pt.eye(term.width)
    if term.pairs:
        shapes = share_shapes(spec.priors.marginals[group.correlations.start].distribution.arguments[0], term.width)
        below = np.tril_indices(term.width, -1)
        partial = pt.set_subtensor(
            pt.zeros((term.width,) * 2)[below], 2 * pm.Beta(f"{name}_shares", shapes, shapes, shape=len(shapes)) - 1
        )
        root = (partial + root) * pt.exp(pt.log1p(-(partial**2)) @ np.triu(np.ones((term.width,) * 2), 1) / 2)
        pm.Deterministic(f"{name}_correlations", (root @ root.T)[below])
        places[f"{name}_correlations"] = group.correlations
    sds = pt.stack([model[own] for own, place in places.items() if place in range(group.sds.start, group.sds.stop)])
    places[name] = group.effects
    return pm.Deterministic(name, pm.Normal(f"{name}_standardized", dims=dims) @ (sds[:, None] * root).T, dims=dims)


def observed_name(spec: Spec, taken: Any) -> str:
    """The outcome's name, as far as PyMC and ArviZ allow it."""
    name = re.sub(r"/|::", "_", spec.design.outcome_name)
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

        free = {variable.name for variable in plain.model.free_RVs}
        try:
            trace = pm.sample(
                model=plain.model,
                draws=settings.draws,
                tune=settings.tune,
                chains=settings.chains,
                cores=1,
                nuts_sampler="pymc",
                nuts={"target_accept": settings.target_accept, "max_treedepth": MAX_TREE_DEPTH},
                init="adapt_full" if spec.value_count <= 30 else "adapt_diag",
                initvals=[
                    {name: start[place] for name, place in plain.places.items() if name in free} for start in starts
                ],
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
    values = np.empty((settings.chains, settings.tune + settings.draws, spec.value_count))
    for name, place in plain.places.items():
        values[:, :, place] = np.reshape(
            trace.get_values(name, combine=False, squeeze=False), values[:, :, place].shape
        )
    renamed = {"tree_depth": "depth", "n_steps": "tree_size", "acceptance_rate": "mean_tree_accept", "lp": "model_logp"}
    statistics = {
        name: np.array(trace.get_sampler_stats(renamed.get(name, name), combine=False, squeeze=False))
        for name in _STATISTICS
    }
    return Chains(values, statistics, settings.tune)
