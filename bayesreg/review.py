"""What a new model is refused or warned of, before anything is fitted."""

from collections.abc import Mapping

from bayesreg.design.design import describe_missing
from bayesreg.errors import DataError, DataWarning, PriorError, PriorWarning, counted, warn
from bayesreg.priors.coding import check_same_meaning, record_coding
from bayesreg.priors.fingerprint import shared_rows
from bayesreg.spec import Spec


def warn_of_dropped_rows(used: int, dropped: int, missing: Mapping[str, int]) -> None:
    if dropped:
        warn(
            f"Dropped {dropped:,} of {counted(used + dropped, 'row')} for missing values: {describe_missing(missing)}.",
            DataWarning,
        )


def review(spec: Spec) -> None:
    """Refuse priors that do not fit a new model, and warn of what its user should know."""
    given = spec.given
    if given.coding is not None:
        check_same_meaning(given.coding, record_coding(spec.design, spec.family, spec.weights, spec.event))
    _ = spec.matched
    if not spec.design.has_outcome:
        try:
            _ = spec.priors
        except PriorError as error:
            raise DataError(f"{spec.describe_absent_outcome()} {error}") from None
    warn_of_dropped_rows(len(spec), *spec.dropped)
    source = given.source
    if source is not None and (own := spec.fingerprint(source.columns)) is not None:
        shared = shared_rows(source.fingerprint, own)
        if shared:
            warn(
                f"About {shared:,} of these {counted(len(spec), 'row')} were already used to derive the priors, so "
                "they count twice and the posterior will be too sure. Derive priors from other rows.",
                PriorWarning,
            )
