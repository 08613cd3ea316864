"""Outcome distributions, one to a file. Code elsewhere asks what a family can do, never which it is."""

from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.base import Family
from bayesreg.families.beta import BetaFamily
from bayesreg.families.binomial import BinomialFamily
from bayesreg.families.gamma import GammaFamily
from bayesreg.families.gaussian import GaussianFamily
from bayesreg.families.negative_binomial import NegativeBinomialFamily
from bayesreg.families.poisson import PoissonFamily
from bayesreg.families.student import StudentFamily
from bayesreg.families.zero_inflation import ZeroInflatedFamily

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        GaussianFamily(),
        StudentFamily(),
        BinomialFamily(),
        PoissonFamily(),
        NegativeBinomialFamily(),
        GammaFamily(),
        BetaFamily(),
        ZeroInflatedFamily(PoissonFamily(), if_overdispersed="zero_inflated_negative_binomial"),
        ZeroInflatedFamily(NegativeBinomialFamily()),
    )
}


def make_family(name: object, link: object) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise BayesregError(f"There is no family {name!r}. {suggestion(str(name), FAMILIES)}")
    return FAMILIES[name] if link is None else FAMILIES[name].with_link(link)
