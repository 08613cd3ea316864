"""Classical fits and bootstraps as plain values for a saved result, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.clusters import read_clusters
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.resampling import Plan
from bayesreg.classical.sandwich import choose_covariance, unit_scores
from bayesreg.classical.weighted_rows import weighted_rows
from bayesreg.classical.widening import leading_clusters
from bayesreg.errors import BayesregError
from bayesreg.spec import Spec
from bayesreg.storage.archive import shaped
from bayesreg.storage.spec import pack_spec


def pack_theory(fit: Estimates) -> dict[str, Any]:
    return {"model": pack_spec(fit.spec, _cluster_name(fit)), "fit": _pack_fit(fit)}


def unpack_theory(spec: Spec, content: dict[str, Any]) -> Estimates:
    return _unpack_fit(spec, content["fit"])


def pack_bootstrap(resamples: Resamples) -> dict[str, Any]:
    plan = resamples.plan
    cluster = plan.clusters.name if plan.clusters else None
    return {
        "model": pack_spec(resamples.fit.spec, cluster),
        "fit": _pack_fit(resamples.fit),
        "method": plan.method,
        "resamples": plan.resamples,
        "seed": plan.seed,
        "cluster": cluster,
        "draws": resamples.table,
        "numbers": resamples.numbers,
        "multipliers": resamples.multipliers,
    }


def unpack_bootstrap(spec: Spec, content: dict[str, Any]) -> Resamples:
    plan = Plan(content["method"], content["resamples"], content["seed"], read_clusters(spec, content["cluster"]))
    draws = shaped(content["draws"], len(spec.parameters) + 1, 2)
    fit, multipliers = _unpack_fit(spec, content["fit"]), None
    if plan.method == "wild" and (leading := len(leading_clusters(fit))):
        multipliers = shaped(content["multipliers"], leading, 2)
        if len(multipliers) != len(draws):
            raise BayesregError("It is damaged: its multipliers do not match its resamples.")
    return Resamples(fit, plan, draws, content["numbers"], multipliers)


def _cluster_name(fit: Estimates) -> str | None:
    return fit.clusters.name if fit.clusters else None


def _pack_fit(fit: Estimates) -> dict[str, Any]:
    return {name: getattr(fit, name) for name in ("values", "root", "errors", "unbounded", "trouble")} | {
        "df": None if fit.df == np.inf else fit.df,
        "sandwich": None if fit.sandwich is None else {"cov": fit.sandwich.cov, "cluster": _cluster_name(fit)},
    }


def _unpack_fit(spec: Spec, fit: dict[str, Any]) -> Estimates:
    values, root = shaped(fit["values"], len(spec.parameters), 1), shaped(fit["root"], len(spec.parameters), 2)
    found = Estimates(spec, values, root, fit["df"] or np.inf, fit["errors"], tuple(fit["unbounded"]), fit["trouble"])
    # Format 1 has no sandwich, so its results keep one df for every contrast, and their resamples as they were drawn.
    if (stored := fit.get("sandwich")) is None:
        return found
    clusters = read_clusters(spec, stored["cluster"])
    sandwich, _ = unit_scores(spec, weighted_rows(spec, values), choose_covariance(stored["cov"], clusters), clusters)
    return replace(found, sandwich=sandwich)
