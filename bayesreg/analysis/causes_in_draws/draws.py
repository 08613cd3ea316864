"""An outside model's draws, as the search for a cause reads them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis.diagnostics import Diagnostics
from bayesreg.arguments import Array, Indices
from bayesreg.bayes.chains import RunRecord
from bayesreg.spec.outside import OutsideSpec, Variable

_MOST_SUSPECTS = 200
_MOST_DRAWS = 8000


@dataclass(frozen=True, eq=False)
class ChainDraws:
    diagnostics: Diagnostics
    record: RunRecord
    spec: OutsideSpec

    @property
    def values(self) -> Array:
        """Chains by draws by elements."""
        return self.diagnostics.chains.values

    def name(self, element: int) -> str:
        return self.spec.parameters[element].name

    def variable(self, element: int) -> Variable:
        return self.spec.variables[self.spec.variable_numbers[element]]

    @cached_property
    def suspects(self) -> Indices:
        """The elements to look at: those that vary smoothly, and are not known to be functions of others."""
        leading = self.diagnostics.leading
        derived = np.array([each.sampled is False for each in self.spec.variables])[self.spec.variable_numbers]
        chosen = leading[~(self.spec.fixed | derived)[leading]][:_MOST_SUSPECTS]
        values = self.values[:, :, chosen]
        return chosen[np.any(values != np.round(values), axis=(0, 1)) & (np.ptp(values, axis=(0, 1)) > 0)]

    @cached_property
    def _kept(self) -> slice:
        return slice(None, None, -(-self.diagnostics.draws // _MOST_DRAWS))

    def pooled(self, elements: Indices | slice) -> Array:
        """Some draws by these elements."""
        chosen = self.values[:, self._kept, elements]
        return chosen.reshape(-1, chosen.shape[2])

    @cached_property
    def energies(self) -> Array | None:
        """For the draws of ``pooled``: minus the log density; or else the energy, which is that with noise."""
        chains = self.diagnostics.chains
        for name, sign in (("lp", -1), ("energy", 1)):
            if name in chains.statistics:
                return sign * chains.statistic(name)[:, self._kept].ravel()
        return None
