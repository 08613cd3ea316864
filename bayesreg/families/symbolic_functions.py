"""Special functions as single PyTensor operations, which the kernel and the general engine each know by name."""

from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.scalar.basic import ScalarOp, UnaryScalarOp, float64
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from bayesreg.families import tails

_STEP = 1e-4


class _OfDoubles(UnaryScalarOp):
    impl_takes_arrays = True  # So the general engine need not call it for each element.

    def output_types(self, _inputs: Any) -> list[Any]:
        return [float64]


class GammaLnRemainderSlope(_OfDoubles):
    def impl(self, x: float) -> float:
        return special.digamma(x) - np.log(x + 8) + 8 / (x + 8)


class GammaLnRemainder(_OfDoubles):
    """log gamma(x) - x log(x + 8) + x."""

    def impl(self, x: float) -> float:
        return special.gammaln(x) - x * np.log(x + 8) + x

    def pullback(self, inputs: Any, _outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * GammaLnRemainderSlope()(inputs[0])]

    L_op = pullback  # Its name in PyTensor 2.


class _LogOdds(ScalarOp):
    """Of a variable being below a point. The inputs are its shapes, and then the point on the whole real line."""

    impl_takes_arrays = True

    def output_types(self, _inputs: Any) -> list[Any]:
        return [float64]

    def log_density(self, *inputs: Any) -> Any:
        """Of the point, on the line."""
        raise NotImplementedError

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """The slope in the point is density / (P (1 - P)). Those in the shapes have no closed form."""
        slopes = []
        for k, shape in enumerate(inputs[:-1]):
            step = _STEP * shape / scalar.sqrt(1.0 + shape)
            ahead, behind = (self(*inputs[:k], shape + move, *inputs[k + 1 :]) for move in (step, -step))
            slopes.append((ahead - behind) / (2.0 * step))
        both_tails = scalar.softplus(outputs[0]) + scalar.softplus(-outputs[0])
        slopes.append(scalar.exp(self.log_density(*inputs) + both_tails))
        return [cotangents[0] * slope for slope in slopes]

    L_op = pullback


class GammaLogOdds(_LogOdds):
    nin = 2
    impl = staticmethod(tails.gamma_log_odds)

    def log_density(self, *inputs: Any) -> Any:
        shape, log_x = inputs
        return shape * log_x - scalar.exp(log_x) - scalar.gammaln(shape)


class BetaLogOdds(_LogOdds):
    nin = 3
    impl = staticmethod(tails.beta_log_odds)

    def log_density(self, *inputs: Any) -> Any:
        a, b, logit_x = inputs
        log_beta = scalar.gammaln(a) + scalar.gammaln(b) - scalar.gammaln(a + b)
        return -a * scalar.softplus(-logit_x) - b * scalar.softplus(logit_x) - log_beta


class HeldMaximum(ScalarOp):
    """The larger input, with no gradient: for data, or for a shift that cancels on paper and only stops overflow."""

    nin, impl_takes_arrays = 2, True
    impl = staticmethod(np.maximum)
    nfunc_spec = ("maximum", 2, 1)  # For PyTensor's Numba mode.

    def output_types(self, _inputs: Any) -> list[Any]:
        return [float64]

    def pullback(self, inputs: Any, _outputs: Any, _cotangents: Any) -> list[Any]:
        return [each.zeros_like(dtype="float64") for each in inputs]

    L_op = pullback


gammaln_remainder, held_maximum = Elemwise(GammaLnRemainder()), Elemwise(HeldMaximum())
gamma_log_odds, beta_log_odds = Elemwise(GammaLogOdds()), Elemwise(BetaLogOdds())
