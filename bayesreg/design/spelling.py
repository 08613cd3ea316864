"""The one rule for labels that look alike, which holds for factors, groups and clusters, in fitting and predicting.

Two labels are the same only if they are equal. If they differ but have one ``plain_form``, one is probably a slip
for the other; then they are neither merged nor split in silence.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from bayesreg.design.columns import Labels, as_labels
from bayesreg.design.precision import check_digits
from bayesreg.errors import DataError, DataWarning, warn

# An exponent counts only as R and Python write it, so that codes such as "1E2" and "10E1" stay apart.
_NUMBER = re.compile(r"[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})(e[-+]\d\d)?", re.ASCII)
_TYPOGRAPHY = str.maketrans("\u2010\u2012\u2013\u2014\u2212\u2018\u2019\u201c\u201d\u3002", "-----''\"\".")
_LOGICALS = {"false": "0", "true": "1"}
_MOST_NAMED = 6


def plain_form(label: str) -> str | Decimal:
    """A label without its case, padding, Unicode form, invisible characters, last full stop or a number's zeros."""
    if not label.isascii():
        visible = "".join(letter for letter in label if unicodedata.category(letter) != "Cf")
        label = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold()).translate(_TYPOGRAPHY)
    text = " ".join(label.lower().rstrip().rstrip(".").split())
    text = _LOGICALS.get(text, text)
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def _quoted(labels: list[str]) -> str:
    """With escapes, if some would otherwise be printed the same."""
    shown = labels[:_MOST_NAMED]
    if len({unicodedata.normalize("NFC", label) for label in shown}) < len(shown):
        return ", ".join(f"{label!r} ({label!a})" for label in shown)
    return ", ".join(map(repr, shown))


def check_distinct(name: str, labels: Iterable[str], *, declared: bool) -> None:
    """Refuse look-alikes among the labels of the data; or if they were ``declared`` a factor, warn of them."""
    by_form: dict[str | Decimal, list[str]] = {}
    for label in labels:
        by_form.setdefault(plain_form(label), []).append(label)
    sets = [alike for alike in by_form.values() if len(alike) > 1]
    for alike in sets:
        if len({unicodedata.normalize("NFC", label) for label in alike}) < len(alike):
            raise DataError(
                f"{name} has one label in two Unicode forms: {_quoted(alike)}. Mend it with .str.normalize('NFC')."
            )
    if not sets:
        return
    message = f"{name} has labels that differ only in case, spacing or the way they are typed: {_quoted(sets[0])}."
    if not declared:
        raise DataError(
            f"{message} Give them one spelling, for example with .str.strip().str.lower(). If they are distinct, "
            f"make the column a Categorical, or write factor({name}) in the formula."
        )
    warn(f"{message} They are kept as distinct groups.", DataWarning)


def look_alikes(labels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each label that is not known but looks like one that is, with that one."""
    unknown = [label for label in labels if label not in known]
    by_form = {plain_form(label): label for label in known} if unknown else {}
    return {label: by_form[form] for label in unknown if (form := plain_form(label)) in by_form}


def check_not_respelt(name: str, labels: Iterable[str], known: Collection[str]) -> None:
    """Refuse a new label that looks like a known one."""
    for label, twin in look_alikes(labels, known).items():
        raise DataError(
            f"{name} has a label that differs from a known one only in case, spacing or the way it is typed: "
            f"{_quoted([label, twin])}. Write it as the second, or if it is really new give it a clearly other label."
        )


def _fraction(label: str) -> float | None:
    number = float(label) if _NUMBER.fullmatch(label) else 0.0
    return None if number.is_integer() else number


def in_known_precision(column: Labels, known: Collection[str]) -> Labels:
    """A number that is a known level but for being held as float32, or the reverse, takes that level's name."""
    unknown = [(level, value) for level in column.levels if level not in known and (value := _fraction(level))]
    if not unknown:
        return column
    by_single = {float(np.float32(value)): level for level in known if (value := _fraction(level))}
    renamed = {}
    for level, value in unknown:
        single = float(np.float32(value))
        twin = by_single.get(single)
        if twin is None or float(twin) == value or twin in column.levels:
            continue
        if any(math.isclose(each, single, rel_tol=1e-14) for each in (value, float(twin))):
            renamed[level] = twin
    names = [renamed.get(level, level) for level in column.levels]
    return replace(column, levels=tuple(names)).recoded(dict.fromkeys(names))


def checked_labels(name: str, values: Any, bits: int = 64) -> Labels:
    """A column of the data as labels, under this rule. Numbers and dates, even as text, are fine names for groups."""
    check_digits(name, values, bits=bits)
    if isinstance(values, Labels):
        check_distinct(name, values.present(), declared=values.origin == "declared")
    return as_labels(values)
