"""Covariances that do not trust the model's variance: HC0 to HC3, and clustered."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices, check_choice
from bayesreg.errors import BayesregError, DataError, FitError
from bayesreg.spec import Spec

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True)
class Clusters:
    name: str
    codes: Indices
    count: int

    def totals(self, rows: Array, which: slice = slice(None)) -> Array:
        """Add up the rows of each cluster."""
        size = len(rows)
        return sparse.csr_array((np.ones(size), (self.codes[which], np.arange(size))), shape=(self.count, size)) @ rows


def read_clusters(spec: Spec, name: str | None) -> Clusters | None:
    if name is None:
        return None
    labels = spec.labels_of(name)
    if len(labels.levels) < 2:
        raise DataError(
            f"Every row is in the same cluster of {name!r}; at least two are needed, and 30 or more are better."
        )
    return Clusters(name, labels.codes, len(labels.levels))


def describe_errors(cov: object, clusters: Clusters | None) -> str:
    cov = check_choice("cov", cov, COVARIANCES)
    if clusters is None:
        return cov
    if cov in ("HC2", "HC3"):
        raise BayesregError(f"cov={cov!r} has no clustered form here; leave cov out, or use 'HC0' or 'HC1'.")
    return f"clustered by {clusters.name} ({clusters.count:,} clusters)"


def meat_root(spec: Spec, scores: Array, leverage: Array, cov: str, clusters: Clusters | None) -> Array:
    """A root of the scores' covariance. ``scores``, which it overwrites, are where the information is 1."""
    rows, spare = len(spec), len(spec) - spec.coefficient_count
    if not spare:
        raise FitError("Robust errors need more rows than coefficients.")
    if clusters is not None:
        scores = clusters.totals(scores)
        factor = clusters.count / (clusters.count - 1) * (1 if cov == "HC0" else (rows - 1) / spare)
    elif cov in ("HC2", "HC3"):
        if (alone := leverage > 1 - 1e-10).any():
            raise FitError(
                f"{cov} errors are undefined: the fit passes exactly through {spec.table.locate(alone)}, as it does "
                "for a level seen once. Merge or drop such levels, or use 'HC1'."
            )
        scores /= (np.sqrt(1 - leverage) if cov == "HC2" else 1 - leverage)[:, None]
        factor = 1.0
    else:
        factor = rows / spare if cov == "HC1" else 1.0
    variances, axes = np.linalg.eigh(scores.T @ scores)
    return axes * np.sqrt(factor * np.where(variances > 1e-14 * variances[-1], variances, 0))
