"""The loop of ``bound_cholesky`` over its matrices."""

from typing import Any

from bayesreg.bayes.kernel import sparse_cholesky as sparse
from bayesreg.bayes.kernel.bound_cholesky import FACTORIZE, PULL_BACK, SOLVE, CholeskyCall
from bayesreg.bayes.kernel.pointers import record_function
from bayesreg.bayes.kernel.tables import RecordTable


def cholesky(calls: RecordTable[CholeskyCall]) -> float:
    call = calls[0]
    starts, rows, count = call.starts, call.rows, call.sparse_columns
    size, matrices = len(starts) - 1, len(call.factors) // len(rows)
    for k in range(matrices):
        factor, share = call.factors[k * len(rows) : (k + 1) * len(rows)], len(call.operands) // matrices
        operands = call.operands[k * share : (k + 1) * share]
        if call.operation == FACTORIZE:
            sparse.factorize(starts, rows, count, factor, size)
        elif call.operation == PULL_BACK:
            sparse.pull_back(starts, rows, count, factor, operands, size)
        else:
            for side in range(share // size):
                x = operands[side * size : (side + 1) * size]
                if call.operation == SOLVE:
                    sparse.solve(starts, rows, count, factor, x)
                else:
                    sparse.solve_transposed(starts, rows, count, factor, x, x)
    return 0.0


def compile_cholesky() -> tuple[Any, None]:
    return record_function(cholesky, CholeskyCall), None
