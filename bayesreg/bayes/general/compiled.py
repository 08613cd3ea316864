"""A log density that Numba has compiled, as the C functions that nutpie calls without Python.

To call it in the usual way, Numba would copy its code into the caller and optimise it all again, which takes up to ten
seconds. Here it is called by its address.
"""

import functools
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.general.target import FreeDensity

_SUCCESS, _DIVERGENCE = 0, 1


class CompiledDensity(FreeDensity):
    """``function`` takes a point and the data, and gives the height and the gradient. It has been called once.

    ``shared`` is what the C functions see: a count of the draws made, and then the data, which may be changed in place.
    """

    def __init__(self, function: Any, dimension: int, shared: Array) -> None:
        self.shared = shared
        super().__init__(lambda point: function(point, shared[1:]), dimension)
        self.c_log_density, self.c_expand = _c_log_density(function, dimension, len(shared)), _c_expand()

    @property
    def draws_done(self) -> int:
        return int(self.shared[0])

    @draws_done.setter
    def draws_done(self, count: int) -> None:
        self.shared[0] = count


def _by_address(function: Any) -> Any:
    from numba import types
    from numba.core import cgutils
    from numba.extending import intrinsic

    (compiled,) = function.overloads.values()
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    def emit_call(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        convention, signature = context.call_conv, compiled.signature
        if len(signature.args) == 1:  # It was written with *args.
            arguments = [context.make_tuple(builder, signature.args[0], arguments)]
        function_type = convention.get_function_type(signature.return_type, signature.args)
        pointer = builder.inttoptr(context.get_constant(types.uintp, address), function_type.as_pointer())
        status, outputs = convention.call_function(builder, pointer, signature.return_type, signature.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return outputs

    return intrinsic(lambda _context, point, data: (compiled.signature.return_type(point, data), emit_call))


def _c_log_density(function: Any, dimension: int, shared_size: int) -> Any:
    import numba
    from numba import carray, types

    call, doubles = _by_address(function), types.CPointer(types.float64)

    def log_density(_dimension: int, point: Any, gradient: Any, height: Any, shared: Any) -> int:
        try:
            outputs = call(carray(point, dimension), carray(shared, shared_size)[1:])
        except Exception:  # Such as a matrix that is not positive definite.
            return _DIVERGENCE
        height[0] = outputs[0].item()
        finite = np.isfinite(height[0])
        for k in range(dimension):
            gradient[k] = outputs[1][k]
            finite &= np.isfinite(gradient[k])
        return _SUCCESS if finite else _DIVERGENCE

    return numba.cfunc(types.int64(types.int64, doubles, doubles, doubles, doubles))(log_density)


@functools.cache
def _c_expand() -> Any:
    import numba
    from numba import types

    def expand(dimension: int, _expanded: int, point: Any, draw: Any, shared: Any) -> int:
        for k in range(dimension):
            draw[k] = point[k]
        shared[0] += 1  # Only for the progress line, so a lost update between threads is harmless.
        return _SUCCESS

    doubles = types.CPointer(types.float64)
    return numba.cfunc(types.int64(types.int64, types.int64, doubles, doubles, doubles))(expand)
