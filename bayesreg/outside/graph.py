"""Any PyMC model, as functions of one vector: a *point*, which holds every unknown on its unconstrained scale."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array
from bayesreg.bayes.general.evaluator import NumpyFunction, with_data_fixed
from bayesreg.bayes.general.target import FreeDensity
from bayesreg.bayes.kernel.native import compiler_lock
from bayesreg.bayes.libraries import quiet_pymc, without_compilers
from bayesreg.errors import BayesregError, FitError
from bayesreg.outside.imported import plain_array
from bayesreg.progress import stage
from bayesreg.spec.outside import Variable

# With this many numbers in its data, a gradient takes long enough that a second compilation, for threads, pays.
_CELLS_FOR_THREADS = 10_000


@contextlib.contextmanager
def working_on_graph(failure: str) -> Iterator[None]:
    """A user's graph can fail in any way. ``failure`` says what then cannot be done."""
    with compiler_lock, quiet_pymc(), without_compilers():
        try:
            yield
        except BayesregError:
            raise
        except Exception as error:
            raise FitError(f"{failure} ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})") from error


def frozen_copy(model: Any) -> Any:
    """With its data as constants, so that a later ``pm.set_data`` changes nothing. PyMC copies no initial values."""
    from pymc.model.transform.optimization import freeze_dims_and_data

    initial_values = model.rvs_to_initial_values
    model.rvs_to_initial_values = dict.fromkeys(initial_values)
    try:
        return freeze_dims_and_data(model)
    finally:
        model.rvs_to_initial_values = initial_values


class ModelGraph:
    """``model`` is ours alone. ``start`` has its initial values, by the names of its value variables.

    If the outcomes are ``exchangeable``, ``set_outcomes`` puts other data in their place with no new compilation.
    """

    def __init__(self, model: Any, start: Mapping[str, Array], *, exchangeable: bool = False) -> None:
        import pytensor
        import pytensor.tensor as pt

        self.model, self.start = model, start
        self.values = [model.rvs_to_values[each] for each in model.free_RVs]
        self.shapes = [np.shape(start[value.name]) for value in self.values]
        ends = [0, *itertools.accumulate(int(np.prod(shape)) for shape in self.shapes)]
        self.places, self.size = list(itertools.starmap(slice, itertools.pairwise(ends))), ends[-1]
        self.point = pt.vector("point", shape=(self.size,), dtype="float64")
        self._replacements = {
            value: self.point[places].reshape(shape).astype(value.dtype)
            for value, places, shape in zip(self.values, self.places, self.shapes, strict=True)
        }
        self._outcomes: list[Any] = []
        self._inputs, self._outcome_values = [self.point], []
        self._densities: dict[tuple[str, ...], FreeDensity | None] = {}
        for variable in model.observed_RVs if exchangeable else ():
            data = np.asarray(model.rvs_to_values[variable].eval())
            shared = pytensor.shared(data, shape=data.shape, name=variable.name)
            model.rvs_to_values[variable], model.values_to_rvs[shared] = shared, variable
            self._replacements[shared] = shared.type()
            self._inputs.append(self._replacements[shared])
            self._outcomes.append(shared)
            self._outcome_values.append(data)

    def set_outcomes(self, outcomes: Sequence[Array]) -> None:
        for shared, values in zip(self._outcomes, outcomes, strict=True):
            shared.set_value(np.asarray(values, dtype=shared.dtype))
        self._outcome_values[:] = [shared.get_value() for shared in self._outcomes]

    @property
    def discrete(self) -> list[str]:
        return [value.name for value in self.values if not value.dtype.startswith("float")]

    def as_point(self, by_name: Mapping[str, Any]) -> Array:
        return np.concatenate([np.ravel(by_name[value.name]) for value in self.values], dtype=np.float64)

    def by_name(self, point: Array) -> dict[str, Array]:
        parts = zip(self.values, self.places, self.shapes, strict=True)
        return {value.name: point[places].reshape(shape).astype(value.dtype) for value, places, shape in parts}

    def of_point(self, outputs: Sequence[Any]) -> list[Any]:
        """Graphs of the value variables, as graphs of the point."""
        from pytensor.graph import graph_replace

        return graph_replace(list(outputs), self._replacements, strict=False)

    def function(self, outputs: Sequence[Any]) -> Callable[[Array], list[Array]]:
        """Of a point. The ``outputs`` are graphs of the value variables."""
        function = NumpyFunction(self._inputs, self.of_point(outputs))
        return lambda point: function(point, *self._outcome_values)

    def layout(self, name: str, shape: Sequence[int], sampled: bool | None = None) -> Variable:
        """Of a named variable, or of its log density, which lacks any last dimensions."""
        named = [*self.model.named_vars_to_dims.get(name, ()), *[None] * len(shape)]
        dims, coords = [], []
        for axis, (dim, length) in enumerate(zip(named, shape, strict=False)):
            labels = self.model.coords.get(dim)
            dims.append(f"{name}_dim_{axis}" if dim is None or dim in dims else str(dim))
            fits = labels is not None and len(labels) == length
            coords.append(plain_array(pd.Index(labels, tupleize_cols=False)) if fits else np.arange(length))
        return Variable(name, tuple(dims), tuple(coords), sampled)

    @cached_property
    def all_terms(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.model.basic_RVs + self.model.potentials)

    def log_density(self, terms: Sequence[str]) -> Any:
        """The sum over these random variables and potentials, as a graph of the value variables."""
        return self.model.logp([self.model[name] for name in terms])

    def density(self, terms: tuple[str, ...]) -> FreeDensity | None:
        """With its gradient; None if it has none."""
        if terms not in self._densities:
            with stage("Compiling the model"), working_on_graph("The model's log density cannot be worked out"):
                self._densities[terms] = None if self.discrete else self._compiled(terms)
        return self._densities[terms]

    def _compiled(self, terms: Sequence[str]) -> FreeDensity | None:
        import pytensor.tensor as pt
        from pymc.pytensorf import rewrite_pregrad
        from pytensor.gradient import NullTypeGradError
        from pytensor.graph import graph_inputs

        height = rewrite_pregrad(with_data_fixed(self.of_point([self.log_density(terms)]))[0])
        try:
            outputs = [height, pt.grad(height, self.point, disconnected_inputs="ignore")]
        except (NotImplementedError, NullTypeGradError):
            return None
        is_large = sum(np.size(getattr(each, "data", 0)) for each in graph_inputs([height])) > _CELLS_FOR_THREADS
        lifts_lock, outcomes = is_large and not self._outcomes, self._outcome_values
        try:
            function = _by_numba(self._inputs, outputs, lifts_lock)
            function(self.as_point(self.start), *outcomes)  # This is what compiles it.
        except Exception:  # Numba lacks some operations, and fails on them in ways of its own.
            function, lifts_lock = NumpyFunction(self._inputs, outputs), False
        of_point = (lambda point: function(point, *outcomes)) if outcomes else function
        return FreeDensity(of_point, self.size, lifts_lock=lifts_lock)


def _by_numba(inputs: Sequence[Any], outputs: Sequence[Any], lifts_lock: bool) -> Callable[..., Any]:
    """PyTensor keeps the machine code on disk, so the same model is quick to compile a second time."""
    import numba
    import pytensor
    from pytensor.compile.mode import get_mode

    # A parameter out of its range then gives a density of zero, and not an exception.
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    compiled = pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore").vm.jit_fn
    return numba.njit(nogil=True)(lambda point: compiled(point)) if lifts_lock else compiled
