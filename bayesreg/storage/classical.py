"""Classical fits and bootstraps as plain values for a saved result, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.clusters import Clusters, read_clusters, read_ways
from bayesreg.classical.dependent_rows import fit_classically, fit_over_time
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.resampling import Plan
from bayesreg.classical.sandwich import Sandwich, choose_covariance, unit_scores
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.classical.widening import leading_clusters
from bayesreg.spec import Spec
from bayesreg.storage.archive import shaped
from bayesreg.storage.blocks import pack_blocks, places_of, unpack_blocks
from bayesreg.storage.consistency import require
from bayesreg.storage.spec import pack_spec


def pack_theory(fit: Estimates) -> dict[str, Any]:
    return {
        "model": pack_spec(fit.spec, [] if fit.sandwich is None else fit.sandwich.cluster_columns),
        "fit": _pack_fit(fit),
    }


def unpack_theory(spec: Spec, content: dict[str, Any]) -> Estimates:
    return _unpack_fit(spec, content["fit"])


def pack_bootstrap(resamples: Resamples) -> dict[str, Any]:
    plan = resamples.plan
    cluster = plan.clusters.name if plan.clusters else None
    return {
        "model": pack_spec(resamples.fit.spec, [] if cluster is None else [cluster]),
        "fit": _pack_fit(resamples.fit),
        **pack_resamples(resamples),
    }


def pack_resamples(resamples: Resamples) -> dict[str, Any]:
    plan = resamples.plan
    return {
        "method": plan.method,
        "resamples": plan.resamples,
        "seed": plan.seed,
        "cluster": plan.clusters.name if plan.clusters else None,
        "draws": pack_blocks(resamples.fit.spec.blocks, resamples.table[:, :-1]),
        "r_squared": resamples.table[:, -1],
        "numbers": resamples.numbers,
        "multipliers": resamples.multipliers,
    }


def unpack_bootstrap(spec: Spec, content: dict[str, Any]) -> Resamples:
    plan = Plan(content["method"], content["resamples"], content["seed"], read_clusters(spec, content["cluster"]))
    values = unpack_blocks(spec.blocks.without_effects(), content["draws"], 1)
    draws = np.column_stack([values, shaped(content["r_squared"], len(values), 1)])
    fit, multipliers = _unpack_fit(spec, content["fit"]), None
    if plan.method == "wild" and (leading := len(leading_clusters(fit))):
        multipliers = shaped(content["multipliers"], leading, 2)
        require(len(multipliers) == len(draws), "its multipliers do not match its resamples")
    return Resamples(fit, plan, draws, content["numbers"], multipliers)


def _pack_sandwich(sandwich: Sandwich) -> dict[str, Any]:
    if sandwich.serial is not None:
        periods = sandwich.serial.periods
        return {"cov": sandwich.cov, "order": periods.name, "periods": periods.codes.astype(np.float64)}
    return {"cov": sandwich.cov, "cluster": sandwich.cluster_columns or None}


def _pack_fit(fit: Estimates) -> dict[str, Any]:
    """The root is stored by its columns, each of which is a change in the parameters."""
    blocks = fit.spec.blocks
    return {
        "values": pack_blocks(blocks, fit.values),
        "root": pack_blocks(blocks, fit.root.T),
        "errors": fit.errors,
        "unbounded": [fit.spec.labels[index] for index in fit.unbounded],
        "trouble": fit.trouble,
        "df": None if fit.df == np.inf else fit.df,
        "sandwich": None if fit.sandwich is None else _pack_sandwich(fit.sandwich),
    }


def _unpack_fit(spec: Spec, fit: dict[str, Any]) -> Estimates:
    blocks, unbounded = spec.blocks.without_effects(), tuple(places_of(fit["unbounded"], spec.labels))
    values, root = unpack_blocks(blocks, fit["values"], 0), unpack_blocks(blocks, fit["root"], 1).T
    found = Estimates(spec, values, root, fit["df"] or np.inf, fit["errors"], unbounded, fit["trouble"])
    # Format 1 has no sandwich, so its results keep one df for every contrast, and their resamples as they were drawn.
    if (stored := fit.get("sandwich")) is None:
        return found
    if stored["cov"] == "HAC":
        times, codes = np.unique(shaped(stored["periods"], len(spec), 1), return_inverse=True)
        return replace(found, sandwich=fit_over_time(spec, Clusters(stored["order"], codes, len(times))).sandwich)
    if len(read_ways(spec, stored["cluster"])) > 1:
        return replace(found, sandwich=fit_classically(spec, stored["cov"], stored["cluster"], None).sandwich)
    clusters = read_clusters(spec, stored["cluster"])
    sandwich, _ = unit_scores(spec, weighted_rows(spec, values), choose_covariance(stored["cov"], clusters), clusters)
    return replace(found, sandwich=sandwich)
