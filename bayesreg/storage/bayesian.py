"""Draws from a prior or a posterior as plain values for a saved result, and back."""

from dataclasses import asdict, replace
from typing import Any

from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import BayesregError
from bayesreg.priors.in_force import complete
from bayesreg.priors.prior_file import from_document, to_document
from bayesreg.priors.resolve import match
from bayesreg.spec import Spec
from bayesreg.storage.archive import shaped
from bayesreg.storage.spec import pack_spec


def pack_draws(spec: Spec, chains: Chains, record: RunRecord) -> dict[str, Any]:
    return {
        "model": pack_spec(spec),
        "run": asdict(record),
        "priors_in_force": to_document(spec.priors.as_set(spec.given)),
        "defaults": sorted(spec.priors.defaults),
        "trace": chains.trace,
        "statistics": dict(chains.statistics),
        "tune": chains.tune,
    }


def unpack_draws(spec: Spec, content: dict[str, Any]) -> tuple[Spec, Chains, RunRecord]:
    # The priors are restored, not derived again, so that a later change of defaults cannot alter an old result.
    matched = match(from_document(content["priors_in_force"]), spec.names)
    priors = complete(matched, spec.parts, _no_default, spec.column_means)
    spec = spec.with_priors_frozen(replace(priors, defaults=frozenset(content["defaults"])))
    run = content["run"]
    modes = tuple((share, tuple(place)) for share, place in run["modes"])
    record = RunRecord(**run | {"settings": Settings(**run["settings"]), "modes": modes})
    chains = Chains(shaped(content["trace"], spec.blocks.size, 3), content["statistics"], content["tune"])
    return spec, chains, record


def _no_default(*_: Any) -> Any:
    raise BayesregError("It is damaged: a parameter has no prior.")
