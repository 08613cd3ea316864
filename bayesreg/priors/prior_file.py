"""The TOML prior file. docs/files.md describes it."""

import re
import tomllib
from dataclasses import fields
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.learnt import check_learnt
from bayesreg.design.syntax import parse
from bayesreg.errors import BayesregError, PriorError, listing
from bayesreg.files import PathLike, as_path
from bayesreg.priors.distributions import KINDS, Constant, FisherZ, LogitNormal
from bayesreg.priors.file_fields import UPGRADE, field, numbers, require_known, tables, texts
from bayesreg.priors.fingerprint import BINS
from bayesreg.priors.format_1 import from_format_1
from bayesreg.priors.joint import Component, JointNormal, JointPrior, mixed
from bayesreg.priors.mixture import Mixture, checked_weights
from bayesreg.priors.prior_set import Coding, FittedRows, Meaning, PriorSet, Source, read_entries
from bayesreg.priors.scales import SCALES
from bayesreg.priors.shared_groups import HASH_BYTES
from bayesreg.priors.status import Status

FORMAT = 2
MAX_BYTES = 256 * 2**20
_SECTIONS = ("format", "priors", "joint", "coding", "source")
_OPTIONAL: dict[str, Any] = {
    "categories": (),
    "known_errors": "",
    "status": None,
    "size": 0,
    "worth": 0,
    "constants": {},
    "where": {},
}
_OF_COMPONENTS = ("part", "kind", "weight", "mean", "sd", "correlation", "correlation_root")
_NEW_IN_FORMAT_2 = (Constant, LogitNormal, FisherZ, Mixture)
_NEARLY_SINGULAR = 1e-3  # Of the correlations' root. Correlations that close to 1 lose the prior in rounding.
_SMALLEST_SD = 1e-150
_LIST_OF_VALUES = re.compile(r"\[\n((?: +[^ \[\]{].*,\n)+) *\]")  # As tomli_w writes it, with a line for each value.
_JOINT_COMMENT = "# One prior for all these terms. Its means, sds and correlations are of each term on its scale.\n"


def to_document(priors: PriorSet) -> dict[str, Any]:
    """A list of priors that release 0.1.0 knows is the same in both formats, and stays readable by that release."""
    entries = priors.entries
    is_list = priors.joint is None and priors.coding is None and priors.source is None
    version = 1 if is_list and not any(isinstance(prior, _NEW_IN_FORMAT_2) for prior in entries.values()) else FORMAT
    document: dict[str, Any] = {"format": version, "priors": {name: repr(prior) for name, prior in entries.items()}}
    if priors.joint is not None:
        document["joint"] = _joint_table(priors.joint)
    if (coding := priors.coding) is not None:
        document["coding"] = _coding_table(coding)
    if (source := priors.source) is not None:
        fits = [_if_needed(vars(fit)) | {"fingerprint": " ".join(map(str, fit.fingerprint))} for fit in source.fits]
        document["source"] = _if_needed(vars(source)) | {
            "fits": fits,
            "groups": {name: " ".join(sorted(hashes)) for name, hashes in source.groups.items()},
        }
    return document


def _joint_table(joint: JointPrior) -> dict[str, Any]:
    components = [_normal_table(each.normal, each.weight) for each in joint.components]
    if len(components) > 1:
        components = [{"part": each.part} | table for each, table in zip(joint.components, components, strict=True)]
    return {"terms": list(joint.terms), "scales": [scale.name for scale in joint.scales], "components": components}


def _normal_table(normal: JointNormal, weight: float) -> dict[str, Any]:
    stretches, correlation = [scale.stretch for scale in normal.scales], normal.unit_root @ normal.unit_root.T
    np.fill_diagonal(correlation, 1.0)
    table = {
        "kind": "normal",
        "weight": float(weight),
        "mean": (normal.mean / stretches).tolist(),
        "sd": (normal.sd / stretches).tolist(),
        "correlation": correlation.tolist(),
    }
    if np.diag(normal.unit_root).min() < _NEARLY_SINGULAR:
        table["correlation_root"] = normal.unit_root.tolist()
    return table


def _coding_table(coding: Coding) -> dict[str, Any]:
    meanings = {name: _meaning_table(name, meaning) for name, meaning in coding.parameters.items()}
    return _if_needed(vars(coding) | {"parameters": meanings, "status": coding.status and vars(coding.status)})


def _if_needed(table: dict[str, Any]) -> dict[str, Any]:
    """What only some fits have is left out for the others."""
    return {key: value for key, value in table.items() if value or key not in _OPTIONAL}


