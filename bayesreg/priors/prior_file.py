"""The TOML prior file. docs/files.md describes it."""

import re
import tomllib
from dataclasses import asdict
from typing import Any

import numpy as np

from bayesreg.design.learnt import check_learnt
from bayesreg.design.syntax import parse
from bayesreg.errors import BayesregError, PriorError, listing
from bayesreg.files import PathLike, as_path
from bayesreg.priors.fingerprint import BINS
from bayesreg.priors.prior_set import Coding, FittedRows, JointNormal, PriorSet, Source, read_entries
from bayesreg.priors.shared_groups import HASH_BYTES

FORMAT = 2
MAX_BYTES = 256 * 2**20
_SECTIONS = ("format", "priors", "joint", "coding", "source")


def to_document(priors: PriorSet) -> dict[str, Any]:
    # The formats differ only in [source], so priors without one stay readable by every release.
    version = 1 if priors.source is None else FORMAT
    document: dict[str, Any] = {"format": version, "priors": {name: repr(p) for name, p in priors.entries.items()}}
    if (joint := priors.joint) is not None:
        unit_root = joint.root / joint.sd[:, None]
        correlation = unit_root @ unit_root.T
        np.fill_diagonal(correlation, 1.0)
        document["joint"] = {
            "terms": list(joint.terms),
            "mean": joint.mean.tolist(),
            "sd": joint.sd.tolist(),
            "correlation": correlation.tolist(),
        }
        if np.diag(unit_root).min() < 1e-3:  # Correlations this close to 1 lose the prior in rounding.
            document["joint"]["correlation_root"] = unit_root.tolist()
    if priors.coding is not None:
        document["coding"] = asdict(priors.coding)
    if (source := priors.source) is not None:
        document["source"] = vars(source) | {
            "fits": [vars(fit) | {"fingerprint": " ".join(map(str, fit.fingerprint))} for fit in source.fits],
            "groups": {name: " ".join(sorted(hashes)) for name, hashes in source.groups.items()},
        }
    return document


def to_text(priors: PriorSet) -> str:
    import tomli_w

    return tomli_w.dumps(to_document(priors))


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
        raise PriorError(f"It has {listing(stray)} outside any known table; priors go under the line [priors].")
    if "priors" not in document and "joint" not in document:
        raise PriorError("It has no [priors] table.")
    entries = read_entries(dict(_undotted(_field(document, "priors", dict) if "priors" in document else {})))
    return PriorSet(
        entries,
        _joint(_field(document, "joint", dict)) if "joint" in document else None,
        _coding(_field(document, "coding", dict)) if "coding" in document else None,
        _source(_field(document, "source", dict), version) if "source" in document else None,
    )


