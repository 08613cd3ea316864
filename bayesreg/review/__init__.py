"""What a new model is refused or warned of, before anything is fitted."""

from collections.abc import Mapping

import numpy as np

from bayesreg.design.design import describe_missing
from bayesreg.errors import DataWarning, counted, warn
from bayesreg.families.response import LEFT, RIGHT
from bayesreg.priors.shared_groups import check_groups_are_new
from bayesreg.review.carrying import carry_priors, derived_parameters, priors_in_force
from bayesreg.review.groupings import groups_in_rows
from bayesreg.review.outcome import check_same_outcome, coding_of
from bayesreg.review.shared_rows import warn_of_shared_rows
from bayesreg.review.subgroup import check_formula_tells_apart
from bayesreg.spec import Spec


def warn_of_dropped_rows(used: int, dropped: int, missing: Mapping[str, int]) -> None:
    if dropped:
        warn(
            f"Dropped {dropped:,} of {counted(used + dropped, 'row')} for missing values: {describe_missing(missing)}.",
            DataWarning,
        )


def review(spec: Spec) -> Spec:
    """Refuse priors that do not fit a new model, convert those that can, and warn of what its user should know."""
    given = spec.given
    if given.coding is not None:
        coding = coding_of(spec)
        check_same_outcome(spec, given.coding, coding)
        check_formula_tells_apart(spec)
        spec = carry_priors(spec, coding)
    derived = derived_parameters(spec)
    if not spec.design.has_outcome:
        priors_in_force(spec)
    warn_of_dropped_rows(len(spec), *spec.dropped)
    _warn_if_nothing_is_seen(spec)
    if given.source is not None and derived and spec.design.has_outcome:
        check_groups_are_new(given.source, groups_in_rows(spec, given.source.groups))
        warn_of_shared_rows(spec, given.source)
    return spec


def _warn_if_nothing_is_seen(spec: Spec) -> None:
    if not spec.design.additions.is_censored or not spec.design.has_outcome:
        return
    for kind, side in ((RIGHT, "above"), (LEFT, "below")):
        if np.all(spec.response.censoring == kind):
            warn(
                f"Every row is censored, so only the priors can say how far {side} its limit "
                f"{spec.design.outcome_name} lies. Check {spec.design.additions.observed[0].text}.",
                DataWarning,
            )
