"""Outcome distributions, one to a file. Code elsewhere asks what a family can do, never which it is."""

from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.base import Family
from bayesreg.families.beta import BetaFamily
from bayesreg.families.beta_binomial import BetaBinomialFamily
from bayesreg.families.binomial import BinomialFamily
from bayesreg.families.categorical import CategoricalFamily
from bayesreg.families.gamma import GammaFamily
from bayesreg.families.gaussian import GaussianFamily
from bayesreg.families.hurdle import HurdleFamily
from bayesreg.families.lognormal import LogNormalFamily
from bayesreg.families.negative_binomial import NegativeBinomialFamily
from bayesreg.families.ordered_beta import OrderedBetaFamily
from bayesreg.families.ordinal import OrdinalFamily
from bayesreg.families.poisson import PoissonFamily
from bayesreg.families.student import StudentFamily
from bayesreg.families.weibull import WeibullFamily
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
        OrdinalFamily(),
        CategoricalFamily(),
        LogNormalFamily(),
        WeibullFamily(),
        BetaBinomialFamily(),
        OrderedBetaFamily(),
        HurdleFamily(PoissonFamily(), if_overdispersed="hurdle_negative_binomial"),
        HurdleFamily(NegativeBinomialFamily()),
        HurdleFamily(GammaFamily()),
        HurdleFamily(LogNormalFamily()),
    )
}
_OTHER_NAMES = {"cumulative": "ordinal"}


def make_family(name: object, link: object) -> Family:
    name = _OTHER_NAMES.get(name, name) if isinstance(name, str) else name
    if not isinstance(name, str) or name not in FAMILIES:
        raise BayesregError(f"There is no family {name!r}. {suggestion(str(name), FAMILIES)}")
    return FAMILIES[name] if link is None else FAMILIES[name].with_link(link)