def _undotted(table: dict[str, Any], prefix: str = "") -> list[tuple[object, object]]:
    """TOML reads an unquoted ``Petal.Width`` as a table inside a table."""
    found: list[tuple[object, object]] = []
    for key, value in table.items():
        found += _undotted(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [(prefix + key, value)]
    return found


def _field(table: dict[str, Any], key: str, kind: Any) -> Any:
    if not isinstance(table.get(key), kind):
        raise PriorError(f"Its entry {key!r} is missing or of the wrong kind.")
    return table[key]


def _texts(values: Any, key: str) -> tuple[str, ...]:
    if not all(isinstance(value, str) for value in values):
        raise PriorError(f"Its entry {key!r} must hold text.")
    return tuple(values)


def _numbers(table: dict[str, Any], key: str, shape: tuple[int, ...]) -> Any:
    try:
        values = np.array(_field(table, key, list), dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        values = np.array(np.nan)
    if values.shape != shape or not np.all(np.abs(values) < 1e150):
        raise PriorError(f"In [joint], {key} must hold {' by '.join(map(str, shape))} finite numbers, as terms does.")
    return values


def _joint(table: dict[str, Any]) -> JointNormal:
    terms = _texts(_field(table, "terms", list), "terms")
    count = len(terms)
    if not count or len(set(terms)) < count:
        raise PriorError("In [joint], terms must name each coefficient once.")
    mean, sd = _numbers(table, "mean", (count,)), _numbers(table, "sd", (count,))
    correlation = _numbers(table, "correlation", (count, count))
    if np.any(sd < 1e-150):
        raise PriorError(f"In [joint], every sd must be positive; got {sd.min():g}.")
    try:
        exact = "correlation_root" in table
        root = (
            np.tril(_numbers(table, "correlation_root", (count, count))) if exact else np.linalg.cholesky(correlation)
        )
    except np.linalg.LinAlgError:
        root = np.zeros((count, count))
    consistent = np.allclose(root @ root.T, correlation, atol=1e-8) and np.allclose(np.diag(correlation), 1)
    if not consistent or np.diag(root).min() < 1e-15:
        also = ", and agree with correlation_root" if exact else ""
        raise PriorError(
            f"In [joint], correlation must be symmetric and positive definite with 1 on its diagonal{also}."
        )
    return JointNormal(terms, mean, root * sd[:, None])


def _coding(table: dict[str, Any]) -> Coding:
    keys = ("outcome", "family", "link", "weights", "event")
    outcome, family, link, weights, event = (_field(table, key, str) for key in keys)
    parse(outcome)
    terms = _field(table, "terms", dict)
    _texts(terms.values(), "terms")
    offsets = _texts(_field(table, "offsets", list | tuple), "offsets")
    levels = _field(table, "levels", dict)
    for name in levels:
        _texts(_field(levels, name, list), "levels")
    return Coding(
        outcome, family, link, offsets, weights, event, terms, levels, check_learnt(_field(table, "learnt", dict))
    )


def _source(table: dict[str, Any], version: int) -> Source:
    if version == 1:
        table = _source_from_format_1(table)
    fits, groups = _field(table, "fits", list), _field(table, "groups", dict)
    if not all(isinstance(fit, dict) for fit in fits):
        raise PriorError("In [source], each of fits must be a table.")
    return Source(
        _field(table, "formula", str),
        _field(table, "method", str),
        _field(table, "widen", float | int),
        tuple(map(_rows, fits)),
        {name: _hashes(_field(groups, name, str)) for name in groups},
        _texts(_field(table, "new_groups", list | tuple), "new_groups"),
        _texts(_field(table, "by_hand", list | tuple), "by_hand"),
    )


def _source_from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    """Format 1 described the last fit's rows alone, and not their groups or their moments."""
    fit: dict[str, Any] = table | {"count": _field(table, "rows", int), "moments": {}}
    return {"new_groups": [], "by_hand": []} | table | {"fits": [fit], "groups": {}}


def _rows(table: dict[str, Any]) -> FittedRows:
    count, bins = _field(table, "count", int), _field(table, "fingerprint", str).split()
    if not 0 <= count < 2**63 or len(bins) != BINS or not all(each.isdecimal() and len(each) < 12 for each in bins):
        raise PriorError(f"In [source], each fit must have a count of rows and a fingerprint of {BINS} counts.")
    moments = _field(table, "moments", dict)
    for name in moments:
        pair = _field(moments, name, list)
        if len(pair) != 2 or not all(type(value) in (int, float) and abs(value) < 1e300 for value in pair):
            raise PriorError(f"In [source], the moments of {name!r} must be a mean and a standard deviation.")
    return FittedRows(count, _texts(_field(table, "columns", list | tuple), "columns"), tuple(map(int, bins)), moments)


def _hashes(text: str) -> frozenset[str]:
    hashes = frozenset(text.split())
    if not all(map(re.compile(f"[0-9a-f]{{{2 * HASH_BYTES}}}").fullmatch, hashes)):
        raise PriorError(f"In [source], groups must hold hashes of {2 * HASH_BYTES} hexadecimal digits.")
    return hashes
