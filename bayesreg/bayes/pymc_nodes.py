"""The named nodes that make a PyMC model readable, and open to ``pm.do``."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesreg.families.links import Identity, Link, Log, ProbabilityLink, symbolic

_WORKING, _OF_RESPONSE = "bayesreg_working", "bayesreg_response"


class ParameterNodes:
    """Where in the graph each parameter is. Taking some depends on no variable but theirs, as one long vector would."""

    def __init__(self) -> None:
        self._sources: dict[int, tuple[Any, int]] = {}

    def put(self, places: Sequence[int], node: Any) -> None:
        self._sources |= {place: (node, position) for position, place in enumerate(places)}

    def __getitem__(self, places: int | slice) -> Any:
        if isinstance(places, slice):
            return self.take(range(len(self._sources))[places])
        node, position = self._sources[places]
        return node[position] if node.ndim else node

    def take(self, places: Sequence[int]) -> Any:
        import pytensor.tensor as pt

        pieces = []
        for node, run in itertools.groupby((self._sources[place] for place in places), lambda source: source[0]):
            positions = [position for _, position in run]
            pieces.append(node[positions[0] : positions[-1] + 1] if node.ndim else node[None])
            assert positions == list(range(positions[0], positions[-1] + 1))
        return pt.concatenate(pieces) if pieces else pt.zeros(0)


def working_node(name: str, value: Any, dims: Any = None) -> Any:
    """A Deterministic that is there to be built on, and that ``br.from_pymc`` therefore leaves out of its tables."""
    import pymc as pm

    node = pm.Deterministic(name, value, dims=dims)
    setattr(node.tag, _WORKING, True)
    return node


def is_working_node(node: Any) -> bool:
    return getattr(node.tag, _WORKING, False)


def response_column(name: str, values: Any) -> Any:
    """Data that say how the outcome was observed, such as its trials or its censoring."""
    import pymc as pm

    node = pm.Data(name, values, dims="row")
    setattr(node.tag, _OF_RESPONSE, True)
    return node


def is_response_column(node: Any) -> bool:
    return getattr(node.tag, _OF_RESPONSE, False)


def through_mean(link: Link, eta: Any, as_node: Callable[[Any], Any]) -> Any:
    """``eta`` again, but by way of a node for the mean, so that whatever replaces that node reaches the likelihood."""
    import pytensor.tensor as pt

    if type(link) is Identity:
        return as_node(eta)
    if type(link) is Log:
        return pt.log(as_node(pt.exp(eta)))
    math = symbolic()
    mean = pt.exp(
        link.log_probabilities(eta, math)[0] if isinstance(link, ProbabilityLink) else link.log_mean(eta, math)
    )
    node = as_node(mean)
    # A mean of 1 - 1e-20 has lost what eta knew, so the link is undone only where the node has been replaced.
    untouched = pt.eq(node, mean)
    replaced = pt.switch(untouched, 0.5, node)
    forward: dict[str, Callable[[Any], Any]] = {
        "identity": lambda mu: mu,
        "log": pt.log,
        "inverse": pt.reciprocal,
        "logit": lambda mu: pt.log(mu) - pt.log1p(-mu),
        "probit": lambda mu: -np.sqrt(2) * pt.erfcinv(2 * mu),
        "cloglog": lambda mu: pt.log(-pt.log1p(-mu)),
    }
    return pt.switch(untouched, eta, forward[link.name](replaced))
