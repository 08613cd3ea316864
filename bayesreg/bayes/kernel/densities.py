"""The compiled row densities: one for each family and link, and one for each kind of prior."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from bayesreg.bayes.kernel.native import NativeFunction, native
from bayesreg.bayes.libraries import prepare_for_pytensor
from bayesreg.families.base import Family
from bayesreg.priors.distributions import Distribution


def _compiled(name: str, log_density: Callable[..., Any], data_count: int, shared_count: int) -> NativeFunction:
    def build() -> tuple[Any, int]:
        prepare_for_pytensor()
        from bayesreg.bayes.kernel import codegen, pointers, vector_math

        source, data_lines = codegen.loop_source(log_density, data_count, shared_count)
        namespace = dict(vars(vector_math))
        exec(source, namespace)  # noqa: S102 - printed from our own graph; no user text reaches it
        return pointers.c_function(pointers.ROWS)(namespace["rows"]), data_lines

    return native(name, build)


def _pymc_logp(name: str, parameters: dict[str, Any], value: Any) -> Any:
    import pymc as pm

    return pm.logp(getattr(pm, name).dist(**parameters), value)


def likelihood(family: Family, *, sized: bool) -> NativeFunction:
    """A row's data are its outcome and, if ``sized``, its weight or trials."""

    def log_density(eta: Any, data: list[Any], extras: list[Any]) -> Any:
        return family.kernel_density(data[0], eta, extras, data[1] if sized else 1.0)

    return _compiled(f"{family.key}{'-sized' * sized}", log_density, 1 + sized, len(family.extras))


def prior(kind: type[Distribution]) -> NativeFunction:
    """A row is a parameter, and its data are the prior's arguments."""
    return _compiled(
        f"prior-{kind.kind}", lambda value, data, _: _pymc_logp(*kind.pymc(*data), value), len(fields(kind)), 0
    )


def marginal_normal() -> NativeFunction:
    """A normal whose variance is sigma's plus the row's own: what remains with the coefficients integrated out."""

    def log_density(eta: Any, data: list[Any], extras: list[Any]) -> Any:
        return _pymc_logp("Normal", {"mu": eta, "sigma": (extras[0] ** 2 + data[1]) ** 0.5}, data[0])

    return _compiled("marginal-normal", log_density, 2, 1)
