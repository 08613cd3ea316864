"""What a model is, in words, before anything is fitted."""

import itertools

import numpy as np
import pandas as pd

from bayesreg.design.design import describe_missing
from bayesreg.design.expressions import State
from bayesreg.design.matrix import MEAN, Column, Layout
from bayesreg.errors import counted, listing
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import CENTERED, CENTERED_INTERCEPT
from bayesreg.parts.predictors import Predictor
from bayesreg.priors.prior_set import Source
from bayesreg.report.document import Block, Facts, Heading, Note, TableBlock
from bayesreg.report.outcome import likelihood_equation, outcome_cautions, outcome_facts
from bayesreg.report.outside import describe_variables
from bayesreg.review.subgroup import subgroup_of
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

_MOST_TERMS = 12
_MOST_CATEGORIES = 6


def audit(spec: Spec) -> list[Block]:
    if isinstance(spec, OutsideSpec):
        return describe_variables(spec.title, spec.variables, spec.outcome.layout)
    facts: dict[str, str | list[str]] = {
        "family": f"{spec.family.name}, {spec.family.link.name} link",
        "equation": [likelihood_equation(spec), *_equations(spec)],
    }
    dropped, missing = spec.dropped
    lost = f"{dropped:,} dropped for missing values ({describe_missing(missing)})" if dropped else "none dropped"
    rows = f"{len(spec):,} used, {lost}"
    if spec.weightless:
        lack = "no trials" if spec.family.takes_trials else "a weight of zero"
        if spec.family.takes_trials and spec.frequencies is not None:
            lack += " or a weight of zero"
        rows += f"; {spec.weightless:,} left out for having {lack}"
    if not spec.in_memory:
        rows += "; reduced a partition at a time"
    facts["rows"] = rows
    facts |= outcome_facts(spec) | _codings(spec) | _groups(spec)
    blocks: list[Block] = [Heading(f"Model: {spec.design.formula}"), Facts(facts)]
    if aliases := spec.describe_aliases():
        blocks.append(Note(f"The data cannot tell all coefficients apart: {aliases}.", warning=True))
    return blocks + [Note(caution, warning=True) for caution in outcome_cautions(spec)]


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
        equations.append(f"{_left_side(spec, predictor)} = {' + '.join(pieces) or '0'}")
    if spec.family.predictor_for_each_category and len(equations) > _MOST_CATEGORIES:
        equations[_MOST_CATEGORIES - 2 : -1] = [f"... and {len(equations) - _MOST_CATEGORIES + 1} more, up to"]
    return equations


def _left_side(spec: Spec, predictor: Predictor) -> str:
    if predictor.category is not None:
        outcome = spec.design.outcome_name
        return f"log(P({outcome} = {predictor.category}) / P({outcome} = {spec.family.categories[0]}))"
    return "eta" if spec.family.thresholds_replace_intercept else predictor.linked_name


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
    per_category = spec.family.predictor_for_each_category
    for group in spec.mean.groups if per_category else spec.groups:
        term, sizes = group.term, np.bincount(spec.group_rows(group).levels)
        fewest, most = int(sizes.min()), int(sizes.max())
        span = counted(most, "row") if fewest == most else f"{fewest:,} to {most:,} rows"
        before = found.get(f"groups {term.name}", f"{len(sizes):,} of {span}")
        correlated = ", correlated" if term.width > 1 else ""
        varying = " and ".join(term.columns)
        if per_category:
            varying = f"{' and '.join(column.name for column in term.layout.columns)} for each category"
        found[f"groups {term.name}"] = f"{before}; varying {varying}{correlated}"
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
    notes = list(dict.fromkeys(_describe_centering(spec, parameter) for parameter in priors.centerings))
    if len(spec.labels[spec.blocks.thresholds]) > 1:
        notes.append("The thresholds are also held to their order.")
    if len(priors.joint_indices) > 1:
        notes.append("The joint priors are correlated; each row shows one margin.")
    if spec.given.source:
        notes.append(describe_source(spec.given.source))
        if subgroup := subgroup_of(spec):
            notes.append(f"They are for the rows with {subgroup.name}, and say nothing of how the others differ.")
    table = TableBlock(pd.DataFrame(rows, index=pd.Index(priors.names, name="parameter"), columns=["prior", "from"]))
    return [table, *([Note(" ".join(notes))] if notes else [])]


def _describe_centering(spec: Spec, parameter: str) -> str:
    predictor = spec.predictor(parameter)
    if spec.priors.centerings[parameter].of_thresholds:
        return f"A {CENTERED}{THRESHOLD} is that threshold less eta at the predictors' means."
    if predictor.category is not None:
        return f"Each category's {CENTERED_INTERCEPT} is its log odds at the predictors' means."
    if predictor.parameter == MEAN:
        return f"{predictor.centered_intercept} is the linear predictor at the predictors' means."
    return f"{predictor.centered_intercept} is {predictor.linked_name} at the means of its own predictors."


def describe_source(source: Source) -> str:
    widened = f", widened {source.widen:g} times" if source.widen != 1 else ""
    size = f" (of size {source.size:,.6g} in all)" if source.size != source.rows else ""
    return f"Derived from the {source.method} of {source.formula} on {counted(source.rows, 'row')}{size}{widened}."
