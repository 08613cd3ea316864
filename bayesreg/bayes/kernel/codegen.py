"""Print one row's log density, and PyTensor's gradient of it, as a loop that Numba can compile.

For ``pm.logp(pm.Normal.dist(eta, sigma), y)`` the loop is, in outline::

    def row_loop(calls):
        prepare, rows, stride, etas, data, shared, shared_gradient = calls[0]
        if prepare:                      # once a fit: what depends on the data alone
            ...
        v1 = log(shared[0])              # once a call: what is the same in every row
        for i in range(rows):            # once a row: no calls, no branches, no allocation
            v2 = (data[stride + i] - etas[i]) / shared[0]
            ...
            total += data[i] * logp      # data's first line says how often a row counts
            etas[i] = data[i] * slope
        return total

A second predictor is ``etas[BLOCK + i]``. At a fixed distance in one buffer, LLVM can see that no two overlap.
Compiling the same graph in PyTensor's own Numba mode allocates an array for each operation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph import FunctionGraph, rewrite_graph
from pytensor.graph.basic import Constant
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor.elemwise import Elemwise

from bayesreg.bayes.kernel.layout import BLOCK, RowsCall
from bayesreg.bayes.kernel.native import KernelUnavailable, RowShape

_INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "AND": "&", "OR": "|",
    "LT": "<", "GT": ">", "LE": "<=", "GE": ">=", "EQ": "==", "NEQ": "!=",
}  # fmt: skip
_CALLS = {
    "Abs": "abs", "Sqrt": "sqrt", "Sign": "np.sign", "Switch": "select",
    "Exp": "exp", "Expm1": "expm1", "Log": "log", "Log1p": "log1p", "Log1mexp": "log1mexp",
    "Softplus": "softplus", "Sigmoid": "sigmoid", "GammaLn": "gammaln", "Psi": "digamma",
    "Erfc": "erfc", "Erfcx": "erfcx",
    "GammaLnRemainder": "gammaln_remainder", "GammaLnRemainderSlope": "gammaln_remainder_slope",
    "GammaLogOdds": "gamma_log_odds", "BetaLogOdds": "beta_log_odds",
}  # fmt: skip
_FORMS = {
    "Neg": "-{0}", "Sqr": "{0} * {0}", "Reciprocal": "1.0 / {0}", "TrueDiv": "{0} / {1}", "Pow": "{0} ** {1}",
    "Identity": "{0}", "Second": "{1}", "Cast": "1.0 * {0}", "Invert": "not {0}",
    "IsNan": "{0} != {0}", "IsInf": "abs({0}) == np.inf", "HeldMaximum": "select({0} > {1}, {0}, {1})",
}  # fmt: skip

# What a value depends on, as bits; a value that mixes them, or uses a predictor, is computed in the row loop.
_CONSTANT, _DATA, _SHARED, _ROW = range(4)


def loop_source(
    log_density: Callable[..., Any], predictor_count: int, data_count: int, shared_count: int
) -> tuple[str, RowShape]:
    """Source of ``row_loop``, and what it reads.

    ``log_density(etas, data, shared)`` gets three lists of scalars: the row's linear predictors, the row's data, and
    the parameters that all rows share.
    """
    etas, data, shared = ([pt.dscalar() for _ in range(count)] for count in (predictor_count, data_count, shared_count))
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):  # Folding constants needs no compiler.
        graph = _with_gradient(log_density(list(etas), list(data), list(shared)), [*etas, *shared], data)
    printer = _Printer(predictor_count, data_count, shared_count)
    source = printer.source(graph)
    return source, RowShape(predictor_count, data_count, shared_count, data_lines=len(printer.stored) + 1)


def _with_gradient(logp: Any, parameters: Sequence[Any], data: Sequence[Any]) -> FunctionGraph:
    # Priors are validated when made, and the change of variables keeps parameters in their support.
    logp = rewrite_graph(logp, include=(), custom_rewrite=in2out(local_remove_check_parameter))
    # Stabilise before differentiating: the gradient of a naive log(sigmoid(x)) is NaN in the tails.
    logp = rewrite_graph(logp, include=("canonicalize", "stabilize"))
    slopes = pytensor.grad(logp, list(parameters), disconnected_inputs="ignore")
    graph = FunctionGraph([*parameters, *data], [logp, *slopes], clone=True)
    rewrite_graph(graph, include=("canonicalize", "stabilize", "specialize"))
    return graph


def _literal(value: Any) -> str:
    if value.dtype == bool:
        return str(bool(value))
    number = float(value)
    return f"({number!r})" if np.isfinite(number) else f"({'-' if number < 0 else ''}np.{abs(number)})"


@dataclass(frozen=True)
class _Value:
    """A Python name or literal, what it depends on, and whether it is true-or-false."""

    text: str
    stage: int = _CONSTANT
    flag: bool = False


class _Printer:
    """Sorts a graph's operations by how often they must run, and prints each once."""

    def __init__(self, predictor_count: int, data_count: int, shared_count: int) -> None:
        self.lines: dict[int, list[str]] = {_CONSTANT: [], _DATA: [], _SHARED: [], _ROW: []}
        self.defined: dict[tuple[int, str, bool], _Value] = {}  # PyTensor's rewrites leave some work in twice.
        data = [self.define(_DATA, f"data[{line} * stride + i]") for line in range(1, data_count + 1)]
        self.stored = {value: line for line, value in enumerate(data, start=1)}
        shared = [self.define(_SHARED, f"shared[{index}]") for index in range(shared_count)]
        self.etas = [f"etas[{index * BLOCK} + i]" for index in range(predictor_count)]
        self.inputs = [*(self.define(_ROW, eta) for eta in self.etas), *shared, *data]

    def define(self, stage: int, expression: str, flag: bool = False) -> _Value:
        if (stage, expression, flag) not in self.defined:
            self.defined[stage, expression, flag] = value = _Value(f"v{len(self.defined)}", stage, flag)
            self.lines[stage].append(f"{value.text} = {expression}")
        return self.defined[stage, expression, flag]

    def read(self, value: _Value, stage: int) -> str:
        """How a line at ``stage`` names the value. What the row loop takes from the data alone gets a line of data."""
        if (value.stage, stage) != (_DATA, _ROW):
            return value.text
        if value not in self.stored:
            self.stored[value] = len(self.stored) + 1
            self.lines[_DATA].append(f"data[{self.stored[value]} * stride + i] = {value.text}")
        cell = f"data[{self.stored[value]} * stride + i]"
        return f"({cell} != 0.0)" if value.flag else cell

    def graph(self, graph: Any, inputs: list[_Value]) -> list[_Value]:
        values = dict(zip(graph.inputs, inputs, strict=True))

        def value(variable: Any) -> _Value:
            return _Value(_literal(variable.data)) if isinstance(variable, Constant) else values[variable]

        for node in graph.toposort():
            operation = node.op.scalar_op if isinstance(node.op, Elemwise) else node.op
            name, arguments = type(operation).__name__, [value(variable) for variable in node.inputs]
            if name == "Composite":
                values.update(zip(node.outputs, self.graph(operation.fgraph, arguments), strict=True))
            else:
                values[node.outputs[0]] = self.operation(name, arguments, node.outputs[0].dtype == "bool")
        return [value(output) for output in graph.outputs]

    def operation(self, name: str, arguments: list[_Value], flag: bool) -> _Value:
        stage = int(np.bitwise_or.reduce([argument.stage for argument in arguments]))
        if name == "TrueDiv" and stage == _ROW and arguments[1].stage == _SHARED:
            # A division costs several multiplications, and this divisor is the same in every row.
            name, arguments = "Mul", [arguments[0], self.define(_SHARED, f"1.0 / {arguments[1].text}")]
        expression = _expression(name, [self.read(argument, stage) for argument in arguments])
        return self.define(stage, f"({expression}) != 0.0" if flag and name in ("Switch", "Cast") else expression, flag)

    def source(self, graph: FunctionGraph) -> str:
        logp, *slopes = (self.read(value, _ROW) for value in self.graph(graph, self.inputs))
        eta_slopes, shared_slopes = slopes[: len(self.etas)], slopes[len(self.etas) :]
        sums = [logp, *shared_slopes]
        row = [*self.lines[_ROW], "count = data[i]"]
        row += [f"sum{k} = accumulate(sum{k}, count * {term})" for k, term in enumerate(sums)]
        row += [f"{eta} = count * {slope}" for eta, slope in zip(self.etas, eta_slopes, strict=True)]
        body = [
            f"{', '.join(RowsCall._fields)} = calls[0]",
            *self.lines[_CONSTANT],
            "if prepare:",
            "    for i in range(rows):",
            *(f"        {line}" for line in self.lines[_DATA] or ["pass"]),
            "    return 0.0",
            *self.lines[_SHARED],
            *(f"sum{k} = 0.0" for k in range(len(sums))),
            "for i in range(rows):",
            *(f"    {line}" for line in row),
            *(f"shared_gradient[{k}] += sum{k + 1}" for k in range(len(shared_slopes))),
            "return sum0",
        ]
        return "\n    ".join(["def row_loop(calls):", *body])


def _expression(operation: str, arguments: list[str]) -> str:
    if operation in _INFIX:
        return f" {_INFIX[operation]} ".join(arguments)
    if operation in _CALLS:
        return f"{_CALLS[operation]}({', '.join(arguments)})"
    if operation in _FORMS:
        return _FORMS[operation].format(*arguments)
    raise KernelUnavailable(f"The density uses PyTensor's operation {operation}, which the kernel has no form of.")
