"""Which categories a plot shows, and their observed shares along a predictor."""

from collections.abc import Sequence

import numpy as np

from bayesreg.analysis.column_values import has_two_values, is_factor
from bayesreg.arguments import Array, Mask
from bayesreg.design.columns import label
from bayesreg.errors import BayesregError, suggestion
from bayesreg.plots import scenes
from bayesreg.plots.figures.categories import Shares
from bayesreg.spec import Spec

Category = str | int | list[str | int] | None
DEFAULT_CATEGORIES = 36
_FEWEST_BINS, _MOST_BINS = 3, 10
_FEWEST_CASES = 30  # With fewer that are like the curve's rows, the shares are taken among all.


def chosen_categories(
    known: Sequence[str], category: Category, most: int = DEFAULT_CATEGORIES
) -> tuple[list[str], str]:
    """By default all, or of very many an even spread; and the caption's sentence on any cut."""
    if category is None and len(known) <= most:
        return list(known), ""
    if category is None:
        spread = [known[place] for place in np.linspace(0, len(known) - 1, most).round().astype(int)]
        return spread, f" {most} of {len(known):,} categories are shown; category= chooses others."
    names = [label(each) for each in (category if isinstance(category, list | tuple) else [category])]
    for name in names or [""]:
        if name not in known:
            raise BayesregError(f"The outcome has no category {name!r}. {suggestion(name, known)}")
    return list(dict.fromkeys(names)), ""


def refuse_category(category: Category) -> None:
    if category is not None:
        raise BayesregError(
            "category= chooses among the probabilities of an ordinal or categorical outcome, which this plot does not "
            "show. Leave it out."
        )


def comparable_rows(spec: Spec, sweep: scenes.Sweep, by: str | None) -> tuple[list[Mask], str]:
    """For each of the sweep's curves, the rows whose shares it can be judged by; and words for them.

    If there are enough, they are those that agree with it in every factor that it holds.
    """
    scene, everyone = sweep.scene, np.ones(len(spec), dtype=bool)
    members = [everyone if scene.groups is None else scene.groups == k for k in range(len(sweep.frames))]
    others = [name for name in spec.design.predictor_columns if name not in (sweep.x, by)]
    held = [name for name in others if is_factor(spec, name) or has_two_values(spec, name)]
    alike = [
        np.all([rows, *(scenes.rows_with(spec, name, frame[name].iloc[0]) for name in held)], axis=0)
        for rows, frame in zip(members, sweep.frames, strict=True)
    ]
    if held and min(np.sum(rows * spec.response.frequencies) for rows in alike) >= _FEWEST_CASES:
        return alike, f" Ringed points are the shares observed in the rows with that {' and '.join(held)}."
    return members, f" Ringed points are the shares observed{', whatever the other columns are' if others else ''}."


def observed_shares(x: Array, y: Array, counts: Array, categories: int, *, binned: bool) -> list[Shares]:
    """For each category. If ``binned``, many values of ``x`` are gathered into ranges of about equally many cases."""
    x, y, counts = (each[counts > 0] for each in (np.asarray(x, dtype=np.float64), y.astype(np.intp), counts))
    values, places = np.unique(x, return_inverse=True)
    if binned and len(values) > _MOST_BINS:
        bins = int(np.clip(np.sqrt(counts.sum()) / 2.5, _FEWEST_BINS, _MOST_BINS))
        at_value = np.bincount(places, counts)
        middles = (np.cumsum(at_value) - at_value / 2) / counts.sum()
        places = np.unique((middles * bins).astype(np.intp), return_inverse=True)[1][places]
    cases = np.bincount(places, counts)
    positions = np.bincount(places, counts * x) / cases
    return [Shares(positions, np.bincount(places, counts * (y == code)) / cases, cases) for code in range(categories)]
