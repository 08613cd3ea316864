"""The compiled row densities: one for each family and link, and one for each kind of prior."""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from bayesreg.bayes.kernel.description import describe
from bayesreg.bayes.kernel.layout import RowsCall
from bayesreg.bayes.kernel.native import NativeFunction, RowShape, compiler_lock, native, unavailable_on_failure
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.families.base import Family
from bayesreg.families.links import Link, ProbabilityLink, symbolic
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.distributions import Distribution


def _compiled(
    name: str,
    definition: object,
    log_density: Callable[..., Any],
    predictor_count: int,
    data_count: int,
    shared_count: int,
) -> NativeFunction:
    """``definition`` is the family or kind of prior that ``log_density(etas, data, shared)`` calls on."""
    described, counts = describe(definition), (predictor_count, data_count, shared_count)
    if described.ours:
        return native(
            f"{name}-{_digest((described.words, counts))}",
            lambda: _build(*_loop(log_density, *counts)),
            tuple(described.code),
        )
    # Code from elsewhere may depend on anything, so it is traced each time and known by the loop that it gives.
    with compiler_lock, unavailable_on_failure("compiled"):
        loop = _loop(log_density, *counts)
    return native(f"traced-{_digest(loop)}", lambda: _build(*loop))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _loop(log_density: Callable[..., Any], *counts: int) -> tuple[str, RowShape]:
    prepare_for_pytensor()
    import pytensor

    from bayesreg.bayes.kernel import codegen

    with pytensor.config.change_flags(floatX="float64"):  # A user's float32 would round the constants, for good.
        return codegen.loop_source(log_density, *counts)


def _build(source: str, shape: RowShape) -> tuple[Any, RowShape]:
    from bayesreg.bayes.kernel import incomplete, pointers, vector_math

    namespace = vars(vector_math) | vars(incomplete)
    exec(source, namespace)  # noqa: S102 - printed from our own graph; no user text reaches it
    return pointers.record_function(namespace["row_loop"], RowsCall), shape


def _pymc_logp(name: str, parameters: dict[str, Any], value: Any) -> Any:
    import pymc as pm

    return pm.logp(getattr(pm, name).dist(**parameters), value)


def likelihood(
    family: Family,
    varying: Sequence[str],
    known: Sequence[str],
    constants: Mapping[str, float] | None = None,
    *,
    whole: bool = True,
) -> NativeFunction:
    """The predictors are the mean's, then those of the ``varying`` parameters; the family's others are shared.

    A row's data are its outcome, then the ``known`` columns of its response; the ``constants`` are other columns,
    whose one value is compiled in. Unless ``whole``, the family's ``outcome_term`` is left for the function of that
    name to add.
    """

    def log_density(etas: list[Any], data: list[Any], shared: list[Any]) -> Any:
        math = replace(symbolic(), with_outcome_term=whole)
        by_name, scalars = dict(zip(varying, etas[1:], strict=True)), iter(_with_thresholds(family, shared))
        parameters = [
            each.link.to_parameter(by_name[each.name], math) if each.name in by_name else next(scalars)
            for each in family.parameters
        ]
        response = Response(None, **dict(zip(known, data[1:], strict=True)), **constants or {})
        return family.at(etas[0], parameters, response, math).log_density(data[0])

    shared_count, options = len(family.parameters) - len(varying), _digest((varying, known, constants or {}, whole))
    return _compiled(f"{family.key}-{options}", family, log_density, 1 + len(varying), 1 + len(known), shared_count)


def _with_thresholds(family: Family, shared: list[Any]) -> list[Any]:
    """Thresholds come last among the scalars, and the sampler holds the later ones as gaps."""
    first = len(shared) - sum(parameter.role == THRESHOLD for parameter in family.parameters)
    return [*shared[:first], *itertools.accumulate(shared[first:])]


def between_thresholds(link: Link) -> NativeFunction:
    """The predictors are eta, a threshold and a gap. A row's category lies below the threshold, unless it is last."""
    assert isinstance(link, ProbabilityLink)

    def log_density(etas: list[Any], data: list[Any], _shared: list[Any]) -> Any:
        (eta, threshold, gap), (is_last,) = etas, data
        m, edge = symbolic(), threshold - eta
        low, high = m.where(is_last > 0, edge, edge - gap), m.where(is_last > 0, edge + gap, edge)
        return link.log_between(low, high, gap, m)

    return _compiled(f"ordinal-{link.name}", link, log_density, 3, 1, 0)


def outcome_term(family: Family) -> NativeFunction:
    """A row is a distinct outcome, and the shared scalars are the parameters that the term reads."""

    def log_density(_etas: list[Any], data: list[Any], shared: list[Any]) -> Any:
        by_name = dict(zip(family.outcome_term_parameters, shared, strict=True))
        parameters = [by_name.get(each.name) for each in family.parameters]
        return family.at(None, parameters, Response(), symbolic()).outcome_term(data[0])

    return _compiled(f"{family.key}-outcome", family, log_density, 0, 1, len(family.outcome_term_parameters))


def prior(kind: type[Distribution]) -> NativeFunction:
    """A row is a parameter, and its data are the prior's arguments."""
    return _compiled(
        f"prior-{kind.kind}",
        kind,
        lambda values, data, _: _pymc_logp(*kind.pymc(*data), values[0]),
        1,
        len(fields(kind)),
        0,
    )


def marginal_normal() -> NativeFunction:
    """A normal whose variance is sigma's plus the row's own: what remains with the coefficients integrated out."""

    def log_density(_etas: list[Any], data: list[Any], shared: list[Any]) -> Any:
        return _pymc_logp("Normal", {"mu": 0.0, "sigma": (shared[0] ** 2 + data[1]) ** 0.5}, data[0])

    return _compiled("marginal-normal", None, log_density, 0, 2, 1)
