"""Memory for kernels, which run on the sampler's threads without Python or Numba's runtime.

This teaches Numba the spans and records of ``tables``. A span is indexed as a bare pointer is, and the compiler drops
a length that nothing reads. With ``BAYESREG_CHECK_BOUNDS=1`` every index and slice is first compared with the length.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayesreg.bayes.kernel.sources import CHECK_BOUNDS
from bayesreg.bayes.kernel.tables import Doubles, field_types
from bayesreg.bayes.kernel.vector_math import accumulate, inlined

_WORD = ir.IntType(64)
_STANDARD_ERROR = 2


class _SpanType(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Span[{getattr(item, 'instance_class', item)}]")


@register_model(_SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: _SpanType) -> None:
        super().__init__(manager, span, [("first", types.CPointer(span.item)), ("length", types.int64)])


def _numba_type(kind: type) -> Any:
    """Of an ``int``, a ``float`` or a record."""
    if kind in (int, float):
        return types.int64 if kind is int else types.float64
    fields = [_SpanType(_numba_type(item)) if container else _numba_type(item) for container, item in field_types(kind)]
    return types.BaseTuple.from_types(fields, kind)


def pointer_to(kind: type) -> Any:
    return types.CPointer(_numba_type(kind))


def c_function(signature: Any) -> Any:
    return numba.cfunc(signature, error_model="numpy", fastmath={"contract"})


def record_function(function: Callable[..., float], arguments: type) -> Any:
    """Compile a function that takes a pointer to one record, for ``call`` and ``tables.call_from_python``."""
    return c_function(types.float64(pointer_to(arguments)))(function)


@intrinsic
def call(_context: Any, address: Any, arguments: Any) -> Any:
    """Call the ``record_function`` at an address."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        record = cgutils.alloca_once_value(builder, args[1])
        function = ir.FunctionType(ir.DoubleType(), [record.type])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), [record])

    return types.float64(types.int64, arguments), emit


@intrinsic
def span_at(_context: Any, pointer: Any, length: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return cgutils.make_anonymous_struct(builder, args)

    return _SpanType(pointer.dtype)(pointer, types.int64), emit


def _check_range(context: Any, builder: Any, start: Any, stop: Any, length: Any) -> None:
    """End the process unless 0 <= start <= stop <= length. No exception could pass through nutpie's threads."""
    if not CHECK_BOUNDS:
        return
    # As unsigned numbers, negative ones are larger than any length.
    outside = builder.or_(builder.icmp_unsigned(">", start, stop), builder.icmp_unsigned(">", stop, length))
    with builder.if_then(outside, likely=False):
        text = f"Out of bounds: [%lld:%lld] of %lld items, in {builder.module.name}\n"
        message, stream = context.insert_const_string(builder.module, text), ir.IntType(32)(_STANDARD_ERROR)
        printer = ir.FunctionType(stream.type, [stream.type, message.type], var_arg=True)
        report = cgutils.get_or_insert_function(builder.module, printer, "dprintf")
        builder.call(report, [stream, message, start, stop, length])
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.VoidType(), []), "abort"), [])


def _item_pointer(context: Any, builder: Any, span: Any, index: Any) -> Any:
    first, length = cgutils.unpack_tuple(builder, span, 2)
    _check_range(context, builder, index, builder.add(index, _WORD(1)), length)
    return builder.gep(first, [index])


@type_callable(len)
def _type_length(_context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, _SpanType) else None


@lower_builtin(len, _SpanType)
def _length(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


@type_callable(operator.getitem)
def _type_read(_context: Any) -> Any:
    def typer(span: Any, index: Any) -> Any:
        if isinstance(span, _SpanType) and isinstance(index, types.Integer):
            return span.item(span, types.int64)
        if isinstance(span, _SpanType) and isinstance(index, types.SliceType) and not index.has_step:
            return span(span, types.slice2_type)
        return None

    return typer


@lower_builtin(operator.getitem, _SpanType, types.Integer)
def _read(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.load(_item_pointer(context, builder, *args))


@lower_builtin(operator.getitem, _SpanType, types.SliceType)
def _slice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    first, length = cgutils.unpack_tuple(builder, args[0], 2)
    part = context.make_helper(builder, signature.args[1], args[1])
    open_ended = builder.icmp_signed("==", part.stop, _WORD(types.int64.maxval))  # As Numba writes a missing stop.
    stop = builder.select(open_ended, length, part.stop)
    _check_range(context, builder, part.start, stop, length)
    return cgutils.make_anonymous_struct(builder, [builder.gep(first, [part.start]), builder.sub(stop, part.start)])


@type_callable(operator.setitem)
def _type_write(_context: Any) -> Any:
    def typer(span: Any, index: Any, value: Any) -> Any:
        if isinstance(span, _SpanType) and isinstance(index, types.Integer):
            return types.none(span, types.int64, span.item)
        return None

    return typer


@lower_builtin(operator.setitem, _SpanType, types.Integer, types.Any)
def _write(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    builder.store(args[2], _item_pointer(context, builder, args[0], args[1]))
    return context.get_dummy_value()


malloc = types.ExternalFunction("malloc", pointer_to(float)(types.intp))
free = types.ExternalFunction("free", types.void(pointer_to(float)))


@inlined
def dot(first: Doubles, second: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total = accumulate(total, first[i] * second[i])
    return total


@inlined
def add_multiple(target: Doubles, factor: float, source: Doubles, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]
