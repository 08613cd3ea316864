"""Convert derived priors for a model with more terms, or say why they cannot be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import PriorError, listing
from bayesreg.likelihood.penalized import NormalPrior, Regression
from bayesreg.priors.added_terms import Restatement, carry_over, moved_column, restate_least_squares, told_apart
from bayesreg.priors.distributions import Constant
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.marginal_rates import MarginalRates, has_canonical_rates
from bayesreg.review.subgroup import Subgroup
from bayesreg.spec import Spec

_SPARE_ROWS = 10  # With fewer, the sampling error in the conversion cannot itself be judged.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Conversion:
    """``added`` are the coefficients that the earlier model lacked; it had rows like those of the ``subgroup``."""

    spec: Spec
    added: list[int]
    subgroup: Subgroup | None

    @cached_property
    def _seen(self) -> Spec:
        """The rows that are like the earlier ones."""
        return self.spec if self.subgroup is None else self.spec.on_rows(self.subgroup.rows)

    @cached_property
    def _kept(self) -> list[int]:
        return [index for index in self.spec.mean.coefficients.indices if index not in self.added]

    @cached_property
    def _involved(self) -> list[int]:
        """A column that is zero in all those rows, as a treatment's is in controls, changes nothing's meaning."""
        if self.subgroup is None:
            return self.added
        is_used = self._seen.encoded.mean.matrix.any(axis=0)
        return [index for index in self.added if is_used[index % len(is_used)]]  # Categories share their columns.

    @cached_property
    def _exact(self) -> Restatement | None:
        """If, in those rows, each added column is a combination of the earlier ones."""
        if self.subgroup is None or self.spec.family.predictor_for_each_category:
            return None
        matrix, kept, involved = self._seen.encoded.mean.matrix, self._kept, self._involved
        sizes = np.linalg.norm(matrix, axis=0) + 1e-300
        matrix = matrix / sizes
        solution = np.linalg.lstsq(matrix[:, kept], matrix[:, involved])[0]
        if np.abs(matrix[:, involved] - matrix[:, kept] @ solution).max(initial=0) > _ROUNDING:
            return None
        solution[np.abs(solution) < _ROUNDING] = 0.0
        regression = solution * sizes[involved] / sizes[kept, None]
        return Restatement.linear(kept, involved, regression, np.zeros((len(kept), 0)), len(sizes))

    @property
    def is_exact(self) -> bool:
        """Then the added terms explain nothing in those rows, so sigma and its like keep their meaning too."""
        return not self._involved or self._exact is not None

    def obstacle(self, derived: Mapping[int, str]) -> str:
        """Why the ``derived`` priors cannot be converted, or nothing if they can."""
        spec = self.spec
        if not self._involved:
            return ""
        if self._exact is None and (cause := self._unsuited(derived)):
            return cause
        if fixed := [name for name in derived.values() if isinstance(spec.given.entries.get(name), Constant)]:
            return f"it held {listing(fixed)} constant"
        if self._exact is not None:
            return ""
        seen, qr = self._seen, self._seen.factorization
        these_rows = "these rows" if self.subgroup is None else f"the rows with {self.subgroup.name}"
        if qr.constant[self.added].any():
            return "it had no intercept"
        cases = seen.total_size if spec.family.takes_trials else seen.case_count
        if cases < spec.coefficient_count + _SPARE_ROWS:
            return f"{these_rows} are too few to show what the added terms were like in the earlier ones"
        if not told_apart(qr, self.added):
            return f"{these_rows} cannot tell its coefficients apart"
        source, names = spec.given.source, spec.labels[: spec.coefficient_count]
        if source is None or not source.fits or not all(fit.moments for fit in source.fits):
            return "they do not record what its predictors were like"
        for fit in source.fits:
            if name := moved_column(fit, names, qr, seen.encoded.mean.matrix, _counts(seen)):
                return f"{name!r} has another mean or spread in {these_rows}, so they are from another population"
        return ""

    def _unsuited(self, derived: Mapping[int, str]) -> str:
        spec = self.spec
        if spec.in_memory and not spec.groups:
            if spec.least_squares:
                return ""
            has_intercept = spec.design.mean.layout.terms.intercept
            if self.subgroup and has_canonical_rates(spec.family) and has_intercept:
                return "" if set(self._kept) <= set(derived) else "some of them have been replaced"
        if self.subgroup is None:
            return (
                "that is exact only for a gaussian model that least squares can fit, without group terms or a second "
                "formula, on rows in memory; or if priors.where() says which of these rows are like the earlier ones"
            )
        return (
            f"in this model every added column must be zero where {self.subgroup.name}. Make that the baseline with "
            "relevel(), and use the same covariates as the earlier fit"
        )

    def converted(self, priors: PriorsInForce, derived: Mapping[int, str]) -> PriorsInForce:
        if not self._involved:
            return priors
        _require_normal(priors, self._involved)
        coefficients = [index for index in derived if index in self._kept]
        return carry_over(priors, coefficients, self._involved, self._restating(priors))

    def _restating(self, priors: PriorsInForce) -> Callable[[Array, Array], Restatement]:
        spec, seen, source = self.spec, self._seen, self.spec.given.source
        earlier, kept, added = source.rows if source else round(seen.case_count), self._kept, self._involved
        if self._exact is None and not spec.least_squares:
            assert self.subgroup is not None
            mean, prior = spec.encoded.mean, NormalPrior(*priors.normal_approximation)
            offset = np.broadcast_to(mean.offset, len(spec))
            rows = Regression(spec.family, mean.matrix, offset, spec.response, _counts(spec))
            return MarginalRates(rows, self.subgroup.rows, kept, added, prior, earlier).restated
        restated = self._exact or restate_least_squares(
            kept, added, seen.factorization, seen.encoded.mean.matrix, seen.response.weights, _counts(seen), earlier
        )
        return lambda *_: restated


def _counts(spec: Spec) -> Array:
    return np.broadcast_to(spec.response.frequencies, len(spec))


def _require_normal(priors: PriorsInForce, added: list[int]) -> None:
    for index in set(added) - priors.defaults:
        if (prior := priors.marginals[index].distribution).kind != "normal":
            raise PriorError(
                f"These priors come from a model that lacked {priors.names[index]!r}. They can be converted only if "
                f"its own prior is normal, not {prior!r}. Give it a normal prior, or leave it the default."
            )
