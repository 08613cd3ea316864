"""What a model is, in words, before anything is fitted."""

import itertools

import numpy as np
import pandas as pd

from bayesreg.design.design import describe_missing
from bayesreg.design.expressions import State
from bayesreg.design.matrix import MEAN, Column, Layout
from bayesreg.errors import counted, listing
from bayesreg.parts.predictors import Predictor
from bayesreg.priors.prior_set import Source
from bayesreg.report.document import Block, Facts, Heading, Note, TableBlock
from bayesreg.spec import Spec

_MOST_TERMS = 12


def audit(spec: Spec) -> list[Block]:
    facts: dict[str, str | list[str]] = {
        "family": f"{spec.family.name}, {spec.family.link.name} link",
        "equation": [_likelihood(spec), *_equations(spec)],
    }
    dropped, missing = spec.dropped
    lost = f"{dropped:,} dropped for missing values ({describe_missing(missing)})" if dropped else "none dropped"
    rows = f"{len(spec):,} used, {lost}"
    if spec.weightless:
        lack = "no trials" if spec.family.takes_trials else "a weight of zero"
        rows += f"; {spec.weightless:,} left out for having {lack}"
    if not spec.in_memory:
        rows += "; reduced a partition at a time"
    facts["rows"] = rows
    if not spec.design.has_outcome:
        facts["outcome"] = "not in the data yet, so only the priors can be explored"
    if spec.event is not None:
        facts["event"] = f"mu is the probability that {spec.design.outcome_name} is {spec.event}"
    facts |= _codings(spec) | _groups(spec)
    blocks: list[Block] = [Heading(f"Model: {spec.design.formula}"), Facts(facts)]
    if aliases := spec.describe_aliases():
        blocks.append(Note(f"The data cannot tell all coefficients apart: {aliases}.", warning=True))
    return blocks


def _likelihood(spec: Spec) -> str:
    family, parts = spec.family, spec.design.outcome_parts
    weight = family.weight_form.format(spec.weights) if spec.weights else ""
    trials = " + ".join(part.text for part in parts) if len(parts) > 1 else spec.weights or "1"
    outcome = parts[0].text if len(parts) > 1 else spec.design.outcome_name
    if family.takes_trials and spec.weights:
        outcome = f"{spec.weights} * {outcome}"
    return f"{outcome} ~ {family.equation.format(weight=weight, trials=trials)}"


def _equations(spec: Spec) -> list[str]:
    """One for each predictor. The coefficients b and the effects u are numbered on from one to the next."""
    equations, effect_numbers = [], itertools.count()
    for predictor in spec.predictors:
        layout = predictor.coefficients.layout
        numbered = zip(predictor.coefficients.indices, layout.columns, strict=True)
        pieces = [_times(f"b{k}", column) for k, column in numbered]
        if len(pieces) > _MOST_TERMS:
            pieces[_MOST_TERMS - 2 : -1] = ["..."]
        for term in (group.term for group in predictor.groups):
            pieces += [_times(f"u{next(effect_numbers)}[{term.name}]", column) for column in term.layout.columns]
        pieces += [offset.children[0].text for offset in layout.terms.offsets]
        equations.append(f"{predictor.linked_name} = {' + '.join(pieces)}")
    return equations


def _times(multiplier: str, column: Column) -> str:
    return f"{multiplier} * {column.name}" if column.parts else multiplier


def _codings(spec: Spec) -> dict[str, str]:
    """A factor is listed again for a later formula only if that codes it differently."""
    inherited = spec.given.coding.learnt if spec.given.coding else {}
    found: dict[str, str] = {}
    for predictor in spec.design.predictors:
        for name, words in _layout_codings(predictor.layout, inherited).items():
            if found.setdefault(name, words) != words:
                found[f"{name} in {predictor.parameter}"] = words
    return found


def _layout_codings(layout: Layout, inherited: State) -> dict[str, str]:
    contrasted = {part.atom for column in layout.columns for part in column.parts if part.contrasted}
    found = {}
    for atom in layout.terms.used:
        node = layout.terms.atoms[atom]
        if factor := layout.factor(atom):
            coding = (
                f"baseline {factor['levels'][0]}"
                if str(factor["contrast"]) == "treatment"
                else f"{factor['contrast']} contrasts"
            )
            found[f"factor {node.text}"] = (
                f"{counted(len(factor['levels']), 'level')}, {coding if atom in contrasted else 'no baseline'}"
            )
        for part in node.walk():
            if words := _learnt(layout.state.get(part.key, {})):
                found[part.text] = f"{words} (from the priors' data)" if part.key in inherited else words
    return found


def _groups(spec: Spec) -> dict[str, str]:
    found: dict[str, str] = {}
    for group in spec.groups:
        term, sizes = group.term, np.bincount(spec.group_rows(group).levels)
        fewest, most = int(sizes.min()), int(sizes.max())
        span = counted(most, "row") if fewest == most else f"{fewest:,} to {most:,} rows"
        before = found.get(f"groups {term.name}", f"{len(sizes):,} of {span}")
        correlated = ", correlated" if term.width > 1 else ""
        found[f"groups {term.name}"] = f"{before}; varying {' and '.join(term.columns)}{correlated}"
    return found


def _learnt(state: dict[str, object]) -> str:
    match state:
        case {"knots": list(knots), "boundary": [low, high]}:
            return f"knots at {', '.join(f'{knot:.4g}' for knot in (low, *knots, high))}"
        case {"scores": list(levels)}:
            return f"1 to {len(levels):,} for {listing(levels)}"
        case {"shifts": _}:
            return "orthogonal polynomials"
        case {"center": center, "scale": scale}:
            return f"centred at {center:.6g}" if scale == 1 else f"centred at {center:.6g}, divided by {scale:.6g}"
        case {"value": value}:
            return f"fixed at {value:.6g}"
    return ""


def priors_in_force(spec: Spec) -> list[Block]:
    priors = spec.priors
    rows = [
        (
            priors.marginal(index).describe(),
            "default" if index in priors.defaults else "joint" if index in priors.joint_indices else "given",
        )
        for index in range(len(priors.names))
    ]
    notes = [_describe_centering(spec.predictor(parameter)) for parameter in priors.centerings]
    if priors.joint is not None:
        notes.append("The joint priors are correlated; each row shows one margin.")
    if spec.given.source:
        notes.append(describe_source(spec.given.source))
    table = TableBlock(pd.DataFrame(rows, index=pd.Index(priors.names, name="parameter"), columns=["prior", "from"]))
    return [table, *([Note(" ".join(notes))] if notes else [])]


def _describe_centering(predictor: Predictor) -> str:
    if predictor.parameter == MEAN:
        return f"{predictor.centered_intercept} is the linear predictor at the predictors' means."
    return f"{predictor.centered_intercept} is {predictor.linked_name} at the means of its own predictors."


def describe_source(source: Source) -> str:
    widened = f", widened {source.widen:g} times" if source.widen != 1 else ""
    return f"Derived from the {source.method} of {source.formula} on {counted(source.rows, 'row')}{widened}."
