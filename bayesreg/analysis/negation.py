"""Turn what is known of minus a quantity into the same for the quantity: its ends change places."""

import pandas as pd

from bayesreg.analysis.spread import Spread


def negated_table(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(estimate=-table["estimate"], lower=-table["upper"], upper=-table["lower"])


def negated_spread(spread: Spread) -> Spread:
    jackknife = spread.jackknife
    return Spread(
        -spread.estimate,
        spread.std_error,
        lambda probabilities: -spread.quantile(1 - probabilities),
        draws=None if spread.draws is None else -spread.draws,
        jackknife=None if jackknife is None else lambda: -jackknife(),
        widened=spread.widened,
    )
