"""Groups of rows that may depend on each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices
from bayesreg.errors import DataError, listing
from bayesreg.spec import Spec


@dataclass(frozen=True)
class Clusters:
    name: str
    codes: Indices
    count: int
    frequencies: Array | None = None

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes, minlength=self.count)

    @cached_property
    def cases(self) -> Array:
        """Like the ``sizes``, but with each row counted as often as its frequency says."""
        return np.bincount(self.codes, self.frequencies, self.count).astype(np.float64)

    @cached_property
    def members(self) -> list[Indices]:
        """Each cluster's rows."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes)[:-1])

    def totals(self, rows: Array, which: slice = slice(None)) -> Array:
        """Add up the rows of each cluster."""
        size = len(rows)
        return sparse.csr_array((np.ones(size), (self.codes[which], np.arange(size))), shape=(self.count, size)) @ rows

    def by_size(self) -> list[tuple[Indices, Indices]]:
        """Clusters of like size, to be worked on together: their numbers, and their rows padded with -1."""
        order, starts = np.argsort(self.codes, kind="stable"), np.cumsum(self.sizes) - self.sizes
        classes, found = np.ceil(np.log2(self.sizes)), []
        for size_class in np.unique(classes):
            members = np.flatnonzero(classes == size_class)
            places = np.arange(self.sizes[members].max())
            rows = order.take(starts[members, None] + places, mode="clip")
            found.append((members, np.where(places < self.sizes[members, None], rows, -1)))
        return found


def _column_name(cluster: object) -> str:
    names = list(cluster) if isinstance(cluster, list | tuple) else [cluster]
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError(
            f"cluster= takes the name of a column, as in cluster='school'; got {type(cluster).__name__}. "
            "Put the clusters' labels in the data, and name that column."
        )
    if len(set(names)) > 1:
        raise DataError(
            f"cluster= takes one column, and there is no two-way clustering; got {listing(names)}. If one is nested in "
            "the other, name the one with the larger clusters. If they cross, cluster by one and put the other in the "
            "formula as a factor, or give each a group term (1 | g) and use sample()."
        )
    return str(names[0])


def read_clusters(spec: Spec, cluster: object) -> Clusters | None:
    """``cluster`` is a column's name, alone or in a list."""
    if cluster is None:
        return None
    name = _column_name(cluster)
    labels = spec.labels_of(name)
    if len(labels.levels) < 2:
        raise DataError(
            f"Every row is in the same cluster of {name!r}; at least two are needed, and 30 or more are better."
        )
    return Clusters(name, labels.codes, len(labels.levels), spec.frequencies)
