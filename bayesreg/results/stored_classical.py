"""Classical fits and bootstraps as plain values for a saved result, and back."""

from typing import Any

import numpy as np

from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.resampling import Plan
from bayesreg.classical.sandwich import read_clusters
from bayesreg.results.archive import shaped
from bayesreg.results.stored_spec import pack_spec
from bayesreg.spec import Spec


def pack_theory(fit: Estimates) -> dict[str, Any]:
    return {"model": pack_spec(fit.spec), "fit": _pack_fit(fit)}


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
    }


def unpack_bootstrap(spec: Spec, content: dict[str, Any]) -> Resamples:
    plan = Plan(content["method"], content["resamples"], content["seed"], read_clusters(spec, content["cluster"]))
    draws = shaped(content["draws"], len(spec.parameters) + 1, 2)
    return Resamples(_unpack_fit(spec, content["fit"]), plan, draws, content["numbers"])


def _pack_fit(fit: Estimates) -> dict[str, Any]:
    return {name: getattr(fit, name) for name in ("values", "root", "errors", "unbounded", "trouble")} | {
        "df": None if fit.df == np.inf else fit.df
    }


def _unpack_fit(spec: Spec, fit: dict[str, Any]) -> Estimates:
    values, root = shaped(fit["values"], len(spec.parameters), 1), shaped(fit["root"], len(spec.parameters), 2)
    return Estimates(spec, values, root, fit["df"] or np.inf, fit["errors"], tuple(fit["unbounded"]), fit["trouble"])
