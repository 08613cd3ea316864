"""The values of the parameters under which a study is simulated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.sample import Sample, Uncertainty, as_sample
from bayesreg.arguments import Array, check_number, generator
from bayesreg.bayes.request import Request
from bayesreg.errors import BayesregError, PriorError, PriorWarning, listing, warn
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.altered import given_values
from bayesreg.priors.coding import check_same_meaning
from bayesreg.priors.scales import IDENTITY, scale_of
from bayesreg.review.outcome import coding_of
from bayesreg.spec import Spec

_PILOT_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Truths:
    """``values`` is simulations by parameters, and ``words`` says where they came from."""

    values: Array
    words: str


def from_result(spec: Spec, fit: Uncertainty, title: str, count: int, seed: int) -> Truths:
    if missing := [name for name in spec.labels if name not in fit.spec.labels]:
        raise BayesregError(f"truth must be a result of this model, and that one has no {listing(missing)}.")
    if extra := [name for name in fit.spec.labels if name not in spec.labels]:
        raise BayesregError(f"truth must be a result of this model, and that one also has {listing(extra)}.")
    theirs, ours = coding_of(fit.spec), coding_of(spec)
    try:
        check_same_meaning(theirs, ours)
    except PriorError as error:
        raise BayesregError(f"truth must be a result of this model. {str(error).partition('. ')[0]}.") from None
    if learnt := [key for key in ours.learnt if ours.learnt[key] != theirs.learnt.get(key, ours.learnt[key])]:
        raise BayesregError(
            f"truth is a result in which {learnt[0].removeprefix('levels:')} was worked out from other rows, so its "
            "coefficients mean something else. Use fixed numbers in the formula, as in I(x - 20)."
        )
    if isinstance(fit, Sample) and fit.moments is not None:
        _warn_of_defaults(fit.spec, sorted(fit.spec.priors.defaults))
    drawn = as_sample(fit, count, seed).values[:, [fit.spec.labels.index(name) for name in spec.labels]]
    return Truths(drawn[np.arange(count) % len(drawn)], f"drawn from the {title} that was given")


def from_values(spec: Spec, stated: Mapping[object, object], count: int, seed: int) -> Truths:
    """What is not ``stated`` is drawn given that: from the posterior, or from the priors if there is no outcome.

    With nothing stated, all is drawn from the priors.
    """
    fixed = {
        index: check_number(f"truth for {name!r}", value) for name, value in stated.items()
        for index in spec.names.select(name)
    }  # fmt: skip
    _check_possible(spec, fixed)
    free, rng = [k for k in range(len(spec.parameters)) if k not in fixed], generator(seed, "truth")
    if not free:
        values, source = np.empty((count, len(fixed))), ""
    elif fixed and spec.design.has_outcome:
        values, source = _from_pilot(spec, fixed, count, seed, rng), "the posterior of the model's own rows"
    else:
        values, source = _from_priors(spec, fixed, count, rng), "the priors"
    values[:, list(fixed)] = list(fixed.values())
    words = [", ".join(f"{spec.labels[k]} = {value:g}" for k, value in fixed.items())] if fixed else []
    if free:
        words.append(f"{listing(spec.labels[k] for k in free)} drawn from {source}")
    return Truths(values, "; ".join(words))


def _from_pilot(spec: Spec, fixed: Mapping[int, float], count: int, seed: int, rng: np.random.Generator) -> Array:
    """The other coefficients follow the stated slopes, by their regression on those.

    So the level stays where the data are, and so does a main effect under an interaction, whatever a column's origin.
    """
    run = sample_and_diagnose(spec, Request("nutpie", _PILOT_DRAWS, 4, seed), likelihood=True)
    values = run.chains.pooled()[:, : len(spec.parameters)]
    slopes = [k for k in fixed if spec.parameters[k].role == "coefficient" and not spec.priors.fixed[k]]
    if slopes:
        free, follow = spec.blocks.to_free(values), [scale_of(each) == IDENTITY for each in spec.parameters]
        deviations = free - free.mean(axis=0)
        sds = deviations[:, slopes].std(axis=0)
        regression = np.linalg.lstsq(deviations[:, slopes] / sds, deviations[:, follow])[0]
        free[:, follow] += ([fixed[k] for k in slopes] - free[:, slopes]) / sds @ regression
        values = spec.blocks.from_free(free)
    return values[rng.integers(len(values), size=count)]


def _from_priors(spec: Spec, fixed: Mapping[int, float], count: int, rng: np.random.Generator) -> Array:
    priors = spec.priors
    flat = [k for k, marginal in priors.marginals.items() if not marginal.distribution.proper]
    if needed := [spec.labels[k] for k in flat if k not in fixed]:
        raise PriorError(f"No true value can be drawn from the flat prior of {listing(needed)}. State it in truth=.")
    _warn_of_defaults(spec, sorted(priors.defaults - set(fixed)))
    # A prior for the level at the predictors' means says nothing of the intercept, which is put in afterwards.
    at_means = {k for each in priors.centerings.values() for k in range(each.levels.start, each.levels.stop)}
    known = {k: value for k, value in fixed.items() if spec.parameters[k].column and k not in at_means}
    values = given_values(priors, dict.fromkeys(flat, 0.5) | known).draw(rng, (count,))
    spec.blocks.from_sampled_in_place(values)
    return priors.reported(values)


def _warn_of_defaults(spec: Spec, defaults: list[int]) -> None:
    if defaults:
        warn(
            f"The true values of {listing(spec.labels[k] for k in defaults)} are drawn from default priors, which are "
            "far wider than anyone believes. State them in truth=, or give them priors of your own.",
            PriorWarning,
        )


def _check_possible(spec: Spec, fixed: Mapping[int, float]) -> None:
    for index, value in fixed.items():
        each = spec.parameters[index]
        if not (each.lower < value < each.upper or (each.role == "sd" and value == 0)):
            raise BayesregError(
                f"truth for {each.name!r} must lie between {each.lower:g} and {each.upper:g}; got {value:g}."
            )
    sets = {"thresholds": [k for k, each in enumerate(spec.parameters) if each.role == THRESHOLD]}
    sets |= {
        f"correlations of {g.term.name}": list(range(g.correlations.start, g.correlations.stop)) for g in spec.groups
    }
    for name, members in sets.items():
        if stated := [k for k in members if k in fixed]:
            values = np.full(len(spec.parameters), 0.5)
            values[stated] = [fixed[k] for k in stated]
            with np.errstate(all="ignore"):
                is_possible = np.isfinite(spec.blocks.to_free(values)[members]).all()
            if len(stated) < len(members) or not is_possible:
                raise BayesregError(f"truth must state all the {name} or none, with values that can hold together.")
