"""How a planned study turns out, against its size."""

from typing import Any

import pandas as pd
from matplotlib.ticker import PercentFormatter

from bayesreg.plots.figures import theme

_TITLES = {
    "width": "width of the interval",
    "exaggeration": "exaggeration, if sure",
    "wrong_sign": "wrong sign, if sure",
}


def power_curves(table: pd.DataFrame, power_name: str, words: str) -> Any:
    """``table`` is indexed by any groupings' sizes, and then by rows."""
    sizes = pd.DataFrame(table.index.tolist(), columns=table.index.names)
    # The rows follow from the groups, unless one combination of those has several.
    along = -1 if sizes.shape[1] == 1 or sizes.iloc[:, :-1].duplicated().any() else -2
    names = [
        ", ".join(f"{count} of {name}" for name, count in row.items()) for _, row in sizes.iloc[:, :along].iterrows()
    ]
    lines = table.assign(x=sizes.iloc[:, along].to_numpy(), line=names).groupby("line", sort=False)
    titles = {"power": power_name} | {name: title for name, title in _TITLES.items() if table[name].notna().any()}
    figure, axes = theme.panels(len(titles))
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        entries = []
        for number, (name, line) in enumerate(lines):
            errors = 2 * line["mcse"] if column == "power" else None
            color = theme.CYCLE[number % len(theme.CYCLE)]
            entries.append((panel.errorbar(line["x"], line[column], errors, color=color, marker="o", ms=4), name))
        if column == "exaggeration":
            panel.axhline(1, color=theme.GREY, lw=1, ls="--")
        else:
            panel.set_ylim(0, max(1.1 * panel.get_ylim()[1], 0.05 if column != "width" else 0))
        if column in ("power", "wrong_sign"):
            panel.set_ylim(top=min(1.03, panel.get_ylim()[1]))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
        theme.label(panel, x="rows" if along == -1 else f"groups of {sizes.columns[along]}", title=title)
    if len(entries) > 1:
        theme.legend(axes, entries)
    theme.caption(axes, words)
    return figure
