"""``br.load``: from what a file holds, to the result that saved it."""

import warnings
from collections.abc import Callable
from typing import Any

from bayesreg.classical.empty_cells import without_empty_cells
from bayesreg.errors import BayesregError, DataWarning
from bayesreg.files import PathLike
from bayesreg.results.bayesian import Posterior, PriorDraws
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.comparison import Comparison
from bayesreg.results.pooled import pool
from bayesreg.results.resampled import Bootstrap, PermutationTest
from bayesreg.spec import Spec
from bayesreg.storage.archive import read_archive
from bayesreg.storage.bayesian import unpack_draws
from bayesreg.storage.classical import unpack_bootstrap, unpack_theory
from bayesreg.storage.grouped import unpack_grouped_bootstrap, unpack_grouped_theory
from bayesreg.storage.migration import migrate_model, migrate_result
from bayesreg.storage.outside import unpack_outside
from bayesreg.storage.spec import unpack_spec

# The inverse of each result's ``_pack``, by its kind, given the rebuilt model.
_WITH_MODEL: dict[str, Callable[[Spec, dict[str, Any]], Any]] = {
    "theory": lambda spec, content: ClassicalFit(unpack_theory(spec, content)),
    "bootstrap": lambda spec, content: Bootstrap(unpack_bootstrap(spec, content)),
    "prior": lambda spec, content: PriorDraws(*unpack_draws(spec, content)),
    "posterior": lambda spec, content: Posterior(*unpack_draws(spec, content)),
    "permutation": lambda spec, content: PermutationTest(
        spec, *(content[key] for key in ("term", "name", "statistic", "null", "alternative", "seed"))
    ),
}
_WITH_GROUPS: dict[str, Callable[[Spec, dict[str, Any]], Any]] = {
    "theory": lambda spec, content: ClassicalFit(unpack_grouped_theory(spec, content)),
    "bootstrap": lambda spec, content: Bootstrap(unpack_grouped_bootstrap(spec, content)),
}
_OUTSIDE = {"outside prior": PriorDraws, "outside posterior": Posterior}


def load(path: PathLike) -> Any:
    """Read a result written by ``save``. Nothing in the file is ever run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # They were given when the result was made.
        return read_archive(path, _unpack)


def _unpack(content: dict[str, Any], saved_format: int) -> Any:
    kind = content["kind"]
    if kind == "comparison":
        return Comparison({name: _unpack(each, saved_format) for name, each in content["results"]})
    if kind == "pooled":
        return pool(_unpack(each, saved_format) for each in content["fits"])
    if kind in _OUTSIDE:
        return _OUTSIDE[kind](*unpack_outside(content))
    if kind not in _WITH_MODEL:
        raise BayesregError(f"It holds a kind of result, {kind!r}, that this bayesreg lacks; upgrade bayesreg.")
    spec = unpack_spec(migrate_model(content["model"], saved_format))
    if kind in ("theory", "bootstrap"):
        spec = without_empty_cells(spec)
    unpack = (_WITH_MODEL | _WITH_GROUPS if spec.groups else _WITH_MODEL)[kind]
    return unpack(spec, migrate_result(content, spec, saved_format))
