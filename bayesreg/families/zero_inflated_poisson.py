"""Poisson counts with extra zeros."""

from typing import Any, ClassVar

from bayesreg.families.base import Extras
from bayesreg.families.poisson import Poisson
from bayesreg.families.zero_inflation import ZERO_PROB, ZeroInflation


class ZeroInflatedPoisson(ZeroInflation, Poisson):
    name = "zero_inflated_poisson"
    extras = (ZERO_PROB,)
    equation = "0 with probability zero_prob, otherwise poisson(mu)"
    remedies: ClassVar = {"dispersion": "try family='zero_inflated_negative_binomial'"}

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.ZeroInflatedPoisson, {"psi": 1 - extras[-1], **super().pymc(eta, extras, size)[1]}
