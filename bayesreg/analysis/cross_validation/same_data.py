"""Scores compare only if they are of the same events: the same rows, observed in the same way, on one scale."""

import itertools
from dataclasses import dataclass

import numpy as np

from bayesreg.analysis.cross_validation.held_out import cases_in_rows
from bayesreg.arguments import Array, Mask
from bayesreg.classical.anova import check_same_rows
from bayesreg.design.columns import Labels, as_series
from bayesreg.design.transforms import in_own_units
from bayesreg.errors import BayesregError, DataWarning, warn
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

_ROUNDING = 1e-9
_REPEATS, _PILE = 3, 0.05  # Equal values that are no accident; and their share of the rows, for a pile at one end.
_SINGLE_ROUNDING = 1e-6  # NumPyro keeps its data in single precision.


@dataclass(frozen=True, eq=False)
class _Observed:
    """One model's rows, on the scale of the comparison. A pair is an array of lower ends over one of upper ends.

    The outcome was ``values``, or if censored within ``limits``. It had to be within ``bounds`` to be in the data at
    all, and the family gives it no chance outside ``support``.
    """

    spec: Spec
    values: Array
    limits: Array
    bounds: Array
    support: Array
    log_jacobian: Array


def common_scale(specs: dict[str, Spec], verb: str = "compare_loo") -> list[Array]:
    """What to add to each model's log score in each row, so that all are of one outcome; or a refusal.

    Precision weights and known errors may differ. They are part of a model of the outcome, where trials, censoring and
    truncation are part of the outcome.
    """
    if not all(spec.has_formula for spec in specs.values()):
        return _scale_of_recorded(specs)
    for (name, spec), (other_name, other) in itertools.combinations(specs.items(), 2):
        pair = f"{name!r} and {other_name!r}"
        _check_rows(verb, pair, spec, other)
        _check_censoring(pair, spec, _is_censored(spec) != _is_censored(other))
        _check_measure(verb, pair, spec, other)
    numbers = [spec.y for spec in specs.values() if not spec.family.has_categories]
    own_units = not all(np.array_equal(y, numbers[0]) for y in numbers)
    observed = {name: _observed(spec, own_units=own_units) for name, spec in specs.items()}
    for (name, first), (other_name, second) in itertools.combinations(observed.items(), 2):
        _check_events(verb, f"{name!r} and {other_name!r}", first, second)
    return [each.log_jacobian for each in observed.values()]


def _scale_of_recorded(specs: dict[str, Spec]) -> list[Array]:
    """An outside model's scores cannot be converted, so the first of those sets the scale."""
    recorded = {name: spec for name, spec in specs.items() if isinstance(spec, OutsideSpec)}
    of_formulas = {name: spec for name, spec in specs.items() if spec.has_formula}
    if len(of_formulas) > 1:
        common_scale(of_formulas)
    for name, each in recorded.items():
        if each.outcome.observed is None:
            raise BayesregError(
                f"{name!r} has no observed data, so its scores may be of another outcome than the others'. Give them, "
                "as in br.from_arviz(draws, observed={'y': y})."
            )
    first_name, first = next(iter(recorded.items()))
    return [_log_jacobian_to(first, spec, f"{first_name!r} and {name!r}") for name, spec in specs.items()]


def _log_jacobian_to(first: OutsideSpec, spec: Spec, pair: str) -> Array:
    target, log_jacobian = first.outcome.observed, np.zeros(len(spec))
    if spec is first:
        return log_jacobian
    values = spec.outcome.observed if isinstance(spec, OutsideSpec) else spec.y
    assert target is not None
    assert values is not None
    if spec.frequencies is not None:
        raise BayesregError(
            f"{pair} cannot be compared: one has weights(), and leaves out a case where the other leaves out a row."
        )
    if len(spec) != len(first) or len(values) != len(target):
        raise BayesregError(
            f"compare_loo needs fits to the same rows, and {pair} have {len(first):,} and {len(spec):,} observations. "
            "Drop the rows with missing values first, and fit each model to what is left."
        )

    def agree(numbers: Array) -> bool:
        return bool(np.allclose(numbers, target, rtol=_SINGLE_ROUNDING, atol=_ROUNDING * np.abs(target).mean()))

    same = agree(values)
    if not same and spec.has_formula:
        if spec.family.has_categories or np.isin(values, (0, 1)).all():
            same = spec.family.discrete and _is_one_to_one(values, target)
        else:
            converted = _observed(spec, own_units=True)
            same, log_jacobian = agree(converted.values), converted.log_jacobian
    if not same or not np.isfinite(log_jacobian).all():
        raise BayesregError(
            f"compare_loo needs one outcome, with its rows in one order, and the observed values of {pair} differ. "
            "A model of log(y) compares with one of y only if it was written as a formula."
        )
    _check_recorded_measure(first, spec, pair)
    return log_jacobian


