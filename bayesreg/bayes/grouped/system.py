"""The sparse matrix K of ``kernel.effects``: its pattern, and the data's quadratic on it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.grouped.basis import CoefficientBasis
from bayesreg.bayes.grouped.curvature import RowQuadratics
from bayesreg.bayes.grouped.sparsity import filled_pattern, on_pattern
from bayesreg.bayes.kernel.bound_effects import Pattern
from bayesreg.bayes.kernel.layout import TermRecord, ThetaLayout
from bayesreg.bayes.kernel.target import LinearInput
from bayesreg.bayes.rows import ReducedRows
from bayesreg.parts.terms import GroupEffects
from bayesreg.parts.transforms import CorrelationMatrix
from bayesreg.spec import Spec

# Operations that factorising K may take: in any case, and for each row. An exact K saves more, so may cost more.
_LEAST_BUDGET, _BUDGET_PER_ROW, _EXACT_BUDGET_PER_ROW = 1e6, 40, 400


def largest_first(spec: Spec) -> list[GroupEffects]:
    return sorted(spec.groups, key=lambda group: -group.count)


@dataclass(frozen=True)
class PredictorInX:
    """One linear predictor as Z u + columns a + offset. Row i of Z has ``values[i]`` at ``places[i]`` among u."""

    places: Indices
    values: Array
    columns: Array
    offset: Array

    def z(self, effect_count: int, values: Array | None = None) -> sparse.csr_array:
        """Z, or a matrix of its pattern with other ``values``."""
        rows, width = self.places.shape
        entries = (self.values if values is None else values).ravel()
        return sparse.csr_array((entries, self.places.ravel(), np.arange(rows + 1) * width), shape=(rows, effect_count))


class EffectsSystem:
    """``is_whole`` says that K has every entry that it should. Otherwise those that would fill it in are dropped."""

    def __init__(self, spec: Spec, rows: ReducedRows, basis: CoefficientBasis, *, may_be_exact: bool) -> None:
        self.basis, self.groups, self.may_be_exact = basis, largest_first(spec), may_be_exact
        firsts = np.cumsum([0, *(group.count for group in self.groups)]).tolist()
        self.effect_count: int = firsts[-1]
        self.terms = [
            TermRecord(group.term.width, len(group.term.levels), first, basis.place_of[group.sds.start])
            for group, first in zip(self.groups, firsts, strict=False)
        ]
        self.predictors = [self._in_x(spec, rows, number) for number in range(len(spec.predictors))]
        self._zs = [predictor.z(self.effect_count) for predictor in self.predictors]
        self.pattern, self.is_whole = self._pattern(len(rows.y))
        self.prior_gram = basis.prior_gram()
        border = np.vstack([np.zeros((self.effect_count, len(self.prior_gram))), self.prior_gram])
        self.prior_values = on_pattern(self.pattern, sparse.csc_array((self.effect_count,) * 2), border)

    def _in_x(self, spec: Spec, rows: ReducedRows, number: int) -> PredictorInX:
        predictor, part = spec.predictors[number], rows.encoded.predictors[number]
        places, values = [np.empty((len(part), 0), dtype=np.intp)], [np.empty((len(part), 0))]
        for group, term in zip(self.groups, self.terms, strict=True):
            if group in predictor.groups:
                group_rows = part.groups[predictor.groups.index(group)]
                assert group_rows is not None
                places.append(term.first_effect + group_rows.levels[:, None] * term.width + np.arange(term.width))
                values.append(group_rows.values)
        coefficients = predictor.coefficients.places
        columns, offset = part.matrix @ self.basis.axes[coefficients], part.matrix @ self.basis.origin[coefficients]
        return PredictorInX(np.hstack(places), np.hstack(values), columns, part.offset + offset)

    def _pattern(self, row_count: int) -> tuple[Pattern, bool]:
        count, border = self.effect_count, self.basis.width + 1
        blocks = [sparse.kron(sparse.eye_array(term.levels), np.ones((term.width,) * 2)) for term in self.terms]
        within_levels = sparse.block_diag(blocks, "csc")
        within_levels.eliminate_zeros()
        touched: sparse.csr_array = sum(
            predictor.z(count, np.ones_like(predictor.values)) for predictor in self.predictors
        )

        def lower(matrix: sparse.sparray) -> sparse.csc_array:
            return sparse.csc_array(sparse.tril(matrix, format="csc")).sorted_indices()

        # Crossed terms fill the factor in. Past some size a cruder K and more leapfrog steps are cheaper.
        budget = _LEAST_BUDGET + (_EXACT_BUDGET_PER_ROW if self.may_be_exact else _BUDGET_PER_ROW) * row_count
        budget += count * border**2
        if len(self.terms) == 1:  # One term leaves no fill.
            budget = np.inf
        size = count + border
        pattern = filled_pattern(lower(within_levels + touched.T @ touched), np.full(count, count), size, budget)
        if pattern is not None:
            return pattern, True
        tails = np.where(np.arange(count) < self.groups[0].count, count, size - 1)
        pattern = filled_pattern(lower(within_levels), tails, size, np.inf)
        assert pattern is not None
        return pattern, False

    def inputs(self) -> list[LinearInput]:
        """The predictors, for the kernel."""
        layout = ThetaLayout(len(self.basis.moved), latent=self.pattern.size - len(self.basis.outer_places) - 1)
        inputs = []
        for each in self.predictors:
            used = np.flatnonzero(each.columns.any(axis=0))
            effects = (layout.x(each.places), each.values)
            inputs.append(LinearInput(layout.x(self.effect_count + used), each.columns[:, used], each.offset, effects))
        return inputs

    def etas(self, x: Array) -> Array:
        """Predictors by rows; with a last axis of draws, if x has one."""
        u, a = x[: self.effect_count], x[self.effect_count :][: len(self.basis.origin)]
        pairs = zip(self._zs, self.predictors, strict=True)
        return np.array([((z @ u + each.columns @ a).T + each.offset).T for z, each in pairs])

    def quadratic(self, rows: RowQuadratics, theta: Array) -> Array:
        """On the pattern, the matrix Q for which the rows' log likelihood is about -x'Qx / 2.

        With A = [Z columns] and W, e and s as in ``RowQuadratics``, Q is [A'WA, -A'p; -p'A, c], where
        p = W (e - offset) + s. The constant c counts only for normal errors, where it is p'p / W.
        """
        predictors = (
            self.predictors if rows.threshold_shares is None else [self._with_thresholds(rows.threshold_shares, theta)]
        )
        count, width = self.effect_count, predictors[0].columns.shape[1]
        distances = rows.etas - np.array([each.offset for each in predictors])
        pulls = np.einsum("jki,ki->ji", rows.weights, distances) + rows.scores
        among, border = sparse.csr_array((count, count)), np.zeros((self.pattern.size, self.basis.width + 1))
        for j, (first, first_z) in enumerate(zip(predictors, self._zs, strict=True)):
            for k, (second, second_z) in enumerate(zip(predictors, self._zs, strict=True)):
                if (weights := rows.weights[j, k]).any():
                    weighted = first.z(count, first.values * weights[:, None]).T
                    among = among + weighted @ second_z
                    border[:count, :width] += weighted @ second.columns
                    border[count : count + width, :width] += (first.columns.T * weights) @ second.columns
            border[:count, -1] -= first_z.T @ pulls[j]
            border[count : count + width, -1] -= pulls[j] @ first.columns
        border[-1, :width] = border[count : count + width, -1]
        border[-1, -1] = pulls[0] @ (pulls[0] / np.maximum(rows.weights[0, 0], 1e-300)) if self.may_be_exact else 0.0
        values = on_pattern(self.pattern, among, border)
        return values if self.is_whole else self._recentred(values, among, border, theta)

    def _with_thresholds(self, shares: Array, theta: Array) -> PredictorInX:
        """The mean's predictor, less what the thresholds' moves from their values in ``theta`` amount to."""
        (mean,), unread = self.predictors, np.zeros((len(shares), len(self.basis.linked)))
        offset = mean.offset + shares @ theta[self.basis.threshold_places]
        return replace(mean, columns=np.hstack([mean.columns, unread, -shares]), offset=offset)

    def _recentred(self, values: Array, among: sparse.sparray, border: Array, theta: Array) -> Array:
        """Entries were dropped, so move the last row until the cruder K has its optimum where the true one does."""
        count, best = self.effect_count, np.append(self._best_x(among, border, theta), 1.0)
        lower = sparse.csc_array((values, self.pattern.rows, self.pattern.starts))
        crude = lower @ best + lower.T @ best - lower.diagonal() * best
        true = np.append(among @ best[:count] + border[:count] @ best[count:], best @ border)
        values[self.pattern.starts[1:-1] - 1] += (true - crude)[:-1]
        return values

    def _best_x(self, among: sparse.sparray, border: Array, theta: Array) -> Array:
        from scipy.sparse.linalg import cg

        precisions = []
        for term in self.terms:
            sds, shares = np.split(theta[term.first_sd :][: term.width * (term.width + 1) // 2], [term.width])
            inverse = np.linalg.inv(sds[:, None] * CorrelationMatrix(term.width).root_from_shares(shares))
            precisions.append(sparse.kron(sparse.eye_array(term.levels), inverse.T @ inverse))
        side, corner = border[: self.effect_count], border[self.effect_count :] + self.prior_gram
        system = sparse.block_array(
            [[among + sparse.block_diag(precisions), side[:, :-1]], [side[:, :-1].T, corner[:-1, :-1]]], format="csr"
        )
        right, jacobi = (
            -np.append(side[:, -1], corner[:-1, -1]),
            sparse.diags_array(1 / np.maximum(system.diagonal(), 1e-100)),
        )
        return cg(system, right, rtol=1e-8, maxiter=2000, M=jacobi)[0]
