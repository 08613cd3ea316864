"""Raw memory for kernels, which run on the sampler's threads without Python or Numba's runtime."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesreg.bayes.kernel.vector_math import accumulate, inlined

DOUBLES = types.CPointer(types.float64)
INTEGERS = types.CPointer(types.int64)
ROWS = types.float64(types.int64, types.int64, types.int64, DOUBLES, DOUBLES, DOUBLES, DOUBLES)
EFFECTS = types.float64(INTEGERS, DOUBLES, DOUBLES, DOUBLES, types.int64)

malloc = types.ExternalFunction("malloc", DOUBLES(types.intp))
free = types.ExternalFunction("free", types.void(DOUBLES))


def c_function(signature: Any) -> Any:
    return numba.cfunc(signature, error_model="numpy", fastmath={"contract"})


def _pointer_from_address(pointer: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return intrinsic(lambda _context, address: (pointer(types.int64), emit))


doubles_at = _pointer_from_address(DOUBLES)
integers_at = _pointer_from_address(INTEGERS)


@intrinsic
def advance(_context: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda _c, builder, _s, args: builder.gep(args[0], [args[1]])


def _caller(signature: Any) -> Any:
    """Calls the C function at an address, with a tuple of arguments."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [context.get_value_type(kind) for kind in signature.args])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), cgutils.unpack_tuple(builder, args[1]))

    return intrinsic(
        lambda _context, address, arguments: (types.float64(types.int64, types.Tuple(signature.args)), emit)
    )


call_rows = _caller(ROWS)
call_effects = _caller(EFFECTS)


@inlined
def dot(first: Any, second: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total = accumulate(total, first[i] * second[i])
    return total


@inlined
def add_multiple(target: Any, factor: float, source: Any, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]
