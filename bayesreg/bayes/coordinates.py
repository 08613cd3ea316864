"""Take a posterior's draws back to the coordinates in which the kernel gives its density, and where it is near normal.

A point is the free values of the parameters that NUTS moves, less the fixed ones, and then any standardised effects z.
Sampling goes from points to values, and keeps only the values; this is the way back.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, blocks
from bayesreg.bayes.few_rows import few_rows_problem
from bayesreg.bayes.grouped.basis import CoefficientBasis
from bayesreg.bayes.grouped.system import largest_first
from bayesreg.bayes.kernel.layout import EffectsCall
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.bayes.kernel.tables import call_from_python
from bayesreg.bayes.kernel.target import Target, Whitening
from bayesreg.bayes.plan import SamplingPlan, Unknowns, choose_plan, reduced_rows
from bayesreg.bayes.request import Request
from bayesreg.bayes.rows import with_constants_in_offsets
from bayesreg.bayes.search import find_peaks, problems_for
from bayesreg.bayes.ungrouped import kernel_target
from bayesreg.design.factorization import upper_triangle
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

_USUAL = Request("nutpie", draws=1, chains=1, seed=0)  # Only its choice of plan is read.
_VISITS_IN_A_BATCH = 2_000_000  # Of a row or an effect.


@dataclass(frozen=True)
class _Standardized:
    """Draws by z, and each draw's log |d values / d z|."""

    z: Array
    log_jacobian: Array


class KernelCoordinates:
    """``parameter_count`` of a point's ``dimension`` entries are parameters. Without a kernel, it cannot be made."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.rows = spec, with_constants_in_offsets(spec, reduced_rows(spec))
        plan = choose_plan(spec, _USUAL, likelihood=True)
        self.unknowns = plan.unknowns
        if spec.groups:
            self.basis = CoefficientBasis(spec, self.rows, np.arange(0))
            target, self.moved = _grouped_target(spec, plan), list(self.basis.moved)
        elif plan.unknowns is Unknowns.SIGMA_ALONE:
            problem = few_rows_problem(spec, self.rows)
            target, self.moved = problem.target, list(problem.places)
        else:
            target, self.moved = kernel_target(spec, self.rows), list(range(len(spec.parameters)))
        assert isinstance(target, Target)
        self.target = target
        self.kernel = target.whitened(
            Whitening(np.zeros(target.dimension), np.eye(target.dimension)), with_effects=True
        )
        self.varying = np.flatnonzero(np.append(~target.fixed, np.ones(self.kernel.dimension - target.dimension)))
        self.parameter_count, self.dimension = int(np.count_nonzero(~target.fixed)), len(self.varying)

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log posterior density, up to a constant, and its gradient."""
        whole = np.zeros((len(points), self.kernel.dimension))
        whole[:, self.varying] = points
        parts = blocks(len(points), len(self.rows.y) + self.dimension, _VISITS_IN_A_BATCH)
        found = run_batches("Working out the evidence", lambda part: self.kernel.evaluate(whole[part]), parts)
        heights, gradients = (np.concatenate(each) for each in zip(*found, strict=True))
        return heights, gradients[:, self.varying]

    def points(self, centered: Array) -> Array:
        """Of draws in the priors' coordinates."""
        theta = self._theta(centered)
        free = self.target.unconstrain(theta)[0][:, ~self.target.fixed]
        return np.hstack([free, self._effects(centered, theta).z]) if self.dimension > self.parameter_count else free

    def log_volumes(self, centered: Array) -> Array:
        """What to add to the log density of these draws for that of their points.

        It is the log Jacobian, less the log density of any z that the kernel integrates out.
        """
        theta, target = self._theta(centered), self.target
        total = np.log(target.bounds.slope(theta)).sum(axis=1) + (
            math.log(abs(target.split.power)) if target.split else 0
        )
        if self.unknowns is Unknowns.PARAMETERS:
            return total
        latent = self._effects(centered, theta) if self.spec.groups else self._coefficients(centered, theta)
        if self.dimension == self.parameter_count:
            total += np.sum(latent.z**2 + math.log(2 * math.pi), axis=1) / 2
        return total + latent.log_jacobian

    def _theta(self, centered: Array) -> Array:
        theta = self.spec.blocks.to_sampled(centered[:, : len(self.spec.parameters)])[:, self.moved]
        return np.where(self.target.fixed, self.target.lower, theta)

    def _effects(self, centered: Array, theta: Array) -> _Standardized:
        """z = L'x, as in ``kernel.effects``, whose forward pass leaves L at the start of its scratch space."""
        bound, basis = self.target.groups, self.basis
        assert bound is not None
        record, latent = bound.table[0], bound.latent
        effects = np.hstack([centered[:, group.effects] for group in largest_first(self.spec)])
        solved = latent - effects.shape[1]
        in_basis = np.linalg.solve(basis.axes, (centered[:, self.spec.blocks.coefficients] - basis.origin).T).T
        starts, work = np.asarray(record.starts)[: latent + 1], np.empty(record.work_size)
        rows = np.asarray(record.rows)[: starts[-1]]
        transposed = sparse.csr_array((work[: len(rows)], rows, starts), shape=(latent, bound.size))
        z, log_jacobian = np.empty((len(theta), latent)), np.empty(len(theta))
        for k, free in enumerate(self.target.bounds.to_free(theta)):
            everything = np.concatenate([theta[k], free, np.zeros(latent + bound.size)])
            call_from_python(record.forward, EffectsCall(bound.table, everything, np.empty(0), work))
            x = np.concatenate([effects[k], in_basis[k, :solved], everything[bound.layout.x(latent) :]])
            transposed.data = work[: len(rows)]
            z[k], log_jacobian[k] = transposed @ x, -np.log(work[starts[:-1]]).sum()
        return _Standardized(z, log_jacobian + np.linalg.slogdet(basis.axes[basis.is_quadratic, :solved])[1])

    def _coefficients(self, centered: Array, theta: Array) -> _Standardized:
        """With few rows they are integrated out, being exactly normal given sigma."""
        center, whitener = self.spec.priors.normal_approximation
        data = np.column_stack([self.rows.encoded.mean.matrix, self.rows.y]) * np.sqrt(self.rows.counts)[:, None]
        z, log_jacobian = np.empty((len(theta), len(center))), np.empty(len(theta))
        for k, (sigma,) in enumerate(theta):
            triangle = upper_triangle(np.vstack([data / sigma, np.column_stack([whitener, whitener @ center])]))[:-1]
            z[k] = triangle @ np.append(centered[k, : len(center)], -1.0)
            log_jacobian[k] = -np.log(np.abs(triangle.diagonal())).sum()
        return _Standardized(z, log_jacobian)


def _grouped_target(spec: Spec, plan: SamplingPlan) -> object:
    """Under the change of variables that suits the greatest peak. For normal errors one suits them all."""
    if plan.may_integrate_effects:
        return problems_for(spec, plan)[0].target
    search = find_peaks(spec, _USUAL, likelihood=True)
    if search.kernel_fault:
        raise KernelUnavailable(search.kernel_fault)
    return search.peaks[0].problem.target
