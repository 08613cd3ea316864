"""Classical fits and bootstraps of models with group terms, as plain values for a saved result, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.classical.clusters import read_clusters
from bayesreg.classical.resampling import Plan
from bayesreg.mixed.bootstrap import GroupedResamples, checked_plan
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.mixed.summit import METHODS, Findings, make_criterion
from bayesreg.spec import Spec
from bayesreg.storage.archive import shaped
from bayesreg.storage.blocks import pack_blocks, unpack_blocks
from bayesreg.storage.classical import pack_resamples
from bayesreg.storage.consistency import require
from bayesreg.storage.spec import pack_spec


def pack_grouped_theory(fit: GroupedEstimates) -> dict[str, Any]:
    return {"model": pack_spec(fit.spec), "fit": _pack_fit(fit)}


def unpack_grouped_theory(spec: Spec, content: dict[str, Any]) -> GroupedEstimates:
    return _unpack_fit(spec, content["fit"])


def pack_grouped_bootstrap(resamples: GroupedResamples) -> dict[str, Any]:
    spec, clusters = resamples.fit.spec, resamples.plan.clusters
    further = [] if clusters is None or clusters.name in spec.design.groupings else [clusters.name]
    return {"model": pack_spec(spec, further), "fit": _pack_fit(resamples.fit), **pack_resamples(resamples)}


def _pack_fit(fit: GroupedEstimates) -> dict[str, Any]:
    """In ``point`` and in each column of ``root``, a term's sds and correlations give way to its part of theta."""
    blocks, found = fit.spec.blocks, fit.findings
    return {
        "method": fit.method,
        "point": pack_blocks(blocks, found.values),
        "root": pack_blocks(blocks, found.root.T),
        "log_lik": found.log_likelihood,
        "laplace_error": found.laplace_error,
    }


def _unpack_fit(spec: Spec, fit: dict[str, Any]) -> GroupedEstimates:
    blocks = spec.blocks.without_effects()
    values, root = unpack_blocks(blocks, fit["point"], 0), unpack_blocks(blocks, fit["root"], 1).T
    require(fit["method"] in METHODS and root.shape == (len(values),) * 2, "its fit does not match its model")
    findings = Findings(fit["method"], values, root, float(fit["log_lik"]), float(fit["laplace_error"]))
    return GroupedEstimates.of(findings, make_criterion(spec, findings.method))


def unpack_grouped_bootstrap(spec: Spec, content: dict[str, Any]) -> GroupedResamples:
    plan = Plan(content["method"], content["resamples"], content["seed"])
    if content["cluster"] not in (None, *spec.design.groupings):  # A grouping such as a:b is no column.
        plan = replace(plan, clusters=read_clusters(spec, content["cluster"]))
    values = unpack_blocks(spec.blocks, content["draws"], 1)
    table = np.column_stack([values, shaped(content["r_squared"], len(values), 1)])
    return GroupedResamples(_unpack_fit(spec, content["fit"]), checked_plan(spec, plan), table, content["numbers"])
