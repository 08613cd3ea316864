"""Simulate whole data sets from a model, and compare a statistic of them with the data's."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from bayesreg.analysis.heavy_tails import unstable_means, with_medians
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import drawn_spread
from bayesreg.arguments import Array, blocks, check_cells, check_choice, evenly_spread, generator
from bayesreg.errors import BayesregError, DataWarning, listing, warn
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import EXACT, Response
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec


@dataclass(frozen=True)
class Replicates:
    """Some draws' simulated outcomes, and the distributions that they came from, as draws by rows."""

    y: Array
    distribution: OutcomeDistribution
    spec: Spec
    rng: np.random.Generator

    @cached_property
    def recorded(self) -> Response:
        """As the study would have seen them. ``y`` itself is not censored."""
        return self.spec.family.observe(self.y, self.spec.response, self.rng)

    def category_counts(self) -> Array:
        """Categories by draws by rows: the outcomes of all the cases that each row stands for."""
        if (frequencies := self.spec.frequencies) is None:
            return np.equal.outer(np.arange(len(self.spec.family.categories)), self.y) * 1.0
        chances = self.distribution.probabilities()  # type: ignore[attr-defined]
        chances, (part, whole) = chances / chances.sum(axis=0), np.modf(frequencies)
        counts = np.moveaxis(self.rng.multinomial(whole.astype(np.int64), np.moveaxis(chances, 0, -1)), -1, 0)
        # A part of a case has that part of a case's mean, and of its variance.
        one_case = np.equal.outer(np.arange(len(chances)), self.y)
        return np.asarray(counts + part * chances + np.sqrt(part) * (one_case - chances))


def of_cases(sample: Sample, purpose: str) -> Sample:
    """With a row for each case that the frequencies count."""
    return replace(sample, spec=sample.spec.as_cases(purpose))


def over_replicates(sample: Sample, seed: int, reduce: Callable[[Replicates], Array]) -> Array:
    """Apply ``reduce`` to a few simulated data sets at a time, and join the results along the draws."""
    spec = sample.spec

    def run(batch: tuple[int, slice]) -> Array:
        distribution = spec.distribution(sample.values[batch[1]], family=sample.noise).draws_first()
        rng = generator(seed, "replicate", batch[0])
        y = distribution.simulate(rng)
        with np.errstate(all="ignore"):
            return reduce(Replicates(y, distribution, spec, rng))

    batches = blocks(
        len(sample), len(spec) * max(1, len(spec.family.categories)), max(250_000, min(8 * len(spec), 2_000_000))
    )
    return np.concatenate(run_batches("Simulating data", run, list(enumerate(batches))))


@dataclass(frozen=True)
class Statistic:
    """``of(y, mean, spread)`` takes draws by rows; it is given the other two only if it ``uses_parameters``.

    One ``of_censoring`` is given the kinds of censoring in place of ``y``. One with a ``category`` is that one's share.
    """

    name: str
    of: Callable[..., Array]
    uses_parameters: bool = False
    of_censoring: bool = False
    category: int | None = None


def _share_of(value: float) -> Statistic:
    return Statistic(
        "share of zeros" if value == 0 else f"share equal to {value:g}", lambda y: (y == value).mean(axis=1)
    )


def _standard_deviation(y: Array) -> Array:
    """On a unit scale, since the squares of a wild prior's outcomes overflow."""
    unit = np.maximum(np.abs(y).max(axis=1), np.finfo(float).tiny)
    unit = np.ldexp(1.0, np.frexp(unit)[1] - 1)  # A power of two divides without rounding.
    deviation = unit * (y / unit[:, None]).std(axis=1, ddof=int(y.shape[1] > 1))
    return np.where(np.isinf(y).any(axis=1), np.inf, deviation)


STATISTICS = {
    "mean": Statistic("mean", lambda y: y.mean(axis=1)),
    "sd": Statistic("standard deviation", _standard_deviation),
    "median": Statistic("median", lambda y: np.median(y, axis=1)),
    "min": Statistic("minimum", lambda y: y.min(axis=1)),
    "max": Statistic("maximum", lambda y: y.max(axis=1)),
    "zeros": _share_of(0),
    "dispersion": Statistic(
        "Pearson dispersion",
        lambda y, mean, spread: (((y - mean) / np.maximum(spread, 1e-150)) ** 2).mean(axis=1),
        uses_parameters=True,
    ),
}
_CENSORED = Statistic("share of censored rows", lambda kinds: (kinds != EXACT).mean(axis=1), of_censoring=True)


