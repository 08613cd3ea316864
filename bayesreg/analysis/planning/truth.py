"""The values of the parameters under which a study is simulated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.sample import Uncertainty, as_sample
from bayesreg.arguments import Array, check_number, generator
from bayesreg.bayes.request import Request
from bayesreg.errors import BayesregError, PriorError, PriorWarning, listing, warn
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.altered import given_values
from bayesreg.priors.coding import check_same_meaning
from bayesreg.priors.in_force import PriorsInForce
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
    drawn = as_sample(fit, count, seed).values[:, [fit.spec.labels.index(name) for name in spec.labels]]
    return Truths(drawn[np.arange(count) % len(drawn)], f"drawn from the {title} that was given")


def from_priors(spec: Spec, stated: Mapping[object, object], count: int, seed: int) -> Truths:
    """What is not ``stated`` is drawn from its prior, given that. Defaults give way to what the model's rows say."""
    fixed = {
        index: check_number(f"truth for {name!r}", value) for name, value in stated.items()
        for index in spec.names.select(name)
    }  # fmt: skip
    _check_possible(spec, fixed)
    priors, rng = spec.priors, generator(seed, "truth")
    # An intercept is put in last, since its prior may be of the level at the predictors' means.
    at_means = {k for each in priors.centerings.values() for k in range(each.levels.start, each.levels.stop)}
    early = {k: value for k, value in fixed.items() if spec.parameters[k].column and k not in at_means}
    free = [k for k in range(len(spec.parameters)) if k not in fixed]
    unsaid = [k for k in free if k in priors.defaults or not priors.marginal(k).distribution.proper]
    from_rows = unsaid if stated and spec.design.has_outcome else []
    centered = _drawn(spec, given_values(priors, early), free, from_rows, count, rng)
    if from_rows:
        pilot = sample_and_diagnose(spec, Request("nutpie", _PILOT_DRAWS, 4, seed), likelihood=True).chains.pooled()
        centered[:, from_rows] = priors.centered(pilot[rng.integers(len(pilot), size=count)])[:, from_rows]
    elif unsaid:
        warn(
            f"The true values of {listing(spec.labels[k] for k in unsaid)} are drawn from default priors, which are "
            "far wider than anyone believes. State them in truth=, or give them priors of your own.",
            PriorWarning,
        )
    values = priors.reported(centered)
    values[:, list(fixed)] = list(fixed.values())
    sources = [", ".join(f"{spec.labels[k]} = {value:g}" for k, value in fixed.items())]
    if from_rows:
        sources.append(f"{listing(spec.labels[k] for k in from_rows)} drawn from the posterior of the model's rows")
    if len(from_rows) < len(free):
        sources.append("the rest drawn from the priors" if fixed else "drawn from the priors")
    return Truths(values, "; ".join(filter(None, sources)))


def _drawn(
    spec: Spec, priors: PriorsInForce, free: list[int], from_rows: list[int], count: int, rng: np.random.Generator
) -> Array:
    """In the priors' coordinates. A flat prior whose draws are not needed leaves a stand-in."""
    flat = [k for k, marginal in priors.marginals.items() if not marginal.distribution.proper]
    if needed := [spec.labels[k] for k in flat if k in free and k not in from_rows]:
        raise PriorError(f"No true value can be drawn from the flat prior of {listing(needed)}. State it in truth=.")
    values = given_values(priors, dict.fromkeys(flat, 0.5)).draw(rng, (count,))
    spec.blocks.from_sampled_in_place(values)
    return values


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
