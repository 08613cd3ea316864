"""``save`` and ``br.load``: each kind of result as plain values, and back. docs/files.md describes the format."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.resampling import Plan
from bayesreg.classical.sandwich import read_clusters
from bayesreg.design.columns import Labels, as_series
from bayesreg.design.factorization import Factorization
from bayesreg.design.learnt import check_learnt
from bayesreg.errors import BayesregError, DataWarning
from bayesreg.families import make_family
from bayesreg.files import PathLike
from bayesreg.priors.prior_file import from_document, to_document
from bayesreg.priors.resolve import complete, match
from bayesreg.reduced import ReducedSpec, Reduction
from bayesreg.results.archive import read_archive, write_archive
from bayesreg.results.bayesian import Bayesian, bayesian_result
from bayesreg.results.classical import ClassicalFit, classical_result
from bayesreg.results.comparison import Comparison
from bayesreg.results.resampled import Bootstrap, PermutationTest
from bayesreg.results.result import Storable
from bayesreg.spec import Spec, build_spec


def save(result: Storable, path: PathLike) -> Path:
    return write_archive(path, _pack(result))


def load(path: PathLike) -> Any:
    """Read a result written by ``save``. Nothing in the file is ever run."""
    return read_archive(path, _unpack)


def _pack(result: Storable) -> dict[str, Any]:
    if isinstance(result, Comparison):
        return {"kind": "comparison", "results": [[name, _pack(each)] for name, each in result._results.items()]}
    if isinstance(result, ClassicalFit):
        return {"kind": "theory", "model": _pack_spec(result._spec), "fit": _pack_fit(result._fit)}
    if isinstance(result, Bootstrap):
        own, plan = result._resamples, result._resamples.plan
        cluster = plan.clusters.name if plan.clusters else None
        return {
            "kind": "bootstrap", "model": _pack_spec(result._spec, cluster), "fit": _pack_fit(own.fit),
            "method": plan.method, "resamples": plan.resamples, "seed": plan.seed, "cluster": cluster,
            "draws": own.table, "numbers": own.numbers,
        }  # fmt: skip
    if isinstance(result, Bayesian):
        chains, priors = result._chains, result._spec.priors
        return {
            "kind": result._method, "model": _pack_spec(result._spec), "run": asdict(result._record),
            "priors_in_force": to_document(priors.as_set(result._spec.given)), "defaults": sorted(priors.defaults),
            "trace": chains.trace, "statistics": dict(chains.statistics), "tune": chains.tune,
        }  # fmt: skip
    assert isinstance(result, PermutationTest)
    return {
        "kind": "permutation", "model": _pack_spec(result._spec), "term": result.term, "name": result._name,
        "statistic": result.statistic, "null": result._null, "alternative": result.alternative, "seed": result.seed,
    }  # fmt: skip


def _unpack(content: dict[str, Any]) -> Any:
    kind = content["kind"]
    if kind == "comparison":
        return Comparison({name: _unpack(each) for name, each in content["results"]})
    spec = _unpack_spec(content["model"])
    if kind == "permutation":
        return PermutationTest(
            spec, *(content[key] for key in ("term", "name", "statistic", "null", "alternative", "seed"))
        )
    if kind == "theory":
        return classical_result(_unpack_fit(spec, content["fit"]))
    if kind == "bootstrap":
        plan = Plan(content["method"], content["resamples"], content["seed"], read_clusters(spec, content["cluster"]))
        draws = _shaped(content["draws"], len(spec.parameters) + 1, 2)
        return Bootstrap(Resamples(_unpack_fit(spec, content["fit"]), plan, draws, content["numbers"]))
    # The priors are restored, not derived again, so that a later change of defaults cannot alter an old result.
    matched = match(from_document(content["priors_in_force"]), spec.names)
    priors = complete(matched, spec.parameters, _no_default, spec.factorization.means[:-1])
    spec = spec.with_priors_frozen(replace(priors, defaults=frozenset(content["defaults"])))
    run = content["run"]
    modes = tuple((share, tuple(place)) for share, place in run["modes"])
    record = RunRecord(**run | {"settings": Settings(**run["settings"]), "modes": modes})
    chains = Chains(_shaped(content["trace"], spec.value_count, 3), content["statistics"], content["tune"])
    return bayesian_result(spec, chains, record, likelihood={"prior": False, "posterior": True}[kind])


def _no_default(*_: Any) -> Any:
    raise BayesregError("It is damaged: a parameter has no prior.")


def _shaped(values: Any, width: int, dimensions: int) -> Any:
    if values.ndim != dimensions or values.shape[-1] != width or values.dtype != np.float64 or not values.size:
        raise BayesregError("It is damaged: its numbers do not match its model.")
    return values


def _pack_fit(fit: Estimates) -> dict[str, Any]:
    return {name: getattr(fit, name) for name in ("values", "root", "errors", "unbounded", "trouble")} | {
        "df": None if fit.df == np.inf else fit.df
    }


def _unpack_fit(spec: Spec, fit: dict[str, Any]) -> Estimates:
    values, root = _shaped(fit["values"], len(spec.parameters), 1), _shaped(fit["root"], len(spec.parameters), 2)
    return Estimates(spec, values, root, fit["df"] or np.inf, fit["errors"], tuple(fit["unbounded"]), fit["trouble"])


def _pack_spec(spec: Spec, cluster: str | None = None) -> dict[str, Any]:
    """Only the columns that were used. One that the formula merely subtracts keeps its name and place alone."""
    if isinstance(spec, ReducedSpec):
        return _pack_spec(spec.outline) | {"reduction": asdict(spec.reduction)}
    columns = dict(spec.table.columns) | ({} if cluster is None else {cluster: spec.column(cluster)})
    mentioned = {node.value for atom in spec.design.layout.terms.atoms for node in atom.walk() if node.kind == "name"}
    index = _storable(spec.table.index)
    return {
        "formula": spec.design.formula,
        "family": spec.family.name,
        "link": spec.family.link.name,
        "weights": spec.weights,
        "learnt": spec.design.layout.state,
        "priors": to_document(spec.given),
        "order": [name for name in dict.fromkeys(spec.frame.columns) if name in columns or name in mentioned],
        "columns": [[name, vars(values) if isinstance(values, Labels) else values] for name, values in columns.items()],
        "index": _pack_index(index),
        "index_names": [None if name is None else str(name) for name in index.names],
        "kept": spec.table.kept,
        "missing": list(spec.table.missing.items()),
    }


def _pack_index(index: pd.Index) -> Any:
    if isinstance(index, pd.RangeIndex):
        return [index.start, index.stop, index.step]
    return pd.DataFrame(index=index.set_names([None] * index.nlevels)).assign(row=False)


def _unpack_index(stored: Any) -> pd.Index:
    return pd.RangeIndex(*stored) if isinstance(stored, list) else stored.index


def _storable(index: pd.Index) -> pd.Index:
    """Parquet holds one type to a column, so an index of mixed objects is kept as text."""
    if isinstance(index, pd.MultiIndex):
        return pd.MultiIndex.from_arrays([_storable(index.get_level_values(k)) for k in range(index.nlevels)])
    return index.map(str) if index.inferred_type.startswith(("mixed", "unknown")) else index


def _unpack_spec(model: dict[str, Any]) -> Spec:
    columns = {
        name: as_series(Labels(**values)) if isinstance(values, dict) else values for name, values in model["columns"]
    }
    index = _unpack_index(model["index"]).set_names(model["index_names"])
    frame = pd.DataFrame({name: columns.get(name, np.nan) for name in model["order"]}, index=index, copy=False)
    family, given = make_family(model["family"], model["link"]), from_document(model["priors"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # They were given when the model was made.
        spec = build_spec(model["formula"], frame, family, given, model["weights"], check_learnt(model["learnt"]))
    if (reduction := model.get("reduction")) is not None:
        parts = {
            "factorization": Factorization(**reduction["factorization"]),
            "fingerprint": tuple(reduction["fingerprint"]),
        }
        return ReducedSpec(spec, Reduction(**reduction | parts))
    # The audit still counts the dropped rows; in the frame their places are filled by rows that are never read.
    kept = model["kept"]
    table = replace(spec.table, kept=kept, missing=dict(model["missing"]))
    return replace(spec, table=table, frame=frame if kept.all() else frame.iloc[np.maximum(np.cumsum(kept) - 1, 0)])
