"""Bring a prior file of format 1, from release 0.1.0, up to today's format.

Its joint prior is over coefficients alone, and its coding has only each parameter's name, term and levels. This is the
one place where a parameter's meaning is read from its name.
"""

from itertools import combinations
from typing import Any

from bayesreg.design.matrix import INTERCEPT, MEAN
from bayesreg.priors.file_fields import field, texts

_SCALES_OF_FAMILY_PARAMETERS = dict.fromkeys(["sigma", "nu", "theta", "shape", "phi"], "log") | {"zero_prob": "logit"}
_KEYS_OF_THE_NORMAL = ("mean", "sd", "correlation", "correlation_root")


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    migrated = dict(document)
    if "joint" in document:
        migrated["joint"] = _joint(field(document, "joint", dict))
    if "coding" in document:
        entries = field(document, "priors", dict) if "priors" in document else {}
        migrated["coding"] = _coding(field(document, "coding", dict), entries)
    if "source" in document:
        migrated["source"] = _source(field(document, "source", dict))
    return migrated


def _joint(table: dict[str, Any]) -> dict[str, Any]:
    terms = texts(table, "terms")
    normal = {"kind": "normal", "weight": 1} | {key: table[key] for key in _KEYS_OF_THE_NORMAL if key in table}
    return {"terms": terms, "scales": ["identity"] * len(terms), "components": [normal]}


def _coding(table: dict[str, Any], entries: dict[str, Any]) -> dict[str, Any]:
    terms, levels = field(table, "terms", dict), field(table, "levels", dict)
    parameters = {name: _meaning(name, field(terms, name, str), levels.get(name, [])) for name in terms}
    for name, number in _matrices(parameters).items():
        parameters[name]["matrix"] = number
    for name, scale in _SCALES_OF_FAMILY_PARAMETERS.items():
        if name in entries:
            parameters[name] = {"role": "family", "describes": name, "scale": scale}
    kept = {key: table.get(key) for key in ("outcome", "family", "link", "weights", "event", "learnt")}
    return kept | {"offsets": {MEAN: texts(table, "offsets")}, "parameters": parameters}


def _matrices(parameters: dict[str, dict[str, Any]]) -> dict[str, int]:
    """For each correlation, the number of the first effect in its matrix. ``sd(x|g)`` tells of the effect x."""
    effects = [
        (name.removeprefix("sd(").removesuffix(f"|{meaning['grouping']})"), meaning["grouping"])
        for name, meaning in parameters.items()
        if meaning["role"] == "sd"
    ]
    matrices, first_of = {}, dict[int, int]()
    for (earlier, (one, grouping)), (later, (other, its_grouping)) in combinations(enumerate(effects), 2):
        if grouping == its_grouping and (name := f"cor({one},{other}|{grouping})") in parameters:
            matrices[name] = first_of[later] = first_of.get(earlier, earlier)
    return matrices


def _meaning(name: str, term: str, levels: Any) -> dict[str, Any]:
    """``sd(x|g)`` has the term ``sd(g)``; a coefficient's name begins with its own term, or with a part of it."""
    role, _, grouping = term.removesuffix(")").partition("(")
    if role in ("sd", "cor") and name.endswith(f"|{grouping})"):
        return {"role": role, "scale": "log" if role == "sd" else "fisher_z", "term": term, "grouping": grouping}
    return {"role": "intercept" if name == INTERCEPT else "coefficient", "term": term, "levels": levels}


def _source(table: dict[str, Any]) -> dict[str, Any]:
    """It described the last fit's rows alone, and not their groups or their moments."""
    fit: dict[str, Any] = table | {"count": field(table, "rows", int), "moments": {}}
    return {"new_groups": [], "by_hand": []} | table | {"fits": [fit], "groups": {}}
