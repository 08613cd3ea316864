"""The log density of ``to_pymc()`` and its gradient, as a function of one vector.

The vector is laid out like the model's values: each parameter's free value, then each group term's rescaled effects.
PyMC's transforms are those of ``Bounds``, so its value variables are slices of that vector.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.general.effects import EffectScaling
from bayesreg.bayes.general.evaluator import NumpyFunction
from bayesreg.bayes.kernel.native import compiler_lock
from bayesreg.bayes.libraries import quiet_pymc, without_compilers
from bayesreg.bayes.pymc_model import PlainModel, build_model, standardized_name
from bayesreg.bayes.rows import rotated_rows
from bayesreg.progress import stage
from bayesreg.spec import Spec


class ModelDensity:
    """Without the ``likelihood`` it is of the parameters alone. ``prior_weight`` is ``EffectScaling``'s."""

    def __init__(self, spec: Spec, *, likelihood: bool, prior_weight: float = 1.0) -> None:
        self.spec, self.prior_weight = spec, prior_weight
        self.groups = spec.groups if likelihood else ()
        self._fixed = np.flatnonzero(spec.priors.bounds.lower == spec.priors.bounds.upper)
        with stage("Preparing the general engine"), compiler_lock, quiet_pymc(), without_compilers():
            self._function = self._built(likelihood)

    def _built(self, likelihood: bool) -> NumpyFunction:
        import pytensor.tensor as pt
        from pymc.pytensorf import rewrite_pregrad
        from pytensor.graph import graph_replace

        spec = self.spec
        plain = build_model(spec, likelihood=likelihood and spec.in_memory)
        model = plain.model
        free = pt.vector("free", shape=(spec.blocks.size if likelihood else len(spec.parameters),))
        slices = {
            model.rvs_to_values[model[name]]: free[list(prior.places)] if model[name].ndim else free[prior.places[0]]
            for name, prior in plain.priors.items()
            if model[name] in model.rvs_to_values
        }
        roots = model.replace_rvs_by_values([plain.roots[group] for group in self.groups])
        roots = graph_replace(roots, slices, strict=False) if roots else []
        information = [pt.tensor(shape=(len(g.term.levels), g.term.width, g.term.width)) for g in self.groups]
        tilt, tilt_origin = pt.vector(shape=(len(spec.parameters),)), pt.scalar()
        growth = pt.exp(pt.dot(tilt, free[: len(spec.parameters)]) - tilt_origin)

        log_jacobian = pt.zeros(())
        for group, root, of_levels in zip(self.groups, roots, information, strict=True):
            of_levels = of_levels * growth if group in spec.mean.groups else of_levels
            scaling = EffectScaling(root, of_levels, group.term.width, self.prior_weight)
            scaled = free[group.effects].reshape((len(group.term.levels), group.term.width))
            slices[model.rvs_to_values[model[standardized_name(group)]]] = pt.stack(scaling.unscaled(scaled), axis=1)
            log_jacobian -= sum(pt.log(entry).sum() for entry in scaling.diagonal)

        variables = [each for each in model.free_RVs if model.rvs_to_values[each] in slices]
        variables += model.observed_RVs + model.potentials
        height = model.logp(variables) if variables else pt.zeros(())
        if likelihood and not spec.in_memory:
            height += _likelihood_of_reduction(plain)
        height = rewrite_pregrad(graph_replace(height, slices, strict=False) + log_jacobian)
        gradient = pt.grad(height, free, disconnected_inputs="ignore")
        return NumpyFunction([free, tilt, tilt_origin, *information], [height, gradient])

    def __call__(self, free: Array, *scaling: Any) -> tuple[float, Array]:
        """With group terms, ``scaling`` is a tilt, its origin, and then each term's H.

        The mean's H are multiplied by exp(tilt @ free parameters - origin), and so follow the noise as it changes.
        """
        arguments: Sequence[Any] = scaling or (np.zeros(len(free)), 0.0)
        try:
            height, gradient = self._function(free, *arguments)
        except np.linalg.LinAlgError:
            return -np.inf, np.full(len(free), np.nan)
        if len(self._fixed):
            unused, gradient = free[self._fixed], np.array(gradient)
            height, gradient[self._fixed] = height - unused @ unused / 2, -unused
        return float(height), gradient


def _likelihood_of_reduction(plain: PlainModel) -> Any:
    """Where the rows are not in memory, their QR stands in: the sum of count * log normal(y | X b, sigma)."""
    import pytensor.tensor as pt

    spec, rows = plain.spec, rotated_rows(plain.spec)
    (parameters,) = plain.model.replace_rvs_by_values([plain.parameters])
    sigma = parameters[spec.blocks.scalars.start]
    residuals = rows.y - pt.dot(rows.encoded.mean.matrix, parameters[spec.blocks.coefficients])
    return -pt.dot(rows.counts, (residuals / sigma) ** 2) / 2 - len(spec) * pt.log(sigma)
