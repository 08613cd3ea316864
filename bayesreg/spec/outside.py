"""An outside model: one with no formula, known only by its variables and by what was recorded of its outcome."""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, Mask, end_to_end
from bayesreg.design.columns import Labels, as_labels, label
from bayesreg.errors import DataError, NotApplicableError, suggestion
from bayesreg.parts.parameters import VARIABLE, Parameter
from bayesreg.spec.spec import Spec

LONG_VECTOR = 30  # With more elements than this, a variable is no longer read element by element.
_ROUNDING = 1e-14
_LEVEL = re.compile(r"\[[^\]]*\]")


@dataclass(frozen=True, eq=False)
class Variable:
    """``coords`` has the labels along each of the ``dims``. ``sampled`` is False for a function of other variables,
    and None where the draws do not say.
    """

    name: str
    dims: tuple[str, ...] = ()
    coords: tuple[Array, ...] = ()
    sampled: bool | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def element_names(self) -> list[str]:
        """Such as ``theta[A]`` and ``beta[A, x]``, with the last dimension varying fastest."""
        if not self.dims:
            return [self.name]
        keys = [", ".join(key) for key in itertools.product(*map(_names_along, self.coords))]
        # The coefficients of a factor g are labelled in full, as g[T.b].
        if all("[" in key and _LEVEL.sub("", key) == self.name for key in keys):
            return keys
        return [f"{self.name}[{key}]" for key in keys]

    @property
    def index(self) -> pd.Index:
        if len(self.dims) > 1:
            return pd.MultiIndex.from_product(self.coords, names=self.dims)
        return pd.Index(self.coords[0], name=self.dims[0]) if self.dims else pd.RangeIndex(1)


def _names_along(coords: Array) -> list[str]:
    """Labels that repeat cannot tell elements apart, so positions stand in for them."""
    names = [label(value) for value in pd.Index(coords)]
    return names if len(set(names)) == len(names) else [str(position) for position in range(len(names))]


@dataclass(frozen=True, eq=False)
class Pointwise:
    """A number for each draw and each element of ``layout``. ``compute`` gives them, as draws by elements."""

    layout: Variable
    compute: Callable[[], Array]
    is_at_hand: bool = False

    @classmethod
    def of(cls, layout: Variable, values: Array) -> "Pointwise":
        return cls(layout, lambda: values, is_at_hand=True)

    @cached_property
    def values(self) -> Array:
        return self.compute()


@dataclass(frozen=True, eq=False)
class RecordedOutcome:
    """Whatever is known of the outcome. A multivariate one has a log likelihood for each of its vectors.

    ``observed`` and each of the ``columns`` has a value for each element of ``layout``. ``discrete`` is None if
    unknown. ``lack`` says why a part is missing, if there is more to say than that; ``caution`` goes with LOO and
    the checks. An outcome that is ``censored`` row by row has no replicates.
    """

    layout: Variable = field(default_factory=lambda: Variable(""))
    observed: Array | None = None
    log_likelihood: Pointwise | None = None
    replicates: Pointwise | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    discrete: bool | None = None
    lack: str = ""
    caution: str = ""
    censored: bool = False


@dataclass(frozen=True)
class Origin:
    """``title`` stands where a formula would. ``imported`` draws were not made here, so they have no seed.

    The variables that were ``left_out`` of them are not diagnosed.
    """

    title: str
    drawn_by: str
    imported: bool
    left_out: Sequence[str] = ()


def _needs_formula(_spec: object) -> NoReturn:
    raise NotApplicableError(
        "This needs a model that was written as a formula, and these draws came from br.from_pymc or br.from_arviz. "
        "They have tidy(), hypothesis(), draws(), diagnose() and plots."
    )


class OutsideSpec(Spec):
    """Each element of each variable is a parameter, and the rows are the terms of the log likelihood.

    ``trace`` is chains by draws by elements. It is read only to see which are constant or undefined.
    """

    has_formula = False
    design = family = frame = table = encoded = response = given = property(_needs_formula)
    groups = ()
    frequencies = None
    origin: Origin
    variables: tuple[Variable, ...]
    outcome: RecordedOutcome
    undefined: Mask  # Elements with a draw that is NaN or infinite.
    _constant: Mask

    def __init__(self, origin: Origin, variables: Sequence[Variable], outcome: RecordedOutcome, trace: Array) -> None:
        lowest, highest = trace.min(axis=(0, 1)), trace.max(axis=(0, 1))
        undefined = ~(np.isfinite(lowest) & np.isfinite(highest))
        vars(self).update(origin=origin, variables=tuple(variables), outcome=outcome, undefined=undefined)
        with np.errstate(invalid="ignore"):
            vars(self).update(_constant=(highest - lowest <= _ROUNDING * np.abs(highest)) & ~undefined)

    def __len__(self) -> int:
        return len(self.row_labels)

    @property
    def title(self) -> str:
        return self.origin.title

    @cached_property
    def row_labels(self) -> pd.Index:
        log_likelihood = self.outcome.log_likelihood
        return (self.outcome.layout if log_likelihood is None else log_likelihood.layout).index

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(
            Parameter(name, VARIABLE, variable.name) for variable in self.variables for name in variable.element_names
        )

    @cached_property
    def places(self) -> list[slice]:
        """Of each variable's elements."""
        return end_to_end(variable.size for variable in self.variables)

    @cached_property
    def variable_numbers(self) -> Indices:
        """For each element, which variable it is of."""
        return np.repeat(np.arange(len(self.variables)), [variable.size for variable in self.variables])

    @cached_property
    def in_long_vector(self) -> Mask:
        return np.array([variable.size > LONG_VECTOR for variable in self.variables])[self.variable_numbers]

    @cached_property
    def fixed(self) -> Mask:
        """Constants by construction, such as the diagonal of a correlation matrix.

        A whole variable that never moves may instead be one that the sampler could not move, so it is not excused.
        """
        excused = [
            variable.sampled is False or not self._constant[places].all()
            for variable, places in zip(self.variables, self.places, strict=True)
        ]
        return self._constant & np.array(excused)[self.variable_numbers]

    def labels_of(self, name: object) -> Labels:
        columns = self.outcome.columns
        if not isinstance(name, str) or name not in columns:
            raise DataError(
                f"There is no dimension or constant data {name!r} along {self.outcome.layout.name!r}. "
                f"{suggestion(str(name), columns)}"
            )
        if pd.isna(columns[name]).any():
            raise DataError(f"{name!r} has missing values, so it cannot sort the outcome into groups.")
        return as_labels(columns[name])
