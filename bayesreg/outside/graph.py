"""Any PyMC model, as functions of one vector: a *point*, which holds every unknown on its unconstrained scale."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, end_to_end
from bayesreg.bayes.general.compiled import CompiledDensity
from bayesreg.bayes.general.evaluator import NumpyFunction, with_data_fixed
from bayesreg.bayes.general.target import FreeDensity
from bayesreg.bayes.kernel.native import compiler_lock
from bayesreg.bayes.libraries import quiet_pymc, without_compilers
from bayesreg.errors import BayesregError, FitError
from bayesreg.outside.labelled import plain_array
from bayesreg.progress import stage
from bayesreg.spec.outside import Variable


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
        self.model, self.start = model, start
        self.values = [model.rvs_to_values[each] for each in model.free_RVs]
        self.shapes = [np.shape(start[value.name]) for value in self.values]
        self.point, self.places, self._replacements = _in_one_vector("point", self.values, self.shapes)
        self.size = self.point.type.shape[0]
        self._densities: dict[tuple[str, ...], FreeDensity | None] = {}
        self._outcomes = [_made_exchangeable(model, each) for each in model.observed_RVs] if exchangeable else []
        observed = [each.get_value() for each in self._outcomes]
        self._data, _, of_data = _in_one_vector("data", self._outcomes, [each.shape for each in observed])
        self._replacements |= of_data
        self._shared = np.concatenate([0.0, *observed], axis=None)  # As a ``CompiledDensity`` takes it.

    def set_outcomes(self, outcomes: Sequence[Array]) -> None:
        for shared, values in zip(self._outcomes, outcomes, strict=True):
            shared.set_value(np.asarray(values, dtype=shared.dtype))
        self._shared[1:] = np.concatenate(outcomes, axis=None)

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
        function = NumpyFunction([self.point, self._data], self.of_point(outputs))
        return lambda point: function(point, self._shared[1:])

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

        height = rewrite_pregrad(with_data_fixed(self.of_point([self.log_density(terms)]))[0])
        try:
            outputs = [height, pt.grad(height, self.point, disconnected_inputs="ignore")]
        except (NotImplementedError, NullTypeGradError):
            return None
        inputs, data = [self.point, self._data], self._shared[1:]
        try:
            function = _by_numba(inputs, outputs)
            function(self.as_point(self.start), data)  # This is what compiles it.
            return CompiledDensity(function, self.size, self._shared)
        except Exception:  # Numba lacks some operations, and fails on them in ways of its own.
            by_numpy = NumpyFunction(inputs, outputs)
            return FreeDensity(lambda point: by_numpy(point, data), self.size)


def _in_one_vector(
    name: str, variables: Sequence[Any], shapes: Sequence[tuple[int, ...]]
) -> tuple[Any, list[slice], dict[Any, Any]]:
    """A vector that holds the variables end to end, their places in it, and each as a graph of it."""
    import pytensor.tensor as pt

    sizes = [int(np.prod(shape)) for shape in shapes]
    places = end_to_end(sizes)
    vector = pt.vector(name, shape=(sum(sizes),), dtype="float64")
    parts = zip(variables, places, shapes, strict=True)
    return vector, places, {each: vector[place].reshape(shape).astype(each.dtype) for each, place, shape in parts}


def _made_exchangeable(model: Any, variable: Any) -> Any:
    """The shared variable that now holds this one's observed values."""
    import pytensor

    observed = np.asarray(model.rvs_to_values[variable].eval())
    shared = pytensor.shared(observed, shape=observed.shape, name=variable.name)
    model.rvs_to_values[variable], model.values_to_rvs[shared] = shared, variable
    return shared


def _by_numba(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """PyTensor keeps the machine code on disk, so the same model is quick to compile a second time."""
    import pytensor
    from pytensor.compile.mode import get_mode

    # A parameter out of its range then gives a density of zero, and not an exception.
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    with warnings.catch_warnings():
        # It would call Python for each element, from threads that wait for each other. NumPy is quicker.
        warnings.filterwarnings("error", "Numba will use object mode")
        return pytensor.function(list(inputs), list(outputs), mode=mode, on_unused_input="ignore").vm.jit_fn
