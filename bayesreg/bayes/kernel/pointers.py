"""Raw memory for kernels, which run on the sampler's threads without Python or Numba's runtime."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

DOUBLES = types.CPointer(types.float64)
INTEGERS = types.CPointer(types.int64)
ROWS = types.float64(types.int64, types.int64, types.int64, DOUBLES, DOUBLES, DOUBLES, DOUBLES)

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


@intrinsic
def call_rows(
    _context: Any, address: Any, n: Any, stride: Any, eta: Any, data: Any, shared: Any, shared_gradient: Any
) -> Any:
    """Call the compiled density at ``address``."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [context.get_value_type(kind) for kind in ROWS.args])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), [ir.IntType(64)(0), *args[1:]])

    return types.float64(*ROWS.args), emit
