"""What a binomial or Poisson fit estimates, if it leaves out predictors that matter.

It does not estimate the fuller model's coefficients b, even in a randomised trial: the average of the rows' rates is
not the rate of the average row. Under the canonical link, its coefficients g solve

    F(b, g) = X1' (mean(X b) - mean(X1 g)) = 0.

That is made linear in b about a rough fit. The error is of second order in b's own, and so is slight beside it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.families.base import Family
from bayesreg.families.wrapper import WrappedFamily
from bayesreg.likelihood.penalized import NormalPrior, Regression, fit_penalized
from bayesreg.priors.added_terms import Restatement
from bayesreg.priors.defaults import WIDTH

_NO_PARAMETERS = np.empty(0)
_NEARLY_FLAT = 1e-3


def has_canonical_rates(family: Family) -> bool:
    is_canonical = (family.name, family.link.name) in (("binomial", "logit"), ("poisson", "log"))
    return is_canonical and not isinstance(family, WrappedFamily)


def restate_rates(rows: Regression, seen: Mask, kept: Sequence[int], added: Sequence[int], earlier: int) -> Restatement:
    """The first column is the intercept. The ``earlier`` fit had so many rows, like those ``seen`` here."""
    shift = np.append(0.0, rows.columns[seen, 1:].mean(axis=0))
    rows = replace(rows, columns=rows.columns - shift)
    # Before there is an outcome, the added terms are taken to have no effect.
    fitted = np.zeros(len(shift)) if rows.response.values is None else _fit(rows, 1 / WIDTH)
    full = rows.only(seen)
    richer = full.at(full.columns @ fitted + full.offset, [])
    reduced = replace(full, columns=full.columns[:, kept], response=replace(full.response, values=richer.expected()))
    estimated = _fit(reduced, _NEARLY_FLAT) if fitted.any() else fitted[kept]
    poorer = reduced.at(reduced.columns @ estimated + reduced.offset, [])

    columns, gaps = reduced.columns.T * full.counts, richer.expected() - poorer.expected()
    inverse = np.linalg.inv((columns * poorer.expected_slope()) @ reduced.columns)
    weights = inverse @ (columns * richer.expected_slope()) @ full.columns
    offset = estimated + inverse @ columns @ gaps - weights @ fitted
    # These rows' predictors are a sample too. Poisson errors also overlook that in the earlier rows.
    overlooked = full.counts.sum() / max(earlier, 1) if rows.family.name == "poisson" else 0.0
    scores = reduced.columns * (gaps * np.sqrt(full.counts * (1 + overlooked)))[:, None]
    noise = inverse @ np.linalg.qr(scores, mode="r").T

    uncenter = np.eye(len(kept))
    uncenter[0] -= shift[kept]
    weights += np.outer(weights[:, 0], shift)
    return Restatement(kept, added, uncenter @ weights, uncenter @ offset, uncenter @ noise)


def _fit(rows: Regression, precision: float) -> Array:
    """Each slope has a normal prior, whose sd is 1 / (``precision`` times its column's sd)."""
    start = np.zeros(rows.columns.shape[1])
    start[0] = np.average(rows.linked_outcome - rows.offset, weights=rows.counts)
    whitener = np.append(_NEARLY_FLAT, precision * rows.columns[:, 1:].std(axis=0))
    return fit_penalized(rows, NormalPrior(start, np.diag(whitener)), start, _NO_PARAMETERS).coefficients