def _check_recorded_measure(first: OutsideSpec, spec: Spec, pair: str) -> None:
    discrete = spec.outcome.discrete if isinstance(spec, OutsideSpec) else spec.family.discrete
    if None in (discrete, first.outcome.discrete):
        words = "a model of whole numbers may give probabilities or densities, and its draws do not say which"
        warn(f"{pair} compare only if both give the same: {words}.", DataWarning)
    elif discrete != first.outcome.discrete:
        raise BayesregError(
            f"{pair} cannot be compared by compare_loo: one gives probabilities and the other densities, which change "
            "with the outcome's units. Compare their predictive checks instead."
        )
    if not discrete:
        _check_recorded_atoms(first, spec, pair)
    if spec.has_formula and spec.design.additions.is_truncated:
        warn(f"{pair} compare only if both are truncated alike, which the draws do not show.", DataWarning)


def _check_recorded_atoms(first: OutsideSpec, spec: Spec, pair: str) -> None:
    """Censoring or a hurdle gives a continuous outcome a probability in some rows."""
    atoms = {_has_atoms(first), _has_atoms(spec)}
    if atoms == {True, False}:
        raise BayesregError(
            f"{pair} cannot be compared by compare_loo: in some rows, through censoring or a hurdle, one gives "
            "probabilities and the other densities, which change with the outcome's units."
        )
    observed = first.outcome.observed
    assert observed is not None
    piled = max(np.count_nonzero(observed == end) for end in (observed.min(), observed.max()))
    if True in atoms or (None in atoms and piled >= max(_REPEATS, _PILE * len(observed))):
        warn(f"{pair} compare only if censoring or a hurdle gives both a probability in the same rows.", DataWarning)


def _has_atoms(spec: Spec) -> bool | None:
    """In an outside model they show as simulations that equal the observed value. None if there are none to see."""
    if not isinstance(spec, OutsideSpec):
        return bool(_has_probability(spec).any())
    outcome = spec.outcome
    if outcome.censored or outcome.replicates is None:
        return outcome.censored or None
    try:
        return bool(np.count_nonzero(outcome.replicates.values == outcome.observed, axis=0).max() >= _REPEATS)
    except BayesregError:  # The model cannot be simulated.
        return None


def _check_rows(verb: str, pair: str, spec: Spec, other: Spec) -> None:
    check_same_rows(spec, other, verb)
    if reordered := _reordered_columns(spec, other):
        raise BayesregError(
            f"{pair} have their rows in different orders, as the column {reordered[0]!r} "
            "shows, so their scores cannot be paired. Fit each model to the same frame."
        )

    def check(what: str, ours: Array, theirs: Array, remedy: str) -> None:
        if (differs := ~np.isclose(ours, theirs, rtol=1e-12, atol=0)).any():
            raise BayesregError(
                f"{pair} are models of different data: their {what} differ in {spec.table.locate(differs)}, where "
                f"they are {ours[differs][0]:.10g} and {theirs[differs][0]:.10g}. Give both the same {remedy}."
            )

    check("frequencies", cases_in_rows(spec), cases_in_rows(other), "weights()")
    if spec.family.takes_trials and other.family.takes_trials:
        remedy = "outcome, as cbind(successes, failures)"
        check("numbers of trials", spec.response.trials, other.response.trials, remedy)


def _reordered_columns(first: Spec, second: Spec) -> list[str]:
    """Those of both frames that hold the same values, but not in the same rows."""
    found = []
    for name in dict.fromkeys([*first.table.columns, *second.table.columns]):
        try:
            columns = first.column(name), second.column(name)
        except BayesregError:  # One frame lacks it, or has gaps in it.
            continue
        ours, theirs = (np.asarray(as_series(each) if isinstance(each, Labels) else each) for each in columns)
        if np.array_equal(np.sort(ours), np.sort(theirs)):
            if not np.array_equal(ours, theirs):
                found.append(name)
            elif len(np.unique(ours)) > len(ours) / 2:
                return []  # This one shows the rows to be in order, so any other was shuffled on purpose.
    return found


def _is_censored(spec: Spec) -> Mask:
    return np.broadcast_to(spec.response.censoring != EXACT, len(spec))


