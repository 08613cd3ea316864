"""Carry derived priors into a model whose other parameters, such as sigma, have other formulas.

A plain ``sigma`` and ``sigma ~ 1`` are one model, with sigma_Intercept = log(sigma), which converts exactly.
Any other change, such as to ``sigma ~ z``, changes what each of sigma's terms means. It leaves the mean as it was.
"""

from dataclasses import replace

import numpy as np

from bayesreg.design.matrix import MEAN
from bayesreg.parts.parameters import Names
from bayesreg.parts.transforms import Bounds
from bayesreg.priors.coding import added_columns, added_group_terms
from bayesreg.priors.distributions import Constant, Distribution
from bayesreg.priors.prior_set import Coding, PriorSet, part_of, uncentered
from bayesreg.priors.resolve import absent_levels
from bayesreg.priors.scales import Scale


def changed_formulas(given: PriorSet, now: Coding, names: Names) -> list[str]:
    """The family's parameters, but for the mean, whose predictors are not what they were."""
    then = given.coding
    assert then is not None
    changed = {part_of(names.parameters[index]) for index in added_columns(then, names)}
    changed |= {part_of(sd) for sd in added_group_terms(then, names)}
    changed |= {name for name in {*then.offsets, *now.offsets} if then.offsets.get(name) != now.offsets.get(name)}
    absent = absent_levels(given, names)
    for name, meaning in then.parameters.items():
        index = names.find(name)
        is_here = index is not None and part_of(names.parameters[index]) == meaning.describes
        if meaning.role == "family":  # A column may have its name.
            is_here = name in now.parameters
        if not is_here and name not in absent and meaning.role != "cor":
            changed.add(meaning.describes)
    return sorted(changed - {MEAN})


def with_lone_intercepts_converted(given: PriorSet, now: Coding) -> PriorSet:
    """A parameter's prior as that of the intercept in ``sigma ~ 1``, or the other way round."""
    assert given.coding is not None
    earlier, by_hand = _lone_values(given.coding), given.source.by_hand if given.source else ()
    for parameter, name in _lone_values(now).items():
        old = earlier.get(parameter, name)
        if old != name and old not in by_hand:
            given = _renamed(given, old, name, now)
    return given


def _lone_values(coding: Coding) -> dict[str, str]:
    """For each of the family's parameters that is the same in every row, the name of the value that gives it."""
    names: dict[str, list[str]] = {}
    for name, meaning in coding.parameters.items():
        names.setdefault(meaning.describes, []).append(name)
    return {
        parameter: name
        for parameter, (name, *others) in names.items()
        if parameter not in (MEAN, *coding.offsets)
        and not others
        and coding.parameters[name].role in ("family", "intercept")
    }


def _on_scale(prior: Distribution | None, old: Scale, new: Scale) -> Distribution | None:
    if isinstance(prior, Constant) and old.lower < prior.value < old.upper:
        free = Bounds(old.lower, old.upper).to_free(np.array([prior.value]))
        return Constant(Bounds(new.lower, new.upper).from_free(free)[0])
    return new.margin(*prior.arguments) if isinstance(prior, old.kind) else None


def _renamed(given: PriorSet, old: str, new: str, now: Coding) -> PriorSet:
    """The free value is the same under both names. A prior neither normal nor constant there is left as it is."""
    then, joint = given.coding, given.joint
    assert then is not None
    scale, entries = now.parameters[new].scale, given.entries
    if joint is not None and old in joint.terms and old not in entries and new not in joint.terms:
        joint = joint.renamed(
            [new if term == old else term for term in joint.terms],
            [scale if term == old else was for term, was in zip(joint.terms, joint.scales, strict=True)],
        )
    elif (converted := _on_scale(entries.get(old), then.parameters[old].scale, scale)) is not None:
        moved = {} if new in map(uncentered, entries) else {new: converted}
        entries = moved | {name: prior for name, prior in entries.items() if name != old}
    else:
        return given
    meanings = {name: meaning for name, meaning in then.parameters.items() if name != old} | {new: now.parameters[new]}
    return replace(given, entries=entries, joint=joint, coding=replace(then, parameters=meanings))
