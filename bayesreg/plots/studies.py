"""The forest plot of a meta-analysis: the studies, their pooled estimate, and the interval for a new study."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.column_values import is_factor, level_values, typical
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.pooling import studies_can_differ, true_effects
from bayesreg.analysis.spread import EQUAL_TAILED, Summary
from bayesreg.arguments import tails
from bayesreg.families.response import EXACT
from bayesreg.plots import scenes
from bayesreg.plots.figures import forests, theme
from bayesreg.plots.layers import interval_words
from bayesreg.spec import Spec

_MOST_SUBGROUPS = 8


def forest(
    inference: Inference, label: str | None, at: Any, level: float, interval: str, exponentiate: bool, ax: Any
) -> Any:
    spec, summary = inference.spec, inference.summary(level, interval)
    mean = inference.quantity("mean", False)
    studies = _studies(spec, label, summary.level)
    words = f"{inference.title}, with {theme.percent(level)} {interval_words(interval, inference)}s."
    words += " A study's own interval is from its standard error, and its square grows with its precision."
    if mean.formulas.predictor_columns:
        studies["fitted"] = inference.predict(None, mean, summary, False)["estimate"].to_numpy()
    subgroup = _subgroup_column(spec) if at is None else None
    if subgroup is None:
        sections, held = _at_points(inference, studies, at, summary)
    else:
        sections, held = _in_subgroups(inference, studies, subgroup, summary)
    words += held
    if not studies_can_differ(spec):
        words += " The model allows the true effects no scatter; se(..., sigma = TRUE) would."
    if censored := np.count_nonzero(spec.response.censoring != EXACT):
        words += f" Censored estimates ({censored:,}) are drawn at their limits, with no interval."
    outcome = f"exp({spec.design.outcome_name})" if exponentiate else spec.design.outcome_name
    return forests.forest(sections, outcome, theme.METHOD_COLORS[inference.method], words, ax, ratios=exponentiate)


def _at_points(
    inference: Inference, studies: pd.DataFrame, at: Any, summary: Summary
) -> tuple[list[forests.Section], str]:
    """All studies, and then the pooled estimate at each row of ``at``; and words for what else is held."""
    design, (rows, filled) = inference.spec.design, scenes.held_rows(inference.spec, at)
    theme.check_panels(len(rows))
    given = [name for name in design.inputs(design.groupings) if name in rows.columns and name not in filled]
    sections = [forests.Section("", studies, None)]
    for (_, row), pooled in zip(rows.astype(object).iterrows(), _pooled(inference, rows, summary), strict=True):
        sections.append(forests.Section(scenes.describe_point(row, given), studies[:0], pooled))
    return sections, _describe_held(inference.spec, rows, filled)


def _in_subgroups(
    inference: Inference, studies: pd.DataFrame, column: str, summary: Summary
) -> tuple[list[forests.Section], str]:
    """Each is pooled at its own means, since the overall ones may lie outside all of its studies."""
    spec = inference.spec
    labels, at = spec.labels_of(column), {column: level_values(spec, column)}
    members = [labels.codes == code for code in range(len(labels.levels))]
    numeric = [name for name in spec.design.predictor_columns if not is_factor(spec, name)]
    at |= {name: [typical(spec, name, among=rows) for rows in members] for name in numeric}
    rows, filled = scenes.held_rows(spec, at)
    parts = zip(labels.levels, members, _pooled(inference, rows, summary), strict=True)
    sections = [forests.Section(f"{column} = {level}", studies[among], pooled) for level, among, pooled in parts]
    words = f" Each {column} is pooled at its own typical {' and '.join(numeric)}." if numeric else ""
    return sections, words + _describe_held(spec, rows, filled)


def _describe_held(spec: Spec, rows: pd.DataFrame, filled: list[str]) -> str:
    held = [name for name in filled if name in spec.design.predictor_columns and rows[name].nunique() == 1]
    return f" Pooled at {scenes.describe_point(rows.astype(object).iloc[0], held)}." if held else ""


def _studies(spec: Spec, label: str | None, level: float) -> pd.DataFrame:
    y, errors = spec.y, spec.response.errors
    reach = np.where(spec.response.censoring == EXACT, special.ndtri(tails(level)[1]) * errors, np.nan)
    precision = spec.response.frequencies * (errors.min() / errors) ** 2
    columns = {"estimate": y, "lower": y - reach, "upper": y + reach, "size": precision / precision.max()}
    return pd.DataFrame(columns, index=_names(spec, label))


def _names(spec: Spec, label: str | None) -> list[str]:
    """The column ``label``; or the finest grouping, an index of labels, or any text that tells all rows apart."""
    if label is None and spec.mean.groups:
        finest = max(spec.mean.groups, key=lambda group: len(group.term.levels))
        return [finest.term.level_names[level] for level in spec.group_rows(finest).levels]
    index = spec.table.index
    if label is None and not pd.api.types.is_integer_dtype(index):
        return [", ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in index]
    if label is None:
        return _distinct_text(spec) or [f"row {each}" for each in index]
    labels = spec.labels_of(label)
    return [labels.levels[code] for code in labels.codes]


def _distinct_text(spec: Spec) -> list[str]:
    for _, column in spec.frame.items():
        values = column.to_numpy()[spec.table.kept].tolist()
        if all(isinstance(each, str) for each in values) and len(set(values)) == len(values):
            return values
    return []


def _subgroup_column(spec: Spec) -> str | None:
    """The first moderator that sorts the studies into a few kinds."""
    for name in spec.design.predictor_columns:
        if is_factor(spec, name) and len(level_values(spec, name)) <= _MOST_SUBGROUPS:
            return name
    return None


def _pooled(inference: Inference, rows: pd.DataFrame, summary: Summary) -> list[forests.Pooled]:
    spec = inference.spec
    typical, groups = scenes.with_groups(spec, rows, "mean")
    means = inference.predict(typical, inference.quantity("mean", False), summary, groups)
    if not studies_can_differ(spec):
        return [forests.Pooled(mean, None) for _, mean in means.iterrows()]
    if summary.interval == "bca":  # It has no meaning for a new observation.
        summary = inference.summary(summary.level, EQUAL_TAILED)
    new = true_effects(inference, *scenes.with_groups(spec, rows, "prediction"), summary)
    return [forests.Pooled(means.iloc[k], new.iloc[k]) for k in range(len(rows))]
