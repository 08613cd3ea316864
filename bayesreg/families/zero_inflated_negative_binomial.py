"""Negative binomial counts with extra zeros."""

from typing import Any, ClassVar

from bayesreg.families.base import Extras
from bayesreg.families.negative_binomial import THETA, NegativeBinomial
from bayesreg.families.zero_inflation import ZERO_PROB, ZeroInflation


class ZeroInflatedNegativeBinomial(ZeroInflation, NegativeBinomial):
    name = "zero_inflated_negative_binomial"
    extras = (THETA, ZERO_PROB)
    equation = "0 with probability zero_prob, otherwise negative_binomial(mu, theta)"
    remedies: ClassVar = {}

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        import pymc as pm

        return pm.ZeroInflatedNegativeBinomial, {"psi": 1 - extras[-1], **super().pymc(eta, extras, size)[1]}
