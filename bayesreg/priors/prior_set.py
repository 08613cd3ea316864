"""Priors by name, before they meet a model; and where derived ones came from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bayesreg.arguments import check_number
from bayesreg.design.expressions import State
from bayesreg.design.matrix import INTERCEPT, MEAN, name_prefix
from bayesreg.errors import PriorError, listing
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import CENTERED, CENTERED_INTERCEPT, Parameter, squashed
from bayesreg.priors.distributions import Constant, Distribution, FisherZ, Normal
from bayesreg.priors.joint import JointPrior
from bayesreg.priors.mixture import as_prior
from bayesreg.priors.scales import IDENTITY, Scale, scale_of
from bayesreg.priors.status import Status


def part_of(parameter: Parameter) -> str:
    """The parameter of the family whose meaning it shares. Thresholds and categories' predictors are all the mean's."""
    return MEAN if parameter.role == THRESHOLD or parameter.category is not None else parameter.describes


@dataclass(frozen=True)
class Meaning:
    """What priors need to know of a ``Parameter`` when its model is not at hand.

    ``term`` covers it together with its siblings. The correlations of one ``matrix`` share that number.
    ``describes`` is as ``part_of`` gives it.
    """

    role: str
    term: str
    describes: str = MEAN
    scale: Scale = IDENTITY
    levels: tuple[str, ...] = ()
    grouping: str = ""
    matrix: int = -1
    given: tuple[str, ...] = ()
    category: str | None = None

    @classmethod
    def of(cls, parameter: Parameter) -> "Meaning":
        return cls(
            parameter.role,
            parameter.term,
            part_of(parameter),
            scale_of(parameter),
            tuple(parameter.column.levels) if parameter.column else (),
            parameter.grouping,
            parameter.group if parameter.role == "cor" else -1,
            parameter.given,
            parameter.category,
        )

    @property
    def wildcards(self) -> list[str]:
        """The names that cover it with other slopes, if it is one: its own predictor's first."""
        if self.role != "coefficient":
            return []
        own = name_prefix(self.describes, self.category) + "*"
        return [own] if self.category is None else [own, "*"]

    def covering_names(self, name: str) -> set[str]:
        """Its term; and under the categorical family, its name and its term for all categories at once."""
        if self.category is None:
            return {self.term}
        prefix = name_prefix(MEAN, self.category)
        return {self.term, self.term.removeprefix(prefix), name.replace(prefix, "", 2 if self.role == "cor" else 1)}


def meanings_of(parameters: Iterable[Parameter]) -> dict[str, Meaning]:
    return {parameter.name: Meaning.of(parameter) for parameter in parameters}


@dataclass(frozen=True)
class Coding:
    """What derived priors' numbers mean. ``offsets`` has those of each predictor that has any, by its parameter.

    ``known_errors`` is empty, or how ``se()`` was written.
    """

    outcome: str
    family: str
    link: str
    offsets: Mapping[str, tuple[str, ...]]
    weights: str
    event: str
    parameters: Mapping[str, Meaning]
    learnt: State
    categories: tuple[str, ...] = ()
    known_errors: str = ""
    status: Status | None = None

    @property
    def groupings(self) -> list[str]:
        return list(dict.fromkeys(meaning.grouping for meaning in self.parameters.values() if meaning.grouping))


