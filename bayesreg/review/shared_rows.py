"""Count a model's rows by their hashes, and warn if its priors were derived from some of them."""

import numpy as np

from bayesreg.design.expressions import columns_in
from bayesreg.errors import PriorWarning, counted, warn
from bayesreg.priors.fingerprint import fingerprint, shared_rows
from bayesreg.priors.prior_set import Source
from bayesreg.spec import Spec

_MOST_CASES = 1e8  # The test draws from both samples together, which NumPy can do for under 1e9.


def _frequency_columns(spec: Spec) -> set[str]:
    node = spec.design.additions.frequencies
    return set() if node is None else set(columns_in([node], spec.design.columns))


def _counts_cases(spec: Spec) -> bool:
    return spec.frequencies is not None and spec.case_count <= _MOST_CASES and not np.any(spec.frequencies % 1)


def identifying_columns(spec: Spec) -> tuple[str, ...]:
    """Censoring is left out, since it can be spelt in several ways. Frequencies that count no cases are put in."""
    design = spec.design
    if not design.additions:
        return design.data_columns
    observed = set(columns_in(design.additions.observed, design.columns))
    observed -= {*columns_in([design.outcome], design.columns), *design.predictor_columns}
    weights = set() if _counts_cases(spec) else _frequency_columns(spec)
    return tuple(sorted(set(design.data_columns) - observed | weights))


def case_fingerprint(spec: Spec, columns: tuple[str, ...]) -> tuple[int, ...] | None:
    """That of the rows repeated by their frequencies; None if the model does not read these columns."""
    once_each = spec.fingerprint(columns)
    if once_each is None or not _counts_cases(spec) or _frequency_columns(spec).intersection(columns):
        return once_each
    return fingerprint(spec.table.with_zeros_in_gaps(), columns, spec.frequencies)


def warn_of_shared_rows(spec: Spec, source: Source) -> None:
    fingerprints = {columns: case_fingerprint(spec, columns) for columns in {fit.columns for fit in source.fits}}
    compared = [(fit.fingerprint, now) for fit in source.fits if (now := fingerprints[fit.columns])]
    if shared := sum(shared_rows(*pair) for pair in compared):
        rows = max(sum(now) for _, now in compared)
        warn(
            f"About {min(shared, rows):,} of these {counted(rows, 'row' if rows == len(spec) else 'case')} were "
            "already used to derive the priors, so they count twice and the posterior will be too sure. Derive priors "
            "from other rows.",
            PriorWarning,
        )