def read_statistic(stat: Any) -> Callable[[Spec], Statistic]:
    """What ``stat`` means depends on the outcome: 3 may be a value, or the label of a category."""
    return partial(_statistic_for, stat)


def _statistic_for(stat: Any, spec: Spec) -> Statistic:
    if spec.family.has_categories:
        return _statistic_of_categories(stat, spec)
    if not spec.design.additions.is_censored or spec.response.values is None:
        return _statistic_of_numbers(stat, STATISTICS)
    statistic = _statistic_of_numbers(stat, STATISTICS | {"censored": _CENSORED})
    if statistic is STATISTICS["dispersion"]:
        raise BayesregError(
            f"stat='dispersion' needs each row's distance from its mean, and {spec.design.outcome_name} is censored. "
            "check_residuals() tests the dispersion with the censoring allowed for."
        )
    return statistic if statistic.of_censoring else replace(statistic, name=f"{statistic.name} as recorded")


def _statistic_of_categories(stat: Any, spec: Spec) -> Statistic:
    """A label; or a statistic of the outcome as the user knows it, and never of the categories' own numbering."""
    labels, numbers = spec.family.categories, _as_numbers(spec.family.categories)
    label = str(stat)
    if isinstance(stat, Real) and numbers is not None and stat in numbers:
        label = labels[numbers.tolist().index(stat)]
    if label in labels:
        code = labels.index(label)
        return replace(_share_of(code), name=f"share of {label!r}", category=code)
    is_rating = numbers is not None and spec.family.thresholds_replace_intercept
    names = [name for name, each in STATISTICS.items() if is_rating and not each.uses_parameters]
    if callable(stat) or label in names:
        statistic, shown = _statistic_of_numbers(stat, STATISTICS), np.array(labels) if numbers is None else numbers
        if not statistic.uses_parameters:
            return Statistic(statistic.name, lambda y: statistic.of(shown[y.astype(np.intp)]))
    raise BayesregError(
        f"stat must be a category of {spec.design.outcome_name} ({listing(labels, 12)}), for its share; "
        f"{f'one of {listing(names, 12)}; ' if names else ''}or a function of y alone. Got {stat!r:.60}."
    )


def _as_numbers(labels: tuple[str, ...]) -> Array | None:
    try:
        return np.array(labels, dtype=np.float64)
    except ValueError:
        return None


def _statistic_of_numbers(stat: Any, named: dict[str, Statistic]) -> Statistic:
    """A name, a value whose share to count, or a function of ``y`` or of ``y`` and the mean."""
    if isinstance(stat, Real):
        return _share_of(float(stat))
    if not callable(stat):
        return named[check_choice("stat (unless a number or a function)", stat, named)]
    try:
        parameters = inspect.signature(stat).parameters.values()
    except ValueError:  # A built-in such as max.
        parameters = {}.values()
    required = [
        p for p in parameters if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    if len(required) > 2:
        raise BayesregError(
            f"stat must be a function of y, or of y and the mean; this one takes {len(required)} arguments."
        )

    def each(y: Array, *others: Array) -> Array:
        values = [stat(*(row.copy() for row in rows)) for rows in zip(y, *others[:1], strict=True)]
        if np.ndim(values[0]) or not isinstance(np.asarray(values[0]).item(), Real):
            raise BayesregError(f"stat must give one number for a data set; it gave {values[0]!r:.60}.")
        return np.array(values, dtype=np.float64)

    name = getattr(stat, "__name__", "statistic")
    return Statistic("statistic" if name == "<lambda>" else name, each, uses_parameters=len(required) == 2)


@dataclass(frozen=True)
class CheckedStatistic:
    """``observed`` and ``replicated`` are draws by groups; ``observed`` is NaN if there is no outcome yet."""

    name: str
    groups: tuple[str, ...]
    observed: Array
    replicated: Array

    @property
    def observed_estimate(self) -> Array:
        """The data's statistic; averaged over the draws, if it depends on the parameters."""
        spread = drawn_spread(self.observed.T)
        return with_medians(spread, unstable_means(spread, unbounded=True), unbounded=True).estimate

    @property
    def p_values(self) -> Array:
        """The share of replicates above the data; ties count half, so a statistic that never varies gives 0.5."""
        above = (self.replicated > self.observed).mean(axis=0) + (self.replicated == self.observed).mean(axis=0) / 2
        return np.where(np.isnan(self.observed).all(axis=0), np.nan, above)


def recorded_replicates(spec: OutsideSpec, count: int) -> Array:
    """At most ``count`` of an outside model's simulated data sets, spread evenly over the chains."""
    assert spec.outcome.replicates is not None
    if spec.outcome.caution:
        warn(spec.outcome.caution, DataWarning)
    simulated = spec.outcome.replicates.values
    count = min(count, len(simulated))
    chosen = simulated[evenly_spread(count, len(simulated))].astype(np.float64)
    if np.isnan(chosen).any():
        raise BayesregError(
            f"The simulated values of {spec.outcome.layout.name!r} include NaN, so nothing was checked."
        )
    return chosen


def _groups(spec: Spec, by: str | None, draws: int) -> tuple[list[Any], tuple[str, ...]]:
    """The rows of each group, and the groups' names."""
    if by is None:
        return [slice(None)], ()
    labels = spec.labels_of(by)
    check_cells(
        "The check", draws, 2 * len(labels.levels), f"Pass fewer draws, or a column with fewer values than {by!r}."
    )
    return np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(labels.counts())[:-1]), labels.levels


