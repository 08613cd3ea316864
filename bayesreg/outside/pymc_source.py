"""What a PyMC model reports: its variables at some points, and its outcome's log likelihood and simulations."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arguments import Array, generator
from bayesreg.bayes.libraries import quiet_pymc
from bayesreg.bayes.pymc_nodes import is_working_node
from bayesreg.errors import BayesregError, listing, suggestion
from bayesreg.memory import check_memory
from bayesreg.outside.doubts import find_doubts, warn_of_unread_columns
from bayesreg.outside.graph import ModelGraph, frozen_copy, working_on_graph
from bayesreg.outside.imported import check_room_for_elements, choose_variables
from bayesreg.outside.imported_outcome import describe_several_outcomes
from bayesreg.outside.labelled import plain_array
from bayesreg.progress import stage
from bayesreg.spec.outside import Pointwise, RecordedOutcome, Variable

_MOST_DERIVED = 10_000  # Elements, for a Deterministic to be reported unasked.


def at_each(label: str, function: Callable[[Array], Sequence[Array]], points: Array, width: int) -> Array:
    """Points by all the elements that the ``function`` gives."""
    values, done = np.empty((len(points), width)), 0
    with stage(label, lambda: done / len(points)), np.errstate(all="ignore"):
        for done, point in enumerate(points):
            np.concatenate(function(point), axis=None, out=values[done], casting="unsafe")
    return values


class ModelSource:
    """A snapshot of the user's model, with the choice of what to report."""

    def __init__(self, model: Any, variables: object, outcome: str | None) -> None:
        with quiet_pymc():
            import pymc as pm

        if not isinstance(model, pm.Model):
            raise BayesregError(
                f"br.from_pymc takes a pm.Model; got a {type(model).__name__}. For draws, use br.from_arviz."
            )
        if not model.free_RVs:
            raise BayesregError("This PyMC model has no unknowns, so there is nothing to sample.")
        if any(type(each.owner.op).__name__ == "MinibatchRandomVariable" for each in model.observed_RVs):
            raise BayesregError("pm.Minibatch is for variational inference. NUTS needs all rows, so leave it out.")
        self.title = f"PyMC model {model.name}" if model.name else "PyMC model"
        with working_on_graph("This PyMC model cannot be read"):
            self.graph = ModelGraph(frozen_copy(model), model.initial_point(random_seed=0))
            self.variables = self._reported(model, variables)
            self.doubts = find_doubts(model)
        warn_of_unread_columns(model)
        self.outcomes = [each.name for each in model.observed_RVs]
        if outcome is not None and outcome not in self.outcomes:
            raise BayesregError(f"There is no observed variable {outcome!r}. {suggestion(str(outcome), self.outcomes)}")
        self.outcome = self.outcomes[0] if outcome is None and len(self.outcomes) == 1 else outcome
        self.width = sum(variable.size for variable in self.variables)
        check_room_for_elements(1, self.width)

    @property
    def model(self) -> Any:
        return self.graph.model

    def _reported(self, original: Any, variables: object) -> list[Variable]:
        sampled = [each.name for each in original.free_RVs]
        derived = [each.name for each in original.deterministics]
        if variables is None:
            names = sampled + [name for name in derived if not is_working_node(original[name])]
        else:
            names = list(dict.fromkeys(sampled + choose_variables(variables, sampled + derived)))
        at_start = self.values_of(self.graph, names)(self.graph.as_point(self.graph.start))
        layouts = [
            self.graph.layout(name, np.shape(value), name in sampled)
            for name, value in zip(names, at_start, strict=True)
        ]
        return [
            each
            for each in layouts
            if each.size and (variables is not None or each.sampled or each.size <= _MOST_DERIVED)
        ]

    @staticmethod
    def values_of(graph: ModelGraph, names: Sequence[str]) -> Callable[[Array], list[Array]]:
        return graph.function(graph.model.replace_rvs_by_values([graph.model[name] for name in names]))

    def reporter(self, graph: ModelGraph) -> Callable[[Array], Array]:
        """From points, along the last axis, to the reported elements."""
        with working_on_graph("The model's variables cannot be worked out"):
            function = self.values_of(graph, [variable.name for variable in self.variables])

        def report(points: Array) -> Array:
            values = at_each("Working out the variables", function, points.reshape(-1, graph.size), self.width)
            return values.reshape(*points.shape[:-1], self.width)

        return report

    @property
    def prior_terms(self) -> tuple[str, ...]:
        return (*(each.name for each in self.model.free_RVs), *self.doubts.potentials_of_prior)

    def simulator(self, names: Sequence[str], seed: int) -> Callable[[Array], list[Array]]:
        """From a point to new values of these observed variables. Any other, such as a predictor, keeps its data."""
        from pymc.pytensorf import compile as compile_with_seed
        from pytensor.graph import graph_replace

        model, graph = self.model, self.graph
        failure = f"{listing(names)} cannot be simulated. A pm.CustomDist needs dist= or random= for that"
        with working_on_graph(failure):
            known = dict(zip(model.free_RVs, graph.of_point(model.replace_rvs_by_values(model.free_RVs)), strict=True))
            known |= {each: model.rvs_to_values[each] for each in model.observed_RVs if each.name not in names}
            outputs = graph_replace([model[name] for name in names], known, strict=False)
            function = compile_with_seed([graph.point], outputs, random_seed=seed, on_unused_input="ignore")
            function(graph.as_point(graph.start))
        return function

    @cached_property
    def _observed(self) -> Array:
        with working_on_graph("The observed data cannot be read"):
            return np.asarray(self.model.rvs_to_values[self.model[self.outcome]].eval())

    def recorded(self, points: Array, seed: int, *, likelihood: bool) -> RecordedOutcome:
        """For draws at these points. What costs much is worked out when it is first asked for."""
        if (name := self.outcome) is None:
            lack = describe_several_outcomes(self.outcomes) if self.outcomes else "the model has no observed variable."
            return RecordedOutcome(lack=lack)
        layout = self.graph.layout(name, self._observed.shape)

        def simulate() -> Array:
            check_memory("The simulated outcomes", len(points), layout.size, 2, "Ask for fewer draws.")
            function = self.simulator([name], int(generator(seed, "replicate").integers(2**62)))
            with working_on_graph(f"{name!r} cannot be simulated at some draws"):
                return at_each("Simulating data", function, points, layout.size)

        doubts, lack = self.doubts, self.doubts.against_simulating(name)
        terms = self._log_likelihood(name, points) if likelihood and not doubts.potentials_of_data else None
        replicates = None if lack else Pointwise(layout, simulate)
        observed, columns = self._observed.ravel().astype(np.float64), self._columns(layout)
        return RecordedOutcome(
            layout, observed, terms, replicates, columns, self._discrete, lack, doubts.caution, name in doubts.censored
        )

    @property
    def _discrete(self) -> bool | None:
        variable = self.model[self.outcome]
        if not variable.dtype.startswith("float"):
            return True
        # A custom distribution holds floats unless it is told otherwise, even if it is one of counts.
        is_custom = type(variable.owner.op).__name__.startswith("Custom")
        return None if is_custom and np.all(self._observed == np.round(self._observed)) else False

    @cached_property
    def _log_likelihood_at(self) -> Callable[[Array], list[Array]]:
        return self.graph.function(self.model.logp([self.model[self.outcome]], sum=False))

    def _log_likelihood(self, name: str, points: Array) -> Pointwise:
        with working_on_graph("The log likelihood cannot be worked out"):
            function = self._log_likelihood_at
            layout = self.graph.layout(name, np.shape(function(points[0])[0]))

        def compute() -> Array:
            check_memory("The log likelihood", len(points), layout.size, 2, "Ask for fewer draws.")
            return at_each("Working out the log likelihood", function, points, layout.size)

        return Pointwise(layout, compute)

    def _columns(self, layout: Variable) -> dict[str, Array]:
        """The outcome's dimensions, and the ``pm.Data`` that have its shape."""
        columns = dict(zip(layout.dims, np.meshgrid(*layout.coords, indexing="ij"), strict=True))
        for data in self.model.data_vars:
            if layout.shape and data.type.shape == layout.shape:
                columns[data.name] = data.data
        return {name: plain_array(values).ravel() for name, values in columns.items()}
