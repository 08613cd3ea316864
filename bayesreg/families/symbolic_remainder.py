"""log gamma(x) - x log(x + 8) + x as one PyTensor operation, so that the kernel has its slope in closed form."""

from typing import Any

import numpy as np
from pytensor.scalar.basic import UnaryScalarOp, float64
from pytensor.tensor.elemwise import Elemwise
from scipy import special


class _OfDoubles(UnaryScalarOp):
    impl_takes_arrays = True  # So the general engine need not call it for each element.

    def output_types(self, _inputs: Any) -> list[Any]:
        return [float64]


class GammaLnRemainderSlope(_OfDoubles):
    def impl(self, x: float) -> float:
        return special.digamma(x) - np.log(x + 8) + 8 / (x + 8)


class GammaLnRemainder(_OfDoubles):
    def impl(self, x: float) -> float:
        return special.gammaln(x) - x * np.log(x + 8) + x

    def pullback(self, inputs: Any, _outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * GammaLnRemainderSlope()(inputs[0])]

    L_op = pullback  # Its name in PyTensor 2.


gammaln_remainder = Elemwise(GammaLnRemainder())
