"""An outside model's draws as plain values for a saved result, and back. The model itself is code, and is not saved."""

from dataclasses import asdict
from typing import Any

from bayesreg.analysis.to_arviz import AUTOMATIC_CELLS
from bayesreg.bayes.chains import Chains, RunRecord, Settings
from bayesreg.errors import DataWarning, FitError, warn
from bayesreg.spec.outside import Origin, OutsideSpec, Pointwise, RecordedOutcome, Variable
from bayesreg.storage.archive import shaped
from bayesreg.storage.consistency import require

_PARTS = {"log_likelihood": "log likelihood", "replicates": "simulated outcomes"}


def pack_outside(spec: OutsideSpec, chains: Chains, record: RunRecord) -> dict[str, Any]:
    outcome, draws = spec.outcome, len(chains.values) * chains.values.shape[1]
    recorded = {
        "layout": asdict(outcome.layout),
        "observed": outcome.observed,
        "columns": list(outcome.columns.items()),
        "discrete": outcome.discrete,
        "lack": outcome.lack,
        "caution": outcome.caution,
        "censored": outcome.censored,
    }
    return {
        "origin": asdict(spec.origin),
        "variables": [asdict(variable) for variable in spec.variables],
        "outcome": recorded | {key: _pack_part(getattr(outcome, key), words, draws) for key, words in _PARTS.items()},
        "run": asdict(record),
        "trace": chains.trace,
        "statistics": dict(chains.statistics),
        "tune": chains.tune,
        "unrecorded": chains.unrecorded,
    }


def _pack_part(part: Pointwise | None, words: str, draws: int) -> dict[str, Any] | None:
    if part is None:
        return None
    if not part.is_at_hand and draws * part.layout.size > AUTOMATIC_CELLS:
        warn(
            f"The file lacks the {words}, which would be {draws:,} by {part.layout.size:,} numbers. To keep them, save "
            "br.from_arviz(result.to_arviz(pointwise=True)).",
            DataWarning,
        )
        return None
    try:
        return {"layout": asdict(part.layout), "values": part.values}
    except FitError:  # The model cannot give them, so nothing is lost.
        return None


def unpack_outside(content: dict[str, Any]) -> tuple[OutsideSpec, Chains, RunRecord]:
    variables, recorded, run = list(map(_variable, content["variables"])), content["outcome"], content["run"]
    trace = shaped(content["trace"], sum(variable.size for variable in variables), 3)
    alike = all(values.shape == trace.shape[:2] for values in content["statistics"].values())
    require(alike, "its sampler's statistics do not match its draws")
    parts = {key: recorded[key] and _part(recorded[key]) for key in _PARTS}
    rebuilt = {"layout": _variable(recorded["layout"]), "columns": dict(recorded["columns"])}
    chains = Chains(trace, content["statistics"], content["tune"], content["unrecorded"])
    spec = OutsideSpec(
        Origin(**content["origin"]), variables, RecordedOutcome(**recorded | parts | rebuilt), chains.values
    )
    return spec, chains, RunRecord(**run | {"settings": Settings(**run["settings"]), "modes": ()})


def _variable(packed: dict[str, Any]) -> Variable:
    return Variable(packed["name"], tuple(packed["dims"]), tuple(packed["coords"]), packed["sampled"])


def _part(packed: dict[str, Any]) -> Pointwise:
    layout, values = _variable(packed["layout"]), packed["values"]
    require(values.shape[1:] == (layout.size,), "its numbers do not match its outcome")
    return Pointwise.of(layout, values)
