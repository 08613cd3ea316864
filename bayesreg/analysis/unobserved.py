"""The outcome as it occurs, before a study censors it, truncates it or measures it with error."""

from dataclasses import replace

from bayesreg.analysis.quantities import Quantity
from bayesreg.design.additions import Additions
from bayesreg.design.expressions import columns_in
from bayesreg.families.base import Family
from bayesreg.families.censoring import CensoredFamily
from bayesreg.families.truncation import TruncatedFamily
from bayesreg.spec import Spec


def without_limits(family: Family) -> Family:
    while isinstance(family, CensoredFamily | TruncatedFamily):
        family = family.inner
    return family


def unlimited_outcome(spec: Spec, *, with_errors: bool = True) -> Quantity:
    """A new observation that is neither censored nor truncated, so that its row needs no entry time and no bounds."""
    given, family = spec.design.additions, without_limits(spec.family)
    additions = Additions(trials=given.trials, errors=given.errors if with_errors else None)
    known = tuple(columns_in(additions.known, spec.design.known_columns))
    design = replace(spec.design, additions=additions, known_columns=known)
    return Quantity(replace(spec, design=design, family=family), "prediction", family)
