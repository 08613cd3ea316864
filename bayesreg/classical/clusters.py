"""Groups of rows that may depend on each other."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices
from bayesreg.design.columns import Labels
from bayesreg.errors import DataError, listing
from bayesreg.spec import Spec

FEWEST_PERIODS = 10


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


def _column_names(cluster: object) -> list[str]:
    names = list(cluster) if isinstance(cluster, list | tuple) else [cluster]
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError(
            f"cluster= takes the name of a column, as in cluster='school'; got {type(cluster).__name__}. "
            "Put the clusters' labels in the data, and name that column."
        )
    return list(dict.fromkeys(map(str, names)))


def _clusters_of(spec: Spec, name: str) -> Clusters:
    labels = spec.labels_of(name)
    if len(labels.levels) < 2:
        raise DataError(
            f"Every row is in the same cluster of {name!r}; at least two are needed, and 30 or more are better."
        )
    return Clusters(name, labels.codes, len(labels.levels), spec.frequencies)


def crossed(first: Clusters, second: Clusters) -> Clusters:
    """The cells of two clusterings that have rows."""
    cells, codes = np.unique(first.codes.astype(np.int64) * second.count + second.codes, return_inverse=True)
    return Clusters(f"{first.name}:{second.name}", codes, len(cells), first.frequencies)


def read_ways(spec: Spec, cluster: object) -> list[Clusters]:
    """The clusterings that ``cluster`` names, the coarsest first. One that is nested in another adds nothing."""
    ways: list[Clusters] = []
    if cluster is None:
        return ways
    for way in sorted((_clusters_of(spec, name) for name in _column_names(cluster)), key=lambda each: each.count):
        if all(crossed(coarser, way).count > way.count for coarser in ways):
            ways.append(way)
    if len(ways) > 2:
        raise DataError(
            f"cluster= takes at most two columns that cross; got {listing(way.name for way in ways)}. "
            "Give each a group term, as in (1 | g), in place of clusters."
        )
    return ways


def read_clusters(spec: Spec, cluster: object) -> Clusters | None:
    """For resampling, which needs one clustering."""
    ways = read_ways(spec, cluster)
    if len(ways) > 1:
        raise DataError(
            f"Clusters of {ways[0].name!r} and {ways[1].name!r} cross, so no resample can keep both whole. "
            "ols() and glm() cluster in two ways; or give each a group term, as in (1 | g)."
        )
    return ways[0] if ways else None


def _times(spec: Spec, order: object) -> Array | Labels:
    """A column, or a level of the index."""
    if not isinstance(order, str):
        raise DataError(
            f"order= takes the name of one column of times, as in order='day'; got {type(order).__name__}. "
            "Combine a year and a month into one date or number."
        )
    if order in spec.frame.columns or order not in spec.frame.index.names:
        return spec.column(order)
    return replace(spec, frame=spec.frame.index.to_frame()[[order]]).column(order)


def read_periods(spec: Spec, order: object) -> Clusters:
    """The periods of a series, in order: the values of the column ``order``, or else the rows."""
    if spec.frequencies is not None:
        raise DataError("Rows that count several cases have no order in time, so cov='HAC' takes no weights() term.")
    periods = Clusters("", np.arange(len(spec)), len(spec))
    if order is not None:
        times = _times(spec, order)
        if isinstance(times, Labels) and times.origin != "dates" and not times.ordered:
            raise DataError(
                f"order={order!r} is text, which has no order in time. Make it dates with pd.to_datetime, or numbers."
            )
        values, codes = np.unique(times.codes if isinstance(times, Labels) else times, return_inverse=True)
        periods = Clusters(str(order), codes, len(values))
    if periods.count < FEWEST_PERIODS:
        raise DataError(f"cov='HAC' needs at least {FEWEST_PERIODS} periods, and there are {periods.count}.")
    return periods
