"""Several results' estimates in one table, with what makes them hard to compare."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.spread import COLUMNS
from bayesreg.arguments import Mask
from bayesreg.errors import listing
from bayesreg.report.document import Block, Facts, Heading, Note, TableBlock
from bayesreg.report.outcome import describe_size, outcome_setting
from bayesreg.report.reportable import Reportable
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec


def side_by_side(results: Mapping[str, Reportable]) -> list[Block]:
    """The estimates term by term, after whatever differs between the results besides their method."""
    table = pd.concat({name: result.tidy()[COLUMNS] for name, result in results.items()}, names=["method"]).swaplevel()
    # Long vectors go last, where a table that is too long is cut.
    table = table.iloc[
        np.concatenate([_in_long_vector(each._spec) for each in results.values()]).argsort(kind="stable")
    ]
    by_term = table.iloc[pd.factorize(table.index.get_level_values("term"))[0].argsort(kind="stable")]
    traits = {name: _traits(result._spec) for name, result in results.items()}
    first = max(traits.values(), key=len)
    differing = [trait for trait in first if len({each[trait] for each in traits.values() if trait in each}) > 1]
    blocks: list[Block] = [Heading("Comparison" if "formula" in differing else f"Comparison: {first['formula']}")]
    if differing:
        described = {name: "; ".join(filter(None, map(each.get, differing))) for name, each in traits.items()}
        blocks.append(Facts(described))
    blocks += [Note("95% intervals"), TableBlock(by_term)]
    if recoded := _coded_differently([each._spec for each in results.values() if each._spec.has_formula]):
        words = (
            f"The results code {listing(recoded)} differently, by another baseline, centre or basis, so rows with "
            "one name estimate different things. Compare predict() or marginal_effects() instead."
        )
        blocks.append(Note(words, warning=True))
    return blocks


def _in_long_vector(spec: Spec) -> Mask:
    return spec.in_long_vector if isinstance(spec, OutsideSpec) else np.zeros(len(spec.parameters), dtype=bool)


def _traits(spec: Spec) -> dict[str, str]:
    if isinstance(spec, OutsideSpec):
        return {"formula": spec.title} | ({"rows": describe_size(spec)} if spec.outcome.layout.name else {})
    categories = spec.family.categories
    return {
        "formula": spec.design.formula,
        "family": f"{spec.family.name} with the {spec.family.link.name} link",
        "event": "; ".join(outcome_setting(spec)) or "no event",
        "categories": f"categories {listing(categories, len(categories))}" if categories else "no categories",
        "weights": f"weighted by {spec.weights}" if spec.weights else "unweighted",
        "rows": describe_size(spec),
    }


def _coded_differently(specs: list[Spec]) -> list[str]:
    """The factors and transforms whose coefficients have one name in several models, but not one meaning."""
    codings: dict[str, list[Any]] = {}
    for spec in specs:
        for key, learnt in spec.design.state.items():
            if key.startswith("compared:"):  # The labels that a comparison has seen; they code nothing.
                continue
            # Under treatment contrasts a coefficient depends on no level but its own and the baseline.
            meaning = learnt["levels"][0] if learnt.get("contrast") == "treatment" else learnt
            codings.setdefault(key, []).append(meaning)
    differing = (key for key, meanings in codings.items() if any(meaning != meanings[0] for meaning in meanings))
    return list(dict.fromkeys(key.removeprefix("levels:") for key in differing))