def _of_each_group(statistic: Statistic, members: list[Any], *arrays: Array) -> Array:
    return np.column_stack([statistic.of(*(array[:, rows] for array in arrays)) for rows in members])


def check_recorded(spec: OutsideSpec, stat: Any, by: str | None, draws: int) -> CheckedStatistic:
    """As ``check_statistic``, for an outside model."""
    statistic = _statistic_of_numbers(stat, STATISTICS)
    if statistic.uses_parameters:
        raise BayesregError("This statistic needs each row's mean, which needs a formula. Use a function of y alone.")
    simulated, observed = recorded_replicates(spec, draws), spec.outcome.observed
    members, levels = _groups(spec, by, len(simulated))
    of_data = np.full((1, len(members)), np.nan)
    if observed is not None:
        of_data = _of_each_group(statistic, members, observed[None])
    with np.errstate(all="ignore"):
        return CheckedStatistic(statistic.name, levels, of_data, _of_each_group(statistic, members, simulated))


def check_statistic(sample: Sample, asked: Callable[[Spec], Statistic], by: str | None, seed: int) -> CheckedStatistic:
    statistic = asked(sample.spec)
    if statistic.category is None:
        sample = of_cases(sample, "predictive_check()")
    spec = sample.spec
    data = np.full((1, len(spec)), np.nan) if spec.response.values is None else spec.response.values[None]
    if statistic.of_censoring:
        data = spec.response.censoring[None]
    members, levels = _groups(spec, by, len(sample))
    by_group = partial(_of_each_group, statistic, members)

    def share_of_cases(counts: Array) -> Array:
        return np.column_stack(
            [counts[:, rows].sum(axis=1) / spec.response.frequencies[rows].sum() for rows in members]
        )

    def reduce(replicates: Replicates) -> Array:
        if spec.frequencies is not None:
            return share_of_cases(replicates.category_counts()[statistic.category])
        recorded = replicates.recorded.censoring if statistic.of_censoring else replicates.recorded.y
        if not statistic.uses_parameters:
            return by_group(recorded)
        fitted = replicates.distribution.expected(), replicates.distribution.spread()
        return np.hstack([by_group(y, *fitted) for y in (recorded, np.broadcast_to(data, recorded.shape))])

    replicated, observed = np.hsplit(over_replicates(sample, seed, reduce), [len(members)])
    if spec.response.values is None:
        observed = np.full((1, len(members)), np.nan)
    elif spec.frequencies is not None:
        observed = share_of_cases((data == statistic.category) * spec.frequencies)
    elif not statistic.uses_parameters:
        observed = by_group(data)
    return CheckedStatistic(statistic.name, levels, observed, replicated)
