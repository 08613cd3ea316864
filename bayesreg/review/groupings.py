"""The groups and clusters that a model's rows belong to."""

from collections.abc import Iterable

from bayesreg.design.columns import as_labels, read_column
from bayesreg.priors.shared_groups import Levels
from bayesreg.spec import Spec


def groups_in_rows(spec: Spec, clusters: Iterable[str]) -> dict[str, Levels]:
    """The levels of each group term, and of each column in ``clusters`` that the data have, in the formula or not."""
    found: dict[str, Levels] = {term.name: term.levels for term in spec.design.groups}
    for name in clusters:
        if name not in found and spec.in_memory and name in spec.frame.columns:
            values, missing = read_column(spec.frame, name)
            labels = as_labels(values[spec.table.kept & ~missing])
            found[name] = [(level,) for level, count in zip(labels.levels, labels.counts(), strict=True) if count]
    return found