def _has_probability(spec: Spec) -> Mask:
    """The rows whose score is not a density. A continuous family takes an end of its support only as an atom."""
    return spec.family.discrete | _is_censored(spec) | np.isin(spec.y, spec.family.support)


def _check_censoring(pair: str, spec: Spec, differs: Mask) -> None:
    if differs.any():
        raise BayesregError(
            f"{pair} are censored differently in {spec.table.locate(differs)}, so they score different events there. "
            "Give both the same Surv() or cens()."
        )


def _check_measure(verb: str, pair: str, spec: Spec, other: Spec) -> None:
    if not (differs := _has_probability(spec) != _has_probability(other)).any():
        return
    where = ""
    if spec.family.discrete == other.family.discrete:
        where = f" in {spec.table.locate(differs)}, where the outcome is at an end of its range,"
    raise BayesregError(
        f"{pair}, of the {spec.family.name} and {other.family.name} families, cannot be compared by {verb}:{where} "
        "one gives probabilities and the other densities, which change with the outcome's units. Compare their "
        "predictive checks instead."
    )


def _observed(spec: Spec, *, own_units: bool) -> _Observed:
    """With ``own_units``, a density of log(y) or sqrt(y) becomes one of y. A probability is the same on any scale."""
    response, y, family = spec.response, spec.y, spec.family
    converts = own_units and not family.discrete

    def converted(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return in_own_units(spec.design, values)[0] if converts else values

    def pair(lower: Array | float, upper: Array | float) -> Array:
        return np.sort(converted(np.array(np.broadcast_arrays(lower, upper, y)[:2])), axis=0)

    kind = response.censoring
    # Whatever the transform, a side with no limit stays open. Which side that is depends on whether it falls.
    below, above = np.sign(np.diff(converted(np.array([1.0, 2.0])))) * np.array([-np.inf, np.inf])
    start = np.where(kind == LEFT, below, converted(y))
    end = np.where(kind == RIGHT, above, converted(np.where(kind == INTERVAL, response.interval_end, y)))
    support = pair(family.support[0], response.trials if family.takes_trials else family.support[1])
    log_jacobian = np.where(_has_probability(spec), 0.0, in_own_units(spec.design, y)[1] if converts else 0.0)
    bounds = np.clip(pair(response.lower, response.upper), *support)
    return _Observed(spec, converted(y), np.sort([start, end], axis=0), bounds, support, log_jacobian)


def _check_events(verb: str, pair: str, first: _Observed, second: _Observed) -> None:
    if first.spec.family.has_categories:
        first, second = second, first
    spec, rounding = first.spec, _ROUNDING * np.abs(first.values).mean()

    def differ(ours: Array, theirs: Array) -> Mask:
        return ~np.isclose(ours, theirs, rtol=_ROUNDING, atol=rounding)

    outcomes = " and ".join(dict.fromkeys(each.spec.design.outcome.text for each in (first, second)))
    if second.spec.family.has_categories:
        if not _is_one_to_one(first.values, second.values):
            raise BayesregError(
                f"{verb} needs one outcome, and {pair} do not sort the rows into the same categories of "
                f"{outcomes}. The categories may differ only in their names and their order."
            )
        # The categories reach as far as the other model's values do.
        bounds = support = np.array([[first.values.min()], [first.values.max()]])
    else:
        if _is_censored(spec).any() and not differ(first.values, second.values)[~_is_censored(spec)].any():
            _check_censoring(pair, spec, differ(first.limits, second.limits).any(axis=0))
        if differ(first.limits, second.limits).any() or not np.isfinite(first.log_jacobian + second.log_jacobian).all():
            raise BayesregError(
                f"{verb} needs one outcome, or its log or (if never zero) its square root; {outcomes} differ otherwise."
            )
        bounds, support = second.bounds, second.support

    # A bound matters where it cuts off something that the other model allows: 0 does not, beside a gamma.
    inwards = np.array([[1.0], [-1.0]])
    tighter = first.bounds * inwards > bounds * inwards
    is_cut = np.where(tighter, first.bounds != first.support, bounds != support)
    if (differs := (is_cut & differ(first.bounds, bounds)).any(axis=0)).any():
        raise BayesregError(
            f"{pair} are truncated differently in {spec.table.locate(differs)}, so one is told more about the outcome "
            "than the other. Give both the same trunc(), or the same entry times in Surv()."
        )


def _is_one_to_one(first: Array, second: Array) -> bool:
    return len(np.unique(first)) == len(np.unique(second)) == np.unique([first, second], axis=1).shape[1]
