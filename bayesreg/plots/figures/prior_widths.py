"""A log evidence or a Bayes factor, against the width of the priors that decide it."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, NullLocator

from bayesreg.plots.figures import theme

_WEAK = math.log(3)  # A factor between 1/3 and 3 says little.
_ROUND_FACTORS = (3, 10, 30, 100, 300, 1000)
_MOST_PLAIN_POWER = 4


def curve(table: pd.DataFrame, sides: tuple[str, str] | None, words: str, ax: Any) -> Any:
    """``table`` has log values by width. A Bayes factor has ``sides``: what high and low values favour."""
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.4))
    widths, estimate, reach = table.index.to_numpy(), table["estimate"].to_numpy(), 2 * table["std_error"].to_numpy()
    panel.fill_between(widths, estimate - reach, estimate + reach, color=theme.BLUE, alpha=0.25, linewidth=0)
    panel.plot(widths, estimate, color=theme.BLUE, linewidth=1.8)
    panel.plot([1], estimate[widths == 1], "o", color=theme.BLUE, markersize=7)
    panel.set_xscale("log")
    ticks = widths[np.log2(widths) % 1 == 0]
    panel.set_xticks(ticks, [f"1/{1 / tick:g}" if tick < 1 else f"{tick:g}" for tick in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    words += " The dot is the prior as stated, and the band is two Monte Carlo errors."
    if np.isnan(estimate).any():
        theme.note(panel, "Widths at which no steady answer was found are left blank.")
    if sides is not None:
        words += f" Above 1 the data favour {sides[0]}, and below 1 {sides[1]}."
        _as_factors(panel, np.nanmin(estimate - reach), np.nanmax(estimate + reach))
    theme.label(panel, "width of the prior, as a multiple of that stated", "Bayes factor" if sides else "log evidence")
    theme.caption([panel], words)
    return figure


def _as_factors(panel: Any, low: float, high: float) -> None:
    """Label an axis of logs by the factors themselves, and show the band of weak evidence if it is near."""
    if low - (high - low) < 2 * _WEAK and high + (high - low) > -2 * _WEAK:
        low, high = min(low, -_WEAK), max(high, _WEAK)
        panel.axhspan(-_WEAK, _WEAK, color=theme.GREY, alpha=0.12, linewidth=0)
        panel.axhline(0, color=theme.GREY, linewidth=1)
        theme.note(panel, "In the grey band the evidence is weak.")
    margin = max((high - low) / 15, (math.log(10) * 2.1 - (high - low)) / 2)
    low, high = low - margin, high + margin
    if max(-low, high) < math.log(_ROUND_FACTORS[-1]):
        marks = {math.log(each): f"{each:,}" for each in (1, *_ROUND_FACTORS)}
        marks |= {-math.log(each): f"1/{each:,}" for each in _ROUND_FACTORS}
    else:
        powers = MaxNLocator(6, integer=True).tick_values(low / math.log(10), high / math.log(10))
        marks = {power * math.log(10): _power_of_ten(int(power)) for power in powers}
    panel.set_yticks(list(marks), list(marks.values()))
    panel.set_ylim(low, high)


def _power_of_ten(power: int) -> str:
    if abs(power) > _MOST_PLAIN_POWER:
        return f"$10^{{{power}}}$"
    return f"{10**power:,}" if power >= 0 else f"1/{10**-power:,}"
