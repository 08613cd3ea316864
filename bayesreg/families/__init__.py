"""Outcome distributions, one to a file. Code elsewhere asks what a family can do, never which it is."""

from bayesreg.arguments import check_choice
from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.base import Family
from bayesreg.families.beta import Beta
from bayesreg.families.binomial import Binomial
from bayesreg.families.gamma import Gamma
from bayesreg.families.gaussian import Gaussian
from bayesreg.families.negative_binomial import NegativeBinomial
from bayesreg.families.poisson import Poisson
from bayesreg.families.student import Student
from bayesreg.families.zero_inflated_negative_binomial import ZeroInflatedNegativeBinomial
from bayesreg.families.zero_inflated_poisson import ZeroInflatedPoisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Student,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        Beta,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
    )
}


def make_family(name: object, link: object) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise BayesregError(f"There is no family {name!r}. {suggestion(str(name), FAMILIES)}")
    family = FAMILIES[name]
    links = {option.name: option for option in family.links}
    return family(family.links[0] if link is None else links[check_choice(f"The {name} family's link", link, links)])
