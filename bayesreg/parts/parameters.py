"""Structured labels for a model's parameters, and finding them by the names users type."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from bayesreg.design.design import PredictorDesign
from bayesreg.design.groups import GroupTerm
from bayesreg.design.matrix import INTERCEPT, MEAN, Column, Part, name_prefix
from bayesreg.errors import BayesregError, suggestion
from bayesreg.families.thresholds import THRESHOLD

CENTERED = "centered_"
CENTERED_INTERCEPT = f"{CENTERED}intercept"
R_SQUARED = "r_squared"
VARIABLE = "variable"


@dataclass(frozen=True)
class Parameter:
    """One row of ``tidy``. ``role`` is "intercept", "coefficient", "family", "threshold", "sd" or "cor".

    ``describes`` is the parameter of the family that it is, or whose predictor it is part of: "mu", "sigma" and so on.
    The last two roles belong to the design's group term number ``group``, whose grouping is called ``grouping``;
    ``position`` is a standard deviation's column within the term, and for a correlation the term's width.
    A correlation is of a ``pair`` of columns; its free value is that of their partial one ``given`` earlier columns.
    A threshold's ``position`` is among the thresholds. Under the categorical family a predictor has a ``category``.
    In a model with no formula, the role is "variable", and it ``describes`` the variable that it is an element of.
    """

    name: str
    role: str
    describes: str
    column: Column | None = None
    lower: float = -math.inf
    upper: float = math.inf
    group: int = -1
    grouping: str = ""
    position: int = 0
    varying: tuple[str, ...] = ()  # Of a standard deviation: the factors of the term whose column it is of.
    pair: tuple[str, ...] = ()
    given: tuple[str, ...] = ()
    category: str | None = None

    @property
    def prefix(self) -> str:
        return name_prefix(self.describes, self.category)

    @property
    def sampled_range(self) -> tuple[float, float]:
        """Samplers hold a share, between 0 and 1, in place of a correlation; and a later threshold as its gap."""
        if self.role == THRESHOLD and self.position:
            return 0.0, math.inf
        return (0.0, 1.0) if self.role == "cor" else (self.lower, self.upper)

    @property
    def term(self) -> str:
        """The name that covers this parameter together with its siblings."""
        if self.role == THRESHOLD:
            return THRESHOLD
        if self.role == VARIABLE:
            return self.describes
        if self.grouping:
            return f"{self.prefix}{self.role}({self.grouping})"
        return self.prefix + ":".join(self.column.term) if self.column else self.name

    def spellings(self) -> list[str]:
        """Other ways to name this parameter: R's, and the parts of an interaction or a correlation in any order."""
        if self.pair:
            return [self.name, f"cor({self.pair[1]},{self.pair[0]}|{self.grouping})"]
        if self.role == THRESHOLD:
            return [self.name, self.name.removeprefix(f"{THRESHOLD}[").removesuffix("]")]
        if self.column is None or self.column.includes:
            return [self.name]
        ours = [part.label + part.suffix for part in self.column.parts]
        in_r = [part.label + _level_in_r(part) for part in self.column.parts]
        spellings = [*_orders(ours), *_orders(in_r)] if self.column.parts else [INTERCEPT, f"({INTERCEPT})"]
        return [self.prefix + spelling for spelling in spellings]

    def term_spellings(self) -> list[str]:
        return [self.prefix + order for order in _orders(self.column.term)] if self.column else [self.term]

    def unprefixed(self) -> "Parameter":
        """Of a category's predictor: as it would be named in a model with only one."""
        name = self.name.replace(self.prefix, "", 2 if self.pair else 1)
        pair = tuple(column.removeprefix(self.prefix) for column in self.pair)
        return replace(self, name=name, describes=MEAN, category=None, pair=pair)

    def shared_spellings(self) -> list[str]:
        """Names that cover it together with its likes in the other categories' predictors."""
        if self.category is None:
            return []
        return [*self.unprefixed().spellings(), *self.unprefixed().term_spellings()]


def coefficient_parameters(design: PredictorDesign) -> tuple[Parameter, ...]:
    of_predictor = partial(Parameter, describes=design.parameter, category=design.category)
    return tuple(
        of_predictor(design.prefix + column.name, "coefficient" if column.parts else "intercept", column=column)
        for column in design.layout.columns
    )


def group_parameters(number: int, term: GroupTerm) -> tuple[Parameter, ...]:
    """The term's standard deviations, then its correlations."""
    names, by = term.columns, term.name
    of_term = partial(Parameter, describes=term.parameter, group=number, grouping=by, category=term.category)
    sds = [
        of_term(f"sd({names[k]}|{by})", "sd", lower=0.0, position=k, varying=column.term)
        for k, column in enumerate(term.layout.columns)
    ]
    correlation = partial(of_term, role="cor", lower=-1.0, upper=1.0, position=len(names))
    correlations = [
        correlation(f"cor({names[j]},{names[i]}|{by})", pair=(names[j], names[i]), given=tuple(names[:j]))
        for i, j in term.pairs
    ]
    return (*sds, *correlations)


def _level_in_r(part: Part) -> str:
    return (part.level or "True").upper() if part.logical else part.level or ""


def _orders(parts: Sequence[str]) -> list[str]:
    return [":".join(order) for order in (itertools.permutations(parts) if len(parts) <= 4 else [parts])]


def squashed(name: str) -> str:
    """A name without the spaces and quoting that make no difference."""
    return re.sub(r"\s|`|\bnp\.", "", name).replace("**", "^").replace('"', "'")


class Names:
    """Looks parameters up by name, forgiving spacing, R's spelling and the order within an interaction."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = parameters
        self.exact = {parameter.name: index for index, parameter in enumerate(parameters)}

    @cached_property
    def _loose(self) -> dict[str, set[int]]:
        found: dict[str, set[int]] = {}
        for index, parameter in enumerate(self.parameters):
            for spelling in parameter.spellings():
                found.setdefault(squashed(spelling), set()).add(index)
        return found

    @cached_property
    def _terms(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, parameter in enumerate(self.parameters):
            for spelling in {
                squashed(spelling) for spelling in (*parameter.term_spellings(), *parameter.shared_spellings())
            }:
                found.setdefault(spelling, []).append(index)
        return found

    def find(self, name: str) -> int | None:
        """The one parameter so named."""
        if name in self.exact:
            return self.exact[name]
        candidates = self._loose.get(squashed(name), set())
        return next(iter(candidates)) if len(candidates) == 1 else None

    def find_term(self, name: str) -> list[int]:
        """The parameters of a whole term."""
        return self._terms.get(squashed(name), [])

    def known(self) -> list[str]:
        return list(dict.fromkeys([*self.exact, *(parameter.term for parameter in self.parameters)]))

    def select(self, names: object) -> list[int]:
        """The parameters that one name or several stand for, each a parameter or a whole term."""
        if not isinstance(names, list | tuple) or not names:
            names = [names]
        chosen: list[int] = []
        for name in map(str, names):
            index = self.find(name)
            matched = self.find_term(name) if index is None else [index]
            if not matched:
                raise BayesregError(f"The model has no term {name!r}. {suggestion(name, self.known())}")
            chosen += matched
        return list(dict.fromkeys(chosen))
