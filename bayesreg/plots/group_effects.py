"""Plots of group effects."""

from typing import Any

import numpy as np

from bayesreg.analysis.group_effects import chosen_groups, effects_table, unpooled_effects
from bayesreg.analysis.group_totals import add_up, group_totals
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.residuals import plug_in
from bayesreg.errors import BayesregError, counted, listing
from bayesreg.parts.terms import GroupEffects
from bayesreg.plots.figures import groups, theme
from bayesreg.plots.layers import interval_words
from bayesreg.spec import Spec

_ROUNDING = 1e-9


def _not_drawn(further: list[str]) -> str:
    return f" Each group's curve also has {listing(dict.fromkeys(further))}, not drawn here." if further else ""


def _scale_words(spec: Spec, shown: list[GroupEffects]) -> str:
    """The scales of these group terms' predictors; nothing for the outcome's own."""
    predictors = [spec.predictor(name) for name in dict.fromkeys(group.term.parameter for group in shown)]
    if len(predictors) > 1 and spec.family.predictor_for_each_category:
        return f", in log odds against {spec.family.categories[0]}"
    if predictors == [spec.mean] and spec.mean.category is None:
        return "" if spec.mean.link.name == "identity" else f", on the {spec.mean.link.name} scale"
    return f", in {' and '.join(predictor.linked_name for predictor in predictors)}"


def caterpillar(inference: Inference, group: str | None, level: float, total: bool, interval: str, ax: Any) -> Any:
    spec, shown = inference.spec, chosen_groups(inference.spec, group)
    varying = {(each.term.name, name) for each in shown for name in each.term.columns}
    theme.check_panels(len(varying))
    table = effects_table(inference.uncertainty, group, inference.summary(level, interval), total=total)
    by_panel = {
        f"{term} by {name}": rows.droplevel(["group", "term"]).sort_values("estimate")
        for (name, term), rows in table.groupby(["group", "term"], sort=False)
        if (name, term) in varying
    }
    further = [term for name, term in table.index.droplevel("level").unique() if (name, term) not in varying]
    what = "Each group's own coefficients" if total else "Group effects"
    words = f"{what}{_scale_words(spec, shown)}, with {theme.percent(level)} {interval_words(interval, inference)}s."
    return groups.caterpillars(by_panel, words + _not_drawn(further), ax, total=total)


def shrinkage(inference: Inference, group: str | None, parameter: str | None, ax: Any) -> Any:
    spec, values = inference.spec, plug_in(inference.uncertainty).values
    if inference.resamples is not None:
        values = inference.resamples.fit.values
    effects = chosen_groups(spec, group, parameter)[0]
    term, pooled, labels = effects.term, effects.of(values), effects.term.columns[:2]
    try:
        totals = group_totals(spec, effects)
        shared = add_up(totals.contributions, values[None], slice(None))[:, : term.width, 0] - pooled
        further = totals.columns[term.width :]
    except BayesregError:
        further = []
        shared, labels = np.zeros_like(pooled), [f"{name}, less a typical group's" for name in labels]
    shared = shared[:, :2]
    unpooled, pooled = (each[:, :2] + shared for each in (unpooled_effects(spec, values, effects), pooled))
    alike = np.ptp(shared, axis=0) <= _ROUNDING * np.abs(pooled).max(axis=0)
    center = np.where(alike, shared[0], np.nan)
    if term.width == 1:
        sizes = np.bincount(spec.group_rows(effects).levels, spec.frequencies) + np.random.default_rng(0).uniform(
            -0.3, 0.3, len(pooled)
        )
        unpooled, pooled = np.column_stack([sizes, unpooled]), np.column_stack([sizes, pooled])
        center, labels = (
            np.append(np.nan, center),
            [f"{'rows' if spec.frequencies is None else 'cases'} in the group", *labels],
        )
    target = "a typical group" if alike.all() else "what its predictors and enclosing groups suggest"
    words = f"Each {term.name} is pulled towards {target}{_scale_words(spec, [effects])}.{_not_drawn(further)}"
    if lost := int(np.isnan(unpooled).any(axis=1).sum()):
        words += f" No estimate of their own: {counted(lost, 'group')}."
    if (varying := sum(each.term.width for each in spec.groups)) > (shown := min(term.width, 2)):
        words += f" This shows {shown} of the {varying} effects that vary by group."
    return groups.shrinkage(unpooled, pooled, center, labels, words, ax)