def _meaning_table(name: str, meaning: Meaning) -> dict[str, Any]:
    """Its role, and whatever else sets it apart from a coefficient of the mean that is a term by itself."""
    usual = vars(Meaning("", name))
    table = {key: value for key, value in vars(meaning).items() if value != usual[key]}
    return table | {"scale": meaning.scale.name} if "scale" in table else table


def to_text(priors: PriorSet) -> str:
    import tomli_w

    text = tomli_w.dumps(to_document(priors)).replace("\n[joint]\n", f"\n{_JOINT_COMMENT}[joint]\n")
    return _LIST_OF_VALUES.sub(_on_one_line, text)


def _on_one_line(found: re.Match[str]) -> str:
    return "[" + "".join(line.lstrip(" ") + " " for line in found[1].split("\n")).rstrip(", ") + "]"


def read_prior_file(path: PathLike) -> PriorSet:
    file = as_path(path)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise PriorError(f"It is larger than the limit of {MAX_BYTES // 2**20} MiB.")
        return from_document(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        cause = f"{error.strerror}."
    except UnicodeDecodeError:
        cause = "It is not UTF-8 text; save it as UTF-8."
    except (ValueError, RecursionError) as error:
        cause = f"""It is not valid TOML: {error}. Lines look like "I(x^2)" = "normal(0, 1)", with the quotes."""
    except BayesregError as error:
        cause = str(error)
    raise PriorError(f"Cannot read the prior file {file}. {cause}")


def from_document(document: dict[str, Any]) -> PriorSet:
    version = document.get("format")
    if type(version) is not int or version < 1:
        raise PriorError("It must begin with the line 'format = 1'.")
    if version > FORMAT:
        raise PriorError(f"It has format {version} and this bayesreg reads formats up to {FORMAT}; upgrade bayesreg.")
    if stray := [key for key in document if key not in _SECTIONS]:
        later = "" if version == 1 else f" {UPGRADE}"
        raise PriorError(f"It has {listing(stray)} outside any known table; priors go under the line [priors].{later}")
    if "priors" not in document and "joint" not in document:
        raise PriorError("It has no [priors] table.")
    entries = dict(_undotted(field(document, "priors", dict) if "priors" in document else {}))
    if version == 1:
        document = from_format_1(document)
    try:
        read = read_entries(entries)
    except PriorError as error:
        if version == 1 or all(map(_is_of_known_kind, entries.values())):
            raise
        raise PriorError(f"{error} {UPGRADE}") from None
    return PriorSet(
        read,
        _joint(field(document, "joint", dict)) if "joint" in document else None,
        _coding(field(document, "coding", dict)) if "coding" in document else None,
        _source(field(document, "source", dict)) if "source" in document else None,
    )


def _is_of_known_kind(entry: object) -> bool:
    return isinstance(entry, str) and entry.partition("(")[0].rpartition("*")[2].strip().lower() in KINDS


def _undotted(table: dict[str, Any], prefix: str = "") -> list[tuple[object, object]]:
    """TOML reads an unquoted ``Petal.Width`` as a table inside a table."""
    found: list[tuple[object, object]] = []
    for key, value in table.items():
        found += _undotted(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [(prefix + key, value)]
    return found


def _joint(table: dict[str, Any]) -> JointPrior:
    require_known(table, ("terms", "scales", "components"), "an entry of [joint]")
    terms, scale_names, components = texts(table, "terms"), texts(table, "scales"), tables(table, "components")
    if not terms or len(set(terms)) < len(terms) or len(scale_names) != len(terms):
        raise PriorError("In [joint], terms must name each parameter once, and scales must have an entry for each.")
    require_known(scale_names, SCALES, "a scale")
    weights = checked_weights([each.get("weight", 1) for each in components], least=1)
    scales = tuple(SCALES[name] for name in scale_names)
    stretches, read = np.array([scale.stretch for scale in scales]), []
    for number, (weight, component) in enumerate(zip(weights, components, strict=True), start=1):
        mean, root = _normal(component, len(terms))
        part = field(component, "part", str) if "part" in component else f"component {number}"
        read.append(Component(weight, JointNormal(terms, scales, mean * stretches, root * stretches[:, None]), part))
    return mixed(read)


def _normal(table: dict[str, Any], count: int) -> tuple[Array, Array]:
    """The mean, and the Cholesky factor of the covariance."""
    require_known([field(table, "kind", str)], ["normal"], "the kind of a component")
    require_known(table, _OF_COMPONENTS, "an entry of a component")
    mean, sd = numbers(table, "mean", (count,)), numbers(table, "sd", (count,))
    correlation = numbers(table, "correlation", (count, count))
    if np.any(sd < _SMALLEST_SD):
        raise PriorError(f"In [joint], every sd must be positive; got {sd.min():g}.")
    exact = "correlation_root" in table
    try:
        root = np.tril(numbers(table, "correlation_root", (count, count))) if exact else np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        root = np.zeros((count, count))
    consistent = np.allclose(root @ root.T, correlation, atol=1e-8) and np.allclose(np.diag(correlation), 1)
    if not consistent or np.diag(root).min() < 1e-15:
        also = ", and agree with correlation_root" if exact else ""
        raise PriorError(
            f"In [joint], correlation must be symmetric and positive definite with 1 on its diagonal{also}."
        )
    return mean, root * sd[:, None]


def _coding(table: dict[str, Any]) -> Coding:
    require_known(table, [each.name for each in fields(Coding)], "an entry of [coding]")
    keys = ("outcome", "family", "link", "weights", "event")
    outcome, family, link, weights, event = (field(table, key, str) for key in keys)
    parse(outcome)
    by_predictor, parameters = field(table, "offsets", dict), field(table, "parameters", dict)
    offsets = {name: found for name in by_predictor if (found := texts(by_predictor, name))}
    meanings = {name: _meaning(name, field(parameters, name, dict)) for name in parameters}
    learnt, table = check_learnt(field(table, "learnt", dict)), _OPTIONAL | table
    categories, known_errors = texts(table, "categories"), field(table, "known_errors", str)
    if len(categories) == 1 or len(set(categories)) < len(categories):
        raise PriorError("In [coding], categories must name two categories or more, each once.")
    status = None if table["status"] is None else _status(field(table, "status", dict))
    return Coding(outcome, family, link, offsets, weights, event, meanings, learnt, categories, known_errors, status)


def _status(table: dict[str, Any]) -> Status:
    keys = [each.name for each in fields(Status)]
    require_known(table, keys, "an entry of [coding.status]")
    return Status(*(field(table, key, str) for key in keys))


def _meaning(name: str, table: dict[str, Any]) -> Meaning:
    usual = Meaning(field(table, "role", str), name)
    require_known(table, vars(usual), f"an entry of the parameter {name!r}")
    table = vars(usual) | {"scale": usual.scale.name} | table
    term, describes, scale, grouping = (field(table, key, str) for key in ("term", "describes", "scale", "grouping"))
    require_known([scale], SCALES, "a scale")
    levels, matrix, given = texts(table, "levels"), field(table, "matrix", int), texts(table, "given")
    category = field(table, "category", str | None)
    return Meaning(usual.role, term, describes, SCALES[scale], levels, grouping, matrix, given, category)


def _source(table: dict[str, Any]) -> Source:
    groups = field(table, "groups", dict)
    return Source(
        field(table, "formula", str),
        field(table, "method", str),
        field(table, "widen", float | int),
        tuple(map(_rows, tables(table, "fits"))),
        {name: _hashes(field(groups, name, str)) for name in groups},
        texts(table, "new_groups"),
        texts(table, "by_hand"),
        _texts_by_name(table, "where"),
    )


def _texts_by_name(table: dict[str, Any], key: str) -> dict[str, str]:
    inner = field(_OPTIONAL | table, key, dict)
    return {name: field(inner, name, str) for name in inner}


def _rows(table: dict[str, Any]) -> FittedRows:
    count, bins = field(table, "count", int), field(table, "fingerprint", str).split()
    if not 0 <= count < 2**63 or len(bins) != BINS or not all(each.isdecimal() and len(each) < 12 for each in bins):
        raise PriorError(f"In [source], each fit must have a count of rows and a fingerprint of {BINS} counts.")
    moments = field(table, "moments", dict)
    for name in moments:
        pair = field(moments, name, list)
        if len(pair) != 2 or not all(type(value) in (int, float) and abs(value) < 1e300 for value in pair):
            raise PriorError(f"In [source], the moments of {name!r} must be a mean and a standard deviation.")
    size, worth = (field(_OPTIONAL | table, key, int | float) for key in ("size", "worth"))
    if not (0 <= size < 1e300 and 0 <= worth < 1e300):
        raise PriorError("In [source], a fit's size and worth must be finite, and cannot be negative.")
    constants = _texts_by_name(table, "constants")
    return FittedRows(count, texts(table, "columns"), tuple(map(int, bins)), moments, size, worth, constants)


def _hashes(text: str) -> frozenset[str]:
    hashes = frozenset(text.split())
    if not all(map(re.compile(f"[0-9a-f]{{{2 * HASH_BYTES}}}").fullmatch, hashes)):
        raise PriorError(f"In [source], groups must hold hashes of {2 * HASH_BYTES} hexadecimal digits.")
    return hashes
