"""Bootstraps of least squares. With Q an orthonormal basis and e the residuals, none refits from the rows.

Cases: a resample's cross-products of [Q e] are its counts times each row's products, one matrix
multiplication for a whole batch. They are close to the identity, so Cholesky loses no accuracy on them.
Fixed design: new errors move the coefficients by Q'e*, and leave |e*|^2 - |Q'e*|^2.
"""

from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.classical import resampling
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import effects
from bayesreg.classical.resampling import Plan
from bayesreg.classical.sandwich import cluster_factor
from bayesreg.classical.weighted_rows import rotated_rows
from bayesreg.classical.widening import leading_clusters

_SINGULAR = 1e-11
_MAX_PRODUCT_CELLS = 30_000_000


class LinearBootstrap:
    """Each batch gives a row a resample: the parameters, then R². A singular resample's row is NaN."""

    def __init__(self, fit: Estimates, plan: Plan) -> None:
        spec = fit.spec
        self.plan, self.qr, self.estimate = plan, spec.factorization, fit.values
        self.intercept, self.effects, self.df = spec.design.mean.layout.terms.intercept, effects(spec), fit.df_residual
        self.basis, self.residuals = rotated_rows(spec)
        self.rows, self.count = self.basis.shape
        self.units = plan.clusters.count if plan.clusters else self.rows
        self.frequencies = np.broadcast_to(spec.response.frequencies, self.rows)
        self.unit_cases = None if plan.clusters else spec.frequencies
        self.leading = leading_clusters(fit)
        self.cluster_scale = cluster_factor(spec, plan.clusters) if plan.clusters else 1.0
        self.anchor = resampling.anchor(fit)
        self.products = self._unit_products() if plan.method == "cases" else None

    def batches(self) -> list[tuple[int, int]]:
        if self.plan.method == "parametric":
            return self.plan.batches(self.count)
        # Several resamples a batch, so that the rows' products are read from memory once for all of them.
        width = max(self.units, self.count**2)
        return self.plan.batches(width, least=int(np.clip(4_000_000 // width, 1, 16)))

    def __call__(self, batch: tuple[int, int]) -> Array:
        rng, size = self.plan.rng(batch[0]), batch[1]
        if self.plan.method == "cases":
            counts = self._multiplicities(rng, size)
            return self._from_cross_products(self._cross_products(counts))
        if self.plan.method == "parametric":
            # For normal errors these two are the whole effect of new errors, and are independent.
            sigma = self.estimate[-1]
            return self._summary(
                sigma * rng.standard_normal((size, self.count)), sigma**2 * rng.chisquare(self.df, size)
            )
        if self.plan.method == "wild":
            totals = self._multipliers(*batch) @ self._wild_rows
            return self._summary(totals[:, :-1], self.qr.residual_norm**2 * np.exp(totals[:, -1]))
        errors = self._residual_errors(rng, size)
        moves = errors @ self.basis
        return self._summary(moves, np.einsum("ij,ij->i", errors, errors) - np.einsum("ij,ij->i", moves, moves))

    def first_resamples(self, count: int) -> Array:
        """Resamples by rows: for cases how often each row was taken, and otherwise its new weighted error."""
        found: list[Array] = []
        for number, size in self.batches():
            rng, method = self.plan.rng(number), self.plan.method
            if method == "parametric":
                found += [self._normal_errors(row, number) for row in self((number, size))[: count - len(found)]]
            elif method == "residual":
                found += list(self._residual_errors(rng, size))
            else:
                cases = method == "cases"
                drawn = self._multiplicities(rng, size) if cases else self._multipliers(number, size)
                drawn = drawn[:count]
                by_row = drawn[:, self.plan.clusters.codes] if self.plan.clusters else drawn
                found += list(by_row * (self.frequencies if cases else self._wild_residuals))
            if len(found) >= count:
                break
        return np.array(found[:count])

    def _multiplicities(self, rng: np.random.Generator, size: int) -> Array:
        return resampling.multiplicities(rng, size, self.units, self.unit_cases)

    def _multipliers(self, number: int, size: int) -> Array:
        """Resamples by units: what multiplies their residuals in the wild bootstrap."""
        multipliers = resampling.signs(self.plan.rng(number), size, self.units)
        if len(self.leading):
            multipliers[:, self.leading] = self.plan.multipliers(number, size, len(self.leading))
        return multipliers

    def _normal_errors(self, resample: Array, number: int) -> Array:
        """Errors that have exactly this resample's coefficients and sigma."""
        change = resample[: self.count] - self.estimate[: self.count]
        move = self.qr.triangle[:-1, :-1] @ (change + (change @ self.qr.shift) * self.qr.constant)
        rng = np.random.default_rng([self.plan.seed, number, *resample[-2:-1].view(np.uint64)])
        noise = rng.standard_normal(int(self.rows))
        noise -= self.basis @ (noise @ self.basis)
        return self.basis @ move + noise * resample[-2] * np.sqrt(self.df) / np.linalg.norm(noise)

    @cached_property
    def error_pool(self) -> Array:
        """Residuals freed of the shrinking that leverage causes, centred, and scaled to sigma."""
        room = 1 - np.einsum("ij,ij->i", self.basis, self.basis)
        pool = (self.residuals / np.sqrt(np.maximum(room, 1e-10)))[room > 1e-10]
        pool = pool - pool.mean()
        return pool * self.estimate[-1] / max(float(pool.std()), 1e-300)

    def _residual_errors(self, rng: np.random.Generator, size: int) -> Array:
        return self.error_pool.take(rng.integers(0, len(self.error_pool), (size, self.rows)), mode="clip")

    @cached_property
    def _wild_residuals(self) -> Array:
        if self.plan.clusters is not None:
            return self.residuals * self.cluster_scale
        return self.residuals / np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", self.basis, self.basis), 1e-10))

    @cached_property
    def _wild_rows(self) -> Array:
        # Flipping signs leaves the squared residuals as they were, so sigma's own score is flipped as well.
        squares = self.residuals**2
        rows = np.column_stack(
            [self.basis * self._wild_residuals[:, None], (squares - squares.mean()) / max(squares.sum(), 1e-300)]
        )
        return self.plan.clusters.totals(rows) if self.plan.clusters else rows

    @cached_property
    def _columns(self) -> Array:
        return np.column_stack([self.basis, self.residuals])

    def _row_products(self, rows: slice) -> Array:
        """The lower triangle of each row's outer product, then its number of cases."""
        columns = np.ascontiguousarray(self._columns[rows].T)
        products = np.ones(((self.count + 1) * (self.count + 2) // 2 + 1, columns.shape[1]))
        for j, column in enumerate(columns):
            np.multiply(columns[: j + 1], column, out=products[j * (j + 1) // 2 :][: j + 1])
        products[-1] = self.frequencies[rows]
        return products.T

    def _unit_products(self) -> Array | None:
        width, clusters = (self.count + 1) * (self.count + 2) // 2 + 1, self.plan.clusters
        if self.units * width > _MAX_PRODUCT_CELLS:
            return None
        if clusters is None:
            return self._row_products(slice(None))
        parts = blocks(self.rows, width, _MAX_PRODUCT_CELLS // 4)
        return sum((clusters.totals(self._row_products(part), part) for part in parts), np.zeros((self.units, width)))

    def _cross_products(self, counts: Array) -> Array:
        if self.products is not None:
            return counts @ self.products
        found = []
        for by_unit in counts:
            by_row = by_unit[self.plan.clusters.codes] if self.plan.clusters else by_unit
            taken = np.flatnonzero(by_row)
            found.append(self._summed_products(taken, by_row[taken]))
        return np.array(found)

    def _summed_products(self, taken: Indices, counts: Array) -> Array:
        gram = np.zeros((self.count + 1,) * 2, order="F")
        for block in blocks(len(taken), self.count + 1, max(50_000, 500 * self.count)):
            scaled = self._columns.take(taken[block], axis=0)
            scaled *= np.sqrt(counts[block])[:, None]
            gram += scaled.T @ scaled
        return np.append(gram[np.tril_indices(self.count + 1)], counts @ self.frequencies[taken])

    def jackknife(self) -> Array:
        """The same summary with each row, or each cluster, left out in turn."""
        if self.unit_cases is not None:
            kept = resampling.cases_left_out(self.unit_cases, self.plan.seed)
            return self._from_cross_products(np.vstack([self._cross_products(each[None]) for each in kept]))
        width, clusters = (self.count + 1) ** 2, self.plan.clusters
        total = self._cross_products(np.ones((1, self.units)))
        found = []
        for block in blocks(self.units, width, 2_000_000):
            if self.products is not None:
                left_out = self.products[block]
            elif clusters is None:
                left_out = self._row_products(block)
            else:
                left_out = np.array(
                    [self._summed_products(rows, np.ones(len(rows))) for rows in clusters.members[block]]
                )
            found.append(self._from_cross_products(total - left_out))
        return np.vstack(found)

    def _from_cross_products(self, packed: Array) -> Array:
        count = self.count
        lower = np.zeros((count + 1, count + 1, len(packed)))
        lower[np.tril_indices(count + 1)] = packed.T[:-1]
        lower[:count, :count] += self.anchor[:, :, None]
        # Cholesky across the batch. LAPACK's would give up on all of it for one singular resample.
        for j in range(count):
            lower[j:, j] -= np.einsum("ikb,kb->ib", lower[j:, :j], lower[j, :j])
            lower[j:, j] /= np.sqrt(np.where(lower[j, j] > _SINGULAR, lower[j, j], np.nan))
        projected = lower[count, :count]
        moves = projected.copy()
        for j in reversed(range(count)):
            moves[j] = (moves[j] - np.einsum("kb,kb->b", lower[j + 1 : count, j], moves[j + 1 :])) / lower[j, j]
        explained = projected + np.einsum("kjb,k->jb", lower[:count, :count], self.effects)
        residual = lower[count, count] - np.einsum("kb,kb->b", projected, projected)
        return self._summary(moves.T, residual, explained.T, packed[:, -1] - count)

    def _summary(self, moves: Array, residual: Array, explained: Array | None = None, df: Array | None = None) -> Array:
        explained = (self.effects + moves if explained is None else explained)[:, self.intercept :]
        model, residual = np.einsum("ij,ij->i", explained, explained), np.maximum(residual, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            sigma = np.sqrt(residual / (self.df if df is None else df))
            coefficients = self.estimate[:-1] + self.qr.uncenter(moves @ self.qr.inverse.T)
            return np.column_stack([coefficients, sigma, model / np.maximum(model + residual, 1e-300)])
