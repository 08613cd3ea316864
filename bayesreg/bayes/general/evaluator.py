"""Run a PyTensor graph as a list of NumPy calls, with neither Numba nor a C compiler.

PyTensor's own Python mode checks every operand, and applies some functions one element at a time. Here the common
operations go straight to NumPy, and any other is left to PyTensor.
"""

import functools
import operator
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesreg.families.links import NUMERIC

# Fused and in-place operations, and calls to BLAS, pay only in compiled code.
_NOT_FOR_NUMPY = ("fusion", "inplace", "cxx_only", "BlasOpt", "local_pow_to_nested_squaring")
# By the name of PyTensor's scalar operation, for those that do not name a NumPy function themselves.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Softplus": NUMERIC.softplus,
    "Log1mexp": NUMERIC.log1mexp,
    "GammaLnRemainder": NUMERIC.gammaln_remainder,
}
_CHAINED = {"Add": operator.add, "Mul": operator.mul}  # These take any number of operands.


def with_data_fixed(outputs: Sequence[Any]) -> list[Any]:
    """With each shared variable's present value in its place."""
    import pytensor.tensor as pt
    from pytensor.compile import SharedVariable
    from pytensor.graph import clone_replace, graph_inputs

    shared = [each for each in graph_inputs(outputs) if isinstance(each, SharedVariable)]
    return clone_replace(list(outputs), {each: pt.constant(each.get_value()) for each in shared})


class NumpyFunction:
    """The ``outputs`` as a function of the ``inputs``. The model's data are fixed at their present values."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], *, rewrites: bool = True) -> None:
        from pytensor.compile.mode import Mode
        from pytensor.graph import FunctionGraph

        graph = FunctionGraph(list(inputs), with_data_fixed(outputs))
        # A parameter out of its range then gives a density of zero, and not an exception.
        mode = Mode("py", "fast_run").including("local_check_parameter_to_ninf_switch").excluding(*_NOT_FOR_NUMPY)
        if rewrites:
            mode.optimizer.rewrite(graph)

        nodes = graph.toposort()
        slots = {variable: slot for slot, variable in enumerate(graph.variables | set(graph.inputs))}
        self._constants = [getattr(variable, "data", None) for variable in slots]
        self._inputs, self._outputs = ([slots[each] for each in side] for side in (graph.inputs, graph.outputs))
        self._steps: list[tuple[Callable[..., Any], list[int], int]] = []
        for node in nodes:
            reads = [slots[each] for each in node.inputs]
            if (function := _in_numpy(node)) is not None:
                self._steps.append((function, reads, slots[node.outputs[0]]))
                continue
            together = len(self._constants)
            self._constants.append(None)
            self._steps.append((_in_pytensor(node), reads, together))
            for number, output in enumerate(node.outputs):
                if output in slots:
                    self._steps.append((operator.itemgetter(number), [together], slots[output]))

    def __call__(self, *arguments: Any) -> list[Any]:
        values = self._constants.copy()
        for slot, argument in zip(self._inputs, arguments, strict=True):
            values[slot] = np.asarray(argument)
        read = values.__getitem__
        with np.errstate(all="ignore"):
            for function, reads, slot in self._steps:
                values[slot] = function(*map(read, reads))
        return [values[slot] for slot in self._outputs]


def _in_numpy(node: Any) -> Callable[..., Any] | None:
    operation, kind = node.op, type(node.op).__name__
    if kind == "Elemwise":
        return _elementwise(node)
    if kind == "Sum" and node.inputs[0].dtype == "float64":
        return functools.partial(np.add.reduce, axis=operation.axis)
    if kind == "Dot":
        return np.dot
    if kind == "SpecifyShape":
        return lambda values, *_: values
    if kind == "DimShuffle":
        order = (*operation.drop, *operation.shuffle)
        index = (*(0 for _ in operation.drop), *(None if k == "x" else slice(None) for k in operation.new_order))
        return lambda values: values.transpose(order)[index]
    return None


def _elementwise(node: Any) -> Callable[..., Any] | None:
    scalar, types = node.op.scalar_op, {each.dtype for each in node.inputs}
    kind, dtype = type(scalar).__name__, node.outputs[0].dtype
    if kind == "Cast":
        return functools.partial(np.asarray, dtype=dtype)
    if kind == "Second":
        return lambda like, values: np.broadcast_arrays(like, values)[1]
    if dtype != "bool" and dtype not in types:  # NumPy might choose another type for the result.
        return None
    if kind in _CHAINED:
        combine = _CHAINED[kind]
        return combine if len(node.inputs) == 2 else lambda *operands: functools.reduce(combine, operands)
    if kind in _ELEMENTWISE:
        return _ELEMENTWISE[kind]
    if getattr(scalar, "impl_takes_arrays", False):
        return scalar.impl
    name, arity, _ = getattr(scalar, "nfunc_spec", ("", None, None))
    return pkgutil.resolve_name(name if "." in name else f"numpy.{name}") if arity == len(node.inputs) else None


def _in_pytensor(node: Any) -> Callable[..., list[Any]]:
    from pytensor.compile.builders import OpFromGraph

    if isinstance(node.op, OpFromGraph):  # It would compile its inner graph by itself, with Numba.
        inner = node.op.fgraph.unfreeze() if hasattr(node.op.fgraph, "unfreeze") else node.op.fgraph
        # Rewriting the inside of an operation such as softmax would find that operation again, without end.
        return NumpyFunction(inner.inputs, inner.outputs, rewrites=not hasattr(node.op, "build_inner_graph"))
    node.op.prepare_node(node, None, None, "py")
    is_array = [hasattr(each.type, "ndim") and hasattr(each.type, "broadcastable") for each in node.inputs]

    def perform(*arguments: Any) -> list[Any]:
        results: list[list[Any]] = [[None] for _ in node.outputs]
        operands = [np.asarray(each) if array else each for each, array in zip(arguments, is_array, strict=True)]
        node.op.perform(node, operands, results)
        return [result[0] for result in results]

    return perform
