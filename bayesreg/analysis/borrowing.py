"""How much of a posterior still rests on the informed part of a robust prior."""

import pandas as pd

from bayesreg.analysis.sample import Sample
from bayesreg.priors.rivals import JOINT, robust_choices


def borrowing(posterior: Sample) -> pd.DataFrame:
    """For each mixture, the weight of all but its vague part, before and after the data."""
    priors = posterior.spec.priors
    centered, mixtures = priors.centered(posterior.values[:, : len(priors.names)]), robust_choices(priors)
    rows = [[1 - each.weights[each.vague], 1 - each.chances(priors, centered)[each.vague]] for each in mixtures]
    return pd.DataFrame(rows, pd.Index([each.name for each in mixtures], name="term"), ["prior", "posterior"])


def describe_borrowing(posterior: Sample) -> str:
    """Nothing, if no prior is robust."""
    return " ".join(
        f"The informed part of the {'priors' if name == JOINT else f'prior for {name}'} had a weight of "
        f"{_percent(before)}; after these data it has {_percent(after)}."
        for name, before, after in borrowing(posterior).itertuples()
    )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
