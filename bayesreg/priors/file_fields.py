"""Read the entries of a prior file's tables, which may have been edited, or written by a later release."""

from collections.abc import Collection
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import PriorError, listing

UPGRADE = "If a later release wrote the file, upgrade bayesreg."
_LARGEST = 1e150  # Squares of these still fit in a float.


def field(table: dict[str, Any], key: str, kind: Any) -> Any:
    if not isinstance(table.get(key), kind):
        raise PriorError(f"Its entry {key!r} is missing or of the wrong kind.")
    return table[key]


def texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    values = field(table, key, list | tuple)
    if not all(isinstance(value, str) for value in values):
        raise PriorError(f"Its entry {key!r} must hold text.")
    return tuple(values)


def tables(table: dict[str, Any], key: str) -> list[dict[str, Any]]:
    values: list[Any] = field(table, key, list)
    if not all(isinstance(value, dict) for value in values):
        raise PriorError(f"Its entry {key!r} must hold tables.")
    return values


def numbers(table: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    try:
        values = np.array(field(table, key, list), dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        values = np.array(np.nan)
    if values.shape != shape or not np.all(np.abs(values) < _LARGEST):
        raise PriorError(f"In [joint], {key} must hold {' by '.join(map(str, shape))} finite numbers, as terms does.")
    return values


def require_known(found: Collection[str], known: Collection[str], what: str) -> None:
    """What this release does not know may change the meaning of the rest, so it is never passed over."""
    if unknown := [name for name in dict.fromkeys(found) if name not in known]:
        raise PriorError(f"It has {listing(unknown)} as {what}; the known ones are {listing(known, 12)}. {UPGRADE}")
