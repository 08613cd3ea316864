"""Tell draws that are no sample of the posterior from those that are merely a rough one."""

import numpy as np

from bayesreg.analysis.diagnostics import Diagnostics

# Well past the limit for a pass. Short chains differ by chance, so they are allowed this much more, over their length.
HOPELESS_R_HAT, SHORT_CHAIN_ALLOWANCE = 1.1, 10.0
HOPELESS_DIVERGENT_SHARE = 0.05
# A few draws from far outside the posterior hardly move R-hat, but take all the weight when draws are reweighted.
HOPELESS_CAUSES = ("stuck chain", "short warm-up", "step too large", "undefined draws")


def plainly_unconverged(diagnostics: Diagnostics, cause: str | None) -> bool:
    """``cause`` is the name that the diagnosis gives to its failure."""
    values = diagnostics.chains.values
    r_hat = np.append(diagnostics.convergence[:, 0], diagnostics.effects.convergence[:, 0])
    can_move = len(diagnostics.varying) or diagnostics.spec.groups
    never_moved = can_move and values.shape[1] > 1 and not np.ptp(values, axis=1).any(axis=1).all()
    return bool(
        never_moved
        or cause in HOPELESS_CAUSES
        or np.any(r_hat > HOPELESS_R_HAT + SHORT_CHAIN_ALLOWANCE / values.shape[1])
        or diagnostics.divergences > HOPELESS_DIVERGENT_SHARE * diagnostics.draws
    )
