"""The model and its rows as plain values for a saved result, and back."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.columns import Labels, as_series
from bayesreg.design.factorization import Factorization
from bayesreg.design.learnt import check_learnt
from bayesreg.design.rules import Rules
from bayesreg.families import make_family
from bayesreg.priors.prior_file import from_document, to_document
from bayesreg.spec import Spec
from bayesreg.spec.building import build_spec
from bayesreg.spec.reduced import ReducedSpec, Reduction


def pack_spec(spec: Spec, further: Sequence[str] = ()) -> dict[str, Any]:
    """The columns used, and any ``further`` ones. One that the formula merely subtracts keeps its name alone."""
    if isinstance(spec, ReducedSpec):
        return pack_spec(spec.outline) | {"reduction": asdict(spec.reduction)}
    columns = dict(spec.table.columns) | {name: spec.column(name) for name in further}
    atoms = [atom for predictor in spec.design.predictors for atom in predictor.layout.terms.atoms]
    mentioned = {node.value for atom in atoms for node in atom.walk() if node.kind == "name"}
    index = _storable(spec.table.index)
    return {
        "formula": spec.design.formula,
        "family": spec.family.name,
        "link": spec.family.link.name,
        "weights": spec.weights,
        "learnt": spec.design.state,
        "rules": asdict(spec.design.rules),
        "priors": to_document(spec.given),
        "order": [name for name in dict.fromkeys(spec.frame.columns) if name in columns or name in mentioned],
        "columns": [[name, _pack_column(values)] for name, values in columns.items()],
        "index": _pack_index(index),
        "index_names": [None if name is None else str(name) for name in index.names],
        "kept": spec.table.kept,
        "missing": list(spec.table.missing.items()),
        "weightless": spec.table.weightless,
    }


def _pack_column(values: Any) -> Any:
    if isinstance(values, Labels):
        return vars(values)
    if np.ma.isMaskedArray(values) and values.dtype == np.float64:
        return values.filled(np.nan)
    # A list holds integers too long for any NumPy type, and None in the gaps of integers and flags.
    return values.tolist() if values.dtype == object or np.ma.isMaskedArray(values) else values


def _unpack_column(stored: Any) -> Any:
    if isinstance(stored, dict):
        return as_series(Labels(**stored))
    return np.array(stored, dtype=object) if isinstance(stored, list) else stored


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


def unpack_spec(model: dict[str, Any]) -> Spec:
    columns = {name: _unpack_column(values) for name, values in model["columns"]}
    index = _unpack_index(model["index"]).set_names(model["index_names"])
    frame = pd.DataFrame({name: columns.get(name, np.nan) for name in model["order"]}, index=index, copy=False)
    family, given = make_family(model["family"], model["link"]), from_document(model["priors"])
    learnt, rules = check_learnt(model["learnt"]), Rules(**model["rules"])
    spec = build_spec(model["formula"], frame, family, given, model["weights"], learnt, rules)
    if (reduction := model.get("reduction")) is not None:
        parts = {
            "factorization": Factorization(**reduction["factorization"]),
            "fingerprint": tuple(reduction["fingerprint"]),
        }
        return ReducedSpec(spec, Reduction(**reduction | parts))
    # The audit still counts the dropped rows; in the frame their places are filled by rows that are never read.
    kept = model["kept"]
    table = replace(spec.table, kept=kept, missing=dict(model["missing"]), weightless=int(model["weightless"]))
    return replace(spec, table=table, frame=frame if kept.all() else frame.iloc[np.maximum(np.cumsum(kept) - 1, 0)])
