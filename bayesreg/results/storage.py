"""``save`` and ``br.load``: each kind of result as plain values, and back. docs/files.md describes the format."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import BayesregError, DataWarning
from bayesreg.files import PathLike
from bayesreg.priors.prior_file import from_document, to_document
from bayesreg.priors.resolve import complete, match
from bayesreg.results.bayesian import Bayesian, bayesian_result
from bayesreg.results.classical import ClassicalFit, classical_result
from bayesreg.results.comparison import Comparison
from bayesreg.results.resampled import Bootstrap, PermutationTest
from bayesreg.results.result import Storable
from bayesreg.storage.archive import read_archive, shaped, write_archive
from bayesreg.storage.classical import pack_bootstrap, pack_theory, unpack_bootstrap, unpack_theory
from bayesreg.storage.migration import migrate
from bayesreg.storage.spec import pack_spec, unpack_spec


def save(result: Storable, path: PathLike) -> Path:
    return write_archive(path, _pack(result))


def load(path: PathLike) -> Any:
    """Read a result written by ``save``. Nothing in the file is ever run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # They were given when the result was made.
        return read_archive(path, lambda content, saved_format: _unpack(migrate(content, saved_format)))


def _pack(result: Storable) -> dict[str, Any]:
    if isinstance(result, Comparison):
        return {"kind": "comparison", "results": [[name, _pack(each)] for name, each in result._results.items()]}
    if isinstance(result, ClassicalFit):
        return {"kind": "theory", **pack_theory(result._fit)}
    if isinstance(result, Bootstrap):
        return {"kind": "bootstrap", **pack_bootstrap(result._resamples)}
    if isinstance(result, Bayesian):
        chains, priors = result._chains, result._spec.priors
        return {
            "kind": result._method, "model": pack_spec(result._spec), "run": asdict(result._record),
            "priors_in_force": to_document(priors.as_set(result._spec.given)), "defaults": sorted(priors.defaults),
            "trace": chains.trace, "statistics": dict(chains.statistics), "tune": chains.tune,
        }  # fmt: skip
    assert isinstance(result, PermutationTest)
    return {
        "kind": "permutation", "model": pack_spec(result._spec), "term": result.term, "name": result._name,
        "statistic": result.statistic, "null": result._null, "alternative": result.alternative, "seed": result.seed,
    }  # fmt: skip


def _unpack(content: dict[str, Any]) -> Any:
    kind = content["kind"]
    if kind == "comparison":
        return Comparison({name: _unpack(each) for name, each in content["results"]})
    spec = unpack_spec(content["model"])
    if kind == "permutation":
        return PermutationTest(
            spec, *(content[key] for key in ("term", "name", "statistic", "null", "alternative", "seed"))
        )
    if kind == "theory":
        return classical_result(unpack_theory(spec, content))
    if kind == "bootstrap":
        return Bootstrap(unpack_bootstrap(spec, content))
    # The priors are restored, not derived again, so that a later change of defaults cannot alter an old result.
    matched = match(from_document(content["priors_in_force"]), spec.names)
    priors = complete(matched, spec.parameters, _no_default, spec.factorization.means[:-1])
    spec = spec.with_priors_frozen(replace(priors, defaults=frozenset(content["defaults"])))
    run = content["run"]
    modes = tuple((share, tuple(place)) for share, place in run["modes"])
    record = RunRecord(**run | {"settings": Settings(**run["settings"]), "modes": modes})
    chains = Chains(shaped(content["trace"], spec.value_count, 3), content["statistics"], content["tune"])
    return bayesian_result(spec, chains, record, likelihood={"prior": False, "posterior": True}[kind])


def _no_default(*_: Any) -> Any:
    raise BayesregError("It is damaged: a parameter has no prior.")
