"""What a model is, in words, before anything is fitted."""

import numpy as np
import pandas as pd

from bayesreg.design.design import describe_missing
from bayesreg.design.matrix import INTERCEPT
from bayesreg.errors import counted, listing
from bayesreg.priors.prior_set import Source
from bayesreg.report.document import Block, Facts, Heading, Note, TableBlock
from bayesreg.spec import Spec

_MOST_TERMS = 12


def audit(spec: Spec) -> list[Block]:
    facts = {
        "family": f"{spec.family.name}, {spec.family.link.name} link",
        "equation": _likelihood(spec),
        "": _predictor(spec),
    }
    dropped, missing = spec.dropped
    lost = f"{dropped:,} dropped for missing values ({describe_missing(missing)})" if dropped else "none dropped"
    facts["rows"] = f"{len(spec):,} used, {lost}"
    if spec.weightless:
        lack = "no trials" if spec.family.takes_trials else "a weight of zero"
        facts["rows"] += f"; {spec.weightless:,} left out for having {lack}"
    if not spec.in_memory:
        facts["rows"] += "; reduced a partition at a time"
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


def _predictor(spec: Spec) -> str:
    columns, link = spec.design.mean.layout.columns, spec.family.link.name
    pieces = [f"b{k}" + (f" * {column.name}" if column.parts else "") for k, column in enumerate(columns)]
    varying = [(term, name) for term in spec.design.groups for name in term.columns]
    if len(pieces) > _MOST_TERMS:
        pieces[_MOST_TERMS - 2 : -1] = ["..."]
    for k, (term, name) in enumerate(varying):
        pieces.append(f"u{k}[{term.name}]" if name == INTERCEPT else f"u{k}[{term.name}] * {name}")
    pieces += [offset.children[0].text for offset in spec.design.mean.layout.terms.offsets]
    return f"{'mu' if link == 'identity' else f'{link}(mu)'} = {' + '.join(pieces)}"


def _codings(spec: Spec) -> dict[str, str]:
    layout = spec.design.mean.layout
    inherited = spec.given.coding.learnt if spec.given.coding else {}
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
    notes = [
        f"{priors.names[centering.places.start]} is the linear predictor at the predictors' means."
        for centering in priors.centerings.values()
    ]
    if priors.joint is not None:
        notes.append("The joint priors are correlated; each row shows one margin.")
    if spec.given.source:
        notes.append(describe_source(spec.given.source))
    table = TableBlock(pd.DataFrame(rows, index=pd.Index(priors.names, name="parameter"), columns=["prior", "from"]))
    return [table, *([Note(" ".join(notes))] if notes else [])]


def describe_source(source: Source) -> str:
    widened = f", widened {source.widen:g} times" if source.widen != 1 else ""
    return f"Derived from the {source.method} of {source.formula} on {counted(source.rows, 'row')}{widened}."
