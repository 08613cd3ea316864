"""``br.load``: from what a file holds, to the result that saved it."""

import warnings
from typing import Any

from bayesreg.errors import DataWarning
from bayesreg.files import PathLike
from bayesreg.results.bayesian import Posterior, PriorDraws
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.comparison import Comparison
from bayesreg.results.resampled import Bootstrap, PermutationTest
from bayesreg.storage.archive import read_archive
from bayesreg.storage.bayesian import unpack_draws
from bayesreg.storage.classical import unpack_bootstrap, unpack_theory
from bayesreg.storage.migration import migrate
from bayesreg.storage.spec import unpack_spec


def load(path: PathLike) -> Any:
    """Read a result written by ``save``. Nothing in the file is ever run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # They were given when the result was made.
        return read_archive(path, lambda content, saved_format: _unpack(migrate(content, saved_format)))


def _unpack(content: dict[str, Any]) -> Any:
    """The inverse of each result's ``_pack``."""
    kind = content["kind"]
    if kind == "comparison":
        return Comparison({name: _unpack(each) for name, each in content["results"]})
    spec = unpack_spec(content["model"])
    if kind == "permutation":
        return PermutationTest(
            spec, *(content[key] for key in ("term", "name", "statistic", "null", "alternative", "seed"))
        )
    if kind == "theory":
        return ClassicalFit(unpack_theory(spec, content))
    if kind == "bootstrap":
        return Bootstrap(unpack_bootstrap(spec, content))
    return {"prior": PriorDraws, "posterior": Posterior}[kind](*unpack_draws(spec, content))
