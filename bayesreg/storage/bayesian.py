"""Draws from a prior or a posterior as plain values for a saved result, and back."""

from dataclasses import asdict, replace
from typing import Any

from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import BayesregError
from bayesreg.priors.in_force import complete
from bayesreg.priors.prior_file import from_document, to_document
from bayesreg.priors.resolve import match
from bayesreg.spec import Spec
from bayesreg.storage.blocks import pack_blocks, places_of, unpack_blocks
from bayesreg.storage.consistency import require
from bayesreg.storage.spec import pack_spec


def pack_draws(spec: Spec, chains: Chains, record: RunRecord) -> dict[str, Any]:
    labels = spec.labels
    modes = [{"share": share, "center": dict(zip(labels, center, strict=True))} for share, center in record.modes]
    return {
        "model": pack_spec(spec),
        "run": asdict(record) | {"modes": modes},
        "priors_in_force": to_document(spec.priors.as_set(spec.given)),
        "defaults": [labels[index] for index in sorted(spec.priors.defaults)],
        "draws": pack_blocks(spec.blocks, chains.trace),
        "statistics": dict(chains.statistics),
        "tune": chains.tune,
    }


def unpack_draws(spec: Spec, content: dict[str, Any]) -> tuple[Spec, Chains, RunRecord]:
    trace, labels, run = unpack_blocks(spec.blocks, content["draws"], 2), spec.labels, content["run"]
    alike = all(values.shape == trace.shape[:2] for values in content["statistics"].values())
    require(alike, "its sampler's statistics do not match its draws")
    # The priors are restored, not derived again, so that a later change of defaults cannot alter an old result.
    in_force = from_document(content["priors_in_force"])
    matched = match(in_force, spec.names, centers_thresholds=spec.family.thresholds_replace_intercept)
    priors = complete(matched, spec.parts, _no_default, spec.column_means)
    spec = spec.with_priors_frozen(replace(priors, defaults=frozenset(places_of(content["defaults"], labels))))
    modes = tuple((mode["share"], tuple(mode["center"][label] for label in labels)) for mode in run["modes"])
    record = RunRecord(**run | {"settings": Settings(**run["settings"]), "modes": modes})
    return spec, Chains(trace, content["statistics"], content["tune"]), record


def _no_default(*_: Any) -> Any:
    raise BayesregError("It is damaged: a parameter has no prior.")
