"""The compiled row densities: one for each family and link, and one for each kind of prior."""

import hashlib
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from bayesreg.bayes.kernel.description import describe
from bayesreg.bayes.kernel.layout import RowsCall
from bayesreg.bayes.kernel.native import NativeFunction, RowShape, compiler_lock, native, unavailable_on_failure
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.families.base import Family
from bayesreg.families.links import symbolic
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
    from bayesreg.bayes.kernel import pointers, vector_math

    namespace = dict(vars(vector_math))
    exec(source, namespace)  # noqa: S102 - printed from our own graph; no user text reaches it
    return pointers.record_function(namespace["row_loop"], RowsCall), shape


def _pymc_logp(name: str, parameters: dict[str, Any], value: Any) -> Any:
    import pymc as pm

    return pm.logp(getattr(pm, name).dist(**parameters), value)


def likelihood(family: Family, *, sized: bool, whole: bool = True) -> NativeFunction:
    """A row's data are its outcome and, if ``sized``, its weight or trials.

    Unless ``whole``, the family's ``outcome_term`` is left for the function of that name to add.
    """

    def log_density(etas: list[Any], data: list[Any], extras: list[Any]) -> Any:
        return family.kernel_density(data[0], etas[0], extras, data[1] if sized else 1.0, whole=whole)

    name = f"{family.key}{'-sized' if sized else ''}{'' if whole else '-part'}"
    return _compiled(name, family, log_density, 1, 1 + sized, len(family.extras))


def outcome_term(family: Family) -> NativeFunction:
    """A row is a distinct outcome."""

    def log_density(_etas: list[Any], data: list[Any], extras: list[Any]) -> Any:
        return family.outcome_term(data[0], extras, symbolic())

    return _compiled(f"{family.key}-outcome", family, log_density, 1, 1, len(family.extras))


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

    def log_density(etas: list[Any], data: list[Any], extras: list[Any]) -> Any:
        return _pymc_logp("Normal", {"mu": etas[0], "sigma": (extras[0] ** 2 + data[1]) ** 0.5}, data[0])

    return _compiled("marginal-normal", None, log_density, 1, 2, 1)
