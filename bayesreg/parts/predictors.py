"""A predictor is a link and a list of terms, for one parameter of the family. This puts a model's together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.design import Design
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import name_prefix
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.links import Link
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.blocks import Block, Blocks
from bayesreg.parts.parameters import CENTERED_INTERCEPT, Parameter
from bayesreg.parts.terms import Coefficients, GroupEffects
from bayesreg.parts.transforms import ORDERED, Bounds


@dataclass(frozen=True, eq=False)
class Predictor:
    """link(parameter) = X b + offset + the sum of Z u over the group terms.

    ``number`` is its place among the model's predictors, of which the mean's is the first.
    """

    parameter: str
    number: int
    link: Link
    coefficients: Coefficients
    groups: tuple[GroupEffects, ...]
    category: str | None = None  # Whose log odds it is, under the categorical family.

    @property
    def prefix(self) -> str:
        return name_prefix(self.parameter, self.category)

    @property
    def linked_name(self) -> str:
        """The left side of its equation, such as ``log(sigma)``."""
        if self.category is not None:
            return f"log odds of {self.category}"
        return self.parameter if self.link.name == "identity" else f"{self.link.name}({self.parameter})"

    @property
    def centered_intercept(self) -> str:
        """The name, in priors, of this predictor's value where its columns are at their means."""
        return self.prefix + CENTERED_INTERCEPT

    def linear(self, encoded: EncodedRows, values: Array) -> Array:
        """Rows by draws, for ``values`` that are draws by values."""
        rows = encoded.predictors[self.number]
        eta = self.coefficients.contribution(rows, values)
        for group, group_rows in zip(self.groups, rows.groups, strict=True):
            if group_rows is not None:
                group.add_to(eta, group_rows, values, encoded.seed)
        return eta


@dataclass(frozen=True, eq=False)
class Parts:
    """``scalars`` are the family's parameters that have no formula, and so are the same in every row."""

    blocks: Blocks
    predictors: tuple[Predictor, ...]
    scalars: tuple[FamilyParameter, ...]

    @cached_property
    def scalar_bounds(self) -> Bounds:
        """For an array whose last axis holds the scalars alone. It leaves thresholds as they are."""
        return Bounds(*np.reshape([(scalar.lower, scalar.upper) for scalar in self.scalars], (-1, 2)).T)

    @cached_property
    def scalar_blocks(self) -> Blocks:
        """Likewise for such an array."""
        return Blocks(block for block in self.blocks if block.role in ("scalar", "thresholds"))


def assemble(design: Design, family: Family) -> Parts:
    """Each term declares its blocks, and then learns where they were put."""
    with_formula = [predictor.parameter for predictor in design.predictors]
    scalars = tuple(parameter for parameter in family.parameters if parameter.name not in with_formula)
    of_coefficients = [Coefficients.blocks(predictor) for predictor in design.predictors]
    of_groups = [GroupEffects.blocks(number, term) for number, term in enumerate(design.groups)]
    of_terms = [block for declared in (*of_coefficients, *of_groups) for block in declared]
    blocks = Blocks([*of_terms, *_scalar_blocks(scalars)])

    groups = [GroupEffects.placed(term, each, blocks) for term, each in zip(design.groups, of_groups, strict=True)]
    links = {parameter.name: parameter.link for parameter in family.parameters}
    predictors = tuple(
        Predictor(
            each.parameter,
            number,
            links.get(each.parameter, family.link),
            Coefficients.placed(each, of_coefficients[number], blocks),
            tuple(group for group in groups if group.term.parameter == each.parameter),
            each.category,
        )
        for number, each in enumerate(design.predictors)
    )
    return Parts(blocks, predictors, scalars)


def _scalar_blocks(scalars: Sequence[FamilyParameter]) -> Iterator[Block]:
    thresholds: list[Parameter] = []
    for scalar in scalars:
        if scalar.role == THRESHOLD:
            thresholds.append(Parameter(scalar.name, THRESHOLD, scalar.name, position=len(thresholds)))
        else:
            parameter = Parameter(scalar.name, "family", scalar.name, lower=0.0, upper=scalar.upper)
            yield Block(scalar.name, "scalar", (), (parameter,), Bounds(0.0, scalar.upper))
    if thresholds:
        yield Block(THRESHOLD, "thresholds", (len(thresholds),), tuple(thresholds), ORDERED)
