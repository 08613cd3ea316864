"""Plots of a posterior's group effects."""

from typing import Any

import numpy as np

from bayesreg.analysis.group_effects import chosen_groups, unpooled_effects
from bayesreg.analysis.residuals import plug_in
from bayesreg.analysis.spread import EQUAL_TAILED
from bayesreg.plots import groups, theme
from bayesreg.results.bayesian import Grouped
from bayesreg.results.plotting.estimates import Plots


class GroupPlots(Plots):
    """Plots of how the groups differ."""

    _result: Grouped

    def caterpillar(
        self, group: str | None = None, *, level: float = 0.95, interval: str = EQUAL_TAILED, ax: Any = None
    ) -> Any:
        """Each group's effects with their intervals, in order of size."""
        table = self._result.group_effects(group, level, interval=interval)
        by_panel = {
            f"{term} by {name}": rows.droplevel(["group", "term"]).sort_values("estimate")
            for (name, term), rows in table.groupby(["group", "term"], sort=False)
        }
        return groups.caterpillars(
            by_panel, f"Group effects, with {theme.percent(level)} {self._interval_words(interval)}s.", ax
        )

    def shrinkage(self, group: str | None = None, *, ax: Any = None) -> Any:
        """How far pooling moved each group from what its own rows say: in two effects, or in one against its size."""
        spec, values = self._spec, plug_in(self._result._uncertainty).values
        effects = chosen_groups(spec, group)[0]
        term, places = effects.term, [spec.names.find(name) for name in effects.term.columns[:2]]
        center = np.array([0.0 if place is None else values[place] for place in places])
        own, pooled = (each[:, :2] + center for each in (unpooled_effects(spec, values, effects), effects.of(values)))
        labels = term.columns[:2]
        if term.width == 1:
            sizes = np.bincount(spec.group_rows(effects).levels) + np.random.default_rng(0).uniform(-0.3, 0.3, len(own))
            own, pooled, center = (
                np.column_stack([sizes, own]),
                np.column_stack([sizes, pooled]),
                np.append(np.nan, center),
            )
            labels = ["rows in the group", *labels]
        lost = int(np.isnan(own).any(axis=1).sum())
        words = (
            f"Each {term.name} is pulled towards the population."
            + f" {lost:,} have no estimate of their own." * bool(lost)
        )
        return groups.shrinkage(own, pooled, center, labels, words, ax)
