"""The rows of a model that its priors are for, where the earlier rows were all of one kind, such as a control arm."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Mask
from bayesreg.design.expressions import columns_in
from bayesreg.errors import DataError, PriorError, listing, suggestion
from bayesreg.priors.prior_set import Source, derived_names
from bayesreg.priors.shared_groups import hash_labels
from bayesreg.review.groupings import groups_in_rows
from bayesreg.spec import Spec

_GLANCE = 8  # Rows that are compared first, which spares reading most columns.


@dataclass(frozen=True, eq=False)
class Subgroup:
    """``name`` is like "arm = control"."""

    name: str
    rows: Mask


def constant_columns(spec: Spec) -> dict[str, str]:
    """As ``FittedRows`` keeps them."""
    if not spec.in_memory:
        return {}
    kept = np.flatnonzero(spec.table.kept)
    glimpses = spec.frame.iloc[kept[:: max(1, len(kept) // _GLANCE)]].to_numpy(dtype=object).T
    found = {}
    for name, values in zip(spec.frame.columns, glimpses, strict=True):
        if isinstance(name, str) and name not in spec.design.columns and len(set(map(repr, values))) == 1:
            with suppress(DataError):  # Such a column could not be a predictor either.
                if len(levels := groups_in_rows(spec, [name])[name]) == 1:
                    found[hash_labels([name])] = hash_labels([name, *levels[0]])
    return found


def columns_of_mean(spec: Spec) -> list[str]:
    terms = spec.design.mean.layout.terms
    return columns_in([terms.atoms[atom] for atom in terms.used], spec.design.columns)


def subgroup_of(spec: Spec) -> Subgroup | None:
    """None if the priors are for all the rows."""
    source = spec.given.source
    if source is None or not (source.where or any(fit.constants for fit in source.fits)):
        return None
    wanted = {name: value for name in columns_of_mean(spec) if (value := _earlier_value(source, name))}
    if not wanted or not derived_names(spec.given):
        return None
    found = {name: _rows_with(spec, source, name, value) for name, value in wanted.items()}
    names = [f"{name} = {label}" for name, (label, rows) in found.items() if not rows.all()]
    rows = np.logical_and.reduce([rows for _, rows in found.values()])
    if not rows.any():
        raise PriorError(f"These priors are for rows with {' and '.join(names)}, and no row here has all that.")
    return Subgroup(", ".join(names), rows) if names else None


def check_formula_tells_apart(spec: Spec) -> None:
    """Without a term for a column, priors for one of its values would be taken for all."""
    source = spec.given.source
    if source is None or not derived_names(spec.given):
        return
    for name, label in source.where.items():
        rows = _rows_with(spec, source, name, hash_labels([name, label]))[1]
        if name not in columns_of_mean(spec) and not rows.all():
            raise PriorError(
                f"These priors are for rows with {name} = {label}, and the formula treats the others alike. Add "
                f"{name} to it, or give where() the formula's own column, or leave those rows out."
            )
        others = set(spec.labels_of(name).levels) - {label}
        earlier = _earlier_value(replace(source, where={}), name)
        if earlier != hash_labels([name, label]) and (same := [k for k in others if hash_labels([name, k]) == earlier]):
            raise PriorError(
                f"The rows that these priors come from all had {name} = {same[0]}, and where() says {label}. If you "
                f"mean that, drop the column {name!r} from the earlier data."
            )


def _earlier_value(source: Source, name: str) -> str | None:
    """As a hash."""
    if name in source.where:
        return hash_labels([name, source.where[name]])
    values = {fit.constants.get(hash_labels([name])) for fit in source.fits}
    return values.pop() if len(values) == 1 else None


def _rows_with(spec: Spec, source: Source, name: str, value: str) -> tuple[str, Mask]:
    """The label that has this hash, and its rows."""
    if not spec.in_memory:
        raise PriorError(f"These priors are for one value of {name!r}, and finding its rows takes data in memory.")
    if name not in spec.frame.columns:
        raise PriorError(
            f"These priors are for rows with {name} = {source.where[name]}, and the data have no column {name!r}. "
            + suggestion(name, map(str, spec.frame.columns))
        )
    labels = spec.labels_of(name)
    matches = np.array([hash_labels([name, level]) == value for level in labels.levels])
    if matches.any():
        return labels.levels[int(np.argmax(matches))], matches[labels.codes]
    if name in source.where:
        raise PriorError(
            f"These priors are for rows with {name} = {source.where[name]}, and here {name} is "
            f"{listing(labels.levels)}."
        )
    raise PriorError(
        f"The rows that these priors come from all had one value of {name!r}, which no row here has. Say which of "
        f"{listing(labels.levels)} they stand for, as in priors.where({{{name!r}: {labels.levels[0]!r}}})."
    )