@dataclass(frozen=True)
class FittedRows:
    """What is kept of the rows of one fit. The fingerprint counts them by the hash of ``columns``, and holds no data.

    ``moments`` has the mean and standard deviation of each column of the design, if terms can be added to the model.
    ``size`` is their total of trials or of exposure, and ``worth`` how many times as precise they are as a vague prior
    should be; each is 0 if it is just the ``count``. ``constants`` has a hash for each column of the data that the
    formula did not use and that had one value in all the rows, made from its name and that value; it goes by the hash
    of its name.
    """

    count: int
    columns: tuple[str, ...]
    fingerprint: tuple[int, ...]
    moments: Mapping[str, Sequence[float]]
    size: float = 0
    worth: float = 0
    constants: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """The fit that priors were derived from.

    ``fits`` has its rows, then those of each earlier fit whose priors led to it, and ``groups`` the hashed labels of
    all their groups. The user has said that the groupings in ``new_groups`` only reuse those labels, and has written
    the priors in ``by_hand`` in place of derived ones. They are only for later rows that have the values in ``where``.
    """

    formula: str
    method: str
    widen: float
    fits: tuple[FittedRows, ...]
    groups: Mapping[str, frozenset[str]]
    new_groups: tuple[str, ...] = ()
    by_hand: tuple[str, ...] = ()
    where: Mapping[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(fit.count for fit in self.fits)

    @property
    def size(self) -> float:
        return sum(fit.size or fit.count for fit in self.fits)

    @property
    def worth(self) -> float:
        return sum(fit.worth or fit.count for fit in self.fits)


@dataclass(frozen=True)
class PriorSet:
    entries: Mapping[str, Distribution] = field(default_factory=dict)
    joint: JointPrior | None = None
    coding: Coding | None = None
    source: Source | None = None

    def widen(self, factor: float) -> "PriorSet":
        factor = check_number("widen", factor, positive=True)
        return PriorSet(
            {name: prior.widen(factor) for name, prior in self.entries.items()},
            self.joint and self.joint.widen(factor),
            self.coding,
            self.source and replace(self.source, widen=self.source.widen * factor),
        )

    @property
    def meanings(self) -> Mapping[str, Meaning]:
        return self.coding.parameters if self.coding else {}

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(self.joint.terms if self.joint else ()), *self.entries]))

    def overridden(self, entries: Mapping[str, Distribution], meanings: Mapping[str, Meaning]) -> "PriorSet":
        """These priors, with ``entries`` in place of those they name. A wildcard spares those set by hand before."""
        by_hand = self.source.by_hand if self.source else ()
        slopes = {name for name, meaning in meanings.items() if entries.keys() & meaning.wildcards} - set(by_hand)
        named = {uncentered(squashed(name)) for name in entries if not (name.startswith("`") and name in meanings)}
        # lkj() and constant() on one correlation are priors for its whole matrix.
        of_matrices = {squashed(name) for name, prior in entries.items() if not isinstance(prior, FisherZ)}
        matrices = {
            meaning.matrix
            for name, meaning in meanings.items()
            if meaning.matrix >= 0 and of_matrices & set(map(squashed, {name, *meaning.covering_names(name)}))
        }

        def replaced(name: str) -> bool:
            if name.startswith("`"):  # A column that shares its name with a parameter.
                return name in entries
            if name in entries or uncentered(squashed(name)) in named:
                return True
            if (meaning := meanings.get(name := uncentered(name))) is None:
                return False
            if meaning.role == THRESHOLD and name.removeprefix(f"{THRESHOLD}[").removesuffix("]") in entries:
                return True
            return bool(named & set(map(squashed, meaning.covering_names(name)))) or meaning.matrix in matrices

        kept = self.without(slopes | set(filter(replaced, self.names)))
        _check_thresholds_stay_together(self.joint, kept.joint, meanings)
        source = self.source and replace(self.source, by_hand=tuple(dict.fromkeys([*by_hand, *entries])))
        return replace(kept, entries={**kept.entries, **entries}, source=source)

    def without(self, names: Collection[str]) -> "PriorSet":
        """The joint prior keeps its marginal over the other terms."""
        entries = {name: prior for name, prior in self.entries.items() if name not in names}
        return replace(self, entries=entries, joint=self.joint and self.joint.without(names))


def derived_names(given: PriorSet) -> list[str]:
    """The names of the priors that come from a fit, rather than from the user or a default."""
    by_hand = given.source.by_hand if given.source else ()

    in_joint = given.joint.terms if given.joint else ()
    # Thresholds are joint even under joint=False.
    is_joint = any(name not in given.meanings or given.meanings[name].role != THRESHOLD for name in in_joint)

    def is_derived(name: str) -> bool:
        if name not in given.entries:
            return given.coding is not None
        if name in by_hand or name not in given.meanings:
            return False
        if given.meanings[name].role not in ("intercept", "coefficient") or isinstance(given.entries[name], Constant):
            return True
        # A fit gives its coefficients normal priors, all joint or none, so any other was edited in.
        return not is_joint and isinstance(given.entries[name], Normal)

    return list(filter(is_derived, given.names))


def _check_thresholds_stay_together(
    before: JointPrior | None, after: JointPrior | None, meanings: Mapping[str, Meaning]
) -> None:
    thresholds = [name for name, meaning in meanings.items() if meaning.role == THRESHOLD]
    left = [name for name in thresholds if after and name in after.terms]
    if before and 0 < len(left) < len(set(thresholds) & set(before.terms)):
        raise PriorError(
            f"The joint prior holds each threshold by its gap from the one before, so it cannot keep {listing(left)} "
            "alone. Replace them all, as in priors | {'threshold': 'normal(0, 5)'}."
        )


def uncentered(name: str) -> str:
    """A predictor's intercept, or a threshold, takes one prior under either of its names."""
    if name.partition("[")[0] == CENTERED + THRESHOLD:
        return name.removeprefix(CENTERED)
    return name.removesuffix(CENTERED_INTERCEPT) + INTERCEPT if name.endswith(CENTERED_INTERCEPT) else name


def read_entries(entries: Mapping[object, object]) -> dict[str, Distribution]:
    """Distributions from a dict of objects or text."""
    read = {}
    for name, value in entries.items():
        if not isinstance(name, str):
            raise PriorError(f"A prior's name must be text; got {name!r}.")
        try:
            read[name] = as_prior(value)
        except PriorError as error:
            raise PriorError(f"The prior for {name!r} is invalid. {error}") from None
    return read
